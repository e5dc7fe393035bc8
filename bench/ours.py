"""speechfeed's side: its jobs, the probe of its parts, and a Loader on running processes."""

import json
import os
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import speechfeed
from corpus import RATE, Corpus
from processes import BINARIES, Process
from settings import BATCH_SECONDS, BINS, MASK_BINS, MASK_FRAMES, MASKS

# Enough audio that what is prefetched at each end of a round hardly matters.
_ROUND_SECONDS = 12_000


def job(
    corpus: Corpus,
    scratch: Path,
    augment: bool = False,
    dtype: str = "float32",
    on_audio: Sequence[dict[str, Any]] = (),
) -> Path:
    """Write a job that makes padded batches of fbank, after the stages `on_audio`."""
    rows = ({"key": str(index), "wav": str(file)} for index, file in enumerate(corpus.files))
    (scratch / "data.list").write_text("".join(json.dumps(row) + "\n" for row in rows))
    stages: list[dict[str, Any]] = [{"resample": {"rate": RATE}}, *on_audio]
    if augment:
        masks = {"time_masks": MASKS, "max_frames": MASK_FRAMES}
        masks |= {"freq_masks": MASKS, "max_bins": MASK_BINS}
        stages += [
            {"speed": {"factors": [0.9, 1.0, 1.1]}},
            {"fbank": {"bins": BINS, "dither": 1.0}},
            {"spec_aug": masks},
        ]
    else:
        stages += [{"fbank": {"bins": BINS, "dither": 0.0}}]
    batch = {"max_seconds": BATCH_SECONDS}
    path = scratch / "job.yaml"
    path.write_text(
        json.dumps({"data": "data.list", "stages": stages, "batch": batch, "dtype": dtype})
    )
    return path


def probe(work: str, files: Sequence[Path], seconds: float = 1, cores: int | None = None) -> Any:
    """Run bench/probe for at least so many CPU seconds, and return its result."""
    environment = os.environ | ({"GOMAXPROCS": str(cores)} if cores else {})
    command = [str(BINARIES / "probe"), f"-seconds={seconds}", work, *map(str, files)]
    return json.loads(subprocess.check_output(command, env=environment))


class Pipeline:
    """FLAC files to the trainer's arrays, with the CPU time of all servers and of this process."""

    def __init__(self, corpus: Corpus, loader: speechfeed.Loader, servers: list[Process]) -> None:
        self._corpus = corpus
        self._loader = loader
        self._servers = servers
        # Each process's CPU microseconds for an audio second, in the last round.
        self.costs: dict[str, float] = {}

    def speed(self) -> float:
        """Load some epochs, and return their audio seconds per CPU second."""
        epochs = max(1, round(_ROUND_SECONDS / self._corpus.seconds))
        began = self._settled_cpu_seconds()
        rows = sum(int(batch["valid"].sum()) for _ in range(epochs) for batch in self._loader)
        ended = self._settled_cpu_seconds()
        if rows != epochs * len(self._corpus.files):
            raise SystemExit(f"speechfeed delivered {rows} utterances in {epochs} epochs")
        seconds = epochs * self._corpus.seconds
        self.costs = {name: 1e6 * (ended[name] - began[name]) / seconds for name in began}
        return 1e6 / sum(self.costs.values())

    def _settled_cpu_seconds(self) -> dict[str, float]:
        """Wait until prefetching stops, so that a round pays for all the batches that it takes."""
        before = -1.0
        while True:
            now = {server.name: server.cpu_seconds() for server in self._servers}
            now["trainer"] = time.process_time()
            if sum(now.values()) - before < 0.01:
                return now
            before = sum(now.values())
            time.sleep(0.2)
