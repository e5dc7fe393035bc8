"""Memory for batches, used again once the trainer has let go of it."""

import contextlib
import mmap
import weakref
from collections import deque
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]

# JAX copies an array that starts anywhere else.
_ALIGNMENT = 64
# Below this the C allocator recycles memory by itself.
_SMALLEST_POOLED = 128 << 10
_IDLE_BLOCKS = 4


class Pool(Protocol):
    """A source of memory that any thread may use."""

    def take(self, size: int) -> Bytes:
        """Return `size` writable bytes with arbitrary contents, at a multiple of 64."""


class BufferPool:
    """A Pool whose pages are mostly mapped already.

    Faulting in fresh pages costs about as much as the copy into them. A block returns
    to the pool only when the last array or tensor that views it is gone.
    """

    def __init__(self) -> None:
        self._idle: deque[mmap.mmap] = deque(maxlen=_IDLE_BLOCKS)

    def take(self, size: int) -> Bytes:
        if size < _SMALLEST_POOLED:
            roomy = np.empty(size + _ALIGNMENT, np.uint8)
            start = -roomy.ctypes.data % _ALIGNMENT
            return roomy[start : start + size]
        block = self._block(size)
        # NumPy makes every view of `array`, however indirect, keep `array` itself alive.
        array = np.frombuffer(block, np.uint8, size)
        weakref.finalize(array, self._idle.append, block).atexit = False
        return array

    def _block(self, size: int) -> mmap.mmap:
        with contextlib.suppress(IndexError):
            while len(block := self._idle.pop()) < size:
                pass
            return block
        try:
            # Pages that are never touched cost nothing, so leave room for a larger batch.
            return mmap.mmap(-1, 2 * size, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
        except OSError as error:  # It would pass for a lost connection.
            raise MemoryError(f"no room for a batch of {size} bytes: {error}") from None
