"""The Loader: a position in training, and passes that move it.

A pass is one iteration over the loader. It counts once it is asked for a second batch; until
then it is a look, which one rank may take alone and which the next pass repeats.

The position lies behind the last batch handed over. Leaving a pass does not move it: where the
next pass starts is worked out only when that is needed, by `_prepare_pass`.
"""

import functools
import json
import operator
import os
import sys
import threading
import weakref
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal, NoReturn

from speechfeed import _transform
from speechfeed._account import Account, AccountKeeper
from speechfeed._batch import Batch
from speechfeed._errors import CheckpointError, JobError, SpeechfeedError
from speechfeed._feed import Checkpoint, Delivery
from speechfeed._job import Job, JobFiles, Mode, Overrides
from speechfeed._log import OnceLog
from speechfeed._messages import brief
from speechfeed._ranks import Agreement, RankInfo, choose_rank, process_group
from speechfeed._source import Source
from speechfeed._tensor_libraries import choose_tensors
from speechfeed._totals import (
    Counts,
    PostedLosses,
    SumOverRanks,
    add_up,
    sum_in_process_group,
    with_totals,
)
from speechfeed._utterance import make_utterance
from speechfeed._wire import MAX_MESSAGE_BYTES, Message

_REMEMBERED_BATCHES = 4096

_NOT_IN_WORKERS = (
    "a speechfeed.Loader cannot be used in a DataLoader's workers, as each would deliver every "
    "batch: loop over the loader itself, which uses all cores and works ahead"
)

_NO_WORKERS = "remove it: the loader uses all cores, and works ahead by itself"
_NO_SAMPLER = "remove it: the job makes the batches, and the loader deals them to the ranks"
_ADVICE_BY_ARGUMENT = {
    "num_workers": _NO_WORKERS,
    "prefetch_factor": _NO_WORKERS,
    "persistent_workers": _NO_WORKERS,
    "worker_init_fn": _NO_WORKERS,
    "multiprocessing_context": _NO_WORKERS,
    "sampler": _NO_SAMPLER,
    "batch_sampler": _NO_SAMPLER,
    "in_order": "remove it: batches always come in order",
    "batch_size": "write batch: {size: N} in the job",
    "max_duration": "write batch: {max_seconds: N} in the job",
    "shuffle": "training shuffles by itself, and mode='valid' does not",
    "drop_last": "write batch: {drop_short: true} in the job",
    "collate_fn": "write collate in the job, or pass transform=",
    "generator": "pass seed=",
    "pin_memory_device": "pass device=",
    "num_replicas": "pass world_size=",
}


