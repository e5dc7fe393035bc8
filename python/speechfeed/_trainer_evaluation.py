"""A Trainer's pass over a job for evaluation or prediction."""

from collections.abc import Iterator
from typing import Any

import torch
from accelerate import Accelerator

from speechfeed._accelerate import gather_rows
from speechfeed._loader import Loader
from speechfeed._trainer_inputs import ModelInputs


class Evaluation:
    """Gives the model's inputs, and gathers what comes of them: each real row once.

    The Trainer's own way needs one batch size, and takes the mean of the batches' means.
    """

    # Accelerate reads these two of the loader at work.
    end_of_dataloader = False
    remainder = 0

    def __init__(
        self, accelerator: Accelerator, loader: Loader, inputs: ModelInputs, is_first_peer: bool
    ) -> None:
        self.keys: list[str] = []
        self._accelerator = accelerator
        self._loader = loader
        self._length = len(loader)
        self._inputs = inputs
        self._is_first_peer = is_first_peer
        self._loss, self._items = 0.0, 0

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[dict[str, Any]]:
        self._accelerator.gradient_state._add_dataloader(self)
        try:
            for batch in self._loader:
                inputs, self._share = self._inputs.split(batch)
                keep = [real * self._is_first_peer for real in batch["valid"].tolist()]
                self.keys += gather_rows(self._accelerator, batch["keys"], keep, batch)
                self._batch = batch
                self._keep = [keep[row] for row in self._inputs.given_rows(batch)]
                self.end_of_dataloader = batch["step"] == self._length - 1
                yield inputs
        finally:
            self._accelerator.gradient_state._remove_dataloader(self)

    def gather(self, values: Any) -> Any:
        """Return all ranks' rows of what the model made of the latest batch."""
        if isinstance(values, list):  # Here that is several tensors, not a list of rows.
            values = tuple(values)
        return gather_rows(self._accelerator, values, self._keep, self._batch)

    def add_loss(self, loss: torch.Tensor) -> None:
        """Count the model's loss on the latest batch."""
        if self._is_first_peer and self._share.items:
            self._loss += float(loss) * self._share.to_sum
            self._items += self._share.items

    def mean_loss(self) -> float | None:
        """Return the loss over all ranks and batches, or None if the model gave none."""
        losses, items = gather_rows(self._accelerator, ([self._loss], [self._items]), [1], {})
        return float(sum(losses) / sum(items)) if any(items) else None
