"""Keeps a Trainer of transformers and its loader at the same batch."""

import math
import os
from typing import Any

import transformers
from transformers.trainer import TRAINER_STATE_NAME

from speechfeed._batch import Batch
from speechfeed._epochs import next_batch
from speechfeed._errors import CheckpointError
from speechfeed._loader import Loader
from speechfeed._log import logger
from speechfeed._versions import mend

_KEY = "speechfeed"


class Position(transformers.TrainerCallback):
    """Puts the position behind each optimizer step into the state, whoever then saves that.

    No checkpoint holds half-accumulated gradients, so nothing is noted within a step.

    Attributes:
        steps_before: The optimizer steps of the checkpoint that the run began with.
    """

    def __init__(self, loader: Loader, checkpoint: str | None, anew: bool) -> None:
        self.loader = loader
        self.steps_before = 0
        if checkpoint and os.path.isfile(path := os.path.join(checkpoint, TRAINER_STATE_NAME)):
            self._resume(path, anew)
        self._start: tuple[int, int] | None = next_batch(loader)
        self._epochs_taken = math.nan

    def took(self, batches: list[Batch]) -> None:
        """Note the batches of the optimizer step under way."""
        first = (batches[0]["epoch"], batches[0]["step"])
        if self._start not in (None, first):
            raise _lost(f"the run began at epoch and batch {first}, not {self._start}")
        self._start = None
        self._epochs_taken = first[0] + (batches[-1]["step"] + 1) / len(self.loader)

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        state.stateful_callbacks[_KEY] = self.loader.state_dict()

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if not math.isclose(state.epoch, self._epochs_taken, rel_tol=1e-12):
            raise _lost(f"it counts {state.epoch} epochs, and the loader {self._epochs_taken}")
        state.stateful_callbacks[_KEY] = self.loader.state_dict()

    def _resume(self, path: str, anew: bool) -> None:
        saved = transformers.TrainerState.load_from_json(path)
        self.steps_before = saved.global_step
        position = saved.stateful_callbacks.get(_KEY)
        if position and not anew:
            self.loader.load_state_dict(position)
            return
        self.loader.set_epoch(epoch := int(saved.epoch))
        if not position:
            logger.warning("speechfeed: %s holds no position, so epoch %d starts anew", path, epoch)


def _lost(how: str) -> CheckpointError:
    return CheckpointError(f"the Trainer has lost its position, as {how}: {mend('transformers')}")
