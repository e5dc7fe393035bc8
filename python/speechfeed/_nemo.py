"""The DataModule that gives NeMo's models the batches of the recipe nemo-asr."""

import math
from typing import Any, ClassVar

import lightning.pytorch as pl
import torch

from speechfeed import _lightning
from speechfeed._batch import Batch


class DataModule(_lightning.DataModule):
    """`speechfeed.lightning.DataModule`, with batches in the form that NeMo's models take.

    One job can serve all uses: unless it names a `mode`, `test` and `predict` run it as `test`.
    """

    _MODES: ClassVar[dict[str, str | None]] = {
        "train": None,
        "val": "valid",
        "test": "test",
        "predict": "test",
    }
    _is_filler = False

    def setup(self, stage: str) -> None:
        super().setup(stage)
        trainer: Any = self._require_trainer()
        # The model's own setup comes next, and would build the loaders that were deferred.
        for name in ("train_ds", "validation_ds", "test_ds"):
            section = trainer.lightning_module.cfg.get(name) or {}
            if section.get("defer_setup"):
                section["defer_setup"] = False
        if stage == "fit":
            others = [c for c in trainer.callbacks if not isinstance(c, _NemoCallback)]
            trainer.callbacks = [*others, _NemoCallback(self)]

    def on_after_batch_transfer(self, batch: Batch, dataloader_idx: int) -> Any:
        # NeMo's losses are means over all rows, so the model must see only the valid ones.
        # A rank that has none must still take its step, or the others would wait for it.
        valid = batch["valid"].bool()
        self._is_filler = not valid.any()
        rows = None if self._is_filler or valid.all() else valid
        audio = _padded(batch["audio"], batch["audio_lengths"], rows)
        tokens = _padded(batch["tokens"], batch["token_lengths"], rows)
        if "prompt_lengths" not in batch:
            return *audio, *tokens

        from nemo.collections.asr.data.audio_to_text_lhotse_prompted import (
            PromptedAudioToTextMiniBatch,
        )

        transcript = _padded(batch["transcript"], batch["transcript_lengths"], rows)
        prompt = _padded(batch["prompt"], batch["prompt_lengths"], rows)
        return PromptedAudioToTextMiniBatch(*audio, *transcript, *prompt, *tokens)


def _padded(
    values: torch.Tensor, lengths: torch.Tensor, rows: torch.Tensor | None
) -> tuple[torch.Tensor, torch.Tensor]:
    """Return some rows, or all, with no more padding than they need."""
    if rows is None:
        return values, lengths
    return values[rows, : int(lengths[rows].max())], lengths[rows]


class _NemoCallback(pl.Callback):
    """Tells the model's schedule how many steps there are, and keeps filler from its gradients."""

    def __init__(self, data: DataModule) -> None:
        self._data = data
        self._lent = False  # Whether the number of steps in the config is ours.

    def setup(self, trainer: pl.Trainer, pl_module: Any, stage: str) -> None:
        # Without this number NeMo would ask its own loader, and train with no schedule at all.
        schedule = _schedule_of(pl_module)
        if (
            stage != "fit"
            or schedule is None
            or schedule.get("max_steps")
            or trainer.max_steps >= 0
        ):
            return
        steps = trainer.estimated_stepping_batches
        if not 0 <= steps < math.inf:
            raise ValueError("the schedule needs an end: give the Trainer max_steps or max_epochs")
        _set_max_steps(schedule, int(steps))
        self._lent = True

    def on_fit_start(self, trainer: pl.Trainer, pl_module: Any) -> None:
        # The config is saved with the model, and a later training has another length.
        if self._lent:
            _set_max_steps(_schedule_of(pl_module), None)

    def on_before_backward(
        self, trainer: pl.Trainer, pl_module: pl.LightningModule, loss: torch.Tensor
    ) -> None:
        if self._data._is_filler:
            loss.register_hook(torch.zeros_like)  # type: ignore[no-untyped-call]


def _schedule_of(model: Any) -> Any:
    return (model.cfg.get("optim") or {}).get("sched")


def _set_max_steps(schedule: Any, steps: int | None) -> None:
    from omegaconf import open_dict

    with open_dict(schedule):
        schedule.max_steps = steps
