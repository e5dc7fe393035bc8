"""icefall's training pipeline: its data as `prepare.sh` leaves it, and its data module's loader."""

import itertools
from pathlib import Path

import numpy as np
import soundfile
from lhotse import CutSet, LilcomChunkyWriter, Recording, SupervisionSegment
from lhotse.dataset import (
    CutMix,
    DynamicBucketingSampler,
    K2SpeechRecognitionDataset,
    OnTheFlyFeatures,
    PrecomputedFeatures,
    SpecAugment,
)

import peers
from corpus import Corpus
from settings import BATCH_SECONDS, RATE, SNR

TRAIN_CUTS = "cuts_train.jsonl.gz"
SPEEDS = (0.9, 1.0, 1.1)

_NOISE_CUTS = "musan_cuts.jsonl.gz"
# As with MUSAN, this is more noise than a worker keeps decoded, as samples or as features.
_NOISES, _NOISE_SECONDS, _WINDOW_SECONDS = 75, 60, 10
_BUCKETS = 30


def prepare(corpus: Corpus, folder: Path, on_the_fly: bool) -> CutSet:
    """Write the cuts of speech at three speeds and those of noise, and return the first."""
    originals = []
    for file in corpus.files:
        cut = Recording.from_file(file).to_cut()
        cut.supervisions = [SupervisionSegment(cut.id, cut.id, 0, cut.duration, text="A TEXT")]
        originals.append(cut)
    cuts = [c if speed == 1 else c.perturb_speed(speed) for speed in SPEEDS for c in originals]
    speech = CutSet.from_cuts(cut for cut in cuts if 1 <= cut.duration <= 20)

    rng, files = np.random.default_rng(0), [folder / f"noise{i}.wav" for i in range(_NOISES)]
    for file in files:
        soundfile.write(file, 0.05 * rng.standard_normal(_NOISE_SECONDS * RATE), RATE)
    noises = CutSet.from_cuts(Recording.from_file(file).to_cut() for file in files)

    for name, listed in {
        TRAIN_CUTS: speech,
        _NOISE_CUTS: noises.cut_into_windows(_WINDOW_SECONDS),
    }.items():
        if on_the_fly:
            listed.to_file(folder / name)
            continue
        with LilcomChunkyWriter(folder / name.replace(".jsonl.gz", ".lca")) as archive:
            stored = (cut.compute_and_store_features(peers.fbank(), archive) for cut in listed)
            CutSet.from_cuts(stored).to_file(folder / name)
    return CutSet.from_file(folder / TRAIN_CUTS).to_eager()


def lhotse(cuts: CutSet, folder: Path, on_the_fly: bool) -> peers.Batches:
    """Load as icefall does by default, but from cuts that are already in memory."""
    noises = CutSet.from_file(folder / _NOISE_CUTS).to_eager()
    extract = OnTheFlyFeatures(peers.fbank(), use_batch_extract=False)
    dataset = K2SpeechRecognitionDataset(
        cut_transforms=[CutMix(noises, p=0.5, snr=SNR, preserve_id=True)],
        input_transforms=[SpecAugment()],
        input_strategy=extract if on_the_fly else PrecomputedFeatures(),
    )
    sampler = DynamicBucketingSampler(
        cuts, max_duration=BATCH_SECONDS, num_buckets=_BUCKETS, shuffle=True
    )
    for epoch in itertools.count():
        sampler.set_epoch(epoch)
        for batch in map(dataset.__getitem__, sampler):
            yield batch["inputs"], int(batch["supervisions"]["num_frames"].sum())
