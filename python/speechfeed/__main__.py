"""`speechfeed` and `python -m speechfeed`: this process becomes the package's binary."""

import os
import signal
import sys

from speechfeed._errors import ServerError
from speechfeed._server import own_binary


def _main() -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and exec would pass that on.
    # A job's functions find the packages that were installed beside this one.
    os.environ["SPEECHFEED_PYTHON"] = os.environ.get("SPEECHFEED_PYTHON") or sys.executable
    try:
        binary = str(own_binary())
        os.execv(binary, [binary, *sys.argv[1:]])
    except (ServerError, OSError) as error:
        sys.exit(f"speechfeed: {error}")


if __name__ == "__main__":
    _main()
