"""Bad jobs, lost servers and dying trainers: an exception or the right batch, and no leftovers."""

import contextlib
import errno
import gc
import json
import mmap
import os
import signal
import sys
from itertools import islice

import pytest

import speechfeed
from conftest import (
    assert_same_batches,
    assert_times_out,
    damage,
    dump,
    freeze,
    kill,
    run_cli,
    running,
    servers,
    trainer,
    voice,
    wait_until,
    write_corpus,
    write_job,
    write_wav,
)


@pytest.fixture
def job(tmp_path, speechfeed_bin):
    write_corpus(tmp_path, [0.5] * 12)
    return write_job(tmp_path, data="data.list", batch={"size": 2})


@pytest.fixture
def long_job(tmp_path, speechfeed_bin):
    """More batches than the socket and the loader hold."""
    write_corpus(tmp_path, [8] * 8)
    return write_job(tmp_path, data="data.list", cycle=10, batch={"size": 2})


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("data.list", None, r"data\.list"),
        ("job.yaml", None, r"job\.yaml.*[Nn]o such file"),
        ("data.list", '{"key": "a", "wav": "utt0000.wav"}\n{"key": oops\n', r"data\.list:2"),
        ("job.yaml", "data: data.list\nbatch: {sise: 2}\n", "sise.*size"),
    ],
    ids=["missing manifest", "missing job", "bad line", "unknown key"],
)
def test_a_bad_job_is_one_clear_error(job, temp, file, text, message):
    path = job.with_name(file)
    path.unlink() if text is None else path.write_text(text)
    with pytest.raises(speechfeed.JobError, match=message):
        speechfeed.Loader(job)
    done = run_cli("run", job)
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 1), done.stderr
    assert file in done.stderr


def test_an_unreachable_server_is_named(job, temp):
    def open_loader(timeout):
        speechfeed.Loader(job, socket=temp / "none", timeout=timeout)

    assert_times_out(open_loader, f"{temp}/none.*No such file")
    done = run_cli("run", job, "--socket", temp / "none")
    assert done.returncode == 1
    assert "cannot reach the server" in done.stderr


def test_a_server_that_cannot_start_says_why(job, temp, monkeypatch):
    monkeypatch.setenv("SPEECHFEED_BIN", str(temp / "broken"))
    with pytest.raises(speechfeed.ServerError, match="not an executable file"):
        speechfeed.Loader(job)
    (temp / "broken").write_text("#!/bin/sh\necho disk full >&2; exit 3\n")
    (temp / "broken").chmod(0o700)
    with pytest.raises(speechfeed.ServerError, match="status 3: disk full"):
        speechfeed.Loader(job)


@pytest.mark.parametrize(
    "log",
    ["out of memory", "fatal error: out of memory\n" + "a frame of a stack\n" * 500],
    ids=["a line", "a crash"],
)
def test_a_server_that_keeps_dying_is_given_up_and_quoted(job, temp, monkeypatch, log):
    (temp / "dying").write_text(f"""#!{sys.executable}
import os, socket, sys
listener = socket.socket(socket.AF_UNIX)
listener.bind(sys.argv[3])
listener.listen()
connection = listener.accept()
os.unlink(sys.argv[3])
print({log!r}, flush=True)
""")
    (temp / "dying").chmod(0o700)
    monkeypatch.setenv("SPEECHFEED_BIN", str(temp / "dying"))
    with pytest.raises(speechfeed.ServerError, match=r"died 5 times.*out of memory"):
        speechfeed.Loader(job)


def test_a_restart_is_waited_out(long_job, temp, tmp_path, speechfeed_bin):
    serve = (speechfeed_bin, "serve", "--socket", temp / "socket")
    with running(*serve) as first:
        loader = speechfeed.Loader(long_job, socket=temp / "socket")
        batches = iter(loader)
        got = [next(batches)]
        first.kill()
    want = dump(long_job, tmp_path / "dump")
    long_job.write_text("an edit that must not reach the running training")
    with running(*serve), loader:
        assert_same_batches([*got, *batches], want)


def test_a_new_server_does_not_deliver_a_file_that_was_replaced_in_the_run(tmp_path, temp):
    (key,) = write_corpus(tmp_path, [8])
    rows = (json.dumps({"key": str(i), "wav": f"{key}.wav"}) for i in range(80))
    (tmp_path / "data.list").write_text("\n".join(rows))
    with speechfeed.Loader(write_job(tmp_path, data="data.list", batch={"size": 1})) as loader:
        batches = iter(loader)
        first = next(batches)["audio"]
        next(batches)
        freeze(*servers(temp))
        write_wav(tmp_path / f"{key}.wav", voice(8, seed=1))
        kill(*servers(temp))
        got = []
        with pytest.raises(speechfeed.SpeechfeedError, match="a file holds other bytes"):
            got.extend(batches)
        assert all((batch["audio"] == first).all() for batch in got)
        with pytest.raises(speechfeed.SpeechfeedError, match="a file holds other bytes"):
            next(iter(loader))
        loader.load_state_dict(loader.state_dict(), allow_changed=True)
        assert (next(iter(loader))["audio"] != first).any()