class Loader:
    """The batches of one rank. Each pass over the loader is the next epoch.

    A batch is a dict of writable arrays that stay valid for as long as they are kept,
    lists of strings such as `keys`, the numbers `epoch`, `step` and `rank`, and its optimizer
    step's totals `step_rows`, `step_frames` and `step_tokens`. Take batches in one thread
    at a time, in the process that made the loader.

    Args:
        job: The job file, or a dict whose relative paths start at the working directory.
        rank: This process's rank. By default the process group's or the launcher's, or 0.
        world_size: The number of ranks, found in the same way. Without any, it is the job's if
            `rank` is given, and else 1. One that is not the launcher's needs a `rank`.
        group: In place of those two, the data-parallel process group that this process is in.
        tensor_parallel: Or the number of processes in a row that take the same batches.
        accumulate: The batches that each rank takes for one optimizer step.
        mode: Takes the place of the job's `mode`.
        seed: Takes the place of the job's `seed`. It must be the same on all ranks.
        default_mode: The `mode` of a job that names none.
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
        mode: Mode | None = None,
        seed: int | None = None,
        default_mode: Mode | None = None,
        socket: str | os.PathLike[str] | None = None,
        tensors: Literal["numpy", "torch", "jax", "paddle"] = "numpy",
        pin_memory: bool = False,
        device: Any = None,
        keep_on_cpu: Iterable[str] = (),
        transform: _transform.Transform | None = None,
        timeout: float | None = 120.0,
        **unknown: NoReturn,
    ) -> None:
        _refuse_arguments(unknown)
        _refuse_data_loader_worker()
        self._overrides = Overrides(mode, default_mode, seed)
        if accumulate < 1:
            raise ValueError(f"accumulate must be at least 1, not {accumulate}")
        if timeout is not None and not timeout > 0:
            raise ValueError(f"timeout must be above 0 seconds, or None, not {timeout}")
        if transform is not None and not callable(transform):
            raise TypeError(f"transform must be a function of (batch, rng), not {brief(transform)}")
        self._timeout = timeout
        self._transform = transform
        self._accumulate = operator.index(accumulate)
        log = OnceLog()
        self._tensors = choose_tensors(tensors, pin_memory, device, keep_on_cpu, log)
        self._group = group
        self._choose_rank = functools.partial(choose_rank, rank, world_size, group, tensor_parallel)
        self._awaits_group = process_group() is None
        self._rank_info = self._choose_rank()
        self._job = JobFiles(job)
        self._new_source = functools.partial(
            Source,
            self._job,
            accumulate=self._accumulate,
            overrides=self._overrides,
            socket=socket,
            tensors=self._tensors,
        )

        # The server's description of the epoch that the feed is in. Its "start" and "first" are
        # the position and the step at which the feed entered it.
        self._epoch: Message = {}
        # What state_dict returns. It changes only with a batch, a new pass, set_epoch and
        # load_state_dict, so the feed may already be somewhere else.
        self._position: Checkpoint = {}
        self._recent_positions = _RecentPositions()
        # The only pass that may take batches. It is weak, so that a dropped pass has ended.
        self._pass: weakref.ref[_Pass] | None = None

        # These five describe the feed since it entered the epoch, and _enter_epoch resets them.
        self._taken = 0  # The batches handed over.
        self._finished = False  # The epoch's last batch is among them.
        self._is_look = False  # The latest pass gave one batch, and was not asked for another.
        self._failed = False  # The latest attempt to take a batch raised.
        self._next_is_used = False  # A transform may have changed the feed's next batch.

        # The epoch of the latest pass that was compared with the other ranks'.
        self._counted_epoch: int | None = None
        # The latest pass was compared, or is the rest of one that was. All ranks take it.
        self._is_counted = False
        # What all ranks lose in the optimizer step under way. It outlasts a seek to the same
        # position, as a second all-reduce on this rank alone would hang.
        self._lost_in_step: Counts | None = None
        self._posted_losses: PostedLosses | None = None
        # The damaged utterances that this rank has met in the epoch of its latest batch. Each
        # new feed in that epoch is told of them, so that they go on counting against max_errors.
        self._bad_keys: dict[str, None] = {}
        self._bad_keys_epoch = 0
        # A trainer may ask for the length while a thread that prefetches begins a pass.
        self._preparing = threading.RLock()
        self._accounts = AccountKeeper(self._rank_info.rank, log)
        self._open(self._rank_info, {"epoch": 0})
        self._position = self._epoch["start"]
        try:
            self._compare_plans()
        except BaseException:
            self.close()
            raise

    @property
    def rank(self) -> int:
        """This loader's rank."""
        self._follow_group()
        return self._rank_info.rank

    @property
    def world_size(self) -> int:
        """The number of ranks among which the batches are dealt."""
        self._follow_group()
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
        return self._accounts.finished

    @property
    def epoch(self) -> int:
        """The epoch of the pass under way, or else of the next pass."""
        return int(self._epoch_of_pass()["epoch"])

    def __len__(self) -> int:
        """Return the steps in the whole epoch of the pass under way, or else of the next pass."""
        return int(self._epoch_of_pass()["steps"])

    def __iter__(self) -> Iterator[Batch]:
        """Begin a pass, which ends any earlier one.

        It goes through the next epoch, also if the last pass was left halfway. But a pass that
        was left after one batch does not count, so it comes again. After `load_state_dict`, or
        after the loader raised, the pass goes on where that left off.
        """
        return self._begin_pass(None)

    def with_exact_totals(self, all_reduce: SumOverRanks | None = None) -> Iterator[Batch]:
        """Begin a pass whose totals leave out the rows that prove damaged on other ranks too.

        Every rank must take this pass, as each optimizer step begins with an all-reduce of three
        integers. In a process group, the pass's first step and the steps of a thread that
        prefetches go through the group's store instead, so one rank alone may look at a batch.

        Args:
            all_reduce: Returns the sums of a list of integers over the ranks. By default
                torch.distributed does that, under NCCL on the current CUDA device.
        """
        if all_reduce is None and self.world_size > 1:
            all_reduce = sum_in_process_group(self.world_size, self._group)
        return self._begin_pass(all_reduce)

    def set_epoch(self, epoch: int) -> None:
        """Make `epoch` the next pass's. A state just loaded in that epoch is kept."""
        epoch = _checked_epoch(epoch)
        with self._preparing:
            self._pass = None
            self._is_look = self._is_look and epoch == self._epoch["epoch"]
            if self._is_look or (self._finished and epoch == self._epoch["epoch"] + 1):
                self._prepare_pass()
            elif self._taken or epoch != self._epoch["epoch"]:
                self._seek_epoch(epoch)
            self._set_position()

    def state_dict(self, after: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """Return the position behind the last batch handed over, as plain JSON data.

        It is the same on all ranks. Its contents are not part of the interface.

        Args:
            after: The batch behind which to resume instead. It is needed where another thread
                takes the batches, as that one is ahead of the training.
        """
        position = self._position if after is None else self._recent_positions.behind(after)
        if after is None:
            self._recent_positions.check_thread()  # Only now, or a batch could be taken in between.
        state: dict[str, Any] = json.loads(json.dumps(position))
        return state

    def load_state_dict(self, state: Mapping[str, Any], *, allow_changed: bool = False) -> None:
        """Make the next pass go on from `state`. If that is refused, nothing changes.

        A state of another job or other data is refused unless `allow_changed`. Then the
        pass goes on in the same epoch of the new plan, behind as many steps, or with the
        next epoch if that one has no more.
        """
        if not isinstance(state, Mapping) or not state.get("digest"):
            raise CheckpointError(f"not a state from Loader.state_dict(): {brief(state)}")
        try:
            text = json.dumps(dict(state), default=operator.index)
        except (TypeError, ValueError) as error:
            raise CheckpointError(f"the state is malformed: {error}") from None
        if len(text) > MAX_MESSAGE_BYTES:
            raise CheckpointError(
                f"the state has {len(text):,} bytes, over the limit of {MAX_MESSAGE_BYTES:,}: "
                "pass only what Loader.state_dict() gave"
            )
        start = json.loads(text)
        self._follow_group()
        try:
            self._seek(start, allow_changed=bool(allow_changed))
        except JobError as error:  # The job opened before, so the state is what does not fit.
            raise CheckpointError(str(error)) from None
        self._set_position()
        self._source.feed.start()  # The position is settled, so batches can be made ahead.

    def worst_batches(self) -> dict[str, Batch]:
        """Return the largest batches that any rank has yet to take in the epoch of `len`.

        The keys say by which measure: "frames", "rows", "rows_frames_frames" and, with tokens,
        "tokens" and "rows_frames_tokens", and with packs "packed_attention". The loader's
        position stays as it is.
        """
        epoch = self._epoch_of_pass()
        self._check_usable()
        start = self._position if self._taken else epoch["start"]
        return self._source.worst(start, self._convert, self._timeout)

    def get(self, key: str, *, epoch: int | None = None) -> Batch:
        """Return one utterance as the job makes it, in a batch of one row, whichever rank has it.

        The row has the draws that it has in its own batch. It has no `step` and no `rank`, and
        does not go through the transform. The loader's position stays as it is.

        Args:
            key: The utterance's key. JobError says why, if the epoch has no such row.
            epoch: The epoch whose draws it gets. By default `loader.epoch`.
        """
        self._check_usable()
        epoch = self.epoch if epoch is None else _checked_epoch(epoch)
        start = {"epoch": epoch, "digest": self._epoch["digest"]}
        start["fingerprint"] = self._epoch.get("fingerprint")
        layout = [f"--world-size={self.world_size}", f"--accumulate={self._accumulate}"]
        row = make_utterance(self._job, key, start, [*layout, *self._overrides.flags])
        self._tensors.begin()
        return self._tensors.hand_over(self._tensors.prepare(row))

    def close(self) -> None:
        """End the feed, and the loader's own server unless other loaders use it."""
        self._close()

    def __enter__(self) -> "Loader":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            f"a loader cannot be pickled: save its state_dict(). Also, {_NOT_IN_WORKERS}"
        )

    # The rank.

    def _open(self, rank_info: RankInfo, start: Checkpoint) -> None:
        """Take the batches of a rank from `start` on. If that fails, nothing changes."""
        source = self._new_source(rank_info)
        try:
            epoch = source.seek(start, False, self._timeout)
        except BaseException:
            source.close()
            raise
        self._rank_info, self._source, self._accounts.rank = rank_info, source, rank_info.rank
        self._close = weakref.finalize(self, source.close)
        self._posted_losses = None
        self._bad_keys = {}
        self._enter_epoch(epoch)

    def _compare_plans(self) -> None:
        self._agreement = Agreement(
            self._job.name, self._overrides.use, self._rank_info, self._source.propose
        )
        self._agreement.check_plan(_plan_of(self._epoch))

    def _follow_group(self) -> None:
        """Take the rank from a process group that has appeared since the loader was made."""
        if not (self._awaits_group and self._close.alive and process_group()):
            return
        self._check_usable()
        with self._preparing:
            if not self._awaits_group:
                return
            rank_info = self._choose_rank()
            if (rank_info.rank, rank_info.world_size) != (
                self._rank_info.rank,
                self._epoch["world_size"],
            ):
                self._change_rank(rank_info)
            self._rank_info, self._awaits_group = rank_info, False
            self._compare_plans()

    def _change_rank(self, rank_info: RankInfo) -> None:
        """Become another rank, which ends a pass that has given a batch of the old one."""
        unbegun = None if self._taken else self._pass
        self._prepare_pass()
        close_old_source = self._close
        self._open(rank_info, self._epoch["start"])
        close_old_source()
        self._pass = unbegun

    # Between passes.

    def _current_pass(self) -> "_Pass | None":
        return self._pass() if self._pass else None

    def _epoch_of_pass(self) -> Message:
        """Return the epoch of the pass under way, or else of the next pass."""
        self._follow_group()
        if self._current_pass() is None:
            self._check_usable()
            with self._preparing:
                if self._current_pass() is None:
                    self._prepare_pass()  # Which leaves state_dict() as it is.
        return self._epoch

    def _begin_pass(self, sum_over_ranks: SumOverRanks | None) -> "_Pass":
        self._check_usable()
        self._follow_group()
        with self._preparing:
            self._prepare_pass()
            self._set_position()
            is_resumed = self._epoch["first"] > 0
            self._is_counted = is_resumed and self._epoch["epoch"] == self._counted_epoch
            new = _Pass(self, sum_over_ranks)
            self._pass = weakref.ref(new)
        return new

    def _set_position(self) -> None:
        self._position = self._epoch["start"]
        self._recent_positions.note_set()

    def _prepare_pass(self) -> None:
        """Move the feed to where the next pass starts. A second call changes nothing."""
        self._check_usable()
        if self._failed:
            self._seek(self._position)
        elif self._is_look:
            self._seek(self._epoch["start"])
        elif self._finished:
            self._enter_epoch(self._peek())
        elif self._taken:
            self._seek_epoch(self._epoch["epoch"] + 1)

    def _seek_epoch(self, epoch: int) -> None:
        self._check_usable()
        # With the digest, a server that has restarted cannot switch to changed data unnoticed.
        start = {"epoch": epoch, "digest": self._epoch["digest"]}
        self._enter_epoch(self._source.seek(start, False, self._timeout))

    def _seek(self, start: Checkpoint, allow_changed: bool = False) -> None:
        self._check_usable()
        bad_keys = list(self._bad_keys) if start.get("epoch") == self._bad_keys_epoch else []
        self._enter_epoch(self._source.seek(start, allow_changed, self._timeout, bad_keys))

    def _enter_epoch(self, epoch: Message | Delivery) -> None:
        assert not isinstance(epoch, Delivery)
        self._source.feed.advance()
        goes_on = epoch["start"] == self._position
        self._accounts.enter(epoch, goes_on)
        self._epoch = epoch
        self._taken, self._pass = 0, None
        self._finished = self._is_look = self._failed = self._next_is_used = False
        if not goes_on:
            self._lost_in_step = None

    # Within a pass.

    def _take(self, taking_pass: "_Pass") -> Batch:
        self._check_usable()
        self._follow_group()
        if taking_pass is not self._current_pass():
            raise SpeechfeedError(
                "this pass was ended by a later one, by set_epoch, by load_state_dict, or by "
                "a process group that gave the loader another rank"
            )
        if taking_pass.has_begun:
            self._count_pass()
        try:
            delivery, batch = self._fetch(taking_pass.sum_over_ranks)
        except Exception:
            self._failed = True
            raise
        self._recent_positions.note_taken(delivery)
        self._position, self._finished, self._failed = delivery.after, delivery.last, False
        self._taken += 1
        self._source.feed.advance()
        self._next_is_used = False
        if (delivery.step + 1) % self._accumulate == 0:
            self._lost_in_step = None
        if delivery.step == 0 or delivery.epoch != self._bad_keys_epoch:
            self._bad_keys, self._bad_keys_epoch = {}, delivery.epoch
        self._bad_keys.update(dict.fromkeys(delivery.account.failed))
        self._accounts.count(delivery.account, delivery.last)
        self._is_look = not taking_pass.has_begun
        taking_pass.has_begun, taking_pass.done = True, delivery.last
        return batch

    def _end(self, ended: "_Pass") -> None:
        if self._current_pass() is ended:
            self._count_pass()
            self._pass = None

    def _count_pass(self) -> None:
        """Count the pass under way, which is asked for more than one batch, if the ranks agree."""
        if not self._is_counted:
            epoch = self._epoch
            self._agreement.count_pass(_plan_of(epoch), epoch["epoch"], epoch["first"])
            self._is_counted, self._counted_epoch = True, epoch["epoch"]
        self._is_look = False

    def _fetch(self, sum_over_ranks: SumOverRanks | None) -> tuple[Delivery, Batch]:
        """Return the feed's next batch, and what the trainer gets of it. Nothing advances."""
        if self._next_is_used:  # It may be half changed, so have it made again.
            under_way = self._pass
            self._seek(self._position)
            self._pass = under_way
        (delivery,) = self._source.feed.peek_batches(1, self._timeout)
        if self._lost_in_step is None:
            self._lost_in_step = self._find_lost_in_step(sum_over_ranks)
        self._next_is_used = True
        return delivery, self._convert(with_totals(delivery, self._lost_in_step or delivery.lost))

    def _find_lost_in_step(self, sum_over_ranks: SumOverRanks | None) -> Counts | None:
        """Return what the optimizer step loses on all ranks, or None if that cannot be known."""
        is_alone = self._epoch["world_size"] == 1
        if sum_over_ranks is None and not is_alone:
            return None
        step = self._source.feed.peek_batches(self._left_in_step(), self._timeout)
        ours = add_up(batch.lost for batch in step)
        if sum_over_ranks is None or is_alone:
            return ours
        # The other ranks may not join a look, and the collectives of a thread that prefetches
        # would mix with the model's.
        all_will_join = self._is_counted and threading.current_thread() is threading.main_thread()
        if all_will_join or process_group() is None:
            return [int(count) for count in sum_over_ranks(ours)]
        if self._posted_losses is None:
            self._posted_losses = PostedLosses(
                self._epoch["digest"],
                self._rank_info.rank,
                self._epoch["world_size"],
                self._accumulate,
            )
        return self._posted_losses.sum(self._position, ours, self._fetch_lost)

    def _left_in_step(self) -> int:
        """Return how many batches of the optimizer step under way are yet to be handed over."""
        return self._accumulate - int(self._epoch["first"] + self._taken) % self._accumulate

    def _fetch_lost(self, rank: int) -> Counts:
        """Return what another rank loses in the rest of the optimizer step, by fetching that."""
        step = self._source.batches_of(rank, self._position, self._left_in_step(), self._timeout)
        return add_up(batch.lost for batch in step)

    def _convert(self, batch: Batch) -> Batch:
        """Return the batch with the trainer's kind of tensors, and transformed."""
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
            _refuse_data_loader_worker()
            raise SpeechfeedError("a loader works only in the process that made it: make another")
        if not self._close.alive:
            raise SpeechfeedError("the loader is closed")


