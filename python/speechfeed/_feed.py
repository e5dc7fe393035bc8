"""One rank's stream of epochs and batches, received ahead of the trainer."""

import copy
import math
import threading
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from speechfeed._account import Account
from speechfeed._batch import Batch, Decoder
from speechfeed._errors import (
    CheckpointError,
    FeedError,
    FeedTimeoutError,
    JobError,
    RankError,
    ServerError,
    SpeechfeedError,
)
from speechfeed._job import JobFiles
from speechfeed._log import logger
from speechfeed._messages import printable, printable_lines
from speechfeed._server import Server
from speechfeed._stopwatch import LONGEST_STEP, Stopwatch
from speechfeed._tensors import Tensors
from speechfeed._wire import Connection, Message

Checkpoint = dict[str, Any]

_PREFETCH = 2
_RETRY_SECONDS = 0.1
_JOIN_SECONDS = 1.0
_WARN_AFTER_SECONDS = 10.0
# After this many losses in a row, a server that indexes each time is not making progress.
_TRUSTED_LOSSES = 3
_NAMED_BAD_ROWS = 1000
_ERRORS: dict[str, type[SpeechfeedError]] = {
    "protocol": ServerError,
    "job": JobError,
    "checkpoint": CheckpointError,
    "rank": RankError,
}


@dataclass(frozen=True)
class Delivery:
    """A batch, where it leaves the trainer, and the rows, frames and tokens that it has lost."""

    batch: Batch
    after: Checkpoint
    last: bool
    account: Account
    lost: list[int]

    @property
    def epoch(self) -> int:
        """The batch's epoch."""
        return self.account.epoch

    @property
    def step(self) -> int:
        """The batch's step."""
        return self.account.first_step


