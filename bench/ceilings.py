"""What it costs this machine merely to move a batch, in CPU seconds a gigabyte."""

import socket
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

_BATCH_BYTES = 6 << 20
# Together they are larger than the CPU's caches, as prefetched batches are.
_BATCHES = 16
_PASSES = 10
_GIGABYTES = _BATCH_BYTES * _BATCHES * _PASSES / 1e9


def memcpy() -> float:
    """Copy batches within a process."""
    sources, targets = np.ones((2, _BATCHES, _BATCH_BYTES), np.uint8)
    began = time.process_time()
    for _ in range(_PASSES):
        for source, target in zip(sources, targets, strict=True):
            np.copyto(target, source)
    return (time.process_time() - began) / _GIGABYTES


def unix_socket() -> float:
    """Send batches through a Unix socket, counting both ends."""
    sources, targets = np.ones((2, _BATCHES, _BATCH_BYTES), np.uint8)
    sender, receiver = socket.socketpair()
    with sender, receiver, ThreadPoolExecutor(1) as thread:
        began = time.process_time()
        for _ in range(_PASSES):
            for source, target in zip(sources, targets, strict=True):
                sent = thread.submit(sender.sendall, source.data)
                receiver.recv_into(target.data, 0, socket.MSG_WAITALL)
                sent.result()
        return (time.process_time() - began) / _GIGABYTES
