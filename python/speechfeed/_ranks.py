"""Finds out which rank of which run this process is, and checks that the ranks do the same.

`choose_rank` combines a Loader's arguments with the process group or the launcher's variables.
`run_id` names the run, and an `Agreement` compares a loader with those of the other ranks.
"""

import operator
import os
import re
import sys
import uuid
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from speechfeed._errors import RankError
from speechfeed._messages import brief


@dataclass(frozen=True)
class RankInfo:
    """Which share of the batches a process takes.

    Attributes:
        rank: The number of the share.
        world_size: The number of shares. 0 leaves it to the job.
        peer: Tells apart the processes that rightly have one rank, such as the parts of one
            model. It is None where nothing is known of them, as when each process reads the
            whole of a job. Such a loader is compared with no other.
        is_guessed: The user named a world size but no rank, and no launcher started that many
            processes. Nobody is then known to take the other shares.
    """

    rank: int = 0
    world_size: int = 0
    peer: int | None = 0
    is_guessed: bool = False


_MPI_VARIABLES = (
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"),
)

# Each launcher's variables for the rank and the world size, the most specific launcher first.
# Under mpirun in a Slurm job, Slurm's are those of a node's daemon, which its ranks inherit.
_RANK_VARIABLES = (
    ("RANK", "WORLD_SIZE"),
    ("PADDLE_TRAINER_ID", "PADDLE_TRAINERS_NUM"),
    *_MPI_VARIABLES,
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
    ("SLURM_PROCID", "SLURM_NTASKS"),
)

# The variables that are equal on all ranks of a run and differ between runs. torchrun's
# own id is often "none", so its address is part of it.
_RUN_VARIABLES = (
    ("TORCHELASTIC_RUN_ID", "TORCHELASTIC_RESTART_COUNT", "MASTER_ADDR", "MASTER_PORT"),
    ("PADDLE_JOB_ID", "PADDLE_MASTER", "PADDLE_TRAINER_ENDPOINTS"),
    ("PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid", "PMI_JOBID", "PMI_KVSNAME"),
)
# One torchrun or mpirun daemon on each node may be a Slurm step of its own, so Slurm's ids
# count only where nothing else is set.
_SLURM_RUN_VARIABLES = ("SLURM_JOB_ID", "SLURM_STEP_ID")

_LOOPBACK = re.compile(r"(?<![\w.:-])(?:localhost|127\.\d+\.\d+\.\d+|0\.0\.0\.0|::1)(?![\w-])")

# Slurm gives ids from here on to steps that srun did not start, such as salloc's shell.
_FIRST_SPECIAL_STEP = 0xFFFFFFF0


def _launched_rank() -> RankInfo:
    """Return the rank from the process group or the launcher. Without one, `world_size` is 0."""
    distributed = process_group()
    if distributed:
        return RankInfo(distributed.get_rank(), distributed.get_world_size())
    variables = _launcher_variables()
    return RankInfo(_number(variables[0]), _number(variables[1])) if variables else RankInfo()


def _launcher_variables() -> tuple[str, str] | None:
    """Return the variables that hold this process's rank and world size, if a launcher set any."""
    for rank, world_size in _RANK_VARIABLES:
        if os.environ.get(rank) and os.environ.get(world_size):
            is_alone = rank == "SLURM_PROCID" and _is_outside_srun()
            return None if is_alone else (rank, world_size)
    return None


def _is_outside_srun() -> bool:
    """Tell whether Slurm's tasks are only allocated, as for a command straight in a script."""
    if _number("SLURM_PROCID") != 0:
        return False
    for name in ("SLURM_STEP_ID", "SLURM_STEPID"):
        if os.environ.get(name):
            return not 0 <= _number(name) < _FIRST_SPECIAL_STEP
    return "SLURM_STEP_NUM_TASKS" not in os.environ


def choose_rank(
    rank: int | None, world_size: int | None, group: Any, tensor_parallel: int
) -> RankInfo:
    """Return the rank that the arguments give, with the launcher's for what they leave out."""
    is_named = rank is not None or world_size is not None
    if is_named + (group is not None) + (tensor_parallel != 1) > 1:
        raise ValueError("give only one of group, tensor_parallel, and rank with world_size")
    if group is not None:
        return _rank_in_group(group)
    if tensor_parallel != 1:
        return _rank_of_peers(operator.index(tensor_parallel))
    return _named_rank(rank, world_size)


