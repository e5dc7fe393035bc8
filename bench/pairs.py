"""Noisy and clean speech with a shared chunk, written as our job and as its peers' loaders."""

import itertools
import json
import random
from pathlib import Path

import numpy as np
import soundfile
import torch
from lhotse import CutSet, Recording
from lhotse.dataset.collation import collate_audio

import peers
from corpus import Corpus
from settings import BATCH_SECONDS, PAIR_SECONDS, RATE

_ROWS = int(BATCH_SECONDS // PAIR_SECONDS)
_SAMPLES = PAIR_SECONDS * RATE

Pairs = list[tuple[Path, Path]]


def write_noisy(clean: Corpus, folder: Path) -> Pairs:
    """Give each file a twin with noise. Return the noisy and the clean file of each pair."""
    rng, pairs = np.random.default_rng(0), []
    for file in clean.files:
        sound, noisy = soundfile.read(file)[0], folder / f"noisy-{file.name}"
        sound += 0.01 * rng.standard_normal(sound.size)
        soundfile.write(noisy, sound.clip(-1, 1), RATE, subtype="PCM_16")
        pairs.append((noisy, file))
    return pairs


def write_job(pairs: Pairs, folder: Path) -> Path:
    """Write a manifest, and a job that cuts one chunk from both files of each pair."""
    with (folder / "pairs.jsonl").open("w") as manifest:
        for noisy, clean in pairs:
            print(json.dumps({"audio": str(noisy), "clean": str(clean)}), file=manifest)
    job = {
        "data": {"path": "pairs.jsonl", "keep": {"clean": "audio"}},
        "stages": [{"chunk": {"seconds": PAIR_SECONDS, "pad": "zeros"}}],
        "batch": {"size": _ROWS},
    }
    path = folder / "job.yaml"
    path.write_text(json.dumps(job))
    return path


def lhotse(pairs: Pairs) -> peers.Batches:
    """Truncate each cut, which takes the clean recording along, and collate both audios."""
    cuts = []
    for index, (noisy, clean) in enumerate(pairs):
        cut = Recording.from_file(noisy, recording_id=str(index)).to_cut()
        cut.clean = Recording.from_file(clean)
        cuts.append(cut)
    rng = random.Random(0)
    while True:
        drawn = CutSet.from_cuts(rng.sample(cuts, min(_ROWS, len(cuts))))
        chunks = drawn.truncate(PAIR_SECONDS, offset_type="random", rng=rng).to_eager()
        audios = [collate_audio(chunks, recording_field=field)[0] for field in (None, "clean")]
        yield torch.stack(audios, dim=1), len(chunks) * _SAMPLES


def by_hand(pairs: Pairs) -> peers.Batches:
    """Seek with libsndfile, and decode straight into the batch."""
    lengths = [soundfile.info(noisy).frames for noisy, _ in pairs]
    rng = random.Random(0)
    for _ in itertools.count():
        rows = rng.sample(range(len(pairs)), min(_ROWS, len(pairs)))
        batch = np.empty((len(rows), 2, _SAMPLES), np.float32)
        for row, both in zip(rows, batch, strict=True):
            start = rng.randint(0, max(0, lengths[row] - _SAMPLES))
            for file, out in zip(pairs[row], both, strict=True):
                soundfile.read(file, start=start, out=out, fill_value=0)
        yield torch.from_numpy(batch), len(rows) * _SAMPLES