class _Pass:
    """An iterator over one epoch. Unlike a generator, it can be tried again after an exception."""

    def __init__(self, loader: Loader, sum_over_ranks: SumOverRanks | None) -> None:
        self._loader = loader
        self.sum_over_ranks = sum_over_ranks
        self.has_begun = False  # It has given a batch.
        self.done = False

    def __iter__(self) -> "_Pass":
        return self

    def __next__(self) -> Batch:
        if self.done:
            self._loader._end(self)
            raise StopIteration
        return self._loader._take(self)


class _RecentPositions:
    """Remembers the position behind each recent batch, and which thread takes the batches.

    A thread that prefetches is ahead of the trainer by a number of batches that only the
    trainer knows. So the latest position means nothing in another thread.
    """

    def __init__(self) -> None:
        self._behind: OrderedDict[tuple[int, int], Checkpoint] = OrderedDict()
        self._taker: threading.Thread | None = None

    def note_taken(self, delivery: Delivery) -> None:
        """Record a batch that this thread is about to be handed."""
        self._taker = threading.current_thread()
        self._behind[delivery.epoch, delivery.step] = delivery.after
        self._behind.move_to_end((delivery.epoch, delivery.step))
        if len(self._behind) > _REMEMBERED_BATCHES:
            self._behind.popitem(last=False)

    def note_set(self) -> None:
        """Record that this thread set the position, which supersedes what another one took."""
        if self._taker is not threading.current_thread():
            self._taker = None

    def check_thread(self) -> None:
        """Raise CheckpointError if another thread takes the batches."""
        taker = self._taker
        if taker is not None and taker is not threading.current_thread():
            raise CheckpointError(
                f"the thread {taker.name!r} takes the batches and may be ahead of the training, "
                "so a resume would skip some: call state_dict(after=batch) with the last batch "
                "that was trained on"
            )

    def behind(self, batch: Mapping[str, Any]) -> Checkpoint:
        """Return the position behind a batch, of which only `epoch` and `step` count."""
        try:
            epoch, step = operator.index(batch["epoch"]), operator.index(batch["step"])
        except (LookupError, TypeError):
            raise TypeError(
                f"after must be a batch with its 'epoch' and 'step', not {brief(batch)}"
            ) from None
        position = self._behind.get((epoch, step))
        if position is None:
            raise CheckpointError(
                f"step {step} of epoch {epoch} is not among the last {_REMEMBERED_BATCHES} "
                "batches that this loader handed over: pass the last one that was trained on"
            )
        return position


def _plan_of(epoch: Mapping[str, Any]) -> str:
    """Return a name that ranks share only if they have the same plan."""
    return f"{epoch['digest']}/{epoch.get('selection', '')}"


def _checked_epoch(epoch: int) -> int:
    epoch = operator.index(epoch)
    if epoch < 0:
        raise ValueError(f"epoch must not be negative, not {epoch}")
    return epoch


def _refuse_arguments(names: Iterable[str]) -> None:
    """Raise TypeError for the first of these arguments, none of which a Loader has."""
    for name in names:
        advice = _ADVICE_BY_ARGUMENT.get(name, "see help(speechfeed.Loader)")
        raise TypeError(f"speechfeed.Loader has no argument {name!r}: {advice}")


def _refuse_data_loader_worker() -> None:
    """Raise SpeechfeedError in a worker of torch's or Paddle's DataLoader."""
    for name in ("torch.utils.data", "paddle.io"):
        # Another thread may be halfway through importing the module.
        worker_info = getattr(sys.modules.get(name), "get_worker_info", None)
        if worker_info and worker_info() is not None:
            raise SpeechfeedError(_NOT_IN_WORKERS)
