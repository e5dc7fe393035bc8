"""Ctrl-C as a terminal sends it: SIGINT to the trainer's whole process group."""

import os
import signal

import pytest

import speechfeed
from conftest import run_cli, servers, trainer, wait_until, write_corpus, write_job
from http_store import serving

# A test runner in the background has SIGINT ignored, and its children would inherit that.
IN_FOREGROUND = """
import signal
os.setpgid(0, 0)
signal.signal(signal.SIGINT, signal.default_int_handler)
"""


@pytest.fixture
def store(tmp_path, speechfeed_bin):
    write_corpus(tmp_path, [0.1] * 12)
    with serving(tmp_path) as store:
        yield store


@pytest.fixture
def job(store):
    return write_job(store.folder, data="remote.list", mode="valid", batch={"size": 2})


def interrupt(process):
    os.killpg(process.pid, signal.SIGINT)
    assert process.wait(60) == -signal.SIGINT


def test_ctrl_c_while_the_server_starts(job, temp, speechfeed_bin):
    slow = temp / "slow"
    slow.write_text(f"""#!/bin/sh
touch {temp}/begun
until [ -e {temp}/go ]; do sleep 0.05; done
"{speechfeed_bin}" "$@"
touch {temp}/ended
""")
    slow.chmod(0o700)
    code = f"{IN_FOREGROUND}speechfeed.Loader(sys.argv[1], timeout=None)"
    with trainer(code, job, SPEECHFEED_BIN=str(slow)) as process:
        try:
            wait_until((temp / "begun").exists, "the server is starting")
            interrupt(process)
        finally:
            (temp / "go").touch()
    wait_until((temp / "ended").exists, "the server has found no loader")


def test_ctrl_c_while_a_socket_is_awaited(job, temp):
    code = f"""{IN_FOREGROUND}
import threading
threading.Timer(0.3, os.killpg, [0, signal.SIGINT]).start()
speechfeed.Loader(sys.argv[1], socket=sys.argv[2], timeout=None)
"""
    with trainer(code, job, temp / "none") as process:
        assert process.wait(60) == -signal.SIGINT


def test_ctrl_c_while_indexing(store, job, temp):
    store.hold("utt0005")
    with trainer(f"{IN_FOREGROUND}speechfeed.Loader(sys.argv[1], timeout=None)", job) as process:
        wait_until(lambda: "utt0005" in store.read, "indexing is held up")
        assert len(servers(temp)) == 1
        interrupt(process)
    wait_until(lambda: not servers(temp), "the server has ended")


def hold_audio(store, job, key):
    assert run_cli("index", job).returncode == 0
    store.read.clear()
    return store.hold(key)


def test_ctrl_c_in_a_wait_spares_the_server_that_another_rank_uses(store, job, temp, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("MASTER_PORT", "1")
    monkeypatch.setenv("RANK", "1")
    gate = hold_audio(store, job, "utt0000")
    code = f"{IN_FOREGROUND}list(speechfeed.Loader(sys.argv[1], timeout=None))"
    with trainer(code, job, RANK="0") as starter:
        wait_until(lambda: "utt0000" in store.read, "rank 0 waits")
        (server,) = servers(temp)
        with speechfeed.Loader(job) as other:
            interrupt(starter)
            gate.set()
            assert len(list(other)) == 3
            assert servers(temp) == [server]


def test_a_pass_goes_on_after_a_caught_ctrl_c(store, job, temp):
    gate = hold_audio(store, job, "utt0000")
    code = f"""{IN_FOREGROUND}
batches = iter(speechfeed.Loader(sys.argv[1], timeout=None))
try:
    next(batches)
except KeyboardInterrupt:
    print("interrupted")
print([batch["step"] for batch in batches])
"""
    with trainer(code, job) as process:
        wait_until(lambda: "utt0000" in store.read, "the trainer waits")
        os.killpg(process.pid, signal.SIGINT)
        assert process.stdout.readline() == "interrupted\n"
        gate.set()
        assert process.stdout.readline() == "[0, 1, 2, 3, 4, 5]\n"