def _rank_in_group(group: Any) -> RankInfo:
    distributed = process_group()
    # What torch gives a process that is not in a new group is no ProcessGroup either.
    if distributed is None or not isinstance(group, distributed.ProcessGroup):
        raise ValueError(
            f"group is {brief(group)}: pass the data-parallel ProcessGroup that this process is in"
        )
    return RankInfo(group.rank(), group.size(), peer=distributed.get_global_rank(group, 0))


def _rank_of_peers(peers: int) -> RankInfo:
    """Return the rank where each `peers` consecutive processes take the same batches."""
    launched = _launched_rank()
    processes = launched.world_size or 1
    if peers < 1 or processes % peers:
        raise ValueError(
            f"tensor_parallel is {peers}, but must divide the number of processes, {processes}"
        )
    return RankInfo(launched.rank // peers, processes // peers, peer=launched.rank % peers)


def _named_rank(rank: int | None, world_size: int | None) -> RankInfo:
    launched = _launched_rank()
    if launched.world_size:
        peer = 0 if world_size in (None, launched.world_size) else None
    else:
        peer = None if rank is None else 0
    if rank is None and world_size is None:
        _refuse_slurm_terminal(launched)
        world_size = launched.world_size or 1  # A lone process reads all, whatever the job says.
    is_guessed = rank is None and world_size not in (1, launched.world_size)
    if rank is None:
        rank = 0 if world_size == 1 else launched.rank
    if world_size is not None and world_size < 1:
        raise ValueError(f"world_size must be at least 1, not {world_size}")
    world_size = operator.index(world_size or launched.world_size)
    rank_info = RankInfo(operator.index(rank), world_size, peer, is_guessed)
    if rank_info.rank < 0 or 0 < rank_info.world_size <= rank_info.rank:
        raise ValueError(
            f"rank {rank_info.rank} is not one of {rank_info.world_size or 'the'} ranks"
        )
    return rank_info


def _refuse_slurm_terminal(launched: RankInfo) -> None:
    """Raise RankError for the task of several that has srun's terminal, as it may be a shell."""
    variables = None if process_group() else _launcher_variables()
    is_slurms = variables is not None and variables[0] == "SLURM_PROCID"
    is_first_of_several = launched.rank == 0 and launched.world_size > 1
    if is_slurms and is_first_of_several and "SLURM_PTY_PORT" in os.environ:
        raise RankError(
            f"srun --pty has {launched.world_size} tasks, but this process may be the only one "
            f"that trains: pass world_size=1 if it is, and else world_size={launched.world_size}"
        )


def run_id() -> str:
    """Return what the ranks of this run have in common, or "" outside a launcher."""
    variables = _launcher_variables()
    is_slurm_shell = "SLURM_PROCID" in os.environ and _launched_rank().world_size == 0
    if "RANK" not in os.environ and (_launched_rank().world_size == 1 or is_slurm_shell):
        return ""  # Any number of trainings may start in one shell.
    is_mpi = variables in _MPI_VARIABLES
    for names in _RUN_VARIABLES if is_mpi else (*_RUN_VARIABLES, _SLURM_RUN_VARIABLES):
        if any(name in os.environ for name in names):
            run = "/".join(os.environ.get(name, "") for name in names)
            # Every host has the loopback address, at which torchrun's ranks meet by default.
            return f"{run}/{_network()}" if _LOOPBACK.search(run) else run
    if process_group():
        return _propose_in_store("run", uuid.uuid4().hex)
    # MPICH gives a run no name, but one proxy starts all its ranks on a host.
    return f"{os.uname().nodename}/{os.getppid()}" if is_mpi else ""


def _network() -> str:
    """Return what tells this loopback network from that of any other host or container."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text()[:8]
        return f"{boot}.{os.stat('/proc/self/ns/net').st_ino}"
    except OSError:  # Only Linux has them.
        return os.uname().nodename


def exclusive_run_id(rank_info: RankInfo) -> str:
    """Return the run id under which no other process may have this rank, or "" if any may."""
    run = "" if rank_info.peer is None else run_id()
    return f"{run}/peer {rank_info.peer}" if run and rank_info.peer else run


def _propose_in_store(topic: str, ours: str) -> str:
    """Propose a value in the process group's store, and return the first one on that topic."""
    return str(run_store().compare_set(topic, "", ours).decode())


def run_store() -> Any:
    """Return this package's part of the process group's store, or None without a group."""
    distributed = process_group()
    if distributed is None:
        return None
    restart = os.environ.get("TORCHELASTIC_RESTART_COUNT", "0")  # The store outlives a restart.
    store = distributed.distributed_c10d._get_default_store()
    return distributed.PrefixStore(f"speechfeed/{restart}", store)


def process_group() -> Any:
    """Return the module torch.distributed if its default group is there, and else None."""
    distributed = sys.modules.get("torch.distributed")
    # It lacks this function if torch was built without it, or is still being imported.
    is_initialized = getattr(distributed, "is_initialized", None)
    return distributed if is_initialized and is_initialized() else None


def _number(name: str) -> int:
    try:
        return int(os.environ[name])
    except ValueError:
        raise RankError(f"{name} is {os.environ[name]!r}, which is not a number") from None


# For each series of topics and each rank, how many of this process's loaders have used it.
_loader_counts: Counter[tuple[str, int]] = Counter()


class Agreement:
    """Compares a loader with its counterparts: each other rank's n-th loader of the same job.

    Each rank proposes what it does, and is told what the first rank proposed. Unlike a
    collective, that waits for nobody, so a rank that uses a loader alone cannot hang.

    Args:
        job: The job's name.
        use: What else tells loaders of that job apart, as `Overrides.use`.
        rank_info: The loader's rank.
        propose_to_server: Takes the place of the store where there is no process group.
    """

    def __init__(
        self,
        job: str,
        use: str,
        rank_info: RankInfo,
        propose_to_server: Callable[[str, str], str],
    ) -> None:
        self._job = job
        self._use = use
        self._rank_info = rank_info
        self._propose_to_server = propose_to_server
        self._topics: dict[str, str] = {}
        self._passes = 0

    def check_plan(self, digest: str) -> None:
        """Raise RankError for another plan in a process group. Without one, `count_pass` does."""
        if process_group() is None:
            return
        first_rank, theirs = self._propose(self._topic("plan"), digest)
        self._refuse_other_plan(digest, first_rank, theirs)

    def count_pass(self, digest: str, epoch: int, first_step: int) -> None:
        """Count a pass, or raise RankError if the ranks' passes would not add up to the epoch."""
        rank, world_size = self._rank_info.rank, self._rank_info.world_size
        if self._rank_info.is_guessed:
            raise RankError(
                f"{self._job}: world_size is {world_size}, but no process group or launcher has "
                f"{world_size} processes, so a part of the data would be missed: pass rank= too, "
                "or leave out world_size"
            )
        ours = f"epoch {epoch} from step {first_step}" if first_step else f"epoch {epoch}"
        passes = self._topic(f"passes of peer {self._rank_info.peer}")
        first_rank, first = self._propose(f"{passes}/{self._passes}", f"{digest} {ours}")
        their_digest, _, theirs = first.partition(" ")
        self._refuse_other_plan(digest, first_rank, their_digest)
        if theirs != ours:
            raise RankError(
                f"{self._job}: pass {self._passes + 1} is of {ours} on rank {rank} but of "
                f"{theirs} on rank {first_rank}, so utterances would be repeated and missed: "
                "call load_state_dict and set_epoch on every rank alike, and give world_size=1 "
                "to a loader that one rank uses alone"
            )
        self._passes += 1

    def _refuse_other_plan(self, ours: str, first_rank: str, theirs: str) -> None:
        if theirs != ours:
            raise RankError(
                f"{self._job}: rank {self._rank_info.rank} has plan {ours} but rank {first_rank} "
                f"has {theirs}: give every rank the same job, manifests and audio, and one seed"
            )

    def _topic(self, check: str) -> str:
        """Return a check's topic.

        Loaders are numbered when they first get to the check. So one that a single rank opens
        to look at a batch does not shift the numbers under which passes are compared.
        """
        if check not in self._topics:
            series = f"{check}/{self._rank_info.world_size}/{self._use}/{self._job}"
            _loader_counts[series, self._rank_info.rank] += 1
            self._topics[check] = f"{_loader_counts[series, self._rank_info.rank]}/{series}"
        return self._topics[check]

    def _propose(self, topic: str, ours: str) -> tuple[str, str]:
        """Propose a value, and return the rank that came first and the value that it proposed."""
        first = proposal = f"{self._rank_info.rank} {ours}"
        if self._rank_info.peer is not None:
            if process_group():
                first = _propose_in_store(topic, proposal)
            elif self._rank_info.world_size != 1:
                first = self._propose_to_server(topic, proposal)
        first_rank, _, value = first.partition(" ")
        return first_rank, value
