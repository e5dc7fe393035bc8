"""etcd, NATS and the three daemons as processes on loopback, with their default limits."""

import contextlib
import os
import re
import subprocess
import tempfile
from pathlib import Path

import pytest

from conftest import BINARY, stat_fields, wait_until
from ports import free_port


def resident_megabytes(pid, measure="RssAnon"):
    """By default without mapped files, whose pages the kernel may drop and so hide a leak."""
    return int(re.search(rf"{measure}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def cpu_seconds(pid):
    fields = stat_fields(Path(f"/proc/{pid}"))
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


class Pool:
    """`processes` holds etcd, nats, coordinator, worker and consumer by those names."""

    def __init__(self, folder, allow):
        self.socket = folder / "socket"
        self.processes = {}
        self._folder = folder
        client, peer, nats = free_port(), free_port(), free_port()
        client, peer = f"http://127.0.0.1:{client}", f"http://127.0.0.1:{peer}"
        servers = f"--etcd {client} --nats nats://127.0.0.1:{nats} --connect-timeout 2m".split()
        etcd = (
            f"--listen-client-urls {client} --advertise-client-urls {client} --log-level error "
            f"--listen-peer-urls {peer} --initial-advertise-peer-urls {peer} "
            f"--initial-cluster default={peer} --auto-compaction-retention 5m"
        ).split()
        self._commands = {
            "etcd": ["servers", "etcd", "--data-dir", folder / "etcd-data", *etcd],
            "nats": ["servers", "nats", "--addr", "127.0.0.1", "--port", str(nats)],
            "coordinator": ["coordinator", *servers, "--allow", allow],
            "worker": ["worker", *servers, "--allow", allow],
            "consumer": ["consumer", *servers, "--socket", self.socket],
        }

    def start(self, *names):
        for name in names or self._commands:
            program, *args = self._commands[name]
            with (self._folder / name).open("a") as log:
                command = [BINARY.with_name(program), *args]
                self.processes[name] = subprocess.Popen(command, stdout=log, stderr=log)

    def restart(self, name, signal):
        self.processes[name].send_signal(signal)
        self.processes[name].wait(60)
        self.start(name)

    def log(self, name):
        return (self._folder / name).read_text()


@contextlib.contextmanager
def running_pool(allow):
    if not BINARY.with_name("servers").is_file():
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up("the tests' etcd and NATS are not built: run `make test-python`")
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:  # Short enough for a socket.
        pool = Pool(Path(folder), allow)
        try:
            pool.start()
            wait_until(lambda: "listening" in pool.log("consumer"), "the consumer listens", 120)
            yield pool
        finally:
            for name, process in pool.processes.items():
                print(f"{name} said:\n{pool.log(name)[-2000:]}")
                process.kill()
                process.wait()
