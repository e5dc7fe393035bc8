"""Measures a training step that is fed in three ways, and how `serve` scales with the cores.

The feeds are speechfeed, Lhotse in a DataLoader, and a DataLoader that only decodes and leaves
the log-mels to the device. Each runs on two cores and on all, which it shares with the trainer.
With `--device cpu` and a small model, the same code runs where there is no GPU.
"""

import argparse
import os
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import chain, islice, repeat
from pathlib import Path

# Each DataLoader worker has one core, so more threads would only get in each other's way.
os.environ.update(OMP_NUM_THREADS="1", MKL_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

import soundfile
import torch
import torchaudio
from lhotse import CutSet
from lhotse.dataset import OnTheFlyFeatures
from torch import nn
from torch.utils.data import DataLoader, Dataset

import corpus
import ours
import peers
import processes
import report
import speechfeed
from settings import BINS, FRAMES_PER_SECOND, RATE

# A batch is a padded tensor on the device, and the audio seconds in it that are not padding.
Batch = tuple[torch.Tensor, float]
# A feed never ends. Closing it stops its processes.
Feed = Generator[Batch, None, None]

_CORPUS_SECONDS = 4800
# The manifest lists each file this often, so that an epoch has many steps, as a real one does.
_LISTINGS = 20
# Padding is work for the device, so the peers get as many buckets as icefall's recipes have.
_BUCKETS = 30
# A DataLoader keeps two batches for each worker in /dev/shm. Features and samples are of one size.
_BYTES_PER_SECOND = 2 * RATE
_SCALING_SECONDS = 2
_STACKED_FRAMES, _CLASSES = 4, 1024


@dataclass(frozen=True)
class Work:
    """What every feed delivers, and where to."""

    audio: corpus.Corpus
    batch_seconds: float
    device: torch.device
    scratch: Path


class Trainer:
    """A Transformer encoder that learns random labels, in bfloat16 on a GPU."""

    def __init__(self, layers: int, width: int, device: torch.device) -> None:
        layer = nn.TransformerEncoderLayer(width, width // 64, 4 * width, batch_first=True)
        self._model = nn.Sequential(
            nn.Linear(_STACKED_FRAMES * BINS, width),
            nn.TransformerEncoder(layer, layers, enable_nested_tensor=False),
            nn.Linear(width, _CLASSES),
        ).to(device)
        self._optimizer = torch.optim.AdamW(self._model.parameters(), lr=1e-4, fused=True)
        self._log_mel = torchaudio.transforms.MelSpectrogram(
            RATE, n_fft=512, win_length=400, hop_length=160, n_mels=BINS
        ).to(device)
        self._device = device

    def step(self, batch: torch.Tensor) -> None:
        """Queue one step on features, or on 16-bit samples, whose log-mels it makes first."""
        if batch.dtype == torch.int16:
            batch = self._log_mel(batch / 32768).clamp(min=1e-10).log().transpose(1, 2)
        frames = batch.shape[1] // _STACKED_FRAMES
        stacked = batch[:, : frames * _STACKED_FRAMES].reshape(len(batch), frames, -1)
        labels = torch.randint(_CLASSES, (len(batch) * frames,), device=self._device)
        with torch.autocast(self._device.type, torch.bfloat16, self._device.type == "cuda"):
            loss = nn.functional.cross_entropy(self._model(stacked).flatten(0, 1), labels)
        torch.autograd.backward(loss)
        self._optimizer.step()
        self._optimizer.zero_grad()

    def finish(self) -> float:
        """Wait for the steps that are queued, and return the time on the clock."""
        if self._device.type == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter()


class _Features(Dataset[Batch]):
    def __init__(self) -> None:
        self._extract = OnTheFlyFeatures(peers.fbank(), use_batch_extract=False)

    def __getitem__(self, cuts: CutSet) -> Batch:
        features, lengths = self._extract(cuts)
        return features, int(lengths.sum()) / FRAMES_PER_SECOND


class _Samples(Dataset[Batch]):
    def __getitem__(self, cuts: CutSet) -> Batch:
        # The samples stay 16-bit, which halves the bytes that go to the trainer and to the GPU.
        padded = torch.zeros(len(cuts), max(cut.num_samples for cut in cuts), dtype=torch.int16)
        for row, cut in zip(padded.numpy(), cuts, strict=True):
            soundfile.read(cut.recording.sources[0].source, out=row[: cut.num_samples])
        return padded, sum(cut.duration for cut in cuts)


def _data_loader(dataset: Dataset[Batch], work: Work) -> Feed:
    loader = DataLoader(
        dataset,
        sampler=peers.cut_batches(work.audio, work.batch_seconds, _BUCKETS),
        batch_size=None,
        num_workers=len(os.sched_getaffinity(0)),
        pin_memory=work.device.type == "cuda",
    )
    for tensor, seconds in loader:
        yield tensor.to(work.device, non_blocking=True), seconds


def _speechfeed(work: Work) -> Feed:
    job = ours.write_job(work.audio, work.scratch, batch_seconds=work.batch_seconds)
    with (
        processes.serve(work.scratch) as service,
        speechfeed.Loader(
            job,
            socket=service.socket,
            tensors="torch",
            device=str(work.device),
            keep_on_cpu=["feature_lengths"],
        ) as loader,
    ):
        for batch in chain.from_iterable(repeat(loader)):
            yield batch["features"], int(batch["feature_lengths"].sum()) / FRAMES_PER_SECOND


_FEEDS: dict[str, Callable[[Work], Feed]] = {
    "speechfeed": _speechfeed,
    "Lhotse in a DataLoader": lambda work: _data_loader(_Features(), work),
    "a DataLoader that decodes, log-mels on the device": lambda work: _data_loader(
        _Samples(), work
    ),
}


@contextmanager
def _on_cores(count: int) -> Iterator[None]:
    """Keep this process, and those that it starts, to so many cores."""

    def pin(cores: list[int]) -> None:
        for thread in os.listdir("/proc/self/task"):
            with suppress(ProcessLookupError):  # The thread may have ended since it was listed.
                os.sched_setaffinity(int(thread), cores)

    allowed = sorted(os.sched_getaffinity(0))
    os.environ["SPEECHFEED_KEEP_AFFINITY"] = "1"
    pin(allowed[:count])
    try:
        yield
    finally:
        pin(allowed)


def train(trainer: Trainer, feed: Feed, steps: int) -> tuple[float, float, float]:
    """Return the audio seconds trained on in a second, the device's idle share and the padding's.

    The device is busy for as long as the same steps take on tensors that it holds already.
    The feed is closed by then, so it takes no core from those steps.
    """
    for tensor, _ in islice(feed, 1 + steps // 4):
        trainer.step(tensor)
    began, seconds, shapes = trainer.finish(), 0.0, []
    for tensor, duration in islice(feed, steps):
        trainer.step(tensor)
        seconds += duration
        shapes.append(tensor.shape)
    fed = trainer.finish() - began
    feed.close()

    # Zeros would let the hardware draw less power and run faster, so real values are repeated.
    largest = max(shape.numel() for shape in shapes)
    values = tensor.flatten().repeat(largest // tensor.numel() + 1)
    began = trainer.finish()
    for shape in shapes:
        trainer.step(values[: shape.numel()].view(shape))
    busy = trainer.finish() - began
    columns_per_second = RATE if tensor.dtype == torch.int16 else FRAMES_PER_SECOND
    padded = sum(shape[0] * shape[1] for shape in shapes) / columns_per_second
    return seconds / fed, 1 - busy / fed, 1 - seconds / padded


def serve_speed(work: Work) -> float:
    """Return the audio seconds a second that reach a trainer that does nothing with them."""
    with closing(_speechfeed(replace(work, device=torch.device("cpu")))) as feed:
        speeds = []
        for _ in range(4):
            began, seconds = time.perf_counter(), 0.0
            while (elapsed := time.perf_counter() - began) < _SCALING_SECONDS:
                seconds += next(feed)[1]
            speeds.append(seconds / elapsed)
    # The first interval includes starting the server.
    return statistics.median(speeds[1:])


def training_table(work: Work, trainer: Trainer, steps: int, cores: int) -> str:
    """Train with each feed, on two cores and on all."""
    rows = []
    for count in sorted({min(2, cores), cores}):
        for name, start in _FEEDS.items():
            with _on_cores(count):
                speed, idle, padding = train(trainer, start(work), steps)
            rows.append([name, str(count), f"{speed:,.0f}", f"{idle:.0%}", f"{padding:.1%}"])
            print(", ".join(rows[-1]), file=sys.stderr)
    header = ["feed", "cores", "audio seconds a second", "the device is idle", "padding"]
    return report.table(header, rows)


def scaling_table(work: Work, cores: int) -> str:
    """Run `serve` and its trainer on 1, 2, 4 and so on up to all cores."""
    speeds = {}
    for count in sorted({2**power for power in range(cores.bit_length())} | {cores}):
        with _on_cores(count):
            speeds[count] = serve_speed(work)
    rows = ([str(n), f"{speed:,.0f}", f"{speed / speeds[1]:.2f}×"] for n, speed in speeds.items())
    return report.table(["cores", "audio seconds a second", "times one core"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--device", choices=["cuda", "cpu"], default="cuda")
    add("--corpus", type=Path, help="a folder of FLAC or WAV files (default: synthetic speech)")
    allowed = len(os.sched_getaffinity(0))
    add("--cores", type=int, default=allowed, help="the most to use, as under a CPU quota")
    add("--steps", type=int, default=400, help="the steps that are timed for each feed")
    add("--batch-seconds", type=float, default=600)
    add("--layers", type=int, default=12)
    add("--width", type=int, default=512, help="a multiple of 64")
    add("--cache", type=Path, default=corpus.DEFAULT_CACHE, help="a folder for encoded clips")
    args = parser.parse_args()
    if min(args.steps, args.layers, args.width) < 1 or args.width % 64:
        parser.error("--steps and --layers must be at least 1, and --width a multiple of 64")
    if args.device == "cuda" and not torch.cuda.is_available():
        parser.error("torch finds no GPU; --device cpu runs the same code without one")
    if not 1 <= args.cores <= allowed:
        parser.error(f"--cores must be from 1 to {allowed}")
    needed = (2 * args.cores + 2) * args.batch_seconds * _BYTES_PER_SECOND
    if shutil.disk_usage("/dev/shm").free < needed:
        parser.error(
            f"the DataLoaders need {needed / 1e6:.0f} MB in /dev/shm: "
            "raise the container's --shm-size, or lower --cores"
        )

    device, cores = torch.device(args.device), args.cores
    if args.corpus:
        speech = corpus.read_folder(args.corpus, corpus.CLIPS, args.cache)
    else:
        speech = corpus.synthesise(corpus.CLIPS, args.cache)
    name = torch.cuda.get_device_name() if device.type == "cuda" else "The CPU"
    print(
        f"{name} trains {args.layers} layers of width {args.width} on batches of "
        f"{args.batch_seconds:g} s. The {speech.name} speech is {speech.describe()}.\n"
    )
    with tempfile.TemporaryDirectory(prefix="speechfeed-bench-") as scratch:
        os.environ["SPEECHFEED_CACHE"] = f"{scratch}/cache"
        files = speech.encode(corpus.FLAC).copy(Path(scratch), _CORPUS_SECONDS)
        audio = corpus.Corpus(files.utterances * _LISTINGS, corpus.FLAC)
        work = Work(audio, args.batch_seconds, device, Path(scratch))
        trainer = Trainer(args.layers, args.width, device)
        print(training_table(work, trainer, args.steps, cores), end="\n\n", flush=True)
        print(scaling_table(work, cores))


if __name__ == "__main__":
    main()
