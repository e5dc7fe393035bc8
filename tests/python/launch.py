"""Runs Python scripts, alone or as several ranks, on loopback and with one thread each."""

import multiprocessing
import multiprocessing.connection
import os
import subprocess
import sys

from ports import free_port


def environment():
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    return os.environ | {"GLOO_SOCKET_IFNAME": loopback, "OMP_NUM_THREADS": "1"}


def python(*args):
    """Returns what the script printed."""
    command = [sys.executable, *map(str, args)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=900, env=environment())
    assert done.returncode == 0, done.stderr
    return done.stdout


def fork_ranks(ranks, work, *args):
    """Calls `work` in processes that have torchrun's variables. They share this script's imports,
    which take most of a test's time."""
    os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT=str(free_port()))
    os.environ.update(TORCHELASTIC_RUN_ID="none")
    os.environ.update(WORLD_SIZE=str(ranks), LOCAL_WORLD_SIZE=str(ranks), GROUP_RANK="0")
    running = {}
    for rank in range(ranks):
        os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank))
        process = multiprocessing.get_context("fork").Process(target=work, args=args, daemon=True)
        process.start()
        running[process.sentinel] = process
    while running:  # The first failure ends this script, and with it the other ranks.
        for ended in multiprocessing.connection.wait(running):
            running[ended].join()
            assert running.pop(ended).exitcode == 0


def torchrun_args(ranks):
    address = ["--master-addr", "127.0.0.1", "--master-port", str(free_port())]
    return ["-m", "torch.distributed.run", "--nproc-per-node", str(ranks), *address]


def torchrun(*args, ranks=2):
    return python(*torchrun_args(ranks), *args)
