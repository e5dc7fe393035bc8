"""speechfeed: the Go benchmark of the fbank, and a Loader on `speechfeed serve`."""

import json
import os
import re
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import speechfeed
from corpus import RATE, Corpus
from settings import BATCH_SECONDS, BINS, MASK_BINS, MASK_FRAMES, MASKS

ROOT = Path(__file__).resolve().parents[1]
BINARY = os.environ.get("SPEECHFEED_BIN") or str(ROOT / "bin" / "speechfeed")

# Enough audio for the kernel's count of CPU time, which moves in ticks of 10 ms.
_ROUND_SECONDS = 20_000


def vector_path(scratch: Path) -> str:
    """Return the kernels that the binary uses on this CPU, as `serve` logs them."""
    command = [BINARY, "serve", "--socket", str(scratch / "socket")]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        said = ""
        for line in server.stderr or ():
            said += line
            if found := re.search(r"vector_path=(\w+)", line):
                server.terminate()
                return found[1]
    raise SystemExit(f"{BINARY} serve did not start: {said}")


class FbankBenchmark:
    """BenchmarkFbank of internal/dsp, compiled once."""

    def __init__(self, scratch: Path) -> None:
        self._binary = scratch / "dsp.test"
        subprocess.run(
            ["go", "test", "-c", "-o", self._binary, "./internal/dsp"], cwd=ROOT, check=True
        )

    def speed(self, dither: bool) -> float:
        """Return audio seconds per CPU second."""
        name = f"^BenchmarkFbank$/^{'dither' if dither else 'plain'}$"
        command = [str(self._binary), "-test.run=^$", f"-test.bench={name}", "-test.benchtime=0.5s"]
        (figure,) = re.findall(r"(\S+) audio-s/s", subprocess.check_output(command, text=True))
        return float(figure)


class Pipeline:
    """FLAC files to the trainer's arrays, with the CPU time of the server and of this process."""

    def __init__(self, corpus: Corpus, loader: speechfeed.Loader, server_pid: int) -> None:
        self._corpus = corpus
        self._loader = loader
        self._stat = Path(f"/proc/{server_pid}/stat")

    def speed(self) -> float:
        """Load some epochs, and return their audio seconds per CPU second."""
        epochs = max(1, round(_ROUND_SECONDS / self._corpus.seconds))
        began = self._settled_cpu_seconds()
        rows = sum(int(batch["valid"].sum()) for _ in range(epochs) for batch in self._loader)
        spent = self._settled_cpu_seconds() - began
        if rows != epochs * len(self._corpus.files):
            raise SystemExit(f"speechfeed delivered {rows} utterances in {epochs} epochs")
        return epochs * self._corpus.seconds / spent

    def _settled_cpu_seconds(self) -> float:
        """Wait until prefetching stops, so that a round pays for all the batches that it takes."""
        before = -1.0
        while (now := self._cpu_seconds()) - before > 0.015:
            before = now
            time.sleep(0.2)
        return now

    def _cpu_seconds(self) -> float:
        # User and system time, of the server and of any children that it has had.
        ticks = self._stat.read_text().rpartition(")")[2].split()[11:15]
        return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK") + time.process_time()


@contextmanager
def pipeline(corpus: Corpus, scratch: Path, augment: bool) -> Iterator[Pipeline]:
    """Start a server and open the job on it."""
    socket = scratch / "socket"
    environment = os.environ | {"SPEECHFEED_CACHE": str(scratch / "cache")}
    command = [BINARY, "serve", "--socket", str(socket)]
    with (
        (scratch / "serve.log").open("w") as log,
        subprocess.Popen(command, env=environment, stderr=log) as server,
    ):
        try:
            with speechfeed.Loader(_job(corpus, scratch, augment), socket=socket) as loader:
                yield Pipeline(corpus, loader, server.pid)
        finally:
            server.terminate()


def _job(corpus: Corpus, scratch: Path, augment: bool) -> Path:
    rows = ({"key": str(index), "wav": str(file)} for index, file in enumerate(corpus.files))
    (scratch / "data.list").write_text("".join(json.dumps(row) + "\n" for row in rows))
    stages: list[dict[str, Any]] = [{"resample": {"rate": RATE}}]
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
    job = {"data": "data.list", "stages": stages, "batch": {"max_seconds": BATCH_SECONDS}}
    path = scratch / "job.yaml"
    path.write_text(json.dumps(job))
    return path
