"""Opens a loader's feeds on its server."""

import os
import uuid
from collections.abc import Callable, Mapping
from typing import Any

from speechfeed._batch import Batch
from speechfeed._feed import Checkpoint, Delivery, Feed
from speechfeed._job import JobFiles
from speechfeed._launcher import Place, claim, run_id
from speechfeed._server import Server, SharedServer
from speechfeed._tensors import Tensors
from speechfeed._wire import Message

# Process ids repeat between containers and hosts.
_PROCESS_TOKEN = uuid.uuid4().hex[:8]


class Source:
    """What a loader must close, kept apart so that a forgotten loader can be collected."""

    feed: Feed

    def __init__(
        self,
        job: JobFiles,
        place: Place,
        accumulate: int,
        socket: str | os.PathLike[str] | None,
        tensors: Tensors,
    ) -> None:
        self.pid = os.getpid()
        self._job = job
        self._tensors = tensors
        self._request: Message = {
            "job": job.path,
            "rank": place.rank,
            "world_size": place.world_size,
            "accumulate": accumulate,
            "run_id": claim(place),
            "owner": f"pid {self.pid} on {os.uname().nodename} ({_PROCESS_TOKEN})",
        }
        if named := socket or os.environ.get("SPEECHFEED_SOCKET"):
            self._server = Server(os.fspath(named))
        else:
            self._server = SharedServer(run_id() or f"{self.pid}/{_PROCESS_TOKEN}")

    def seek(self, start: Checkpoint, allow_changed: bool, timeout: float | None) -> Message:
        """Put a feed from `start` in the place of `feed`, if it opens, and return its epoch."""
        feed, epoch = self._open({"from": start, "allow_changed": allow_changed}, timeout)
        self._close_feed()
        self.feed = feed
        return epoch

    def worst(
        self, start: Checkpoint, finish: Callable[[Batch], Any], timeout: float | None
    ) -> dict[str, Any]:
        """Return the largest batches of all ranks from `start` to the end of its epoch."""
        aside = {"run_id": "", "epochs": 1}  # Such a feed claims no rank.
        feed, epoch = self._open(aside | {"from": start, "worst": True}, timeout)
        feed.close()
        batches: dict[tuple[int, int], Any] = {}
        for worst in epoch["worst"]:
            if (place := (worst["rank"], worst["step"])) not in batches:
                request = aside | {"rank": worst["rank"], "from": worst["from"]}
                batches[place] = finish(self._first_batch(request, timeout))
        return {worst["by"]: batches[worst["rank"], worst["step"]] for worst in epoch["worst"]}

    def close(self) -> None:
        """End the feed, and stop using the server."""
        if os.getpid() == self.pid:  # A forked child must leave the parent's feed alone.
            self._close_feed()
            self._server.close()

    def _open(self, request: Mapping[str, Any], timeout: float | None) -> tuple[Feed, Message]:
        feed = Feed(self._server, {**self._request, **request}, self._job, self._tensors)
        try:
            epoch = feed.peek(timeout)
        except BaseException:
            feed.close()
            raise
        assert not isinstance(epoch, Delivery)
        return feed, epoch

    def _first_batch(self, request: Mapping[str, Any], timeout: float | None) -> Batch:
        feed, _ = self._open(request, timeout)
        try:
            feed.advance()
            feed.start()
            delivery = feed.peek(timeout)
        finally:
            feed.close()
        assert isinstance(delivery, Delivery)
        return delivery.batch

    def _close_feed(self) -> None:
        if hasattr(self, "feed"):
            self.feed.close()
