"""The work that both loaders are given."""

from collections.abc import Callable

# Measures one round, in audio seconds per CPU second.
Speed = Callable[[], float]

BINS = 80
BATCH_SECONDS = 200
MASKS = 2
MASK_FRAMES = 50
MASK_BINS = 10
SNR = (10, 20)
