"""Frames on the Unix socket (docs/protocol.md)."""

import contextlib
import json
import os
import socket
import struct
from typing import Any

import numpy as np

from speechfeed._buffers import Bytes, Pool
from speechfeed._errors import JobError, ServerError
from speechfeed._fork import close_in_children
from speechfeed._messages import brief
from speechfeed._shared_memory import Region, make_region

VERSION = 1
MAX_MESSAGE_BYTES = 1 << 20

Message = dict[str, Any]

_PREFIX = struct.Struct("<4sIQ")
_MAGIC = b"SFED"
_NO_BODY = np.empty(0, np.uint8)
# A lost server must not kill a trainer that has SIGPIPE at its default.
_NO_SIGNAL = getattr(socket, "MSG_NOSIGNAL", 0)


def _frame(message: Message, body: bytes) -> bytes:
    head = json.dumps(message).encode()
    if len(head) > MAX_MESSAGE_BYTES:  # The server would hang up, as if it had died.
        raise JobError(
            f"the request has {len(head):,} bytes, over the limit of {MAX_MESSAGE_BYTES:,}: "
            f"it starts {brief(message.get('request', message))}"
        )
    return _PREFIX.pack(_MAGIC, len(head), len(body)) + head + body


class Connection:
    """A connection to a server. A lost one raises OSError."""

    def __init__(self, path: str) -> None:
        self._region: Region | None = None
        self._shared_batches = 0
        self._socket = socket.socket(socket.AF_UNIX)
        close_in_children(self._socket)
        # Undo socket.setdefaulttimeout, under which MSG_WAITALL has no effect.
        self._socket.settimeout(None)
        try:
            self._socket.connect(path)
        except OSError:
            self._socket.close()
            raise

    def limit_waits(self, seconds: float) -> None:
        """Have each later wait raise OSError after so long."""
        self._socket.settimeout(seconds)

    def send(self, message: Message, body: bytes = b"") -> None:
        """Send one frame."""
        self._socket.sendall(_frame(message, body), _NO_SIGNAL)

    def open_feed(self, request: Message) -> None:
        """Send `open`, and with it memory for the server to put batches in, if there can be any."""
        frame = _frame({"type": "open", "version": VERSION, "request": request}, b"")
        sent = 0
        if made := make_region():
            self._region, descriptor = made
            passed = (socket.SOL_SOCKET, socket.SCM_RIGHTS, struct.pack("i", descriptor))
            # Where descriptors may not be passed, the frame goes without this one.
            with contextlib.suppress(OSError):
                sent = self._socket.sendmsg([frame[:1]], [passed], _NO_SIGNAL)
            os.close(descriptor)
        self._socket.sendall(frame[sent:], _NO_SIGNAL)

    def remark(self, message: Message) -> None:
        """Send a short frame that the server can do without, unless that would block or fail."""
        with contextlib.suppress(OSError):
            self._socket.send(_frame(message, b""), socket.MSG_DONTWAIT | _NO_SIGNAL)

    def receive(self, pool: Pool) -> tuple[Message, Bytes]:
        """Wait for one frame, and return its message and its body.

        The body lies in shared memory if the server put it there, and else comes from `pool`.
        """
        magic, head_size, body_size = _PREFIX.unpack(self._read(_PREFIX.size))
        if magic != _MAGIC:
            raise ServerError(f"{self._socket.getpeername()!r} is not a speechfeed socket")
        message = json.loads(self._read(head_size))
        body = self._fill(pool.take(body_size)) if body_size else _NO_BODY
        if self._region:
            block = message.get("block")
            if block:
                body = self._region.view(block["offset"], block["size"])
                self._shared_batches += 1
            unviewed = self._region.take_unviewed()
            if block or unviewed:
                self._release(unviewed)
        return message, body

    def interrupt(self) -> None:
        """End the connection from another thread, waking the one that reads it."""
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        """Release the socket, and all shared memory that no batch views."""
        self._socket.close()
        if self._region:
            self._region.close()
            self._region = None

    def _release(self, offsets: list[int]) -> None:
        # A server that has closed may have left batches and an error, which must still be read.
        with contextlib.suppress(OSError):
            self.send({"type": "release", "read": self._shared_batches, "offsets": offsets})

    def _read(self, size: int) -> bytes:
        return self._fill(np.empty(size, np.uint8)).tobytes()

    def _fill(self, array: Bytes) -> Bytes:
        rest = array.data
        while rest:  # One turn, unless a signal cuts the call short.
            count = self._socket.recv_into(rest, 0, socket.MSG_WAITALL)
            if count == 0:
                raise ConnectionResetError("the server closed the connection")
            rest = rest[count:]
        return array
