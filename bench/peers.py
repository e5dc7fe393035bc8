"""The other loaders, each at its fastest: one thread, in the trainer's process, with no pipelining.

Each is a function from a corpus to an endless stream of padded batches of features. `timed` turns
such a stream into a Round.
"""

import ctypes
import itertools
import random
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

import av
import numpy as np
import soundfile
import soxr
import torch
import torchaudio
from lhotse import CutSet, Fbank, FbankConfig, Recording, set_current_audio_backend
from lhotse.dataset import DynamicBucketingSampler, OnTheFlyFeatures
from torch.nn.utils.rnn import pad_sequence
from torch.utils.dlpack import from_dlpack

from corpus import Corpus, Samples
from settings import (
    BATCH_SECONDS,
    BINS,
    FBANK_FEATURES,
    FRAMES_PER_SECOND,
    RATE,
    ROUND_SECONDS,
    VOCOS_FEATURES,
    Features,
    Round,
)

# A batch is its padded features, and the number of frames in it that are not padding.
Batches = Iterator[tuple[torch.Tensor, int]]

_BUCKETS = 10
# A batch holds files of one length, so a round of a single batch would say too little.
_LEAST_BATCHES = 2
# This gives DALI's resampler six zero crossings a side, as ours has. Its default has 16.
_DALI_QUALITY = 28

torch.set_num_threads(1)
set_current_audio_backend("LibsndfileBackend")
warnings.filterwarnings("ignore", "You are using DynamicBucketingSampler with an eagerly read")

# By default glibc returns large arrays to the kernel, and faulting them in again can cost
# Lhotse a third of its speed. These are M_TRIM_THRESHOLD and M_MMAP_THRESHOLD.
# Before 2.35, glibc refuses more than 32 MiB for the second.
for _option, _bytes in ((-1, 1 << 30), (-3, 32 << 20), (-3, 1 << 30)):
    ctypes.CDLL(None).mallopt(_option, _bytes)


def timed(batches: Batches, kind: Features = FBANK_FEATURES) -> Round:
    """Return a Round that takes the next batches. Only the frames that arrive count."""

    def take_batches() -> float:
        began, frames, taken = time.process_time(), 0, 0
        while taken < _LEAST_BATCHES or time.process_time() - began < ROUND_SECONDS:
            features, delivered = next(batches)
            if features.ndim != 3 or kind.bins not in features.shape[1:]:
                raise SystemExit(f"a peer delivered features of shape {tuple(features.shape)}")
            frames, taken = frames + delivered, taken + 1
        return frames / kind.frames_per_second / (time.process_time() - began)

    return take_batches


def fbank(dither: bool = False) -> Fbank:
    """Return Lhotse's version of Kaldi's filter bank."""
    return Fbank(FbankConfig(num_mel_bins=BINS, dither=1 / 32768 if dither else 0.0))


def cut_batches(
    corpus: Corpus, batch_seconds: float = BATCH_SECONDS, buckets: int = _BUCKETS
) -> Iterator[CutSet]:
    """Yield the batches of Lhotse's bucketing sampler, epoch after epoch."""
    cuts = CutSet.from_cuts(
        Recording.from_file(file, recording_id=str(index)).to_cut()
        for index, file in enumerate(corpus.files)
    )
    if corpus.encoding.rate != RATE:
        cuts = cuts.resample(RATE).to_eager()
    sampler = DynamicBucketingSampler(
        cuts, max_duration=batch_seconds, num_buckets=min(buckets, len(cuts)), shuffle=True
    )
    for epoch in itertools.count():
        sampler.set_epoch(epoch)
        yield from sampler


def lhotse(
    corpus: Corpus, transform: Callable[[CutSet], CutSet] | None = None, dither: bool = False
) -> Batches:
    """Load with Lhotse. On one thread it is faster cut by cut than with batched extraction."""
    extract = OnTheFlyFeatures(fbank(dither), use_batch_extract=False)
    for cuts in cut_batches(corpus):
        features, lengths = extract(transform(cuts) if transform else cuts)
        yield features, int(lengths.sum())


