"""Gives icefall's trainers and decoders the batches of Lhotse's K2SpeechRecognitionDataset."""

import argparse
import os
from collections.abc import Iterator, Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import torch

from speechfeed._batch import Batch
from speechfeed._job import Mode
from speechfeed._loader import Loader
from speechfeed._totals import SumOverRanks

Cuts = str | os.PathLike[str] | Sequence[str | os.PathLike[str] | Mapping[str, Any]]


class DataLoader(Loader):
    """A Loader of the recipe `icefall`, in place of those that icefall's data module makes.

    Its batches have `supervisions`, and no row whose `valid` is 0 unless all are such.

    Args:
        cuts: A file of cuts or a Shar's folder, or a list of them.
        args: The trainer's parsed arguments, or a dict of them. They are the recipe's config.
        mode: "valid" and "test" neither shuffle, augment nor filter.
        sampler_state_dict: What `sampler.state_dict()` gave in the middle of an epoch.
        **options: Further arguments of `speechfeed.Loader`, such as `seed` or `device`.
    """

    def __init__(
        self,
        cuts: Cuts,
        args: argparse.Namespace | Mapping[str, Any],
        mode: Mode = "train",
        *,
        sampler_state_dict: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> None:
        if hasattr(cuts, "to_file"):
            raise TypeError("pass the path of the cuts and not a CutSet: write one with to_file()")
        given = args if isinstance(args, Mapping) else vars(args)
        # The others are the model's arguments, which a job could not hold and would ignore.
        config = {k: v for k, v in given.items() if isinstance(v, str | int | float | os.PathLike)}
        job = {"recipe": "icefall", "data": cuts, "config": config}
        super().__init__(job, mode=mode, tensors="torch", **options)
        if sampler_state_dict is not None:
            try:
                self.load_state_dict(sampler_state_dict)
            except BaseException:
                self.close()
                raise

    @property
    def sampler(self) -> "DataLoader":
        """The loader itself, which has a sampler's `set_epoch` and `state_dict`."""
        return self

    def __iter__(self) -> Iterator[Batch]:
        return map(_with_supervisions, super().__iter__())

    def with_exact_totals(self, all_reduce: SumOverRanks | None = None) -> Iterator[Batch]:
        """As in `Loader`."""
        return map(_with_supervisions, super().with_exact_totals(all_reduce))

    def worst_batches(self) -> dict[str, Batch]:
        """As in `Loader`. It takes the place of Lhotse's `find_pessimistic_batches`."""
        return {by: _with_supervisions(batch) for by, batch in super().worst_batches().items()}

    def get(self, key: str, *, epoch: int | None = None) -> Batch:
        """As in `Loader`."""
        return _with_supervisions(super().get(key, epoch=epoch))


def _with_supervisions(batch: Batch) -> Batch:
    batch = _without_stand_ins(batch)
    frames = batch["num_frames"]
    batch["supervisions"] = {
        "text": batch["text"],
        "sequence_idx": torch.arange(len(frames), dtype=torch.int32, device=frames.device),
        "start_frame": torch.zeros_like(frames),
        "num_frames": frames,
        "cut": [SimpleNamespace(id=key) for key in batch["keys"]],
    }
    return batch


def _without_stand_ins(batch: Batch) -> Batch:
    """Remove the rows that icefall would count though they are not valid.

    A batch that has no others stays whole, since every rank must take every step.
    """
    kept = [row for row, valid in enumerate(batch["valid"].tolist()) if valid]
    if len(kept) in (0, len(batch["keys"])):
        return batch
    for name, value in batch.items():
        if isinstance(value, list):
            batch[name] = [value[row] for row in kept]
        elif isinstance(value, torch.Tensor):
            batch[name] = value[kept]
    # icefall's encoders expect the longest row to fill the batch.
    batch["inputs"] = batch["inputs"][:, : int(batch["num_frames"].max())].contiguous()
    return batch
