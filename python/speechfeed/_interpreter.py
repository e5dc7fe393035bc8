"""Has the binary run a job's Python functions as this process would."""

import os
import sys


def interpreter_variables() -> dict[str, str]:
    """Return the variables that name this interpreter and its `sys.path`.

    There are none if the user has named another interpreter, whose path would be another too.
    """
    if os.environ.get("SPEECHFEED_PYTHON") or not sys.executable:
        return {}
    path = os.pathsep.join(os.path.abspath(folder) for folder in sys.path)
    return {"SPEECHFEED_PYTHON": sys.executable, "PYTHONPATH": path}