def test_a_timeout_is_no_end_of_the_epoch(long_job, temp, tmp_path):
    with speechfeed.Loader(long_job) as loader:
        (server,) = servers(temp)
        got, batches = [], iter(loader)
        freeze(server)
        try:
            loader._timeout = 0.3
            with pytest.raises(speechfeed.FeedTimeoutError, match=r"nothing came for 0.3 s: .+"):
                got.extend(batches)
            with pytest.raises(speechfeed.FeedTimeoutError):
                next(batches)
        finally:
            os.kill(server, signal.SIGCONT)
        loader._timeout = 60
        assert_same_batches([*got, *loader], dump(long_job, tmp_path / "dump"))


def test_a_killed_private_server_is_started_again(long_job, temp, tmp_path):
    with speechfeed.Loader(long_job) as loader:
        batches = iter(loader)
        got = [next(batches)]
        (server,) = servers(temp)
        kill(server)
        assert_same_batches([*got, *batches], dump(long_job, tmp_path / "dump"))
        assert servers(temp) not in ([], [server])


@pytest.mark.parametrize("way", ["a new server", "its own state", "an earlier state"])
def test_max_errors_holds_across_a_reconnection(tmp_path, temp, way):
    first, sound, last = write_corpus(tmp_path, [0.2, 8, 0.2])
    damage(tmp_path, first)
    damage(tmp_path, last)
    files = [first, *[sound] * 80, last]  # The last lies beyond what the socket holds.
    rows = (json.dumps({"key": str(i), "wav": f"{name}.wav"}) for i, name in enumerate(files))
    (tmp_path / "data.list").write_text("\n".join(rows))
    batch = {"size": 1, "shuffle": False, "sort": "none"}
    with speechfeed.Loader(
        write_job(tmp_path, data="data.list", batch=batch, max_errors=1)
    ) as loader:
        batches = iter(loader)
        taken = list(islice(batches, 3))
        assert [batch["valid"].item() for batch in taken] == [0, 1, 1]
        if way == "a new server":
            kill(*servers(temp))
        else:
            state = loader.state_dict(after=taken[-1 if way == "its own state" else 1])
            del batches
            assert loader.epoch == 1  # Asking moves the feed to the next epoch.
            loader.load_state_dict(state)
            batches = iter(loader)
        with pytest.raises(speechfeed.FeedError, match="max_errors"):
            list(batches)


def test_a_forgotten_loader_leaves_nothing_behind(job, temp):
    batch = next(iter(speechfeed.Loader(job)))
    wait_until(lambda: not servers(temp), "the server has ended")
    assert [path.name for path in temp.rglob("*")] == [f"speechfeed-{os.getuid()}"]
    assert batch["audio"].any()


def test_a_loader_that_raised_can_still_be_forgotten(job, temp):
    loader = speechfeed.Loader(job, tensors="torch", keep_on_cpu=["nothing"])
    with pytest.raises(ValueError, match="keep_on_cpu"):
        next(iter(loader))
    del loader
    gc.collect()
    wait_until(lambda: not servers(temp), "the server has ended")


def test_a_batch_that_finds_no_memory_is_not_passed_over(long_job, tmp_path, monkeypatch):
    real, calls, got = mmap.mmap, [], []

    def scarce(*args, **named):
        calls.append(args)
        if len(calls) == 2:  # A batch has been received, and is to be expanded.
            raise OSError(errno.ENOMEM, os.strerror(errno.ENOMEM))
        return real(*args, **named)

    monkeypatch.setattr(mmap, "mmap", scarce)
    with speechfeed.Loader(long_job) as loader:
        with pytest.raises(MemoryError, match="no room for a batch"):
            got.extend(loader)
        got.extend(loader)
    assert_same_batches(got, dump(long_job, tmp_path / "dump"))


def test_local_ranks_share_a_server_that_ends_with_the_last(job, temp):
    code = "loader = speechfeed.Loader(sys.argv[1])\nwhile True: print(len(list(loader))); input()"
    with contextlib.ExitStack() as stack:
        ranks = [
            stack.enter_context(trainer(code, job, RANK=str(r), WORLD_SIZE="3", MASTER_PORT="1"))
            for r in range(3)
        ]
        assert [rank.stdout.readline() for rank in ranks] == ["2\n"] * 3
        (server,) = servers(temp)
        for rank in ranks:
            print(file=rank.stdin, flush=True)
            assert rank.stdout.readline() == "2\n"
            assert servers(temp) == [server]
            rank.kill()
            rank.wait()
        wait_until(lambda: not servers(temp), "the server has ended")


def test_forked_children_neither_end_the_feed_nor_keep_the_server(job, temp):
    code = """
loader = speechfeed.Loader(sys.argv[1])
if os.fork() == 0:
    try:
        iter(loader)
    except speechfeed.SpeechfeedError as error:
        print(error)
    loader.close()
    sys.exit()
os.wait()
if os.fork() == 0:
    sys.stdin.read()
    os._exit(0)
print(sum(len(list(loader)) for _ in range(3)))
sys.stdin.read()
"""
    with trainer(code, job) as parent:
        assert "process that made it" in parent.stdout.readline()
        assert parent.stdout.readline() == "18\n"
        assert len(servers(temp)) == 1
        parent.kill()
        wait_until(lambda: not servers(temp), "the server has ended")


def test_run_pulls_every_rank(job):
    done = run_cli("run", job, "--world-size", 4, "--epoch", 3)
    assert (done.returncode, done.stderr) == (0, "")
    summary = dict(line.split(maxsplit=1) for line in done.stdout.splitlines())
    want = {"epoch": "3", "ranks": "4", "steps": "2", "utterances": "12", "audio": "6s"}
    assert want.items() <= summary.items()
