"""Leads a Trainer through a loader's epochs, and keeps the position in its checkpoints.

The Trainer takes all epochs for equally long, and works out from its step where to resume. So it
is told that an epoch is endless and that it must skip nothing. It then always starts at what it
calls epoch 0, and a callback ends each epoch with the loader's and puts the right number in its
state. That takes only public hooks, which are the same in transformers 4 and 5.
"""

import math
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import transformers
from transformers.trainer import TRAINER_STATE_NAME

from speechfeed._adapters import epoch_lengths, install_command, next_pass_start
from speechfeed._batch import Batch
from speechfeed._errors import CheckpointError
from speechfeed._loader import Loader
from speechfeed._log import logger

_CHECKPOINT_KEY = "speechfeed"
_ENDLESS = 2**40  # optimizer steps


class Epochs:
    """The loader as the Trainer sees it, whose epoch 0 is the one in which the run began."""

    def __init__(self, loader: Loader) -> None:
        self._loader, self._first = loader, loader.epoch

    def __len__(self) -> int:
        return len(self._loader)

    def __iter__(self) -> Iterator[Batch]:
        return iter(self._loader)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def set_epoch(self, epoch: int) -> None:
        self._loader.set_epoch(self._first + epoch)


class Position(transformers.TrainerCallback):
    """Puts the position behind each optimizer step into the state, whoever then saves that.

    No checkpoint holds half-accumulated gradients, so nothing is noted within a step.
    """

    def __init__(self, loader: Loader, checkpoint: str | None, anew: bool) -> None:
        self.loader = loader
        self._anew = anew
        # The optimizer steps so far, by our own count.
        self._steps = self._resume(checkpoint) if checkpoint else 0
        self.epochs = Epochs(loader)
        # The epoch and the step of the batch that must come next.
        self._next = next_pass_start(loader)
        self._first_epoch, self._all_epochs, self._length = loader.epoch, 0, 0

    def _resume(self, checkpoint: str) -> int:
        path = os.path.join(checkpoint, TRAINER_STATE_NAME)
        saved = transformers.TrainerState.load_from_json(path)
        position = saved.stateful_callbacks.get(_CHECKPOINT_KEY)
        if position and not self._anew:
            self.loader.load_state_dict(position)
        else:
            self.loader.set_epoch(int(saved.epoch))
        if not position:
            logger.warning(
                "speechfeed: %s holds no position, so epoch %d starts anew", path, self.loader.epoch
            )
        return int(saved.global_step)

    @contextmanager
    def leading(self, trainer: transformers.Trainer) -> Iterator[None]:
        """Be the Trainer's first callback, as the others read the epoch and may save."""
        trainer.callback_handler.callbacks.insert(0, self)
        trainer.args.ignore_data_skip = True  # Until on_train_begin, so it is never saved.
        try:
            yield
        finally:
            trainer.args.ignore_data_skip = self._anew
            trainer.callback_handler.callbacks.remove(self)

    def amend(self, args: Any, values: tuple[Any, ...]) -> tuple[Any, ...]:
        """Return what `set_initial_training_values` should, given the base class's values."""
        self._all_epochs, _, *others, _, steps = values
        epochs = sys.maxsize
        if args.max_steps <= 0:
            epochs, steps = (
                self._all_epochs - self._first_epoch,
                self._steps + self._steps_left(args),
            )
        if steps <= self._steps:
            epochs = 0
        return epochs, _ENDLESS, *others, _ENDLESS * self.loader.accumulate, steps

    def _steps_left(self, args: Any) -> int:
        epoch, first = self._next
        lengths = epoch_lengths(self.loader, range(epoch, self._all_epochs))
        steps = sum(
            math.ceil(min(1, args.num_train_epochs - number) * length / self.loader.accumulate)
            for number, length in enumerate(lengths, epoch)
        )
        return max(int(steps) - first // self.loader.accumulate, 0)

    def record_step(self, batches: list[Batch]) -> None:
        """Note the batches of the optimizer step under way, and refuse any but the next ones."""
        epoch, first = self._next
        due = [(epoch, first + i) for i in range(self.loader.accumulate)]
        taken = [(batch["epoch"], batch["step"]) for batch in batches]
        if taken != due:
            raise _position_error(f"it took the epochs and batches {taken}, not {due}")
        self._next, self._length = (epoch, first + len(batches)), len(self.loader)
        self._steps += 1

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        args.ignore_data_skip = self._anew
        state.num_train_epochs = self._all_epochs
        self._note(state)

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        epoch, taken = self._next
        state.epoch = epoch + taken / self._length
        if taken == self._length:
            control.should_epoch_stop = True
        self._note(state)

    def on_epoch_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._next = (self._next[0] + 1, 0)

    def _note(self, state: Any) -> None:
        if state.global_step != self._steps:
            raise _position_error(f"it counts {state.global_step} steps, not {self._steps}")
        state.stateful_callbacks[_CHECKPOINT_KEY] = self.loader.state_dict()


def _position_error(how: str) -> CheckpointError:
    return CheckpointError(
        f"the Trainer has lost its position, as {how}: {install_command('transformers')}"
    )
