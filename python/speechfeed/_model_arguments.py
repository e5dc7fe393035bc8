"""What a model of Hugging Face's kind gets of a batch, be it padded or packed."""

import inspect
from collections.abc import Iterable
from itertools import pairwise
from typing import Any

import torch
from torch.nn.utils.rnn import pad_sequence

from speechfeed._batch import Batch

IGNORED = -100
"""What Hugging Face pads labels and predictions with."""

# These are a batch's own, whatever a model calls its arguments.
_NO_INPUTS = ("epoch", "step", "rank")


def is_packed(batch: Batch) -> bool:
    """Return whether the batch's job has `batch.pack`."""
    return "token_starts" in batch and "cu_seqlens" in batch


class ModelArguments:
    """Picks the fields that a model's `forward` names."""

    def __init__(self, model: Any, more_names: Iterable[str] = ()) -> None:
        if hasattr(model, "get_base_model"):  # PEFT's wrappers take any argument.
            model = model.get_base_model()
        self._model = model
        parameters = inspect.signature(model.forward).parameters
        names = dict.fromkeys([*parameters, *more_names])
        self._taken = [name for name in names if name not in _NO_INPUTS]
        self._takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters.values())

    def of(self, batch: Batch) -> dict[str, Any]:
        """Return the arguments for all rows of the batch."""
        inputs = {name: batch[name] for name in self._taken if name in batch}
        main = getattr(self._model, "main_input_name", None)
        if not inputs or (main in self._taken and main not in inputs):
            raise ValueError(
                f"{type(self._model).__name__} takes {', '.join(self._taken)}, but the batch has "
                f"{', '.join(batch)}: name the model's arguments under collate in the job"
            )
        # Models take None for a batch without audio, and fail on fields with no entry.
        inputs = {name: value for name, value in inputs.items() if not _is_empty(value)}
        return self._keeping_apart(inputs) if is_packed(batch) else inputs

    def _keeping_apart(self, inputs: dict[str, Any]) -> dict[str, Any]:
        """Keep the examples of a pack from attending to each other, of which no model warns."""
        if "position_ids" not in inputs:
            if "cu_seqlens" in inputs:
                return inputs
            raise ValueError(
                f"{type(self._model).__name__} takes no position_ids, so the examples of a pack "
                "would see each other: use batch.max_tokens in place of batch.pack"
            )
        if getattr(inputs.get("attention_mask"), "ndim", None) == 2:
            raise ValueError(
                "with an attention_mask, the examples of a pack would see each other: "
                "remove that field, since position_ids keep them and the padding apart"
            )
        if self._has_flash_attention():  # It looks for packed examples only in a single row.
            shape = inputs["position_ids"].shape
            inputs = {
                name: value.reshape(1, -1) if getattr(value, "shape", None) == shape else value
                for name, value in inputs.items()
            }
        if "use_cache" in self._taken or self._takes_any:
            inputs["use_cache"] = False
        return inputs

    def _has_flash_attention(self) -> bool:
        configs = (getattr(module, "config", None) for module in self._model.modules())
        return any("flash" in str(getattr(c, "_attn_implementation", "")) for c in configs if c)


def _is_empty(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.shape[:1] == (0,)


def by_example(batch: Batch, values: Any) -> Any:
    """Give a tensor with an entry for each place of a packed batch a padded row for each example.

    Anything else is returned as it is.
    """
    if not is_packed(batch) or not isinstance(values, torch.Tensor):
        return values
    rows, tokens = batch["position_ids"].shape
    if values.shape[:2] not in ((rows, tokens), (1, rows * tokens)):
        return values
    edges = batch["cu_seqlens"].tolist()
    ends, places = dict(pairwise(edges)), values.flatten(0, 1)
    examples = [places[start : ends[start]] for start in batch["token_starts"].tolist()]
    padding = IGNORED if values.dtype.is_signed else 0
    return pad_sequence(examples, batch_first=True, padding_value=padding)
