"""Measures indexing, planning beside Lhotse's sampler, and the wait for a first batch.

Both sides plan from a JSONL manifest and take its word for the lengths. Needs GNU time.
"""

import json
import os
import statistics
import struct
import subprocess
import time
from dataclasses import asdict, dataclass
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import numpy as np
from lhotse import CutSet
from lhotse.dataset import DynamicBucketingSampler

import ours
import speechfeed
from corpus import Corpus, Utterance
from processes import SPEECHFEED
from settings import BATCH_SECONDS, BINS, RATE

_RANKS = 8
_BUCKETS = 30
# Lhotse plans fewer rows than we do, since it would take minutes over a million.
_ROWS, _PEER_ROWS = 1_000_000, 50_000
_FILTERED_ROWS = 10_000_000
_INDEXED_FILES = 10_000
# Durations are in hundredths of a second, as manifests usually write them.
_SHORTEST, _LONG, _LONGEST = 150, 1200, 1650
_TEXT = "A SENTENCE OF ABOUT THE LENGTH THAT READ SPEECH HAS IN A DOZEN SECONDS " * 2


@dataclass(frozen=True)
class Plan:
    """An epoch, and what it cost to plan."""

    rows: int
    cpu_seconds: float
    padding: float
    rank_spread: float
    peak_bytes: int | None = None


def measure_planning(scratch: Path) -> dict[str, Any]:
    """Return the plans of both sides, and the seconds to a first batch of the largest."""
    _write_audio(scratch / "audio")
    small, large = _write_job(scratch, _PEER_ROWS), _write_job(scratch, _ROWS)
    plans = [
        (f"Lhotse, {_BUCKETS} buckets", _plan_lhotse(scratch, _PEER_ROWS)),
        ("speechfeed, from JSONL", _plan_ours(small)),
        ("speechfeed, from JSONL", _plan_ours(large)),
        ("speechfeed, cached catalog", _plan_ours(large)),
    ]
    return {
        "plans": [{"planner": name} | asdict(plan) for name, plan in plans],
        "first_batch": _seconds_to_first_batch(large, 0),
        "first_resumed_batch": _seconds_to_first_batch(large, 0.9),
    }


def measure_filtering(scratch: Path) -> dict[str, Any]:
    """Return the CPU seconds of `speechfeed plan` under a filter, once its catalog is cached."""
    _write_audio(scratch / "audio")
    scores = np.random.default_rng(1).uniform(2, 4, _FILTERED_ROWS).round(4).tolist()
    languages = cycle(["de", "en", "fr", "zh"])
    with (scratch / "scored.list").open("w") as manifest:
        manifest.writelines(
            f'{{"key": "u{index}", "wav": "audio/{duration}.wav", "duration": {duration / 100}, '
            f'"dnsmos": {score}, "lang": "{language}"}}\n'
            for index, (duration, score, language) in enumerate(
                zip(_durations(_FILTERED_ROWS), scores, languages, strict=False)
            )
        )

    def plan(least: float) -> Plan:
        job = {
            "data": {"path": "scored.list", "trust_lengths": True, "sample_rate": RATE},
            "filter": {"where": {"dnsmos": {"min": least}, "lang": ["de", "en", "zh"]}},
            "batch": {"max_seconds": BATCH_SECONDS},
        }
        (scratch / "scored.yaml").write_text(json.dumps(job))
        return _plan_ours(scratch / "scored.yaml")

    plan(3.5)
    again = plan(3)
    return {"rows": _FILTERED_ROWS, "kept": again.rows, "cpu_seconds": again.cpu_seconds}


def measure_indexing(corpus: Corpus, scratch: Path) -> float:
    """Return the files that `speechfeed plan` indexes in a CPU second, with no catalog cached."""
    # Indexing reads little of a file, so links do as well as copies, and take no room.
    links = []
    for index, original in enumerate(islice(cycle(corpus.utterances), _INDEXED_FILES)):
        link = scratch / f"link-{index}{original.file.suffix}"
        os.link(original.file, link)
        links.append(Utterance(link, original.seconds))
    plan = _plan_ours(ours.write_job(Corpus(links, corpus.encoding), scratch))
    return plan.rows / plan.cpu_seconds


def _durations(rows: int) -> list[int]:
    """Return lengths like LibriSpeech's: most are long, the rest spread out."""
    rng = np.random.default_rng(0)
    long, short = rng.integers(_LONG, _LONGEST + 1, rows), rng.integers(_SHORTEST, _LONG, rows)
    return list(np.where(rng.random(rows) < 0.72, long, short).tolist())