def _batch_size(corpus: Corpus) -> int:
    rows = len(corpus.utterances)
    return min(rows, max(1, round(BATCH_SECONDS * rows / corpus.seconds)))


def _file_batches(corpus: Corpus) -> list[list[Path]]:
    """Return shuffled batches of one size, in which files of like length need little padding."""
    files = [utterance.file for utterance in sorted(corpus.utterances, key=lambda u: u.seconds)]
    size = _batch_size(corpus)
    batches = [files[first : first + size] for first in range(0, len(files) - size + 1, size)]
    # The longest comes first, so that buffers grow only in the round that is not counted.
    longest = batches.pop()
    random.Random(0).shuffle(batches)
    return [longest, *batches]


def dali(corpus: Corpus) -> Batches:
    """Load with NVIDIA's DALI on the CPU. Its log-mels are like Kaldi's, but not equal to them."""
    # DALI is imported here so that gpu.py, which does not use it, runs where it is missing.
    from nvidia.dali import Pipeline, fn

    files = [str(file) for batch in _file_batches(corpus) for file in batch]
    pipeline = Pipeline(
        batch_size=_batch_size(corpus),
        num_threads=1,
        device_id=None,
        prefetch_queue_depth=1,
        exec_pipelined=False,
        exec_async=False,
    )
    with pipeline:
        encoded, _ = fn.readers.file(files=files)
        sound, _ = fn.decoders.audio(encoded, downmix=True, sample_rate=RATE, quality=_DALI_QUALITY)
        power = fn.spectrogram(
            fn.preemphasis_filter(sound),
            nfft=512,
            window_length=RATE // 40,
            window_step=RATE // FRAMES_PER_SECOND,
            center_windows=False,
            layout="tf",
        )
        mels = fn.mel_filter_bank(power, nfilter=BINS, sample_rate=RATE)
        logs = fn.to_decibels(mels, reference=1.0)
        pipeline.set_outputs(fn.pad(logs), logs)
    while True:
        padded, rows = pipeline.run()
        values = sum(height * width for height, width in rows.shape())
        yield from_dlpack(padded.as_tensor()), values // BINS


def pyav(corpus: Corpus) -> Batches:
    """Decode with FFmpeg's libraries through PyAV, resample with soxr, and use Lhotse's fbank."""
    extractor = fbank()
    for files in itertools.cycle(_file_batches(corpus)):
        rows = [torch.from_numpy(extractor.extract(_decode(file), RATE)) for file in files]
        yield pad_sequence(rows, batch_first=True), sum(map(len, rows))


def vocos_mel() -> Callable[[Samples], torch.Tensor]:
    """Return torchaudio's mel spectrogram with the numbers and the logarithm of Vocos."""
    mel = torchaudio.transforms.MelSpectrogram(
        VOCOS_FEATURES.rate, 1024, hop_length=256, n_mels=VOCOS_FEATURES.bins, power=1
    )
    return lambda clip: mel(torch.from_numpy(clip)).clamp_(min=1e-7).log_()


def vocos(corpus: Corpus) -> Batches:
    """Decode with libsndfile, and make the features of Vocos file by file."""
    log_mel = vocos_mel()
    for files in itertools.cycle(_file_batches(corpus)):
        rows = [log_mel(soundfile.read(file, dtype="float32")[0]).T for file in files]
        yield pad_sequence(rows, batch_first=True), sum(map(len, rows))


def _decode(file: Path) -> Samples:
    # A queue joins the frames sooner than an array for each does.
    queue = av.AudioFifo()
    with av.open(file) as container:
        for frame in container.decode(audio=0):
            frame.pts = None
            queue.write(frame)
    joined = queue.read()
    if joined is None:
        raise SystemExit(f"PyAV finds no audio in {file}")
    sound = joined.to_ndarray()[0]
    if sound.dtype == np.int16:
        sound = sound * np.float32(1 / 32768)
    if joined.sample_rate != RATE:
        # This is faster than FFmpeg's resampler and torchaudio's.
        sound = soxr.resample(sound, joined.sample_rate, RATE, "LQ")
    return np.asarray(sound[None])
