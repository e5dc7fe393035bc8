"""What the adapters need to know of a loader's epochs, whose lengths differ."""

from collections.abc import Iterable

from speechfeed._loader import Loader


def next_batch(loader: Loader) -> tuple[int, int]:
    """Return the epoch and the step with which the next pass starts."""
    return loader.epoch, loader._settled_epoch()["first"]


def epoch_lengths(loader: Loader, epochs: Iterable[int]) -> list[int]:
    """Return `len(loader)` for each epoch, which plans it, and keep the position."""
    position, (current, _) = loader.state_dict(), next_batch(loader)
    known = {current: len(loader)}
    lengths = []
    for epoch in epochs:
        if epoch not in known:
            loader.set_epoch(epoch)
            known[epoch] = len(loader)
        lengths.append(known[epoch])
    if len(known) > 1:
        loader.load_state_dict(position)
    return lengths
