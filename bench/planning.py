"""Measures planning beside lhotse's DynamicBucketingSampler, and the wait for a first batch.

Both plan from a JSONL manifest and take its word for the lengths. Needs Linux and GNU time.
"""

import argparse
import json
import os
import statistics
import struct
import subprocess
import tempfile
import time
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

# Idle threads of the numeric libraries spin, which would be charged to lhotse.
os.environ.update(OMP_NUM_THREADS="1", MKL_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

import numpy as np

import speechfeed
from corpus import RATE
from processes import BINARIES
from settings import BATCH_SECONDS, BINS

BINARY = str(BINARIES / "speechfeed")
RANKS = 8
BUCKETS = 30
# Durations are in hundredths of a second, as manifests usually write them.
SHORTEST, LONG, LONGEST = 150, 1200, 1650
TEXT = "A SENTENCE OF ABOUT THE LENGTH THAT READ SPEECH HAS IN A DOZEN SECONDS " * 2


@dataclass(frozen=True)
class Plan:
    """An epoch, and what it cost to plan."""

    rows: int
    cpu_seconds: float
    padding: float
    rank_spread: float
    peak_bytes: int = 0

    def row(self, name: str) -> str:
        """Return a row of the table."""
        memory = f"{self.peak_bytes / 1e6:,.0f}" if self.peak_bytes else ""
        rate = self.rows / self.cpu_seconds
        return (
            f"{name:<28}{self.rows:>12,}{self.cpu_seconds:>8.2f}{rate:>12,.0f}"
            f"{memory:>9}{self.padding:>9.1%}{self.rank_spread:>8.1%}"
        )


def durations(rows: int) -> list[int]:
    """Return lengths like LibriSpeech's: most are long, the rest spread out."""
    rng = np.random.default_rng(0)
    long, short = rng.integers(LONG, LONGEST + 1, rows), rng.integers(SHORTEST, LONG, rows)
    return list(np.where(rng.random(rows) < 0.72, long, short).tolist())


def write_audio(folder: Path) -> None:
    """Write a silent, sparse WAV file of each duration."""
    folder.mkdir()
    for duration in range(SHORTEST, LONGEST + 1):
        size = 2 * duration * RATE // 100
        with (folder / f"{duration}.wav").open("wb") as file:
            file.write(struct.pack("<4sI8sI", b"RIFF", 36 + size, b"WAVEfmt ", 16))
            file.write(struct.pack("<HHIIHH4sI", 1, 1, RATE, 2 * RATE, 2, 16, b"data", size))
            file.truncate(44 + size)


def write_job(scratch: Path, rows: int) -> Path:
    with (scratch / f"{rows}.list").open("w") as manifest:
        manifest.writelines(
            f'{{"key": "utterance-{index:09d}", "wav": "audio/{duration}.wav", '
            f'"duration": {duration / 100}, "txt": "{TEXT}"}}\n'
            for index, duration in enumerate(durations(rows))
        )
    job = {
        "data": {"path": f"{rows}.list", "trust_lengths": True, "sample_rate": RATE},
        "stages": [{"fbank": {"bins": BINS}}],
        "batch": {"max_seconds": BATCH_SECONDS},
    }
    path = scratch / f"{rows}.yaml"
    path.write_text(json.dumps(job))
    return path


def plan_ours(job: Path) -> Plan:
    """Run `speechfeed plan`. All of its process counts, the mapped catalog's pages too."""
    # A child of this large process would inherit its peak memory; one of `time` does not.
    command = ["/usr/bin/time", "-f", "%U %S %M", BINARY, "plan", str(job), "--json"]
    done = subprocess.run([*command, f"--world-size={RANKS}"], capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr)
    user, system, kilobytes = map(float, done.stderr.split()[-3:])
    report = json.loads(done.stdout)
    quality = report["padding"], report["rank_spread"]
    return Plan(report["utterances"], user + system, *quality, int(1024 * kilobytes))


def plan_lhotse(scratch: Path, rows: int) -> Plan:
    """Iterate one rank's sampler, which draws the batches of all ranks and keeps its own."""
    from lhotse import CutSet
    from lhotse.dataset import DynamicBucketingSampler

    path = scratch / "cuts.jsonl"
    with path.open("w") as manifest:
        manifest.writelines(json.dumps(cut(*row)) + "\n" for row in enumerate(durations(rows)))
    batches: list[list[float]] = []

    class Sampler(DynamicBucketingSampler):  # type: ignore[misc]
        def _next_batch(self) -> Any:
            batch = super()._next_batch()
            batches.append([one.duration for one in batch])
            return batch

    began = time.process_time()
    options = {"max_duration": BATCH_SECONDS, "num_buckets": BUCKETS, "shuffle": True}
    for _ in Sampler(CutSet.from_jsonl_lazy(path), world_size=RANKS, rank=0, **options):
        pass
    spent = time.process_time() - began
    costs = [len(batch) * max(batch) for batch in batches]
    # As in speechfeed's report, the last step is not counted.
    steps = [costs[start : start + RANKS] for start in range(0, len(costs), RANKS)][:-1]
    spread = statistics.mean(1 - min(step) / max(step) for step in steps)
    return Plan(sum(map(len, batches)), spent, 1 - sum(map(sum, batches)) / sum(costs), spread)


def cut(index: int, duration: int) -> dict[str, Any]:
    key, seconds = f"utterance-{index:09d}", duration / 100
    span = {"id": key, "start": 0, "duration": seconds, "channel": 0}
    recording = {
        "id": key,
        "sources": [{"type": "file", "channels": [0], "source": f"audio/{duration}.wav"}],
        "sampling_rate": RATE,
        "num_samples": duration * RATE // 100,
        "duration": seconds,
    }
    supervision = span | {"recording_id": key, "text": TEXT}
    return span | {"supervisions": [supervision], "recording": recording, "type": "MonoCut"}


def first_batch(job: Path, share: float) -> tuple[float, float]:
    """Return the wall and CPU seconds from opening a loader, which starts a server, to a batch.

    With a share above 0, the loader resumes that far into the epoch.
    """
    began, cpu = time.perf_counter(), time.process_time()
    with speechfeed.Loader(job, rank=0, world_size=RANKS) as loader:
        if share:
            taken = {"segments": [{"batches": RANKS, "steps": int(share * len(loader))}]}
            loader.load_state_dict(loader.state_dict() | taken)
        next(iter(loader))
        waited, cpu = time.perf_counter() - began, time.process_time() - cpu
        return waited, cpu + server_cpu_seconds(job.parent)


def server_cpu_seconds(scratch: Path) -> float:
    """Return the CPU time of the newest server that uses our cache."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            ours = b"\0serve\0" in (process / "cmdline").read_bytes()
            if ours and bytes(scratch) in (process / "environ").read_bytes():
                fields = (process / "stat").read_text().rpartition(")")[2].split()
                found.append((int(fields[19]), int(fields[11]) + int(fields[12])))
        except OSError:  # It has ended, or is another user's.
            continue
    return max(found)[1] / os.sysconf("SC_CLK_TCK")


def verdict(name: str, figure: str, target: str, met: bool) -> None:
    print(f"{name:<44}{figure:>28}  {target}: {'met' if met else 'MISSED'}", flush=True)


def measure(scratch: Path, rows: int, peer_rows: int) -> None:
    write_audio(scratch / "audio")
    print(f"{RANKS} ranks, {BATCH_SECONDS} s batches; lhotse {metadata.version('lhotse')}")
    print(f"{'':<28}{'rows':>12}{'CPU s':>8}{'rows/CPU s':>12}{'peak MB':>9}  padding  spread")
    theirs = plan_lhotse(scratch, peer_rows)
    print(theirs.row(f"lhotse, {BUCKETS} buckets"), flush=True)
    jobs = {size: write_job(scratch, size) for size in sorted({peer_rows, rows // 10, rows})}
    cold = {size: plan_ours(job) for size, job in jobs.items()}
    for plan in cold.values():
        print(plan.row("speechfeed, from JSONL"))
    print(plan_ours(jobs[rows]).row("speechfeed, cached catalog"), end="\n\n")

    small, large = cold[rows // 10], cold[rows]
    ratio = large.rows / large.cpu_seconds / (theirs.rows / theirs.cpu_seconds)
    verdict("rate from JSONL, to lhotse's", f"{ratio:.1f}x", "10x", ratio >= 10)
    per_row = (large.peak_bytes - small.peak_bytes) / (large.rows - small.rows)
    verdict("memory for each further row", f"{per_row:.0f} B", "200 B", per_row <= 200)
    growth = large.cpu_seconds / small.cpu_seconds
    verdict("time for ten times the rows", f"{growth:.1f}x", "13x", growth <= 13)
    limit = max(1, rows / 1e6)
    for name, share in (("first batch", 0.0), ("first batch of a resume at 90%", 0.9)):
        wall, cpu = first_batch(jobs[rows], share)
        verdict(name, f"{wall:.2f} s ({cpu:.2f} CPU s)", f"{limit:g} s", wall <= limit)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--peer-rows", type=int, default=100_000, help="the rows that lhotse plans")
    args = parser.parse_args()
    if min(args.rows // 10, args.peer_rows) < 10_000:
        parser.error("--rows must be at least 100000, and --peer-rows 10000")
    with tempfile.TemporaryDirectory(prefix="speechfeed-bench-") as name:
        os.environ.update(SPEECHFEED_CACHE=f"{name}/cache", SPEECHFEED_BIN=BINARY)
        os.environ.pop("SPEECHFEED_SOCKET", None)
        measure(Path(name), args.rows, args.peer_rows)


if __name__ == "__main__":
    main()
