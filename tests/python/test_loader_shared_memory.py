"""Batches in shared memory: the same bytes, kept for as long as wanted, and nothing left behind."""

import gc
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import speechfeed
from conftest import (
    assert_same_batches,
    dump,
    kill,
    servers,
    trainer,
    wait_until,
    write_corpus,
    write_job,
)

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux shares memory")

STEPS = 60


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shared")
    write_corpus(folder, [2.5 + i / 100 for i in range(STEPS)])
    return write_job(folder, data="data.list", stages=["fbank"], batch={"size": 1})


@pytest.fixture(scope="module")
def dumped(job, speechfeed_bin):
    return dump(job, job.parent / "dump")


def regions(pid="self"):
    """Returns the address ranges of a process's shared memory, by their inodes."""
    lines = Path(f"/proc/{pid}/maps").read_text().splitlines()
    rows = [line.split() for line in lines if "memfd:speechfeed" in line]
    return {row[4]: range(*(int(edge, 16) for edge in row[0].split("-"))) for row in rows}


def is_shared(batch):
    return any(batch["features"].ctypes.data in region for region in regions().values())


def test_batches_come_in_shared_memory_whose_blocks_are_used_again(job, dumped):
    places = set()
    with speechfeed.Loader(job) as loader:
        for _ in range(4):
            for batch in loader:
                assert is_shared(batch)
                places.add(batch["features"].ctypes.data)
    # The server fetches 32 steps ahead, and none of them is 128 KiB.
    assert max(places) - min(places) < 64 * (128 << 10)


def test_a_kept_batch_outlives_later_ones_and_its_loader(job, dumped):
    with speechfeed.Loader(job) as loader:
        kept = [batch for batch in loader if batch["step"] % 7 == 0]
        corner = kept.pop()["features"][0, :2]
        for batch in loader:
            batch["features"][:] = 0
    assert all(map(is_shared, kept))
    assert_same_batches(kept, dumped[::7][:-1])
    np.testing.assert_array_equal(corner, dumped[::7][-1]["features"][0, :2])


def test_the_socket_serves_while_shared_memory_is_full(job, dumped, monkeypatch):
    monkeypatch.setattr("speechfeed._shared_memory._REGION_BYTES", 1 << 20)
    with speechfeed.Loader(job) as loader:
        kept = list(loader)
        assert_same_batches(kept, dumped)
        assert 0 < sum(map(is_shared, kept)) < STEPS
        kept.clear()
        # What was made meanwhile fills the socket's buffer and the prefetch, and comes first.
        assert sum(is_shared(batch) for _ in range(4) for batch in loader) > 0


def test_the_socket_serves_where_there_is_no_shared_memory(job, dumped, monkeypatch):
    def forbidden(*_):
        raise PermissionError

    monkeypatch.setattr(os, "memfd_create", forbidden)
    with speechfeed.Loader(job) as loader:
        batches = list(loader)
    assert not any(map(is_shared, batches))
    assert_same_batches(batches, dumped)


def test_a_forked_child_keeps_its_own_copy_of_a_batch(job, speechfeed_bin):
    code = """
batches = iter(speechfeed.Loader(sys.argv[1]))
batch = next(batches)
before = batch["features"].copy()
parent_has_gone_on, go_on = os.pipe()
if os.fork() == 0:
    os.read(parent_has_gone_on, 1)
    os._exit(0 if (batch["features"] == before).all() else 1)
batch["features"][:] = 0
for batch in batches:
    pass
os.write(go_on, b"x")
print(os.wait()[1])
"""
    with trainer(code, job) as process:
        assert process.stdout.readline() == "0\n"


def test_nothing_stays_mapped_behind_a_killed_or_a_finished_trainer(job, speechfeed_bin, temp):
    code = """
batches = iter(speechfeed.Loader(sys.argv[1], socket=sys.argv[2]))
kept = next(batches)
print()
input()
"""
    before = regions().keys()  # Those of earlier tests' loaders may go at any time.
    with speechfeed.Loader(job) as loader:
        (server,) = servers(temp)
        with trainer(code, job, *temp.glob("*/*/socket")) as process:
            process.stdout.readline()
            assert len(regions(server)) == 2
            process.send_signal(signal.SIGKILL)
        wait_until(lambda: len(regions(server)) == 1, "the server has let go of the memory")
        assert len(regions().keys() - before) == 1
    del loader
    wait_until(lambda: gc.collect() >= 0 and regions().keys() <= before, "the trainer has let go")


def test_a_child_has_the_batches_that_another_thread_takes_during_the_fork(job, speechfeed_bin):
    # Hooks run last to first before a fork, so this one gives the thread time after ours.
    code = """
import os, sys, threading
forking, taken = threading.Event(), []
def let_the_thread_go():
    forking.set()
    thread.join(1)
os.register_at_fork(before=let_the_thread_go)
import speechfeed
batches = iter(speechfeed.Loader(sys.argv[1]))
next(batches)
def prefetch():
    forking.wait()
    for batch in batches:
        taken.append((batch["features"], batch["features"].copy()))
thread = threading.Thread(target=prefetch)
thread.start()
if os.fork() == 0:
    os._exit(any((kept != copy).any() for kept, copy in taken))
thread.join()
print(os.wait()[1], len(taken))
"""
    output = subprocess.check_output([sys.executable, "-c", code, job], text=True, timeout=120)
    assert output == f"0 {STEPS - 1}\n"


@pytest.mark.parametrize("server_killed", [False, True])
def test_a_batch_that_outlives_its_loader_holds_no_others_pages(
    job, dumped, monkeypatch, temp, server_killed
):
    real, descriptors = os.memfd_create, []

    def watched(*args):
        descriptors.append(real(*args))
        descriptors.append(os.dup(descriptors[-1]))
        return descriptors[-2]

    monkeypatch.setattr(os, "memfd_create", watched)
    with speechfeed.Loader(job) as loader:
        kept = list(loader)
        if server_killed:
            (server,) = servers(temp)
            kill(server)
    del kept[1:]
    # A living server may lend a few more blocks before it sees that the loader has gone.
    wait_until(lambda: 512 * os.fstat(descriptors[1]).st_blocks < 8 * (128 << 10), "pages are free")
    for duplicate in descriptors[1::2]:
        os.close(duplicate)
    assert_same_batches(kept, dumped[:1])


def test_a_child_that_drops_a_batch_does_not_erase_its_parents(job, speechfeed_bin):
    # A child drops what other threads hold before any hook has run.
    code = """
import threading
with speechfeed.Loader(sys.argv[1]) as loader:
    handed = [list(loader)[0]["features"]]
before, local = handed[0].copy(), threading.local()
holding, forked = threading.Event(), threading.Event()
def hold():
    local.features = handed.pop()
    holding.set()
    forked.wait()
    print((local.features == before).all())
threading.Thread(target=hold).start()
holding.wait()
if os.fork() == 0:
    os._exit(0)
os.wait()
forked.set()
"""
    with trainer(code, job) as process:
        assert process.stdout.readline() == "True\n"
