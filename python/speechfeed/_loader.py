"""The Loader: a position in training, and passes that move it."""

import json
import logging
import operator
import os
import uuid
import weakref
from collections.abc import Iterator, Mapping
from typing import Any, Literal

from speechfeed import _account
from speechfeed._account import Account
from speechfeed._batch import Batch, Decoder
from speechfeed._errors import CheckpointError, JobError, SpeechfeedError
from speechfeed._feed import Checkpoint, Delivery, Feed, JobFiles
from speechfeed._launcher import check_same_plan, choose_place, launched_place, run_id
from speechfeed._log import OnceLog, logger
from speechfeed._server import Server, SharedServer
from speechfeed._wire import Message

# Process ids repeat between containers and hosts.
_PROCESS_TOKEN = uuid.uuid4().hex[:8]


class Loader:
    """The batches of one rank. Each pass over the loader is the next epoch.

    A batch is a dict of writable arrays that stay valid for as long as they are kept,
    lists of strings such as `keys`, and the numbers `epoch`, `step` and `rank`. Use a
    loader from one thread at a time, in the process that made it.

    Args:
        job: The job file.
        rank: This process's rank. By default the process group's or the launcher's, or 0.
        world_size: The number of ranks, found in the same way, or else the job's.
        accumulate: The batches that each rank takes for one optimizer step.
        socket: The socket of a consumer or of `speechfeed serve`. By default that in
            SPEECHFEED_SOCKET, or else a server that the loader starts itself.
        tensors: Whether tensors come as NumPy arrays or as torch tensors.
        timeout: The seconds that one wait may take, unless indexing advances. None is no limit.
    """

    def __init__(
        self,
        job: str | os.PathLike[str],
        *,
        rank: int | None = None,
        world_size: int | None = None,
        accumulate: int = 1,
        socket: str | os.PathLike[str] | None = None,
        tensors: Literal["numpy", "torch"] = "numpy",
        timeout: float | None = 120.0,
    ) -> None:
        if accumulate < 1:
            raise ValueError(f"accumulate must be at least 1, not {accumulate}")
        if timeout is not None and not timeout > 0:
            raise ValueError(f"timeout must be above 0 seconds, or None, not {timeout}")
        self._timeout = timeout
        self._log = OnceLog()
        self._decoder = Decoder(tensors, self._log)
        self._files = JobFiles()
        self._pid = os.getpid()
        self._place = choose_place(rank, world_size)
        # Ranks that each read the whole of a job, or a part in common, do not clash.
        launched = launched_place().world_size
        is_partitioned = launched == self._place.world_size if launched else rank is not None
        self._request: Message = {
            "job": os.path.abspath(job),
            "rank": self._place.rank,
            "world_size": self._place.world_size,
            "accumulate": operator.index(accumulate),
            "run_id": run_id() if is_partitioned else "",
            "owner": f"pid {self._pid} on {os.uname().nodename} ({_PROCESS_TOKEN})",
        }
        self._open = _OpenParts(_choose_server(socket))
        self._close = weakref.finalize(self, self._open.close)

        self._epoch: Message = {}
        self._position: Checkpoint = {}
        self._taken = 0  # Batches handed over since the epoch began or the position was set.
        self._finished = False  # The epoch's last batch is among them.
        self._failed = False
        self._pass: weakref.ref[_Pass] | None = None
        self._tally = Account(0, 0)
        self._account: Account | None = None
        try:
            self._seek({"epoch": 0})
            self._position = self._epoch["start"]
            check_same_plan(os.fspath(job), self._place, self._epoch["digest"])
        except BaseException:
            self.close()
            raise

    @property
    def rank(self) -> int:
        """This loader's rank."""
        return self._place.rank

    @property
    def world_size(self) -> int:
        """The number of ranks among which the batches are dealt."""
        return int(self._epoch["world_size"])

    @property
    def feat_dim(self) -> int | None:
        """The size of one frame of features, or None if the job makes none."""
        return self._epoch["feat_dim"] or None

    @property
    def vocab_size(self) -> int | None:
        """The number of token ids, or None if the job makes no tokens."""
        return self._epoch["vocab_size"] or None

    @property
    def account(self) -> Account | None:
        """What this rank got in the last epoch that it finished, or None before the first."""
        return self._account

    def __len__(self) -> int:
        """Return the steps in the whole epoch of the pass under way, or else of the next pass."""
        if self._current_pass() is None:
            self._prepare_pass()  # Which leaves state_dict() as it is.
        return int(self._epoch["steps"])

    def __iter__(self) -> Iterator[Batch]:
        """Begin a pass, which ends any earlier one.

        It goes through the next epoch, also if the last pass was left halfway. After
        `load_state_dict`, or after the loader raised, it goes on where that left off.
        """
        self._prepare_pass()
        self._position = self._epoch["start"]
        new = _Pass(self)
        self._pass = weakref.ref(new)
        return new

    def set_epoch(self, epoch: int) -> None:
        """Make `epoch` the next pass's. A state just loaded in that epoch is kept."""
        epoch = operator.index(epoch)
        if epoch < 0:
            raise ValueError(f"epoch must not be negative, not {epoch}")
        self._pass = None
        if self._finished and epoch == self._epoch["epoch"] + 1:
            self._prepare_pass()
        elif self._taken or epoch != self._epoch["epoch"]:
            self._seek_epoch(epoch)
        self._position = self._epoch["start"]

    def state_dict(self) -> dict[str, Any]:
        """Return the position behind the last batch handed over, as plain JSON data.

        It is the same on all ranks. Its contents are not part of the interface.
        """
        state: dict[str, Any] = json.loads(json.dumps(self._position))
        return state

    def load_state_dict(self, state: Mapping[str, Any], *, allow_changed: bool = False) -> None:
        """Make the next pass go on from `state`. If that is refused, nothing changes.

        A state of another job or other data is refused unless `allow_changed`. Then the
        pass goes on in the same epoch of the new plan, behind as many steps, or with the
        next epoch if that one has no more.
        """
        if not isinstance(state, Mapping) or not state.get("digest"):
            raise CheckpointError(f"not a state from Loader.state_dict(): {state!r:.200}")
        try:
            start = json.loads(json.dumps(dict(state), default=operator.index))
        except (TypeError, ValueError) as error:
            raise CheckpointError(f"the state is malformed: {error}") from None
        try:
            self._seek(start, allow_changed=bool(allow_changed))
        except JobError as error:  # The job opened before, so the state is what does not fit.
            raise CheckpointError(str(error)) from None
        self._position = self._epoch["start"]
        self._open.feed.start()  # The position is settled, so batches can be made ahead.

    def close(self) -> None:
        """End the feed, and the loader's own server unless other loaders use it."""
        self._close()

    def __enter__(self) -> "Loader":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _current_pass(self) -> "_Pass | None":
        return self._pass() if self._pass else None

    def _prepare_pass(self) -> None:
        self._check_usable()
        if self._failed:
            self._seek(self._position)
        elif self._finished:
            self._enter_epoch(self._peek())
        elif self._taken:
            self._seek_epoch(self._epoch["epoch"] + 1)

    def _seek_epoch(self, epoch: int) -> None:
        # With the digest, a server that has restarted cannot switch to changed data unnoticed.
        self._seek({"epoch": epoch, "digest": self._epoch["digest"]})

    def _seek(self, start: Checkpoint, allow_changed: bool = False) -> None:
        self._check_usable()
        request = self._request | {"from": start, "allow_changed": allow_changed}
        feed = Feed(self._open.server, request, self._files, self._decoder)
        try:
            epoch = feed.peek(self._timeout)
        except BaseException:
            feed.close()
            raise
        self._open.replace(feed)
        self._enter_epoch(epoch)

    def _enter_epoch(self, epoch: Message | Delivery) -> None:
        assert not isinstance(epoch, Delivery)
        self._open.feed.advance()
        if not (self._tally.batches and epoch["start"] == self._position):
            self._tally = Account(epoch["epoch"], epoch["first"])
        self._tally.left_out = {g["reason"]: g["count"] for g in epoch.get("left_out", ())}
        self._epoch = epoch
        self._taken, self._finished, self._failed, self._pass = 0, False, False, None
        if self.rank == 0:  # All ranks are told the same, and usually share a log.
            for warning in epoch["warnings"] or ():
                self._log.warn(warning)
            if changed := epoch.get("changed"):
                self._log.warn(changed)

    def _take(self, by: "_Pass") -> Delivery:
        self._check_usable()
        if by is not self._current_pass():
            raise SpeechfeedError(
                "this pass was ended by a later one, by set_epoch or by load_state_dict"
            )
        self._open.feed.start()
        delivery = self._peek()
        assert isinstance(delivery, Delivery)
        for warning in _account.warnings(delivery.account):
            self._log.warn(warning)
        self._position, self._finished, self._failed = delivery.after, delivery.last, False
        self._taken += 1
        self._open.feed.advance()
        _account.add(self._tally, delivery.account)
        if delivery.last:
            self._account, self._tally = self._tally, Account(0, 0)
            level = logging.WARNING if self._account.failed else logging.INFO
            logger.log(level, "speechfeed: rank %d, %s", self.rank, self._account)
        return delivery

    def _peek(self) -> Message | Delivery:
        try:
            return self._open.feed.peek(self._timeout)
        except SpeechfeedError:
            self._failed = True
            raise

    def _check_usable(self) -> None:
        if os.getpid() != self._pid:
            raise SpeechfeedError("a loader works only in the process that made it: make another")
        if not self._close.alive:
            raise SpeechfeedError("the loader is closed")


