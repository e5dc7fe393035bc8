"""What the adapters for Lightning and Hugging Face share.

They check their trainer's version. And they must tell those trainers where a loader's epochs
begin and end, as these differ in length.
"""

import re
from collections.abc import Iterable
from types import ModuleType

from speechfeed._loader import Loader
from speechfeed._log import logger

# The Makefile holds the adapters' tests to the first, and pyproject.toml to the second.
OLDEST = {"accelerate": (1, 10), "lightning": (2, 4), "transformers": (4, 57)}
TESTED = {"accelerate": (1, 16), "lightning": (2, 6), "transformers": (5, 27)}


def version_of(package: ModuleType) -> tuple[int, ...]:
    """Return the major and the minor version."""
    return tuple(map(int, re.findall(r"\d+", package.__version__)[:2]))


def check_version(package: ModuleType) -> None:
    """Refuse a version that is too old, and warn of a major one that is newer than the tested."""
    name, version, found = package.__name__, package.__version__, version_of(package)
    if found < OLDEST[name]:
        major, minor = OLDEST[name]
        raise ImportError(
            f"speechfeed cannot work with {name} {version}: pip install '{name}>={major}.{minor}'"
        )
    if found[0] > TESTED[name][0]:
        logger.warning(
            "speechfeed: %s %s is untested: to be safe, %s", name, version, install_command(name)
        )


def check_hooks(name: str, owner: type, hooks: Iterable[str]) -> None:
    """Refuse a class that has lost a method, since an override of it would go unnoticed."""
    for hook in hooks:
        if not hasattr(owner, hook):
            raise ImportError(f"{name}.{owner.__name__} has no {hook}: {install_command(name)}")


def install_command(name: str) -> str:
    """Return the command that installs the tested version of a package."""
    major, minor = TESTED[name]
    return f"pip install '{name}=={major}.{minor}.*'"


def next_pass_start(loader: Loader) -> tuple[int, int]:
    """Return the epoch and the step with which the next pass starts."""
    return loader.epoch, loader._epoch_of_pass()["first"]


def epoch_lengths(loader: Loader, epochs: Iterable[int]) -> list[int]:
    """Return `len(loader)` for each epoch, which plans it, and keep the next pass's start."""
    # Behind a look, state_dict() lies one batch past the next pass's start.
    start = loader._epoch_of_pass()["start"]
    known = {loader.epoch: len(loader)}
    lengths = []
    for epoch in epochs:
        if epoch not in known:
            loader.set_epoch(epoch)
            known[epoch] = len(loader)
        lengths.append(known[epoch])
    if len(known) > 1:
        loader.load_state_dict(start)
    return lengths
