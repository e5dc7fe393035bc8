"""Lowers an optimizer step's totals by what its batches lost after they were planned.

A batch comes with the totals that the plan gives its step, less what the batch itself lost to
damaged or short audio. Only its own rank knows of that loss, so exact totals need a sum over
the ranks: an all-reduce where all of them are sure to join it, and else `PostedLosses`.
"""

import json
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from speechfeed._batch import TOTALS, Batch
from speechfeed._errors import RankError
from speechfeed._feed import Checkpoint, Delivery
from speechfeed._ranks import process_group, run_store
from speechfeed._stopwatch import Stopwatch

_POST_WAIT_SECONDS = 5.0
_POLL_SECONDS = 0.01
# This must exceed the steps by which one rank's prefetching can run ahead of another's.
_KEPT_POSTS = 1024

Counts = Sequence[int]
"""Rows, frames and tokens."""

SumOverRanks = Callable[[Counts], Counts]


def add_up(counts: Iterable[Counts]) -> list[int]:
    """Return the sum of each count."""
    return [sum(column) for column in zip(*counts, strict=True)]


def with_totals(delivery: Delivery, lost_in_step: Counts) -> Batch:
    """Return the batch with the totals of what its whole step delivers."""
    return delivery.batch | {
        f"step_{name}": delivery.batch[f"step_{name}"] + own - lost
        for name, own, lost in zip(TOTALS, delivery.lost, lost_in_step, strict=True)
        if lost != own
    }


def sum_in_process_group(world_size: int, group: Any) -> SumOverRanks:
    """Return an all-reduce over `world_size` ranks in `group`, or else in the default group."""
    distributed = process_group()
    processes = distributed.get_world_size(group) if distributed else 1
    if processes % world_size:
        raise RankError(
            f"exact totals need a sum over {world_size} ranks, but torch.distributed joins "
            f"{processes}: call init_process_group first, or pass all_reduce="
        )
    import torch

    devices = [
        entry.partition(":")[0] for entry in distributed.get_backend_config(group).split(",")
    ]
    device = "cpu" if "cpu" in devices else devices[0]

    def all_reduce(counts: Counts) -> Counts:
        sums = torch.tensor(counts, device=device)
        distributed.all_reduce(sums, group=group)
        return (sums // (processes // world_size)).tolist()  # Peers hold the same batches.

    return all_reduce


# For each plan's digest, how many of this process's loaders have posted losses.
_loader_counts: Counter[str] = Counter()


class PostedLosses:
    """Sums a step's losses through the process group's store, with no collective.

    Each rank posts its own and reads the others'. If a rank posts none in time, its batches are
    fetched here. So the sum is the same, whether one rank asks for it or all do.
    """

    def __init__(self, digest: str, rank: int, world_size: int, accumulate: int) -> None:
        _loader_counts[digest] += 1
        self._topic = f"lost/{_loader_counts[digest]}/{world_size}/{accumulate}"
        self._rank = rank
        self._world_size = world_size
        self._posted_keys: deque[str] = deque()

    def sum(self, start: Checkpoint, ours: Counts, fetch: Callable[[int], Counts]) -> Counts:
        """Return all ranks' losses in the step at `start`. `fetch` finds those of a rank."""
        store, step = run_store(), f"{self._topic}/{json.dumps(start, sort_keys=True)}"
        self._posted_keys.append(f"{step}/{self._rank}")
        store.set(self._posted_keys[-1], json.dumps(ours))
        if len(self._posted_keys) > _KEPT_POSTS:
            store.delete_key(self._posted_keys.popleft())

        stopwatch = Stopwatch()
        losses = [ours]
        for rank in range(self._world_size):
            if rank != self._rank:
                posted = _await_post(store, f"{step}/{rank}", stopwatch)
                losses.append(fetch(rank) if posted is None else posted)
        return add_up(losses)


def _await_post(store: Any, key: str, stopwatch: Stopwatch) -> Counts | None:
    # The store's own wait would hold up this process's other threads, and log its timeout.
    while not store.check([key]):
        if stopwatch.read() >= _POST_WAIT_SECONDS:
            return None
        time.sleep(_POLL_SECONDS)
    counts: Counts = json.loads(store.get(key))
    return counts
