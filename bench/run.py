"""Measures speechfeed beside lhotse, in audio seconds per CPU second. Linux only.

The two take turns, after one round each that is not counted. So neither is charged for
starting, importing, indexing or a cold page cache. All else counts, in every process.
"""

import argparse
import os
import re
import statistics
import tempfile
from collections.abc import Callable
from functools import partial
from importlib import metadata
from pathlib import Path

# Idle threads of the numeric libraries spin, which would be charged to lhotse.
os.environ.update(OMP_NUM_THREADS="1", MKL_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

import corpus
import ours
import peer

# The least ratios to lhotse, by vector path.
FBANK_TARGETS = {"avx512": 10.0, "avx2": 7.0}
PIPELINE_TARGETS = {"avx512": 3.0, "avx2": 2.5}

Speed = Callable[[], float]


def compare(name: str, theirs: Speed, mine: Speed, rounds: int, target: float | None) -> None:
    """Print a row of the table: the medians, their ratio, and the range of the rounds' ratios."""
    _, *pairs = [(theirs(), mine()) for _ in range(1 + rounds)]
    lhotse, speechfeed = (statistics.median(side) for side in zip(*pairs, strict=True))
    ratios, ratio = [b / a for a, b in pairs], speechfeed / lhotse
    verdict = f"{target:g}x {'met' if ratio >= target else 'MISSED'}" if target else "none"
    spread = f"{min(ratios):.1f}-{max(ratios):.1f}"
    print(
        f"{name:<36}{lhotse:>8,.0f}{speechfeed:>12,.0f}{ratio:>7.1f}x{spread:>11}  {verdict}",
        flush=True,
    )


def measure(audio: corpus.Corpus, scratch: Path, rounds: int) -> None:
    path = ours.vector_path(scratch)
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    print(f"CPU: {model[1] if model else os.uname().machine}, vector path {path}")
    print(f"Peer: lhotse {metadata.version('lhotse')}, torch {metadata.version('torch')}")
    print(f"Audio seconds per CPU second, median of {rounds} rounds, start-up left out of both\n")
    print(f"{'':<36}{'lhotse':>8}{'speechfeed':>12}{'ratio':>8}{'rounds':>11}  target")

    fbank = ours.FbankBenchmark(scratch)
    for name, dither in (("fbank", False), ("fbank with dither", True)):
        theirs, mine = partial(peer.fbank_speed, audio, dither), partial(fbank.speed, dither)
        compare(name, theirs, mine, rounds, FBANK_TARGETS.get(path))
    for name, augment in (("FLAC to trainer", False), ("with speed, dither and masks", True)):
        lhotse = peer.Pipeline(audio, augment)
        with ours.pipeline(audio, scratch, augment) as served:
            compare(name, lhotse.speed, served.speed, rounds, PIPELINE_TARGETS.get(path))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpus", type=Path, help="a folder of FLAC files (default: synthesised)")
    parser.add_argument("--files", type=int, default=400, help="the most files to use")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    if min(args.files, args.rounds) < 1:
        parser.error("--files and --rounds must be at least 1")
    with tempfile.TemporaryDirectory(prefix="speechfeed-bench-") as name:
        scratch = Path(name)
        if args.corpus:
            audio = corpus.find(args.corpus, args.files)
        else:
            audio = corpus.synthesise(scratch / "corpus", args.files)
        print(f"Corpus: {args.corpus or 'synthesised'}, {audio.describe()}")
        measure(audio, scratch, args.rounds)


if __name__ == "__main__":
    main()
