"""The Python functions that the benchmark's jobs call. Lhotse's side calls the same effect."""

import numpy as np
from numpy.typing import NDArray

Samples = NDArray[np.float32]


def identity(audio: Samples) -> Samples:
    """Do nothing, so that all that is measured is the way to Python and back."""
    return audio


def overdrive(audio: Samples, *, rng: np.random.Generator) -> Samples:
    """Add an echo, and saturate the sum."""
    delay = int(rng.integers(160, 1600))
    mixed = audio.copy()
    mixed[delay:] += 0.3 * audio[:-delay]
    return np.asarray(np.tanh(mixed * rng.uniform(1, 8)))