class _Pass:
    """An iterator over one epoch. Unlike a generator, it can be tried again after an exception."""

    def __init__(self, loader: Loader) -> None:
        self._loader = loader
        self._done = False

    def __iter__(self) -> "_Pass":
        return self

    def __next__(self) -> Batch:
        if self._done:
            if self._loader._current_pass() is self:
                self._loader._pass = None
            raise StopIteration
        delivery = self._loader._take(self)
        self._done = delivery.last
        return delivery.batch


class _OpenParts:
    """What a loader must close, kept apart so that a forgotten loader can be collected."""

    feed: Feed

    def __init__(self, server: Server) -> None:
        self.server = server
        self._pid = os.getpid()

    def replace(self, feed: Feed) -> None:
        self._close_feed()
        self.feed = feed

    def close(self) -> None:
        if os.getpid() == self._pid:  # A forked child must leave the parent's feed alone.
            self._close_feed()
            self.server.close()

    def _close_feed(self) -> None:
        if hasattr(self, "feed"):
            self.feed.close()


def _choose_server(socket: str | os.PathLike[str] | None) -> Server:
    if named := socket or os.environ.get("SPEECHFEED_SOCKET"):
        return Server(os.fspath(named))
    return SharedServer(run_id() or f"{os.getpid()}/{_PROCESS_TOKEN}")
