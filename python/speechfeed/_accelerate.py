"""Loaders and metrics under Accelerate."""

from collections.abc import Iterator, Mapping
from typing import Any

import accelerate
import torch
from accelerate import Accelerator
from accelerate.utils import extract_model_from_parallel, gather_object

from speechfeed._adapters import check_version, next_pass_start
from speechfeed._batch import Batch
from speechfeed._job import Job
from speechfeed._loader import Loader
from speechfeed._messages import brief
from speechfeed._model_arguments import IGNORED, ModelArguments, by_example
from speechfeed._totals import Counts, SumOverRanks

check_version(accelerate)


def prepare(accelerator: Accelerator, job: Job, *, train: bool = True, **options: Any) -> Loader:
    """Return this process's loader, which needs no `accelerator.prepare`.

    Args:
        accelerator: Gives the ranks, the accumulation and the device.
        job: The job.
        train: Whether the loader feeds the optimizer. If so, `save_state` and `load_state`
            keep its position, and `loader.epoch` says where to go on. Pass False for evaluation:
            a job that names no `mode` is then run as `valid`.
        options: Further arguments of `speechfeed.Loader`.
    """
    ranks = rank_arguments(accelerator, _peers_of(accelerator))
    options.setdefault("tensors", "torch")
    if accelerator.device_placement and accelerator.device.type != "cpu":
        options.setdefault("device", accelerator.device)
    if not train:
        options.setdefault("default_mode", "valid")
        return Loader(job, **options, **ranks)
    loader = _TrainingLoader(accelerator, job, **options, **ranks)
    accelerator.register_for_checkpointing(loader)
    return loader


def model_inputs(model: Any, batch: Batch) -> dict[str, Any]:
    """Return the fields of `batch` that the model's `forward` names, for `model(**inputs)`.

    The examples of a packed batch stay apart, and fields that hold no audio are left out.

    Args:
        model: A model, which may be prepared.
        batch: A batch of tensors.
    """
    return ModelArguments(extract_model_from_parallel(model, keep_torch_compile=False)).of(batch)


def gather_for_metrics(accelerator: Accelerator, batch: Batch, values: Any) -> Any:
    """Return the rows of `values` from all processes, in rank order and without filler rows.

    Args:
        accelerator: The one that the loader was prepared with.
        batch: This process's batch.
        values: A tensor or a list with one entry for each row of the batch, or a tuple or
            dict of them. Tensors whose other sizes differ are padded with -100. One with an
            entry for each place of a packed batch gets a row for each example.
    """
    keep = batch["valid"].tolist()
    if accelerator.process_index % _peers_of(accelerator):
        keep = [0] * len(keep)
    return gather_rows(accelerator, values, keep, batch)


def _peers_of(accelerator: Accelerator) -> int:
    """Return how many neighbouring processes share a model, and so each batch."""
    config = accelerator.parallelism_config
    return int(config.non_data_parallel_size) if config else 1


def rank_arguments(accelerator: Accelerator, peers: int) -> dict[str, Any]:
    """Return the loader's arguments for this process's data rank."""
    rank, world_size = accelerator.process_index // peers, accelerator.num_processes // peers
    return {"rank": rank, "world_size": world_size}


def gather_rows(accelerator: Accelerator, values: Any, keep: list[int], batch: Batch) -> Any:
    """Return the kept rows of all processes. `Accelerator.gather` needs equal shapes."""
    if isinstance(values, Mapping):
        return {name: gather_rows(accelerator, part, keep, batch) for name, part in values.items()}
    if isinstance(values, tuple):
        return tuple(gather_rows(accelerator, part, keep, batch) for part in values)
    values = by_example(batch, values)
    is_tensor = isinstance(values, torch.Tensor) and values.ndim > 0
    if not (is_tensor or isinstance(values, list)) or len(values) != len(keep):
        raise ValueError(
            f"gather a tensor or a list with one entry for each of the batch's {len(keep)} rows, "
            f"not {brief(values)}"
        )
    rows = [row for row, kept in enumerate(keep) if kept]
    if not is_tensor:
        return gather_object([values[row] for row in rows])
    kept = values.detach()[rows]
    if accelerator.num_processes == 1:
        return kept
    shapes = accelerator.gather(torch.tensor([kept.shape], device=accelerator.device))
    largest = shapes.amax(0).tolist()
    largest[0] = max(largest[0], 1)
    # Booleans and bytes cannot hold -100.
    padding = IGNORED if kept.dtype.is_signed else 0
    padded = kept.new_full(largest, padding, device=accelerator.device)
    padded[tuple(map(slice, kept.shape))] = kept
    parts = accelerator.gather(padded).split(largest[0])
    return torch.cat([part[:n] for part, n in zip(parts, shapes[:, 0].tolist(), strict=True)])


class _TrainingLoader(Loader):
    """Keeps `accelerator.accumulate` in step with the optimizer steps, whose totals are exact."""

    def __init__(self, accelerator: Accelerator, job: Job, **options: Any) -> None:
        self._accelerator = accelerator
        super().__init__(job, accumulate=accelerator.gradient_accumulation_steps, **options)

    def __iter__(self) -> Iterator[Batch]:
        return self.with_exact_totals()

    def with_exact_totals(self, all_reduce: SumOverRanks | None = None) -> Iterator[Batch]:
        batches = super().with_exact_totals(all_reduce or self._sum_over_ranks)
        # The accelerator's own count is off after a pass that was left halfway, and after a
        # resume with another accumulation.
        _, self._accelerator.step = next_pass_start(self)
        return batches

    def _sum_over_ranks(self, counts: Counts) -> Counts:
        ours = torch.tensor(counts, device=self._accelerator.device)
        peers = _peers_of(self._accelerator)  # They hold the same batches.
        sums: Counts = (self._accelerator.reduce(ours, "sum") // peers).tolist()
        return sums
