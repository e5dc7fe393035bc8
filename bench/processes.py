"""Starts `speechfeed serve`, or etcd, NATS and the daemons on loopback, and reads their usage."""

import ctypes
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BINARIES = Path(os.environ.get("SPEECHFEED_BIN") or ROOT / "bin" / "speechfeed").parent


@dataclass(frozen=True)
class Process:
    """A running server."""

    name: str
    pid: int

    def cpu_seconds(self) -> float:
        """Return the user and system time of all its threads."""
        clock = ctypes.c_int()
        if ctypes.CDLL(None).clock_getcpuclockid(self.pid, ctypes.byref(clock)):
            raise SystemExit(f"{self.name} has ended")
        return time.clock_gettime(clock.value)

    def peak_megabytes(self) -> float:
        """Return the most memory that it has had resident."""
        (kibibytes,) = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{self.pid}/status").read_text())
        return int(kibibytes) * 1024 / 1e6


@contextmanager
def _running(name: str, *command: str | Path) -> Iterator[Process]:
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(command, stdout=log, stderr=log) as process,
    ):
        try:
            yield Process(name, process.pid)
        except BaseException:
            log.seek(0)
            print(f"{name} said:", log.read(), sep="\n", file=sys.stderr)
            raise
        finally:
            process.terminate()


def _free_ports(count: int) -> list[int]:
    with ExitStack() as held:
        listeners = (socket.create_server(("127.0.0.1", 0)) for _ in range(count))
        return [held.enter_context(listener).getsockname()[1] for listener in listeners]


@contextmanager
def serve(address: Path) -> Iterator[list[Process]]:
    """Run all roles in one process."""
    with _running("serve", BINARIES / "speechfeed", "serve", "--socket", address) as server:
        yield [server]


@contextmanager
def cluster(address: Path, data: Path) -> Iterator[list[Process]]:
    """Run each role and server in a process of its own."""
    servers = BINARIES / "servers"
    client_port, peer_port, nats_port = _free_ports(3)
    etcd, peer = f"http://127.0.0.1:{client_port}", f"http://127.0.0.1:{peer_port}"
    common = [f"--etcd={etcd}", f"--nats=nats://127.0.0.1:{nats_port}", "--connect-timeout=60s"]
    commands: dict[str, list[str | Path]] = {
        "etcd": [
            *(servers, "etcd", f"--data-dir={address}.etcd", "--log-level=error"),
            *(f"--listen-client-urls={etcd}", f"--advertise-client-urls={etcd}"),
            *(f"--listen-peer-urls={peer}", f"--initial-advertise-peer-urls={peer}"),
            f"--initial-cluster=default={peer}",
        ],
        "NATS": [servers, "nats", "--addr=127.0.0.1", f"--port={nats_port}"],
        "coordinator": [BINARIES / "coordinator", *common, f"--allow={data},{address.parent}"],
        "worker": [BINARIES / "worker", *common, f"--allow={data}"],
        "consumer": [BINARIES / "consumer", *common, f"--socket={address}"],
    }
    with ExitStack() as stack:
        yield [stack.enter_context(_running(name, *line)) for name, line in commands.items()]
