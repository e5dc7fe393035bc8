"""The DataModule for Lightning, and the callback that keeps a Trainer at its loader's batch."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any, ClassVar

import lightning
import lightning.pytorch as pl
import torch

from speechfeed._adapters import check_version, epoch_lengths, install_command, next_pass_start
from speechfeed._batch import Batch
from speechfeed._errors import CheckpointError
from speechfeed._job import Job
from speechfeed._loader import Loader
from speechfeed._log import logger
from speechfeed._totals import Counts

check_version(lightning)

_CHECKPOINT_KEY = "speechfeed"


class DataModule(pl.LightningDataModule):
    """Feeds a Trainer from jobs, and keeps the position in its checkpoints.

    Ranks, accumulation and the device come from the Trainer. A subclass that overrides
    `setup` or `teardown` must call these too.

    Args:
        train: The job of `fit`.
        val: The job of validation, or a list of them. As for `test` and `predict`, one that
            names no `mode` is run as `valid`.
        test: The job of `test`, or a list of them.
        predict: The job of `predict`, or a list of them.
        allow_changed: Whether to resume from a checkpoint of another job or other data.
        options: Further arguments of each `speechfeed.Loader`, such as `transform`.
    """

    # The mode of each use's job, if it names none.
    _MODES: ClassVar[dict[str, str | None]] = {
        "train": None,
        "val": "valid",
        "test": "valid",
        "predict": "valid",
    }

    def __init__(
        self,
        train: Job | None = None,
        val: Job | list[Job] | None = None,
        test: Job | list[Job] | None = None,
        predict: Job | list[Job] | None = None,
        *,
        allow_changed: bool = False,
        **options: Any,
    ) -> None:
        super().__init__()
        self._jobs = {"train": train, "val": val, "test": test, "predict": predict}
        self._allow_changed = allow_changed
        self._options = options
        self._loaders: dict[str, list[Loader]] = {}
        self._position: _PositionCallback | None = None

    @property
    def feat_dim(self) -> int | None:
        """The size of one frame of features, for building the model."""
        with self._open_first_job() as loader:
            return loader.feat_dim

    @property
    def vocab_size(self) -> int | None:
        """The number of token ids, for building the model."""
        with self._open_first_job() as loader:
            return loader.vocab_size

    def setup(self, stage: str) -> None:
        if stage != "fit":
            return
        trainer: Any = self._require_trainer()
        self._close()
        (loader,) = self._open("train", accumulate=trainer.accumulate_grad_batches)
        self._position = _PositionCallback(trainer, loader, self._allow_changed)
        others = [
            callback
            for callback in trainer.callbacks
            if not isinstance(callback, _PositionCallback)
        ]
        trainer.callbacks = [self._position, *others]
        # Epochs differ in length, and Lightning asks for it only when it reloads.
        trainer.reload_dataloaders_every_n_epochs = 1

    def teardown(self, stage: str) -> None:
        self._close()

    def on_exception(self, exception: BaseException) -> None:
        self._close()

    def train_dataloader(self) -> Iterable[Batch]:
        if self._position is None:
            raise RuntimeError("only Trainer.fit asks for this: loop over a speechfeed.Loader")
        return self._position.epoch()

    def val_dataloader(self) -> list[Iterable[Batch]]:
        return self._passes("val") if self._jobs["val"] else []

    def test_dataloader(self) -> list[Iterable[Batch]]:
        return self._passes("test")

    def predict_dataloader(self) -> list[Iterable[Batch]]:
        return self._passes("predict")

    def _passes(self, use: str) -> list[Iterable[Batch]]:
        return [_RepeatedEpoch(loader) for loader in self._loaders.get(use) or self._open(use)]

    def _open(self, use: str, **options: Any) -> list[Loader]:
        jobs = self._jobs[use]
        if not jobs:
            raise ValueError(f"the DataModule has no {use} job: pass {use}=")
        trainer = self._require_trainer()
        # These count data-parallel ranks alone, also where a model is split.
        ranks = trainer.distributed_sampler_kwargs or {"rank": 0, "num_replicas": 1}
        options |= {"rank": ranks["rank"], "world_size": ranks["num_replicas"]}
        defaults: dict[str, Any] = {"tensors": "torch", "default_mode": self._MODES[use]}
        if trainer.strategy.root_device.type == "cuda":
            defaults["device"] = trainer.strategy.root_device
        self._loaders[use] = [
            Loader(job, **(defaults | self._options), **options) for job in _as_list(jobs)
        ]
        return self._loaders[use]

    def _open_first_job(self) -> Loader:
        for use, jobs in self._jobs.items():
            if jobs:
                options: dict[str, Any] = {"default_mode": self._MODES[use]} | self._options
                return Loader(_as_list(jobs)[0], **options, rank=0, world_size=1)
        raise ValueError("the DataModule has no job")

    def _require_trainer(self) -> pl.Trainer:
        if self.trainer is None:
            raise RuntimeError("the DataModule takes its ranks from a Trainer: pass it to one")
        return self.trainer

    def _close(self) -> None:
        for loaders in self._loaders.values():
            for loader in loaders:
                loader.close()
        self._loaders, self._position = {}, None


class _RepeatedEpoch:
    """Gives epoch 0 from its start each time, so that validations can be compared."""

    def __init__(self, loader: Loader) -> None:
        loader.set_epoch(0)
        self._loader, self._length = loader, len(loader)

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Batch]:
        self._loader.set_epoch(0)
        yield from self._loader


def _as_list(jobs: Job | list[Job]) -> list[Job]:
    return jobs if isinstance(jobs, list) else [jobs]


class _PositionCallback(pl.Callback):
    """Saves the loader's position, and on resume sets Lightning's counters from it.

    Lightning's own way drops a loader's state once `estimated_stepping_batches` was read,
    takes all epochs for equally long, and counts an epoch that `max_steps` cut as done.
    """

    def __init__(self, trainer: pl.Trainer, loader: Loader, allow_changed: bool) -> None:
        self._trainer = trainer
        self._loader = loader
        self._allow_changed = allow_changed
        self._step_start = _StepStart()
        self._started = False  # Before on_fit_start, only an estimate of the steps wants an epoch.
        self._resumed_at = (0, 0)  # The epoch and the batch before which no pass may start.
        self._muted_limit: int | float | None = None

    def epoch(self) -> Iterable[Batch]:
        """Return what is left of the Trainer's epoch."""
        if not self._started:
            return _TrainingEpoch(self._mean_length(), self._batches)
        # An estimate of the steps in on_fit_start asks before Lightning has restored its epoch.
        self._loader.set_epoch(max(self._trainer.current_epoch, self._resumed_at[0]))
        return _TrainingEpoch(len(self._loader), self._batches)

    def on_fit_start(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        self._started = True
        # An estimate of the steps has set up the data before the counters were restored.
        trainer.fit_loop._combined_loader = None

    def on_train_start(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        # Before a resumed run's first batch, some versions repeat the latest validation, which
        # would count twice for a scheduler or for early stopping.
        if self._resumed_at != (0, 0):
            self._muted_limit, trainer.limit_val_batches = trainer.limit_val_batches, 0

    def _allow_validation(self, trainer: pl.Trainer, *_: Any, **__: Any) -> None:
        if self._muted_limit is not None:
            trainer.limit_val_batches, self._muted_limit = self._muted_limit, None

    on_train_batch_start = on_train_end = on_exception = _allow_validation

    def on_save_checkpoint(
        self, trainer: pl.Trainer, pl_module: pl.LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        if "loops" in checkpoint:
            checkpoint[_CHECKPOINT_KEY] = self._step_start.state_to_save(
                trainer.global_step, self._state()
            )

    def on_load_checkpoint(
        self, trainer: pl.Trainer, pl_module: pl.LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        if trainer.state.fn != "fit" or "loops" not in checkpoint:
            return
        loop = checkpoint["loops"]["fit_loop"]
        saved = checkpoint.get(_CHECKPOINT_KEY)
        if saved:
            self._loader.load_state_dict(saved["loader"], allow_changed=self._allow_changed)
            epoch, step = next_pass_start(self._loader)
            if saved["ends_epoch"] and step:  # limit_train_batches ended it early.
                epoch, step = epoch + 1, 0
            batches = saved["batches"]
        else:
            epoch, step = loop["epoch_progress"]["current"]["processed"], 0
            batches = loop["epoch_loop.batch_progress"]["total"]["processed"]
            logger.warning(
                "speechfeed: the checkpoint holds no position, so epoch %d starts anew", epoch
            )
        self._step_start, self._resumed_at = _StepStart(), (epoch, step)
        steps = checkpoint["global_step"] if pl_module.automatic_optimization else batches
        _set_counters(loop, epoch, step, batches, steps)
        trainer.fit_loop._combined_loader = None  # A search for the rate has begun a pass.

    def _state(self) -> dict[str, Any]:
        progress = self._trainer.fit_loop.epoch_loop.batch_progress
        return {
            "loader": self._loader.state_dict(),
            "batches": progress.total.ready,
            "ends_epoch": progress.is_last_batch,
        }

    def _batches(self) -> Iterator[Batch]:
        """Yield the epoch. A generator leaves the loader alone when Lightning only calls `iter`."""
        trainer = self._trainer
        epoch, first = next_pass_start(self._loader)
        self._check_start(epoch, first)
        steps, batches = len(self._loader), self._loader.with_exact_totals(self._sum_over_ranks)
        for step in range(first, steps):
            if trainer.accumulate_grad_batches != self._loader.accumulate:
                raise ValueError(
                    f"accumulate_grad_batches changed from {self._loader.accumulate} to "
                    f"{trainer.accumulate_grad_batches}: resume a new Trainer to change it"
                )
            if step % self._loader.accumulate == 0:
                self._step_start.set(trainer.global_step, self._state())
            yield next(batches)

    def _sum_over_ranks(self, counts: Counts) -> Counts:
        strategy = self._trainer.strategy
        sums = strategy.reduce(torch.tensor(counts, device=strategy.root_device), reduce_op="sum")
        peers = self._trainer.world_size // self._loader.world_size  # They hold the same batches.
        return (sums // peers).tolist()

    def _check_start(self, epoch: int, step: int) -> None:
        """Refuse a pass that is not where Lightning's counters and the checkpoint say."""
        batches: Any = self._trainer.fit_loop.epoch_loop.batch_progress.current
        counted = (self._trainer.current_epoch, batches.processed)
        if counted != (epoch, step) or counted < self._resumed_at:
            raise CheckpointError(
                f"the loader is at epoch and batch {(epoch, step)}, Lightning at {counted}, and "
                f"the run began at {self._resumed_at}: resume with fit(ckpt_path=), and "
                f"{install_command('lightning')}"
            )

    def _mean_length(self) -> int:
        """Return a length by which Lightning's estimate of all steps is never too low."""
        trainer = self._trainer
        lengths = epoch_lengths(self._loader, range(max(trainer.max_epochs or 1, 1)))
        accumulate = trainer.accumulate_grad_batches
        return math.ceil(sum(lengths) / len(lengths) / accumulate) * accumulate


class _StepStart:
    """Remembers where the optimizer step under way began.

    No checkpoint holds half-accumulated gradients, so one that is saved within a step
    must go back to the step's first batch.
    """

    def __init__(self) -> None:
        self._steps: int | None = None
        self._state: dict[str, Any] = {}

    def set(self, steps_done: int, state: dict[str, Any]) -> None:
        self._steps, self._state = steps_done, state

    def state_to_save(self, steps_done: int, state: dict[str, Any]) -> dict[str, Any]:
        """Return `state` if the optimizer has stepped since `set`, and else the one given there."""
        return self._state if steps_done == self._steps else state


class _TrainingEpoch:
    """The training batches of one epoch.

    It is no DataLoader, so Lightning adds no sampler. It has a length, so Lightning fetches no
    batch ahead, which would move the loader's position past the training.
    """

    def __init__(self, length: int, batches: Callable[[], Iterator[Batch]]) -> None:
        self._length, self._batches = length, batches

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Batch]:
        return self._batches()

    # Without these two, Lightning warns that the position is lost.
    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        pass


def _set_counters(loop: dict[str, Any], epoch: int, step: int, batches: int, steps: int) -> None:
    """Make a fit loop's state that of a checkpoint between epochs, or between two batches."""
    within = int(step > 0)
    epochs = {"ready": epoch + within, "started": epoch + within}
    epochs |= {"processed": epoch, "completed": epoch}
    loop["epoch_progress"] = {"total": epochs, "current": epochs}

    def counts(n: int) -> dict[str, int]:
        return {"ready": n, "started": n, "processed": n, "completed": n}

    progress = {"total": counts(batches), "current": counts(step), "is_last_batch": False}
    loop["epoch_loop.batch_progress"] = progress
    loop["epoch_loop.state_dict"]["_batches_that_stepped"] = steps
    # A validation that was cut short is not taken up halfway.
    none = dict.fromkeys(epochs, 0)
    progress = {"total": none, "current": none, "is_last_batch": False}
    loop["epoch_loop.val_loop.batch_progress"] = progress
    loop["state_dict"].pop("combined_loader", None)