def _write_audio(folder: Path) -> None:
    """Write a silent, sparse WAV file of each duration."""
    folder.mkdir()
    for duration in range(_SHORTEST, _LONGEST + 1):
        size = 2 * duration * RATE // 100
        with (folder / f"{duration}.wav").open("wb") as file:
            file.write(struct.pack("<4sI8sI", b"RIFF", 36 + size, b"WAVEfmt ", 16))
            file.write(struct.pack("<HHIIHH4sI", 1, 1, RATE, 2 * RATE, 2, 16, b"data", size))
            file.truncate(44 + size)


def _write_job(scratch: Path, rows: int) -> Path:
    with (scratch / f"{rows}.list").open("w") as manifest:
        manifest.writelines(
            f'{{"key": "utterance-{index:09d}", "wav": "audio/{duration}.wav", '
            f'"duration": {duration / 100}, "txt": "{_TEXT}"}}\n'
            for index, duration in enumerate(_durations(rows))
        )
    job = {
        "data": {"path": f"{rows}.list", "trust_lengths": True, "sample_rate": RATE},
        "stages": [{"fbank": {"bins": BINS}}],
        "batch": {"max_seconds": BATCH_SECONDS},
    }
    path = scratch / f"{rows}.yaml"
    path.write_text(json.dumps(job))
    return path


def _plan_ours(job: Path) -> Plan:
    """Run `speechfeed plan`. All of its process counts, the mapped catalog's pages too."""
    # A child of this large process would inherit its peak memory; one of `time` does not.
    command = ["/usr/bin/time", "-f", "%U %S %M", str(SPEECHFEED), "plan", str(job), "--json"]
    done = subprocess.run([*command, f"--world-size={_RANKS}"], capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr)
    user, system, kibibytes = map(float, done.stderr.split()[-3:])
    report = json.loads(done.stdout)
    quality = report["padding"], report["rank_spread"]
    return Plan(report["utterances"], user + system, *quality, int(1024 * kibibytes))


def _plan_lhotse(scratch: Path, rows: int) -> Plan:
    """Iterate one rank's sampler, which draws the batches of all ranks and keeps its own."""
    path = scratch / "cuts.jsonl"
    with path.open("w") as manifest:
        manifest.writelines(json.dumps(_cut(*row)) + "\n" for row in enumerate(_durations(rows)))
    batches: list[list[float]] = []

    class Sampler(DynamicBucketingSampler):  # type: ignore[misc]
        def _next_batch(self) -> Any:
            batch = super()._next_batch()
            batches.append([one.duration for one in batch])
            return batch

    began = time.process_time()
    options = {"max_duration": BATCH_SECONDS, "num_buckets": _BUCKETS, "shuffle": True}
    for _ in Sampler(CutSet.from_jsonl_lazy(path), world_size=_RANKS, rank=0, **options):
        pass
    spent = time.process_time() - began
    costs = [len(batch) * max(batch) for batch in batches]
    # As in speechfeed's report, the last step is not counted.
    steps = [costs[start : start + _RANKS] for start in range(0, len(costs), _RANKS)][:-1]
    spread = statistics.mean(1 - min(step) / max(step) for step in steps)
    return Plan(sum(map(len, batches)), spent, 1 - sum(map(sum, batches)) / sum(costs), spread)


def _cut(index: int, duration: int) -> dict[str, Any]:
    key, seconds = f"utterance-{index:09d}", duration / 100
    span = {"id": key, "start": 0, "duration": seconds, "channel": 0}
    recording = {
        "id": key,
        "sources": [{"type": "file", "channels": [0], "source": f"audio/{duration}.wav"}],
        "sampling_rate": RATE,
        "num_samples": duration * RATE // 100,
        "duration": seconds,
    }
    supervision = span | {"recording_id": key, "text": _TEXT}
    return span | {"supervisions": [supervision], "recording": recording, "type": "MonoCut"}


def _seconds_to_first_batch(job: Path, share: float) -> float:
    """Time a loader that starts its own server, and resumes so far into the epoch."""
    began = time.perf_counter()
    with speechfeed.Loader(job, rank=0, world_size=_RANKS) as loader:
        if share:
            taken = {"segments": [{"batches": _RANKS, "steps": int(share * len(loader))}]}
            loader.load_state_dict(loader.state_dict() | taken)
        next(iter(loader))
        return time.perf_counter() - began
