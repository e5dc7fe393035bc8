"""What a cluster's nodes do to a loader: bindings, limits, cleaning, suspension and no locks."""

import contextlib
import ctypes
import errno
import json
import os
import platform
import resource
import shutil
import signal
import struct
import subprocess
import sys
import time

import pytest

import speechfeed
from conftest import (
    BINARY,
    assert_same_batches,
    dump,
    freeze,
    kill,
    running,
    servers,
    trainer,
    wait_until,
    write_corpus,
    write_job,
)
from http_store import serving
from speechfeed import _ranks

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="clusters run Linux")


@pytest.fixture
def job(tmp_path, speechfeed_bin):
    write_corpus(tmp_path, [0.5] * 12)
    return write_job(tmp_path, data="data.list", batch={"size": 2})


def limited(speechfeed_bin, folder, limit):
    """Returns a binary that runs under a shell's `ulimit`."""
    (folder / "limited").write_text(f'#!/bin/sh\nulimit {limit}\nexec "{speechfeed_bin}" "$@"\n')
    (folder / "limited").chmod(0o700)
    return str(folder / "limited")


@pytest.mark.parametrize("keep", ["", "1"])
def test_the_server_is_not_bound_like_its_rank(job, temp, keep):
    allowed = os.sched_getaffinity(0)
    if len(allowed) == 1:
        pytest.skip("there is one CPU")
    code = f"""
os.sched_setaffinity(0, [{min(allowed)}])
with speechfeed.Loader(sys.argv[1]):
    threads = map(int, os.listdir("/proc/self/task"))
    print(sum(len(os.sched_getaffinity(thread)) > 1 for thread in threads))
    input()
"""
    with trainer(code, job, SPEECHFEED_KEEP_AFFINITY=keep, OMP_NUM_THREADS="1") as process:
        assert process.stdout.readline() == "0\n", "the trainer has lost its binding"
        got = os.sched_getaffinity(*servers(temp))
        assert got == {min(allowed)} if keep else got >= allowed


def test_it_works_in_4_gib_of_address_space(job, temp):
    code = f"""
import resource
resource.setrlimit({resource.RLIMIT_AS}, (4 << 30, 4 << 30))
print(sum(len(batch["keys"]) for batch in speechfeed.Loader(sys.argv[1])))
"""
    with trainer(code, job) as process:
        assert process.stdout.read() == "12\n"


@pytest.mark.parametrize("blocks", [8, 64, 1024])
def test_a_temporary_folder_without_room_is_one_clear_line(
    job, temp, speechfeed_bin, monkeypatch, blocks
):
    monkeypatch.setenv("SPEECHFEED_BIN", limited(speechfeed_bin, temp, f"-f {blocks}"))
    with pytest.raises(speechfeed.ServerError, match=f"status 1: .*{temp}.*set TMPDIR") as error:
        speechfeed.Loader(job)
    assert "\n" not in str(error.value)
    assert not list(temp.glob("speechfeed-etcd-*"))


@pytest.mark.parametrize("killed", [False, True])
def test_a_cleaned_temporary_folder_is_made_again(job, temp, tmp_path, killed):
    want = dump(job, tmp_path / "dump")
    with speechfeed.Loader(job) as loader:
        batches = iter(loader)
        got = [next(batches), next(batches)]
        state = loader.state_dict()
        shutil.rmtree(temp)
        if killed:
            kill(*servers(temp))
        loader.load_state_dict(state)
        assert_same_batches([*got, *loader], want)
    wait_until(lambda: not servers(temp), "both servers have ended")


def test_a_start_tidies_after_killed_servers(job, temp):
    with trainer("loader = speechfeed.Loader(sys.argv[1]); print(); input()", job) as process:
        process.stdout.readline()
        freeze(process.pid)  # It must not start another server.
        kill(*servers(temp))
    left = [*temp.glob("speechfeed-etcd-*"), *temp.glob("speechfeed-*/*/socket")]
    assert len(left) == 2
    with speechfeed.Loader(job):
        assert not any(path.exists() for path in left)


