"""The work that every loader is given, and the way in which it is timed."""

from collections.abc import Callable
from dataclasses import dataclass

# A Round does some work, and returns its speed in audio seconds per CPU second.
Round = Callable[[], float]

# A round goes on until it has used about this many CPU seconds.
ROUND_SECONDS = 0.3

# With these variables a Go program behaves as on a CPU that has AVX2 and no AVX-512.
WITHOUT_AVX512 = {"GODEBUG": "cpu.avx512f=off"}

RATE = 16000
BINS = 80
FRAMES_PER_SECOND = 100
BATCH_SECONDS = 200
MASKS = 2
MASK_FRAMES = 50
MASK_BINS = 10
SNR = (10, 20)


@dataclass(frozen=True)
class Features:
    """What all sides of a row deliver: frames of so many bins, made from audio at `rate`."""

    rate: int
    bins: int
    frames_per_second: float
    # This is our field that counts the frames.
    lengths: str = "feature_lengths"


FBANK_FEATURES = Features(RATE, BINS, FRAMES_PER_SECOND)
VOCOS_FEATURES = Features(24000, 100, 24000 / 256)

# A pair is delivered as a chunk of each of its two audios, and a second of it is a second of both.
PAIR_SECONDS = 4
PAIR_SAMPLES = Features(RATE, 2, RATE, "audio_lengths")
