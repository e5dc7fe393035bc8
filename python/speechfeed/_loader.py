"""The Loader: a position in training, and passes that move it."""

import json
import operator
import os
import weakref
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal

from speechfeed import _transform
from speechfeed._account import Account, Ledger
from speechfeed._batch import Batch
from speechfeed._errors import CheckpointError, JobError, SpeechfeedError
from speechfeed._feed import Checkpoint, Delivery
from speechfeed._job import Job, JobFiles
from speechfeed._launcher import check_same_plan, choose_place
from speechfeed._log import OnceLog
from speechfeed._source import Source
from speechfeed._tensors import choose_tensors
from speechfeed._wire import Message


class Loader:
    """The batches of one rank. Each pass over the loader is the next epoch.

    A batch is a dict of writable arrays that stay valid for as long as they are kept,
    lists of strings such as `keys`, the numbers `epoch`, `step` and `rank`, and its optimizer
    step's totals `step_rows`, `step_frames` and `step_tokens`. Use a loader from one thread
    at a time, in the process that made it.

    Args:
        job: The job file, or a dict whose relative paths start at the working directory.
        rank: This process's rank. By default the process group's or the launcher's, or 0.
        world_size: The number of ranks, found in the same way, or else the job's.
        group: In place of those two, the data-parallel process group that this process is in.
        tensor_parallel: Or the number of processes in a row that take the same batches.
        accumulate: The batches that each rank takes for one optimizer step.
        socket: The socket of a consumer or of `speechfeed serve`. By default that in
            SPEECHFEED_SOCKET, or else a server that the loader starts itself.
        tensors: The library whose arrays a batch holds.
        pin_memory: Whether torch tensors come in pinned memory.
        device: The torch device that tensors come on. The copy to a CUDA GPU is made ahead.
        keep_on_cpu: The tensors that stay behind, such as lengths for `pack_padded_sequence`.
        transform: Called as `transform(batch, rng)` on each batch, which its result replaces.
            The seed, epoch, step and rank decide what `rng` and the global generators draw.
        timeout: The seconds that one wait may take, unless indexing advances. None is no limit.
    """

    def __init__(
        self,
        job: Job,
        *,
        rank: int | None = None,
        world_size: int | None = None,
        group: Any = None,
        tensor_parallel: int = 1,
        accumulate: int = 1,
        socket: str | os.PathLike[str] | None = None,
        tensors: Literal["numpy", "torch", "jax", "paddle"] = "numpy",
        pin_memory: bool = False,
        device: Any = None,
        keep_on_cpu: Iterable[str] = (),
        transform: _transform.Transform | None = None,
        timeout: float | None = 120.0,
    ) -> None:
        if accumulate < 1:
            raise ValueError(f"accumulate must be at least 1, not {accumulate}")
        if timeout is not None and not timeout > 0:
            raise ValueError(f"timeout must be above 0 seconds, or None, not {timeout}")
        if transform is not None and not callable(transform):
            raise TypeError(f"transform must be a function of (batch, rng), not {transform!r:.80}")
        self._timeout = timeout
        self._transform = transform
        self._accumulate = operator.index(accumulate)
        log = OnceLog()
        self._tensors = choose_tensors(tensors, pin_memory, device, keep_on_cpu, log)
        self._place = choose_place(rank, world_size, group, tensor_parallel)
        files = JobFiles(job)
        self._source = Source(files, self._place, self._accumulate, socket, self._tensors)
        self._close = weakref.finalize(self, self._source.close)

        self._epoch: Message = {}
        self._position: Checkpoint = {}
        self._taken = 0  # Batches handed over since the epoch began or the position was set.
        self._finished = False  # The epoch's last batch is among them.
        self._failed = False
        self._spoiled = False  # The feed's next batch went to a transform, but no further.
        self._pass: weakref.ref[_Pass] | None = None
        self._ledger = Ledger(self.rank, log)
        try:
            self._seek({"epoch": 0})
            self._position = self._epoch["start"]
            check_same_plan(files.name, self._place, self._epoch["digest"])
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
    def accumulate(self) -> int:
        """The batches that each rank takes for one optimizer step."""
        return self._accumulate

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
        return self._ledger.finished

    @property
    def epoch(self) -> int:
        """The epoch of the pass under way, or else of the next pass."""
        return int(self._settled_epoch()["epoch"])

    def __len__(self) -> int:
        """Return the steps in the whole epoch of the pass under way, or else of the next pass."""
        return int(self._settled_epoch()["steps"])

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
        self._source.feed.start()  # The position is settled, so batches can be made ahead.

    def worst_batches(self) -> dict[str, Batch]:
        """Return the largest batches that any rank has yet to take in the epoch of `len`.

        The keys say by which measure: "frames", "rows", "rows_frames_frames" and, with tokens,
        "tokens" and "rows_frames_tokens". The loader's position stays as it is.
        """
        epoch = self._settled_epoch()
        self._check_usable()
        start = self._position if self._taken else epoch["start"]
        return self._source.worst(start, self._finish, self._timeout)

    def close(self) -> None:
        """End the feed, and the loader's own server unless other loaders use it."""
        self._close()

    def __enter__(self) -> "Loader":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _current_pass(self) -> "_Pass | None":
        return self._pass() if self._pass else None

    def _settled_epoch(self) -> Message:
        if self._current_pass() is None:
            self._prepare_pass()  # Which leaves state_dict() as it is.
        return self._epoch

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
        self._enter_epoch(self._source.seek(start, allow_changed, self._timeout))

    def _enter_epoch(self, epoch: Message | Delivery) -> None:
        assert not isinstance(epoch, Delivery)
        self._source.feed.advance()
        self._ledger.enter(epoch, goes_on=epoch["start"] == self._position)
        self._epoch = epoch
        self._taken, self._pass = 0, None
        self._finished = self._failed = self._spoiled = False

    def _take(self, by: "_Pass") -> Batch:
        self._check_usable()
        if by is not self._current_pass():
            raise SpeechfeedError(
                "this pass was ended by a later one, by set_epoch or by load_state_dict"
            )
        try:
            delivery, batch = self._fetch()
        except Exception:
            self._failed = True
            raise
        self._position, self._finished, self._failed = delivery.after, delivery.last, False
        self._taken += 1
        self._source.feed.advance()
        self._spoiled = False
        self._ledger.count(delivery.account, delivery.last)
        by.done = delivery.last
        return batch

    def _fetch(self) -> tuple[Delivery, Batch]:
        if self._spoiled:  # It may be half changed, so have it made again.
            under_way = self._pass
            self._seek(self._position)
            self._pass = under_way
        self._source.feed.start()
        delivery = self._peek()
        assert isinstance(delivery, Delivery)
        self._spoiled = True
        return delivery, self._finish(delivery.batch)

    def _finish(self, batch: Batch) -> Batch:
        batch = self._tensors.hand_over(batch)
        if self._transform is not None:
            batch = _transform.apply(self._transform, batch, self._epoch.get("seed", 0))
        return batch

    def _peek(self) -> Message | Delivery:
        try:
            return self._source.feed.peek(self._timeout)
        except SpeechfeedError:
            self._failed = True
            raise

    def _check_usable(self) -> None:
        if os.getpid() != self._source.pid:
            raise SpeechfeedError("a loader works only in the process that made it: make another")
        if not self._close.alive:
            raise SpeechfeedError("the loader is closed")


class _Pass:
    """An iterator over one epoch. Unlike a generator, it can be tried again after an exception."""

    def __init__(self, loader: Loader) -> None:
        self._loader = loader
        self.done = False

    def __iter__(self) -> "_Pass":
        return self

    def __next__(self) -> Batch:
        if self.done:
            if self._loader._current_pass() is self:
                self._loader._pass = None
            raise StopIteration
        return self._loader._take(self)
