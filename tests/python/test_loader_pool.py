"""The Loader on a pool of real daemons: restarts, pauses and memory.

With FULL_SIZE=1, and pytest's -s, the last two tests are a benchmark of memory.
"""

import os
import signal
import time
import wave
import zlib
from itertools import islice

import numpy as np
import pytest

import speechfeed
from conftest import assert_same_batches, dump, write_corpus, write_job
from pool import cpu_seconds, resident_megabytes, running_pool

FULL_SIZE = bool(os.environ.get("FULL_SIZE"))
PAUSE_SECONDS = float(os.environ.get("PAUSE_SECONDS", 120 if FULL_SIZE else 1))


@pytest.fixture
def pool(tmp_path, speechfeed_bin):
    with running_pool(tmp_path) as pool:
        yield pool


def memory(pool, measure="RssAnon"):
    pids = {name: process.pid for name, process in pool.processes.items()}
    pids["trainer"] = os.getpid()
    return {name: resident_megabytes(pid, measure) for name, pid in pids.items()}


def show(readings):
    for when, megabytes in readings.items():
        print(f"{when:>8}:", ", ".join(f"{name} {mb:.1f} MB" for name, mb in megabytes.items()))


def test_the_loader_goes_on_across_restarts_of_the_consumer(pool, tmp_path, monkeypatch):
    # Under a launcher the loader must also get its own rank back from the dead consumer.
    for name, value in {"RANK": "0", "WORLD_SIZE": "1", "MASTER_PORT": "1"}.items():
        monkeypatch.setenv(name, value)
    write_corpus(tmp_path, [8] * 8)
    job = write_job(tmp_path, data="data.list", cycle=20, batch={"size": 2})
    with speechfeed.Loader(job, socket=pool.socket) as loader:
        pool.restart("consumer", signal.SIGKILL)  # Before the first batch is asked for.
        batches, got = iter(loader), []
        for how in (signal.SIGKILL, signal.SIGTERM):
            got += islice(batches, 25)
            pool.restart("consumer", how)
        assert_same_batches([*got, *batches], dump(job, tmp_path / "dump"))
        assert loader.account.utterances == 160
        assert_same_batches(list(loader), dump(job, tmp_path / "next", "--epoch", 1))


def test_data_that_changed_behind_a_restart_is_refused(pool, tmp_path):
    write_corpus(tmp_path, [0.1] * 8)
    job = write_job(tmp_path, data="data.list", batch={"size": 2})
    with speechfeed.Loader(job, socket=pool.socket) as loader:
        write_corpus(tmp_path, [0.1] * 9)
        pool.restart("coordinator", signal.SIGTERM)
        with pytest.raises(speechfeed.SpeechfeedError, match="other data"):
            loader.set_epoch(3)


def test_memory_is_flat_over_many_small_batches_and_a_pause(pool, tmp_path):
    steps = 200_000 if FULL_SIZE else 6000
    write_corpus(tmp_path, [1] * 100)
    job = write_job(tmp_path, data="data.list", cycle=steps // 100, batch={"size": 1})
    readings, taken = {}, 0
    with speechfeed.Loader(job, socket=pool.socket) as loader:
        for batch in loader:
            assert batch["step"] == taken
            taken += 1
            if taken == steps // 4:
                readings["warm"] = memory(pool)
            if taken == steps // 2:
                readings["midway"] = memory(pool)
                time.sleep(PAUSE_SECONDS)
                readings["paused"] = memory(pool)
            if taken == steps - 500:  # Before the next epoch is planned.
                readings["late"] = memory(pool)
    readings["end"] = memory(pool)
    show(readings)
    assert taken == steps
    # A process that kept even a quarter of the batches after the warm-up would grow by more.
    leak = 0.25 * 0.75 * 6000 * 32e3 / 2**20
    for name, warm in readings["warm"].items():
        assert max(reading[name] for reading in readings.values()) - warm < leak, name


def test_large_batches_survive_a_pause_and_a_broker_restart(pool, tmp_path):
    steps = 40 if FULL_SIZE else 10  # More than all buffers hold when the broker dies.
    keys = write_corpus(tmp_path, [110] * 10)
    collate = [{"name": "audio", "sample_scale": 32768}]  # Or it would travel as int16.
    job = write_job(tmp_path, data="data.list", cycle=steps, collate=collate, batch={"size": 10})
    sums = {}
    for key in keys:
        with wave.open(str(tmp_path / f"{key}.wav")) as file:
            sums[key] = zlib.crc32(np.frombuffer(file.readframes(-1), "<i2").astype(np.float32))

    def check(batch):
        assert batch["audio"].nbytes > 70e6
        assert list(map(zlib.crc32, batch["audio"])) == [sums[key] for key in batch["keys"]]
        return batch["step"]

    with speechfeed.Loader(job, socket=pool.socket) as loader:
        batches = map(check, loader)
        got = [next(batches)]
        time.sleep(PAUSE_SECONDS / 2)
        paused = memory(pool)
        got.append(next(batches))  # So that a batch is on its way.
        pool.restart("nats", signal.SIGKILL)
        got += batches
        peak = memory(pool, "VmHWM")
    show({"paused": paused, "peak": peak})
    spent = {name: cpu_seconds(process.pid) for name, process in pool.processes.items()}
    print(f"CPU seconds for {steps * 0.0704:.2f} GB:", spent)
    assert got == list(range(steps))
    assert "slow consumer" not in pool.log("nats").lower()
    # No daemon may hold the epoch.
    assert max(peak[name] for name in pool.processes) < 10 * 70