def outlast_a_suspension(store, job, temp, timeout):
    """Suspends a loader and `speechfeed run` in a wait, for longer than their timeout.

    Returns whether both then finish, or None if they fail, but may have timed out beforehand.
    """
    code = f"print(sum(len(b['keys']) for b in speechfeed.Loader(sys.argv[1], timeout={timeout})))"
    wait_until(lambda: not servers(temp), "the earlier server has ended")
    store.read.clear()
    gate = store.hold("utt0000")
    gate.clear()
    began, in_time = time.monotonic(), False
    with trainer(code, job) as python, running(BINARY, "run", job, f"--timeout={timeout}s") as go:

        def one_has_ended():
            return python.poll() is not None or go.poll() is not None

        wait_until(lambda: store.read.count("utt0000") >= 2 or one_has_ended(), "both wait")
        if not one_has_ended():
            pids = (python.pid, go.pid, *servers(temp))
            for number, pause in ((signal.SIGSTOP, timeout + 0.5), (signal.SIGCONT, 0.2)):
                for pid in pids:
                    with contextlib.suppress(ProcessLookupError):  # Its loader has just given up.
                        os.kill(pid, number)
                in_time |= time.monotonic() - began < timeout / 2
                time.sleep(pause)
        gate.set()
        finished = (python.stdout.read(), go.wait()) == ("12\n", 0)
        return finished if finished or in_time else None


def test_a_suspended_job_does_not_time_out(job, temp):
    with serving(job.parent) as store:
        job = write_job(job.parent, data="remote.list", batch={"size": 2})
        speechfeed.Loader(job).close()  # It indexes.
        # On a busy machine, one of the two may use up a short timeout while the other starts.
        outlasted = outlast_a_suspension(store, job, temp, 4)
        assert outlast_a_suspension(store, job, temp, 40) if outlasted is None else outlasted


def refuse_flock():
    """Has flock fail in this process and its children, as on Lustre mounted with noflock."""
    flock = {"x86_64": 73, "aarch64": 32}[platform.machine()]
    load_call, jump_if_equal, answer, fail, allow = 0x20, 0x15, 0x06, 0x5_0000, 0x7FFF_0000
    steps = [(load_call, 0, 0, 0), (jump_if_equal, 0, 1, flock)]
    steps += [(answer, 0, 0, fail | errno.ENOSYS), (answer, 0, 0, allow)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    prctl, zero = ctypes.CDLL(None).prctl, ctypes.c_long(0)
    no_new_privileges, set_seccomp, filter_mode = 38, 22, ctypes.c_long(2)
    assert prctl(no_new_privileges, ctypes.c_long(1), zero, zero, zero) == 0
    assert (
        prctl(set_seccomp, filter_mode, struct.pack("HP", len(steps), ctypes.addressof(code))) == 0
    )


def test_a_cold_start_needs_no_locks(job, tmp_path, speechfeed_bin):
    want = dump(job, tmp_path / "locked")
    with serving(job.parent) as store:
        job = write_job(job.parent, data="remote.list", batch={"size": 2})
        gate = store.hold("utt0000")
        nodes = [
            subprocess.Popen(
                [speechfeed_bin, "dump", job, "--out", tmp_path / f"node{i}"],
                preexec_fn=refuse_flock,
            )
            for i in range(6)
        ]
        wait_until(lambda: store.read.count("utt0000") >= 6, "all nodes index at once")
        gate.set()
        assert [node.wait() for node in nodes] == [0] * 6
        assert_same_batches(dump(job, tmp_path / "cached"), want)
    dumps = [sorted((tmp_path / f"node{i}").rglob("*.safetensors")) for i in range(6)]
    dumps.append(sorted((tmp_path / "cached").rglob("*.safetensors")))
    assert len({tuple(path.read_bytes() for path in paths) for paths in dumps}) == 1


@pytest.mark.parametrize(
    ("address", "clash"),
    [("127.0.0.1", False), ("localhost", False), ("::1", False), ("node7", True)],
)
def test_torchruns_defaults_on_two_hosts_are_two_runs(job, monkeypatch, address, clash):
    variables = {"RANK": "0", "WORLD_SIZE": "2", "TORCHELASTIC_RUN_ID": "none"}
    for name, value in (variables | {"MASTER_ADDR": address, "MASTER_PORT": "29500"}).items():
        monkeypatch.setenv(name, value)
    with trainer("print(speechfeed._ranks.run_id())") as other_rank:
        here = _ranks.run_id()
        assert other_rank.stdout.read() == f"{here}\n"
    monkeypatch.setattr(_ranks, "_network", lambda: "another host")
    assert (_ranks.run_id() == here) == clash


def test_a_state_that_is_too_large_is_named(job):
    with speechfeed.Loader(job) as loader:
        state = loader.state_dict()
        with pytest.raises(speechfeed.CheckpointError, match=r"state has 2,0.* over the limit"):
            loader.load_state_dict(state | {"weights": "w" * 2_000_000})
        almost = (1 << 20) - len(json.dumps(state)) - 20
        with pytest.raises(speechfeed.CheckpointError, match=r"request has 1,0.* over the limit"):
            loader.load_state_dict(state | {"weights": "w" * almost})
        assert len(list(loader)) == 6
