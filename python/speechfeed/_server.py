"""Where a loader's batches come from: a given socket, or a server that it starts itself."""

import contextlib
import fcntl
import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
from pathlib import Path
from typing import BinaryIO

from speechfeed._errors import ServerError
from speechfeed._fork import close_in_children
from speechfeed._interpreter import interpreter_variables
from speechfeed._messages import printable_lines
from speechfeed._server_folder import ServerFolder
from speechfeed._wire import VERSION, Connection

_PACKAGE = Path(__file__).resolve().parent
_LOG_TAIL_BYTES = 2000
# Go gives the cause of a crash first, and then stacks that are longer than the tail.
_CRASH = re.compile(rb"^(?:panic|fatal error): ", re.MULTILINE)
_MAX_CRASHES = 5
_MOST_CPUS = 8192  # Linux's own limit.
# With these, each program that the server starts would bind itself to the same first core.
_BINDING_VARIABLES = ("OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY", "KMP_AFFINITY")


class Server:
    """A server that someone else runs."""

    def __init__(self, socket: str) -> None:
        self.socket = socket

    def connect(self) -> Connection:
        """Return a new connection, or raise OSError if the server is not there just now."""
        return Connection(self.socket)

    def check_losses(self, losses: int) -> None:
        """Raise ServerError to stop connecting after `losses` connections that gave no batch."""

    def close(self) -> None:
        """Stop using the server."""


class SharedServer(Server):
    """The `speechfeed serve` that this user's loaders of one run share on this host."""

    def __init__(self, run: str) -> None:
        self._binary = find_binary()
        built = self._binary.stat().st_mtime_ns
        interpreter = os.environ.get("SPEECHFEED_PYTHON") or sys.executable
        self._folder = ServerFolder((run, VERSION, str(self._binary), built, interpreter))
        self._log = self._folder.path / "log"
        super().__init__(str(self._folder.path / "socket"))

    def connect(self) -> Connection:
        """Return a new connection, first starting the server if it does not run."""
        self._folder.hold()
        with self._open_log() as log:
            close_in_children(log)
            fcntl.flock(log, fcntl.LOCK_EX)  # So that one rank starts it and the others wait.
            with contextlib.suppress(FileNotFoundError, ConnectionRefusedError):
                return super().connect()
            self._folder.remove_abandoned()
            return self._start()

    def check_losses(self, losses: int) -> None:
        """Give up on a server that keeps dying, and quote its log, which goes when it does."""
        if losses >= _MAX_CRASHES:
            raise ServerError(
                f"{self._binary} serve died {losses} times without delivering a batch; "
                f"it may lack memory, and it last said: {self._log_tail()}"
            )

    def close(self) -> None:
        """Let the server end, unless other loaders use it."""
        self._folder.close()

    def _open_log(self) -> BinaryIO:
        try:
            return self._log.open("ab", buffering=0)
        except FileNotFoundError:  # The folder has just been cleaned away, and is made again.
            raise
        except OSError as error:
            raise self._folder.unusable(error) from None

    def _start(self) -> Connection:
        command = [str(self._binary), "serve", "--socket", self.socket, "--shared"]
        with self._open_log() as log:
            try:
                process = _spawn(command, log)
            except OSError as error:
                raise ServerError(f"cannot run {self._binary}: {error}") from None
        # This thread collects the exit status, so that the server leaves no zombie.
        waiter = threading.Thread(target=process.wait, name="speechfeed-server-exit", daemon=True)
        waiter.start()
        while waiter.is_alive():
            waiter.join(0.01)
            with contextlib.suppress(FileNotFoundError, ConnectionRefusedError):
                return super().connect()
        status = process.returncode
        raise ServerError(f"{self._binary} serve ended with status {status}: {self._log_tail()}")

    def _log_tail(self) -> str:
        """Return the start of the log's last crash report, or else its end."""
        log = b""
        with contextlib.suppress(FileNotFoundError):
            log = self._log.read_bytes()
        crashes = [crash.start() for crash in _CRASH.finditer(log)]
        tail = log[crashes[-1] :][:_LOG_TAIL_BYTES] if crashes else log[-_LOG_TAIL_BYTES:]
        said = printable_lines(tail.decode(errors="replace").strip())
        return said or f"nothing, or {self._log} has no room"


def _spawn(command: list[str], log: BinaryIO) -> "subprocess.Popen[bytes]":
    """Start a server, which works for all ranks, without the CPU binding of this one."""
    environment = {k: v for k, v in os.environ.items() if k not in _BINDING_VARIABLES}
    environment |= interpreter_variables()
    # Python passes over a TMPDIR that is missing or full.
    environment["TMPDIR"] = tempfile.gettempdir()
    with contextlib.ExitStack() as stack:
        if sys.platform == "linux" and os.environ.get("SPEECHFEED_KEEP_AFFINITY") != "1":
            # This changes the calling thread alone, and the kernel keeps it within the cpuset.
            stack.callback(os.sched_setaffinity, 0, os.sched_getaffinity(0))
            os.sched_setaffinity(0, range(_MOST_CPUS))
        return subprocess.Popen(
            command,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,  # A signal to this rank's group must spare it.
        )


def own_binary() -> Path:
    """Return the binary that came with this package: a wheel's, or else its clone's."""
    for folder in (_PACKAGE, _PACKAGE.parents[1]):
        binary = folder / "bin" / "speechfeed"
        if binary.is_file():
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
