"""Noise and reverberation: the recordings to draw from, and the fastest peers."""

import random
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile
import torch
import torchaudio
from lhotse import CutSet, Recording
from lhotse.audio.mixer import AudioMixer
from lhotse.augmentation.utils import convolve1d
from lhotse.dataset import CutMix, ReverbWithImpulseResponse
from scipy.signal import fftconvolve, oaconvolve

from corpus import RATE, Corpus
from peer_parts import Samples, on_samples
from settings import SNR, Speed

# More noise than a worker keeps decoded, so that both sides read it from the files.
_NOISES, _NOISE_SECONDS = 80, 30
_RESPONSES = 60


@dataclass(frozen=True)
class Recordings:
    """Two folders of 16-bit WAV files, like those of MUSAN and of simulated rooms."""

    noises: Path
    responses: Path


def _response(seconds: float, rng: np.random.Generator) -> Samples:
    length = int(seconds * RATE)
    taps = 0.1 * rng.standard_normal(length) * np.exp(-7 * np.arange(length) / length)
    taps[:100], taps[100] = 0, 0.9
    return np.asarray(taps, np.float32)


def synthesise(scratch: Path) -> Recordings:
    """Write noises, and impulse responses of 0.5, 1 and 2 s."""
    made, rng = Recordings(scratch / "noises", scratch / "responses"), np.random.default_rng(0)
    made.noises.mkdir()
    made.responses.mkdir()
    for index in range(_NOISES):
        sound = 0.05 * rng.standard_normal(_NOISE_SECONDS * RATE)
        soundfile.write(made.noises / f"{index}.wav", sound, RATE)
    for index in range(_RESPONSES):
        soundfile.write(made.responses / f"{index}.wav", _response(2 ** (index % 3) / 2, rng), RATE)
    return made


def noise(corpus: Corpus) -> dict[str, Speed]:
    """Noise that is in memory, added at one ratio."""
    longest = max(soundfile.info(file).frames for file in corpus.files)
    sound = (0.05 * np.random.default_rng(0).standard_normal(longest)).astype(np.float32)
    snr = torch.tensor(float(SNR[0]))

    def add_noise(clip: Samples) -> object:
        added = torch.from_numpy(sound[: clip.size])
        return torchaudio.functional.add_noise(torch.from_numpy(clip), added, snr)

    def mix(clip: Samples) -> object:
        mixer = AudioMixer(clip[None], RATE)
        mixer.add_to_mix(sound[None, : clip.size], snr=SNR[0])
        return mixer.mixed_mono_audio

    return {"torchaudio": on_samples(add_noise, corpus), "lhotse": on_samples(mix, corpus)}


def reverb(corpus: Corpus) -> dict[str, Speed]:
    """The bare convolution with a response of 1 s. Ours also aligns it and keeps the level."""
    taps = _response(1, np.random.default_rng(0))
    tensor = torch.from_numpy(taps)
    convolutions = {
        "torchaudio": lambda x: torchaudio.functional.fftconvolve(torch.from_numpy(x), tensor),
        "lhotse": lambda x: convolve1d(torch.from_numpy(x), tensor),
        "oaconvolve": lambda x: oaconvolve(x, taps),
        "scipy": lambda x: fftconvolve(x, taps),
    }
    return {name: on_samples(work, corpus) for name, work in convolutions.items()}


class Lhotse:
    """Gives every cut of a batch a room, and then noise."""

    def __init__(self, recordings: Recordings) -> None:
        responses = [Recording.from_file(file) for file in recordings.responses.iterdir()]
        noises = CutSet.from_cuts(
            Recording.from_file(file).to_cut() for file in recordings.noises.iterdir()
        )
        self._reverb = ReverbWithImpulseResponse(responses, p=1.0, randgen=random.Random(0))
        self._mix = CutMix(noises, snr=SNR, p=1.0, pad_to_longest=False, random_mix_offset=True)

    def __call__(self, cuts: CutSet) -> CutSet:
        """Return the cuts with both, which are computed when their audio is loaded."""
        return self._mix(self._reverb(cuts))