class Feed:
    """Gives an epoch's description, then its batches, then the next epoch's.

    No batch is made before `start`. Then a thread reads a few ahead. When it loses the server
    it connects again and goes on behind the last batch that it received, so the trainer sees
    no gap or repeat. It also says which damaged utterances it has met in the epoch, `bad_keys`
    at first, so that they go on counting against `max_errors`.
    """

    def __init__(
        self,
        server: Server,
        request: Message,
        files: JobFiles,
        tensors: Tensors,
        bad_keys: Iterable[str],
    ) -> None:
        self._server = server
        self._request = dict(request)
        self._bad_keys = dict.fromkeys(bad_keys)
        self._files = files
        self._tensors = tensors
        self._decoder = Decoder(tensors.new_pool())
        self._pool = tensors.new_pool()
        self._in_epoch = False
        self._losses = 0

        self._changed = threading.Condition()
        self._ready: deque[Message | Delivery] = deque()
        self._room = _PREFETCH
        self._failure: Exception | None = None
        self._connection: Connection | None = None
        self._closed = threading.Event()
        self._started = threading.Event()
        self._cause = f"the server at {server.socket} has not answered yet"
        self._advances = 0  # How often the server has said that indexing goes on.
        self._streaming = False  # The server is past asking for files.
        self._waited = 0.0
        self._thread = threading.Thread(target=self._run, name="speechfeed-feed", daemon=True)
        self._thread.start()

    def start(self) -> None:
        """Let the server make batches."""
        self._tensors.begin()
        self._started.set()

    def peek(self, timeout: float | None, behind: int = 0) -> Message | Delivery:
        """Wait for the next epoch or batch, or the one so far `behind` it. Only `advance` moves."""
        stopwatch, warn_after = Stopwatch(), _WARN_AFTER_SECONDS
        advances, advanced_at = self._advances, 0.0
        with self._changed:
            if behind + _PREFETCH > self._room:
                self._room = behind + _PREFETCH
                self._changed.notify_all()
            while len(self._ready) <= behind:
                if failure := self._failure:
                    # Kept here, the trainer's frames would keep a dropped loader open for ever.
                    raise copy.copy(failure).with_traceback(failure.__traceback__)
                waited = stopwatch.read()
                if advances != self._advances:
                    advances, advanced_at = self._advances, waited
                left = math.inf if timeout is None else timeout - (waited - advanced_at)
                if left <= 0:
                    raise FeedTimeoutError(
                        printable(f"nothing came for {timeout:g} s: {self._cause}")
                    )
                if waited >= warn_after:
                    logger.warning("speechfeed: waited %d s: %s", waited, self._cause)
                    warn_after *= 2
                self._changed.wait(min(LONGEST_STEP, left))
            self._waited += stopwatch.read()
            return self._ready[behind]

    def peek_batches(self, count: int, timeout: float | None) -> list[Delivery]:
        """Wait for the next `count` batches, which the epoch must have."""
        self.start()
        items = [self.peek(timeout, behind) for behind in range(count)]
        deliveries = [item for item in items if isinstance(item, Delivery)]
        assert len(deliveries) == count
        return deliveries

    def advance(self) -> None:
        """Drop what `peek` returned, and tell the server, for `speechfeed status`."""
        with self._changed:
            item = self._ready.popleft()
            if isinstance(item, Delivery):
                took = {"epoch": item.epoch, "step": item.step, "waited": self._waited}
                self._waited = 0.0
                if self._connection and self._streaming:
                    self._connection.remark({"type": "took", "took": took})
            self._changed.notify_all()

    def close(self) -> None:
        """End the feed, without waiting for the server."""
        with self._changed:
            was_streaming = self._streaming
            self._closed.set()
            self._started.set()
            self._ready.clear()
            self._failure = SpeechfeedError("the loader is closed")
            if self._connection:
                self._connection.interrupt()
            self._changed.notify_all()
        # A thread that is inside torch when Python exits aborts the process.
        if was_streaming and threading.current_thread() is not self._thread:
            self._thread.join(_JOIN_SECONDS)

    def _run(self) -> None:
        while not self._closed.is_set():
            try:
                self._stream()
            except OSError as error:
                reason = error.strerror or error
                self._cause = f"cannot reach the server at {self._server.socket} ({reason})"
                self._closed.wait(_RETRY_SECONDS)
            except Exception as error:
                with self._changed:
                    self._failure = self._failure or error
                    self._changed.notify_all()
                return

    def _stream(self) -> None:
        self._server.check_losses(self._losses)
        connection = self._server.connect()
        try:
            with self._changed:
                self._connection = connection
            self._request["hold"] = not self._started.is_set()
            keys = list(self._bad_keys)
            self._request["bad_rows"] = {"count": len(keys), "keys": keys[-_NAMED_BAD_ROWS:]}
            connection.open_feed(self._request)
            while self._await_room():
                self._receive(connection)
        finally:
            self._losses += 1
            with self._changed:
                self._connection, self._streaming = None, False
                connection.close()

    def _await_room(self) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: len(self._ready) < self._room)
        return not self._closed.is_set()

    def _receive(self, connection: Connection) -> None:
        message, body = connection.receive(self._pool)
        self._cause = f"the server at {self._server.socket} does not answer"
        match message["type"]:
            case "read":
                connection.send(*self._files.answer(message["path"], message["limit"]))
            case "waiting":
                self._cause = message["cause"]
                if message.get("progressing") and self._losses < _TRUSTED_LOSSES:
                    self._advances += 1
            case "epoch":
                self._begin_epoch(connection, message["epoch"])
            case "batch":
                after, last = message["batch"]["after"], message["batch"]["last"]
                self._streaming = True
                batch, account, lost = self._decoder.decode(body)
                self._offer(Delivery(self._tensors.prepare(batch), after, last, account, lost))
                # Only now, or a reconnection would pass over a batch that failed above.
                self._request["from"], self._in_epoch, self._losses = after, not last, 0
                self._bad_keys.update(dict.fromkeys(account.failed))
                if last:
                    self._bad_keys.clear()
            case "error":
                error = printable_lines(self._files.reword(message["error"]))
                raise _ERRORS.get(message["kind"], FeedError)(error)

    def _begin_epoch(self, connection: Connection, epoch: Message) -> None:
        if not self._in_epoch:  # After a reconnection it comes a second time.
            self._in_epoch = True
            # What was allowed once must not cover a later change.
            self._request |= {"from": epoch["start"], "allow_changed": False}
            self._request["fingerprint"] = epoch.get("fingerprint")
            self._offer(epoch)
        if self._request.pop("hold", False):
            self._started.wait()
            if not self._closed.is_set():  # Closing wakes this thread too, and wants no batch.
                connection.send({"type": "start"})

    def _offer(self, item: Message | Delivery) -> None:
        with self._changed:
            if not self._closed.is_set():
                self._ready.append(item)
                self._changed.notify_all()
