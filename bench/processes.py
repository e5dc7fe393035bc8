"""Starts `speechfeed serve`, or etcd, NATS and the daemons on loopback, and reads their usage."""

import ctypes
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

_OWN_BINARIES = Path(__file__).resolve().parents[1] / "bin"

# SPEECHFEED_BIN chooses another build. Its daemons and its probe lie beside it.
SPEECHFEED = Path(os.environ.get("SPEECHFEED_BIN") or _OWN_BINARIES / "speechfeed").absolute()

# These are added to a server's environment.
Variables = Mapping[str, str] | None


@dataclass(frozen=True)
class Process:
    """A running server."""

    name: str
    pid: int

    def cpu_seconds(self) -> float:
        """Return the user and system time of its threads, and of its children."""
        clock = ctypes.c_int()
        if ctypes.CDLL(None).clock_getcpuclockid(self.pid, ctypes.byref(clock)):
            raise SystemExit(f"{self.name} has ended")
        children = _stat_fields(Path(f"/proc/{self.pid}"))[13:15]  # These are cutime and cstime.
        ended = sum(map(int, children)) / os.sysconf("SC_CLK_TCK")
        running = sum(child.cpu_seconds() for child in self._children())
        return time.clock_gettime(clock.value) + ended + running

    def _children(self) -> list["Process"]:
        """Return those that run, such as the Python processes of a worker."""
        tasks = Path(f"/proc/{self.pid}/task").iterdir()
        pids = " ".join((task / "children").read_text() for task in tasks).split()
        return [Process(f"a child of {self.name}", int(pid)) for pid in pids]

    def is_runnable(self) -> bool:
        """Report whether one of its threads or children has a core or waits for one."""
        return any(
            _stat_fields(task)[0] == "R" for task in Path(f"/proc/{self.pid}/task").iterdir()
        ) or any(child.is_runnable() for child in self._children())

    def peak_megabytes(self) -> float:
        """Return the most memory that it has had resident."""
        (kibibytes,) = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{self.pid}/status").read_text())
        return int(kibibytes) * 1024 / 1e6


def _stat_fields(task: Path) -> list[str]:
    """Return the fields of /proc's `stat` that follow the command's name, the state first."""
    return (task / "stat").read_text().rpartition(")")[2].split()


@dataclass(frozen=True)
class Service:
    """The processes that feed a trainer, and the socket that it connects to."""

    socket: Path
    processes: list[Process]


@contextmanager
def _running(name: str, variables: Variables, *command: str | Path) -> Iterator[Process]:
    environment = {**os.environ, **(variables or {})}
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(command, stdout=log, stderr=log, env=environment) as process,
    ):
        try:
            yield Process(name, process.pid)
        except Exception:
            log.seek(0)
            print(f"{name} said:", log.read(), sep="\n", file=sys.stderr)
            raise
        finally:
            process.terminate()


@contextmanager
def serve(scratch: Path, variables: Variables = None) -> Iterator[Service]:
    """Run all roles in one process."""
    address = Path(tempfile.mkdtemp(dir=scratch), "socket")
    variables = {"SPEECHFEED_PYTHON": sys.executable, **(variables or {})}
    with _running("serve", variables, SPEECHFEED, "serve", "--socket", address) as process:
        yield Service(address, [process])


class Pool:
    """A pool on loopback that may read the files under `scratch`."""

    def __init__(self, scratch: Path, variables: Variables = None) -> None:
        own_folder = Path(tempfile.mkdtemp(dir=scratch))
        self._socket = own_folder / "socket"
        self._variables = variables
        client_port, peer_port, nats_port = _free_ports(3)
        etcd, peer = f"http://127.0.0.1:{client_port}", f"http://127.0.0.1:{peer_port}"
        nats = f"nats://127.0.0.1:{nats_port}"
        common = [f"--etcd={etcd}", f"--nats={nats}", "--connect-timeout=60s"]
        # etcd and NATS are not under test, so they always come from this checkout.
        servers, daemons = _OWN_BINARIES / "servers", SPEECHFEED.parent
        self._commands: dict[str, list[str | Path]] = {
            "etcd": [
                *(servers, "etcd", f"--data-dir={own_folder}/etcd", "--log-level=error"),
                *(f"--listen-client-urls={etcd}", f"--advertise-client-urls={etcd}"),
                *(f"--listen-peer-urls={peer}", f"--initial-advertise-peer-urls={peer}"),
                f"--initial-cluster=default={peer}",
            ],
            "NATS": [servers, "nats", "--addr=127.0.0.1", f"--port={nats_port}"],
            "coordinator": [daemons / "coordinator", *common, f"--allow={scratch}"],
            "worker": [daemons / "worker", *common, f"--allow={scratch}"],
            "consumer": [daemons / "consumer", *common, f"--socket={self._socket}"],
        }

    @contextmanager
    def running(self) -> Iterator[Service]:
        """Run etcd, NATS and each role in a process of its own."""
        with ExitStack() as stack:
            started = [stack.enter_context(self.start(name)) for name in self._commands]
            yield Service(self._socket, started)

    def start(self, name: str) -> AbstractContextManager[Process]:
        """Run one more process, such as a "worker"."""
        return _running(name, self._variables, *self._commands[name])


def pool(scratch: Path, variables: Variables = None) -> AbstractContextManager[Service]:
    """Run a pool with one process for each role."""
    return Pool(scratch, variables).running()


def _free_ports(count: int) -> list[int]:
    with ExitStack() as held:
        listeners = (socket.create_server(("127.0.0.1", 0)) for _ in range(count))
        return [held.enter_context(listener).getsockname()[1] for listener in listeners]
