"""speechfeed's side: its jobs, the probe of single steps, and a timed Loader."""

import json
import math
import statistics
import subprocess
import time
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import speechfeed
from corpus import Corpus
from processes import SPEECHFEED, Process
from settings import BATCH_SECONDS, BINS, FBANK_FEATURES, RATE, ROUND_SECONDS, Features

FBANK = ({"fbank": {"bins": BINS, "dither": 0.0}},)

# Prefetching has stopped once all processes together use less than this share of a core.
_IDLE_SHARE = 0.05
_IDLE_SECONDS = 0.1
# A server that begins with a small batch fetches too far ahead, until about so many are taken.
_SETTLING_BATCHES = 24
# The prefetch varies by a batch or so, which must be a small part of a round.
_LEAST_BATCHES = 10


def write_job(
    corpus: Corpus,
    folder: Path,
    stages: Sequence[dict[str, Any]] = FBANK,
    dtype: str = "float32",
    batch_seconds: float = BATCH_SECONDS,
    rate: int = RATE,
) -> Path:
    """Write a manifest, and a job that resamples its audio to `rate` and then runs `stages`."""
    with (folder / "data.list").open("w") as manifest:
        for index, utterance in enumerate(corpus.utterances):
            row: dict[str, Any] = {"key": str(index), "wav": str(utterance.file)}
            if utterance.start is not None:
                row |= {"start": utterance.start, "duration": utterance.seconds}
            print(json.dumps(row), file=manifest)
    job = {
        "data": "data.list",
        "stages": [{"resample": {"rate": rate}}, *stages],
        "batch": {"max_seconds": batch_seconds},
        "dtype": dtype,
    }
    path = folder / "job.yaml"
    path.write_text(json.dumps(job))
    return path


def probe(work: str, files: Sequence[Path], seconds: float, *flags: str) -> Any:
    """Run bench/probe for at least so many CPU seconds, and return its result."""
    command = [str(SPEECHFEED.with_name("probe")), f"-seconds={seconds}", *flags, work]
    return json.loads(subprocess.check_output([*command, *map(str, files)]))


def _batch_lengths(loader: speechfeed.Loader, utterances: int, kind: Features) -> Iterator[float]:
    """Yield the audio seconds of each batch, epoch after epoch, and check that none is short."""
    while True:
        rows = 0
        for batch in loader:
            rows += int(batch["valid"].sum())
            yield int(batch[kind.lengths].sum()) / kind.frames_per_second
        if rows != utterances:
            raise SystemExit(f"speechfeed delivered {rows} of {utterances} utterances")


class TimedLoader:
    """A Round that takes batches from a Loader, and counts its servers and this process.

    A round takes batches and then waits for prefetching to stop. So it ends with as many batches
    made ahead as the round before, and pays for as many as it took. That is not true of the first
    round, which must not be counted. The servers' time runs on from the end of the round before,
    so that work which they begin late is paid for too.
    """

    def __init__(
        self,
        corpus: Corpus,
        loader: speechfeed.Loader,
        servers: list[Process],
        kind: Features = FBANK_FEATURES,
    ) -> None:
        self._batches = _batch_lengths(loader, len(corpus.utterances), kind)
        self._servers = servers
        self._batches_a_round = _SETTLING_BATCHES
        self._last_reading = self._cpu_seconds()
        # For each round, the CPU microseconds that each process spent on an audio second.
        self._costs: list[dict[str, float]] = []

    def __call__(self) -> float:
        # The peers run in the trainer's process, so its time between rounds is theirs.
        began = self._last_reading | {"trainer": time.process_time()}
        seconds = sum(islice(self._batches, self._batches_a_round))
        self._last_reading = self._cpu_seconds_once_idle()
        spent = {name: self._last_reading[name] - began[name] for name in began}
        self._costs.append({name: 1e6 * cpu / seconds for name, cpu in spent.items()})
        # A round is longer than a peer's, so that what idle servers use counts for little.
        fitting = self._batches_a_round * 4 * ROUND_SECONDS / sum(spent.values())
        self._batches_a_round = max(_LEAST_BATCHES, math.ceil(fitting))
        return seconds / sum(spent.values())

    def microseconds(self) -> dict[str, float]:
        """Return the median CPU time that each process has spent on an audio second."""
        counted = self._costs[1:]
        return {name: statistics.median(costs[name] for costs in counted) for name in counted[0]}

    def megabytes(self) -> dict[str, float]:
        """Return the peak resident memory of each server."""
        return {server.name: server.peak_megabytes() for server in self._servers}

    def _cpu_seconds(self) -> dict[str, float]:
        used = {server.name: server.cpu_seconds() for server in self._servers}
        return used | {"trainer": time.process_time()}

    def _cpu_seconds_once_idle(self) -> dict[str, float]:
        now = self._cpu_seconds()
        while True:
            time.sleep(_IDLE_SECONDS)
            before, now = now, self._cpu_seconds()
            quiet = sum(now.values()) - sum(before.values()) < _IDLE_SHARE * _IDLE_SECONDS
            # On a busy machine a server may be quiet only because it is waiting for a core.
            if quiet and not any(server.is_runnable() for server in self._servers):
                return now
