"""What a Trainer's model gets of a batch, and how much its loss weighs."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, TypeGuard

import torch
from transformers.loss.loss_utils import LOSS_MAPPING

from speechfeed._batch import Batch
from speechfeed._model_arguments import IGNORED, ModelArguments, is_packed

_REQUIRED_FIELDS = ("valid", "keys", "epoch", "step")


@dataclass
class LossShare:
    """A batch's part in a loss."""

    items: int
    """The rows or labels that the loss is a mean of. 0 if the batch is all filler."""
    is_sum: bool
    """The model returns the sum over the items instead."""

    @property
    def to_sum(self) -> int:
        """The factor from the model's loss to the sum over the items."""
        return min(self.items, 1) if self.is_sum else self.items


class ModelInputs:
    """Picks the fields that a model takes, and the rows that are real."""

    def __init__(self, model: Any, label_names: Iterable[str], has_own_loss: bool) -> None:
        if hasattr(model, "get_base_model"):  # PEFT's wrappers take any argument.
            model = model.get_base_model()
        self._arguments = ModelArguments(model, label_names)
        reduction = getattr(getattr(model, "config", None), "ctc_loss_reduction", None)
        self._is_ctc = bool(reduction)
        self._is_sum = reduction == "sum" and not has_own_loss
        self._first_label = int(_shifts_labels(model))

    def split(self, batch: Batch) -> tuple[dict[str, Any], LossShare]:
        """Return the model's arguments and their share.

        A batch of filler alone keeps a row, as the other ranks wait for this one's gradients.
        """
        dropped = [name for name in _REQUIRED_FIELDS if name not in batch]
        if dropped:
            raise ValueError(
                f"the transform dropped {dropped[0]!r}: have it return batch | {{...}}"
            )
        inputs, valid = self._arguments.of(batch), batch["valid"].tolist()
        rows = self.given_rows(batch)
        if len(rows) < len(valid):
            inputs = {k: _select_rows(value, rows, len(valid)) for k, value in inputs.items()}
        return inputs, self.share(inputs.get("labels"), sum(valid))

    def given_rows(self, batch: Batch) -> list[int]:
        """Return the rows that the model gets.

        A chat's filler has no labels and so may stay. It must: the batch's audio is flat, and
        would no longer fit the placeholders.
        """
        valid, labels = batch["valid"].tolist(), batch.get("labels")
        filler = [row for row, real in enumerate(valid) if not real]
        if is_packed(batch) or (self._counts(labels) and (labels[filler] == IGNORED).all()):
            return list(range(len(valid)))
        return [row for row, real in enumerate(valid) if real] or [0]

    def _counts(self, labels: Any) -> TypeGuard[torch.Tensor]:
        """Return whether the loss is a mean over these labels."""
        return _is_sequence(labels) and not self._is_ctc

    def share(self, labels: Any, rows: int) -> LossShare:
        """Return the share of so many real rows with these labels."""
        if not _is_sequence(labels):
            return LossShare(rows, is_sum=False)
        if self._is_ctc:
            return LossShare(rows, is_sum=self._is_sum)
        count = int((labels[:, self._first_label :] != IGNORED).sum()) if rows else 0
        return LossShare(count, is_sum=False)


def _is_sequence(labels: Any) -> bool:
    return isinstance(labels, torch.Tensor) and labels.ndim > 1 and not labels.is_floating_point()


def _select_rows(value: Any, rows: list[int], size: int) -> Any:
    if isinstance(value, torch.Tensor) and value.shape[:1] == (size,):
        return value[rows]
    if isinstance(value, list) and len(value) == size:
        return [value[row] for row in rows]
    return value


def _shifts_labels(model: Any) -> bool:
    """Return whether the model's loss is a causal one, to which a row's first label is none."""
    is_causal = LOSS_MAPPING.get(getattr(model, "loss_type", "")) is LOSS_MAPPING["ForCausalLM"]
    return is_causal and not getattr(model.config, "is_encoder_decoder", False)
