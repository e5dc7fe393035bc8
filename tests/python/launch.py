"""Runs Python scripts, alone or under torchrun, on loopback and with one thread each."""

import os
import socket
import subprocess
import sys


def environment():
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    return os.environ | {"GLOO_SOCKET_IFNAME": loopback, "OMP_NUM_THREADS": "1"}


def python(*args):
    """Returns what the script printed."""
    command = [sys.executable, *map(str, args)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=900, env=environment())
    assert done.returncode == 0, done.stderr
    return done.stdout


def torchrun_args(ranks):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = ["--master-addr", "127.0.0.1", "--master-port", str(probe.getsockname()[1])]
    return ["-m", "torch.distributed.run", "--nproc-per-node", str(ranks), *address]


def torchrun(*args, ranks=2):
    return python(*torchrun_args(ranks), *args)
