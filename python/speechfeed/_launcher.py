"""Finds out which rank of which run this process is."""

import operator
import os
import sys
import uuid
from collections import Counter
from dataclasses import dataclass
from typing import Any

from speechfeed._errors import RankError
from speechfeed._log import logger


@dataclass(frozen=True)
class Place:
    """A rank among `world_size`. A `world_size` of 0 leaves the number to the job.

    `peer` tells apart the processes that rightly have one rank. It is None where nothing is
    known of them, as when each process reads the whole of a job.
    """

    rank: int = 0
    world_size: int = 0
    peer: int | None = 0


# Each launcher's variables for the rank and the world size, the most specific launcher first.
_RANK_VARIABLES = (
    ("RANK", "WORLD_SIZE"),
    ("PADDLE_TRAINER_ID", "PADDLE_TRAINERS_NUM"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
    ("SLURM_PROCID", "SLURM_NTASKS"),
)

# The variables that are equal on all ranks of a run and differ between runs. torchrun's
# own id is often "none", so its address is part of it; and one torchrun on each node may
# be a Slurm step of its own, so Slurm's ids count only where nothing else is set.
_RUN_VARIABLES = (
    ("TORCHELASTIC_RUN_ID", "TORCHELASTIC_RESTART_COUNT", "MASTER_ADDR", "MASTER_PORT"),
    ("PADDLE_JOB_ID", "PADDLE_MASTER", "PADDLE_TRAINER_ENDPOINTS"),
    ("SLURM_JOB_ID", "SLURM_STEP_ID"),
)

_loaders_made: Counter[str] = Counter()


def _launched_place() -> Place:
    """Return the place that the process group or the launcher gives this process."""
    if group := _process_group():
        return Place(group.get_rank(), group.get_world_size())
    for rank, world_size in _RANK_VARIABLES:
        if os.environ.get(rank) and os.environ.get(world_size):
            return Place(_number(rank), _number(world_size))
    return Place()


def choose_place(
    rank: int | None, world_size: int | None, group: Any, tensor_parallel: int
) -> Place:
    """Return the place that the arguments give, with the launcher's for what they leave out."""
    is_named = rank is not None or world_size is not None
    if is_named + (group is not None) + (tensor_parallel != 1) > 1:
        raise ValueError("give only one of group, tensor_parallel, and rank with world_size")
    if group is not None:
        return _place_in_group(group)
    if tensor_parallel != 1:
        return _place_among_neighbours(operator.index(tensor_parallel))
    return _named_place(rank, world_size)


def _place_in_group(group: Any) -> Place:
    distributed = _process_group()
    # What torch gives a process that is not in a new group is no ProcessGroup either.
    if distributed is None or not isinstance(group, distributed.ProcessGroup):
        raise ValueError(
            f"group is {group!r}: pass the data-parallel ProcessGroup that this process is in"
        )
    return Place(group.rank(), group.size(), peer=distributed.get_global_rank(group, 0))


def _place_among_neighbours(peers: int) -> Place:
    launched = _launched_place()
    processes = launched.world_size or 1
    if peers < 1 or processes % peers:
        raise ValueError(
            f"tensor_parallel is {peers}, but must divide the number of processes, {processes}"
        )
    return Place(launched.rank // peers, processes // peers, peer=launched.rank % peers)


def _named_place(rank: int | None, world_size: int | None) -> Place:
    launched = _launched_place()
    if launched.world_size:
        peer = 0 if world_size in (None, launched.world_size) else None
    else:
        peer = None if rank is None else 0
    if rank is None:
        rank = 0 if world_size == 1 else launched.rank
    if world_size is not None and world_size < 1:
        raise ValueError(f"world_size must be at least 1, not {world_size}")
    place = Place(operator.index(rank), operator.index(world_size or launched.world_size), peer)
    if place.rank < 0 or 0 < place.world_size <= place.rank:
        raise ValueError(f"rank {place.rank} is not one of {place.world_size or 'the'} ranks")
    if world_size is None and place.world_size > 1 and _is_batch_script():
        logger.warning(
            "speechfeed: taking rank 0 of %d from Slurm, but srun did not start this process: "
            "pass world_size=1 if it trains alone",
            place.world_size,
        )
    return place


def run_id() -> str:
    """Return what the ranks of this run have in common, or "" outside a launcher."""
    if "RANK" not in os.environ and _launched_place().world_size == 1:
        return ""  # Such as a Slurm shell, in which any number of trainings may start.
    for names in _RUN_VARIABLES:
        if any(name in os.environ for name in names):
            return "/".join(os.environ.get(name, "") for name in names)
    return _first_said("run", uuid.uuid4().hex) if _process_group() else ""


def claim(place: Place) -> str:
    """Return the run id under which no other process may have `place`'s rank, or "" if any may."""
    run = "" if place.peer is None else run_id()
    return f"{run}/peer {place.peer}" if run and place.peer else run


def check_same_plan(job: str, place: Place, digest: str) -> None:
    """Raise RankError if another rank's matching loader has another plan."""
    if _process_group() is None or place.peer is None:
        return
    series = f"{place.world_size}/{job}"
    _loaders_made[series] += 1
    topic = f"plan/{_loaders_made[series]}/{series}"
    first_rank, theirs = _first_said(topic, f"{place.rank} {digest}").split()
    if theirs != digest:
        raise RankError(
            f"{job}: rank {place.rank} has plan {digest} but rank {first_rank} has {theirs}: "
            "give every rank the same job, manifests and audio"
        )


def _first_said(topic: str, ours: str) -> str:
    """Return what the first rank to come said on `topic`, through the process group's store.

    Unlike a collective, that waits for nobody.
    """
    store = _process_group().distributed_c10d._get_default_store()
    restart = os.environ.get("TORCHELASTIC_RESTART_COUNT", "0")  # The store outlives a restart.
    return str(store.compare_set(f"speechfeed/{restart}/{topic}", "", ours).decode())


def _process_group() -> Any:
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return distributed
    return None


def _is_batch_script() -> bool:
    """Tell whether the ranks come from Slurm's allocation and not from a step within it."""
    others = ("SLURM_STEP_ID", "RANK", "PADDLE_TRAINER_ID")
    alone = _process_group() is None and not any(name in os.environ for name in others)
    return alone and os.environ.get("SLURM_PROCID") == "0"


def _number(name: str) -> int:
    try:
        return int(os.environ[name])
    except ValueError:
        raise RankError(f"{name} is {os.environ[name]!r}, which is not a number") from None
