"""The work that both loaders are given."""

BINS = 80
BATCH_SECONDS = 200
MASKS = 2
MASK_FRAMES = 50
MASK_BINS = 10
