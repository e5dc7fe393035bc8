"""What the Loader reads, and what it says when storage or indexing is slow."""

import fcntl
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from types import SimpleNamespace

import pytest

import speechfeed
from conftest import (
    assert_same_batches,
    assert_times_out,
    dump,
    run_cli,
    wait_until,
    write_corpus,
    write_job,
)
from http_store import serving
from speechfeed._wire import Connection


@pytest.fixture
def store(tmp_path, speechfeed_bin, monkeypatch, temp):
    """With `temp`, as a server that an earlier test started would have another cache."""
    monkeypatch.setenv("SPEECHFEED_CACHE", str(tmp_path / "cache"))
    write_corpus(tmp_path, [0.1 + i / 1000 for i in range(200)])
    with serving(tmp_path) as store:
        yield store


@pytest.fixture
def job(store):
    return write_job(store.folder, data="remote.list", batch={"size": 2})


def keys(batches):
    return {key for batch in batches for key in batch["keys"]}


@pytest.fixture
def server(store):
    """Keeps a server up, so that a short timeout need not cover its start."""
    with speechfeed.Loader(write_job(store.folder, "b.yaml", data="data.list", batch={"size": 9})):
        yield


def test_a_delayed_read_is_named_and_the_epoch_delivered(store, job, tmp_path, caplog, monkeypatch):
    monkeypatch.setattr("speechfeed._feed._WARN_AFTER_SECONDS", 0.5)
    want = dump(job, tmp_path / "dump", "--world-size", 2)
    slow = want[50]["keys"][0]  # Of rank 1's first batch.
    gate = store.hold(slow)

    def epoch(rank):
        with speechfeed.Loader(job, rank=rank, world_size=2, timeout=None) as loader:
            return list(loader)

    with ThreadPoolExecutor() as pool:
        ranks = [pool.submit(epoch, rank) for rank in range(2)]
        try:
            wait_until(lambda: f"a read of {store.url}/{slow}.wav" in caplog.text, "it is named")
            assert len(ranks[0].result(60)) == 50
        finally:
            gate.set()
        assert_same_batches([*ranks[0].result(), *ranks[1].result()], want)


def test_a_delayed_read_past_the_deadline_is_an_exception(store, job, tmp_path):
    want = dump(job, tmp_path / "dump")
    slow = want[0]["keys"][0]
    gate = store.hold(slow)

    def take(timeout):
        loader._timeout = timeout
        next(batches)

    with speechfeed.Loader(job) as loader:
        batches = iter(loader)
        assert_times_out(take, f"a read of .*{slow}.wav")
        assert loader.account is None
        loader._timeout = 60
        gate.set()
        assert_same_batches(list(batches), want)


def test_a_resume_reads_no_audio_of_earlier_steps(tmp_path, speechfeed_bin, temp):
    # The last tenth is longer than the prefetch, which would else reach the next epoch's reads.
    write_corpus(tmp_path, [0.01] * 500)
    with serving(tmp_path) as store:
        job = write_job(store.folder, data="remote.list", batch={"size": 1})
        local = write_job(store.folder, "local.yaml", data="data.list", batch={"size": 1})
        with speechfeed.Loader(local) as unbroken:
            batches = iter(unbroken)
            assert len(list(islice(batches, 450))) == 450
            state, want = unbroken.state_dict(), list(batches)
        assert run_cli("index", job).returncode == 0
        store.read.clear()
        gate = store.hold(want[0]["keys"][0])
        with speechfeed.Loader(job) as loader:
            assert len(loader) == 500
            iter(loader)
            time.sleep(0.5)  # As a trainer that builds its model.
            assert store.read == []
            loader.load_state_dict(state)
            wait_until(lambda: len(store.read) > 3, "it fetches ahead")
            assert set(store.read) <= keys(want)
            gate.set()
            assert_same_batches(list(loader), want)


def test_stuck_indexing_times_out_and_names_the_read(store, job, server):
    store.hold("utt0150")
    cause = r"indexing has stood .*utt0150\.wav"
    assert_times_out(lambda timeout: speechfeed.Loader(job, timeout=timeout), cause)


@pytest.mark.parametrize("elsewhere", [False, True], ids=["here", "in another process"])
def test_indexing_that_advances_is_no_timeout(store, job, server, monkeypatch, elsewhere):
    """Each word of the server lets one header through. The loader's clock gains a second with
    each word of progress, and stands still otherwise, so the machine's load has no say."""
    gates = [store.hold(f"utt{i:04d}") for i in range(0, 200, 5)]
    # The server calls indexing advancing for its first 8 words in any case.
    seconds, enough, receive = 0, 14, Connection.receive

    def receive_and_release(connection, pool):
        nonlocal seconds
        message, body = receive(connection, pool)
        if message["type"] == "waiting" and store.read:
            seconds += message.get("progressing", False)
            closed = [gate for gate in gates if not gate.is_set()]
            for gate in closed if seconds >= enough else closed[:1]:
                gate.set()
        return message, body

    monkeypatch.setattr(Connection, "receive", receive_and_release)
    monkeypatch.setattr("speechfeed._stopwatch.time", SimpleNamespace(monotonic=lambda: seconds))
    with ThreadPoolExecutor() as pool:
        if elsewhere:
            pool.submit(run_cli, "index", job)
            wait_until(lambda: store.read, "the other process has the lock")
        with speechfeed.Loader(job, timeout=2) as loader:
            assert seconds >= enough
            assert len(loader) == 100


def test_a_frozen_indexer_elsewhere_is_a_timeout(store, job, server, tmp_path):
    known = set(tmp_path.glob("cache/catalogs/*[0-9].lock"))
    assert run_cli("index", job).returncode == 0
    (lock,) = set(tmp_path.glob("cache/catalogs/*[0-9].lock")) - known
    lock.with_suffix("").unlink()
    with lock.open() as indexer:
        fcntl.flock(indexer, fcntl.LOCK_EX)
        cause = r"indexing has stood .* lock"
        assert_times_out(lambda timeout: speechfeed.Loader(job, timeout=timeout), cause)
