"""The FLAC files that both loaders read."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray
from scipy.signal import lfilter

RATE = 16000


@dataclass(frozen=True)
class Corpus:
    """FLAC files of one rate."""

    files: list[Path]
    seconds: float
    rate: int = RATE

    def part(self, count: int) -> "Corpus":
        """Return the first `count` files."""
        files = self.files[:count]
        return Corpus(files, sum(soundfile.info(file).duration for file in files), self.rate)

    def describe(self) -> str:
        """Say how much audio there is, and how well it is compressed."""
        ratio = sum(file.stat().st_size for file in self.files) / (2 * RATE * self.seconds)
        return (
            f"{len(self.files)} files of {self.seconds / len(self.files):.1f} s on average, "
            f"compressed to {ratio:.0%}"
        )


def find(folder: Path, most: int) -> Corpus:
    """Return up to `most` of the FLAC files under `folder`, spread evenly over it."""
    files = sorted(path for path in folder.resolve().rglob("*") if path.suffix.lower() == ".flac")
    if not files:
        raise SystemExit(f"{folder} holds no FLAC file")
    files = files[:: max(1, len(files) // most)][:most]
    seconds = 0.0
    for file in files:
        info = soundfile.info(file)
        if (info.samplerate, info.channels) != (RATE, 1):
            raise SystemExit(f"{file} is not mono 16 kHz audio, which the benchmark needs")
        seconds += info.duration
    return Corpus(files, seconds)


def synthesise(folder: Path, count: int) -> Corpus:
    """Write `count` distinct files that resemble LibriSpeech's in length and in size."""
    folder.mkdir()
    rng = np.random.default_rng(0)
    for index in range(count):
        # Most of LibriSpeech's training utterances last 12 to 16 s; the rest are shorter.
        seconds = rng.uniform(12, 16.5) if rng.random() < 0.72 else rng.uniform(1.5, 12)
        sound = _utterance(int(seconds * RATE), rng)
        soundfile.write(folder / f"{index:05d}.flac", sound, RATE, subtype="PCM_16")
    return find(folder, count)


def convert(source: Corpus, folder: Path, rate: int, bits: int, channels: int) -> Corpus:
    """Write `source` in another format, over a noise floor that fills the wider band."""
    folder.mkdir()
    rng = np.random.default_rng(0)
    files = [folder / f"{index:05d}.flac" for index in range(len(source.files))]
    for old, new in zip(source.files, files, strict=True):
        speech = soxr.resample(soundfile.read(old)[0], source.rate, rate)
        sound = np.stack([0.8**c * np.roll(speech, 7 * c) for c in range(channels)], axis=1)
        sound += 0.0003 * rng.standard_normal(sound.shape)
        soundfile.write(new, sound.clip(-1, 1), rate, subtype=f"PCM_{bits}")
    return Corpus(files, source.seconds, rate)


def _utterance(length: int, rng: np.random.Generator) -> NDArray[np.float64]:
    pitch = rng.uniform(90, 240)
    sound = rng.uniform(0.0005, 0.002) * rng.standard_normal(length)
    start = 0
    while start < length:
        syllable = sound[start : start + int(rng.uniform(0.08, 0.3) * RATE)]
        if rng.random() < 0.85:  # Or else it is a pause.
            syllable += _syllable(syllable.size, pitch * rng.uniform(0.8, 1.25), rng)
        start += syllable.size
    return sound.clip(-1, 1)


def _syllable(length: int, pitch: float, rng: np.random.Generator) -> NDArray[np.float64]:
    """Return pulses or a hiss, through four resonances."""
    sound = 0.03 * rng.standard_normal(length)
    if rng.random() < 0.75:
        sound[:: int(RATE / pitch)] += 1
    for low, high in ((300, 800), (900, 2200), (2300, 3200), (3400, 6000)):
        angle, radius = 2 * np.pi * rng.uniform(low, high) / RATE, rng.uniform(0.85, 0.97)
        sound = lfilter([1], [1, -2 * radius * np.cos(angle), radius**2], sound)
    return np.asarray(sound / sound.std().clip(1e-9) * rng.uniform(0.02, 0.12) * np.hanning(length))
