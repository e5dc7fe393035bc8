"""Finds the speechfeed binary."""

import os
import shutil
from pathlib import Path

from speechfeed._errors import ServerError

_PACKAGE = Path(__file__).resolve().parent


def own_binary() -> Path:
    """Return the binary that came with this package: a wheel's, or else its clone's."""
    for folder in (_PACKAGE, _PACKAGE.parents[1]):
        if (binary := folder / "bin" / "speechfeed").is_file():
            return binary.resolve()
    raise ServerError(
        f"cannot find the speechfeed binary of {_PACKAGE}: run `make build` in the clone, "
        "or install it with `pip install .`"
    )


def find_binary() -> Path:
    """Return the binary in SPEECHFEED_BIN, else the package's own, else the one on PATH."""
    if named := os.environ.get("SPEECHFEED_BIN"):
        if found := shutil.which(named):
            return Path(found).resolve()
        raise ServerError(f"SPEECHFEED_BIN is {named!r}, which is not an executable file")
    try:
        return own_binary()
    except ServerError:
        if found := shutil.which("speechfeed"):
            return Path(found).resolve()
        raise
