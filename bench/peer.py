"""Lhotse at its fastest: one thread, libsndfile, features cut by cut, and no worker process."""

import ctypes
import time
import warnings
from collections.abc import Callable

import torch
from lhotse import CutSet, Fbank, FbankConfig, Recording, set_current_audio_backend
from lhotse.dataset import DynamicBucketingSampler, OnTheFlyFeatures, PerturbSpeed, SpecAugment

from corpus import Corpus
from settings import BATCH_SECONDS, BINS, MASK_BINS, MASK_FRAMES, MASKS

_BUCKETS = 10

torch.set_num_threads(1)
set_current_audio_backend("LibsndfileBackend")
warnings.filterwarnings("ignore", "You are using DynamicBucketingSampler with an eagerly read")

# By default glibc returns large arrays to the kernel, and faulting them in again can cost
# lhotse a third of its speed. These are M_TRIM_THRESHOLD and M_MMAP_THRESHOLD.
for _option in (-1, -3):
    ctypes.CDLL(None).mallopt(_option, 1 << 30)


def extractor(dither: bool) -> Fbank:
    """Return Kaldi's filter bank."""
    return Fbank(FbankConfig(num_mel_bins=BINS, dither=1 / 32768 if dither else 0.0))


class Pipeline:
    """FLAC files to padded batches of features."""

    def __init__(
        self, corpus: Corpus, augment: bool, transform: Callable[[CutSet], CutSet] | None = None
    ) -> None:
        self._seconds = corpus.seconds
        self._cuts = CutSet.from_cuts(
            Recording.from_file(file, recording_id=str(index)).to_cut()
            for index, file in enumerate(corpus.files)
        )
        self._sampler = DynamicBucketingSampler(
            self._cuts,
            max_duration=BATCH_SECONDS,
            num_buckets=min(_BUCKETS, len(self._cuts)),
            shuffle=True,
        )
        self._features = OnTheFlyFeatures(extractor(augment), use_batch_extract=False)
        self._augment = augment
        self._transform = PerturbSpeed([0.9, 1.1], p=2 / 3) if augment else transform
        self._masks = SpecAugment(
            time_warp_factor=None,
            num_feature_masks=MASKS,
            features_mask_size=MASK_BINS,
            num_frame_masks=MASKS,
            frames_mask_size=MASK_FRAMES,
            p=1.0,
        )
        self._epoch = 0

    def speed(self) -> float:
        """Load an epoch, and return its audio seconds per CPU second."""
        began, rows = time.process_time(), 0
        self._sampler.set_epoch(self._epoch)
        self._epoch += 1
        for cuts in self._sampler:
            features, _ = self._features(self._transform(cuts) if self._transform else cuts)
            rows += len(self._masks(features) if self._augment else features)
        spent = time.process_time() - began
        if rows != len(self._cuts):
            raise SystemExit(f"lhotse delivered {rows} of {len(self._cuts)} utterances")
        return self._seconds / spent
