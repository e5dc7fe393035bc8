"""The versions of the trainers whose inner workings the adapters rely on."""

import re
from types import ModuleType

from speechfeed._log import logger

# pyproject.toml holds the tests to these.
TESTED = {"accelerate": (1, 16), "lightning": (2, 6), "transformers": (5, 27)}


def check_version(package: ModuleType) -> None:
    """Refuse an older version and another major one, and warn of a newer minor one."""
    name, version = package.__name__, package.__version__
    found, tested = tuple(map(int, re.findall(r"\d+", version)[:2])), TESTED[name]
    if found < tested or found[0] > tested[0]:
        raise ImportError(f"speechfeed cannot work with {name} {version}: {mend(name)}")
    if found > tested:
        logger.warning("speechfeed: %s %s is untested: to be safe, %s", name, version, mend(name))


def mend(name: str) -> str:
    """Return the command that installs the tested version of a package."""
    major, minor = TESTED[name]
    return f"pip install '{name}=={major}.{minor}.*'"
