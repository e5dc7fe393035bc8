"""Corpora of MP3 and Opus files, and lhotse for those that are not at 16 kHz."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import soundfile
from scipy.signal import resample_poly

import peer
from corpus import RATE, Corpus


@dataclass(frozen=True)
class Encoding:
    """How a corpus is stored. The options are soundfile's."""

    rate: int
    suffix: str
    options: dict[str, Any]


# 64 kbit/s, as Common Voice.
MP3_48 = Encoding(48000, "mp3", {"bitrate_mode": "CONSTANT", "compression_level": 0.88})
MP3_16 = Encoding(RATE, "mp3", {"bitrate_mode": "VARIABLE", "compression_level": 0.5})
# About 32 kbit/s.
OPUS = Encoding(RATE, "ogg", {"subtype": "OPUS", "compression_level": 0.896})


def encode(flac: Corpus, scratch: Path, encoding: Encoding) -> Corpus:
    """Write a corpus again in another encoding."""
    folder = scratch / f"{encoding.suffix}-{encoding.rate}"
    folder.mkdir()
    files = [folder / f"{index:05d}.{encoding.suffix}" for index in range(len(flac.files))]
    for source, file in zip(flac.files, files, strict=True):
        sound = resample_poly(soundfile.read(source)[0], encoding.rate, flac.rate).clip(-1, 1)
        soundfile.write(file, sound, encoding.rate, **encoding.options)
    return Corpus(files, flac.seconds, encoding.rate)


class Lhotse(peer.Pipeline):
    """Files at any rate to padded batches of features."""

    def __init__(self, corpus: Corpus) -> None:
        super().__init__(corpus, augment=False)
        if corpus.rate != RATE:
            features = self._features
            self._features = lambda cuts: features(cuts.resample(RATE))
