"""Trainers of transformers that take jobs in place of datasets.

`Trainer` overrides those public methods of its base class that assume batches of one size and
epochs of one length. `ModelInputs` turns a batch into the model's arguments, `Position` leads the
base class through the loader's epochs, and `Evaluation` gathers predictions and the loss.
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from itertools import islice
from types import MappingProxyType
from typing import Any

import torch
import transformers
from transformers.trainer_utils import get_last_checkpoint

from speechfeed._accelerate import rank_arguments
from speechfeed._adapters import check_hooks, check_version
from speechfeed._batch import Batch
from speechfeed._job import Job
from speechfeed._loader import Loader

check_version(transformers)

# What they import from transformers may be missing in a version that was just refused.
from speechfeed._trainer_evaluation import Evaluation  # noqa: E402
from speechfeed._trainer_inputs import LossShare, ModelInputs  # noqa: E402
from speechfeed._trainer_position import Position  # noqa: E402

check_hooks(
    "transformers",
    transformers.Trainer,
    [
        "compute_loss",
        "evaluate",
        "evaluation_loop",
        "get_batch_samples",
        "get_eval_dataloader",
        "get_test_dataloader",
        "get_train_dataloader",
        "log",
        "prediction_step",
        "set_initial_training_values",
        "train",
        "training_step",
    ],
)


class Trainer(transformers.Trainer):
    """A Trainer whose `train_dataset`, `eval_dataset` and `test_dataset` are jobs.

    A job to evaluate or predict on that names no `mode` is run as `valid`.

    The model gets the fields of a batch that it takes, without filler rows. Its loss is
    weighted so that each optimizer step equals one large batch.

    Args:
        loader_options: Further arguments of each `speechfeed.Loader`, such as `transform`.

    Attributes:
        eval_keys: The key of each row of the latest predictions, also within `compute_metrics`.
    """

    def __init__(
        self,
        model: Any = None,
        args: Any = None,
        data_collator: None = None,
        train_dataset: Job | None = None,
        eval_dataset: Job | dict[str, Job] | None = None,
        *others: Any,
        loader_options: Mapping[str, Any] | None = None,
        **named: Any,
    ) -> None:
        if data_collator is not None:
            raise ValueError(
                "batches come collated: use collate in the job, or loader_options={'transform': f}"
            )
        train: Any = train_dataset
        if isinstance(train, os.PathLike):  # The base class wants something with a length.
            train = os.fspath(train)
        super().__init__(model, args, None, train, _as_one_job(eval_dataset), *others, **named)
        if "loss" in self.args.include_for_metrics:
            raise ValueError("include_for_metrics: the model gives no loss for each row")
        if self.args.n_gpu > 1:
            raise ValueError(
                f"one process would split each batch over {self.args.n_gpu} GPUs, and weigh its "
                "loss wrongly: start with torchrun, or name one GPU in CUDA_VISIBLE_DEVICES"
            )
        # The model's loss stays that of its own batch, and training_step weighs it.
        self.args.average_tokens_across_devices = False
        self.args.auto_find_batch_size = False  # The job decides the batches.
        self.eval_keys: list[str] = []
        self._loader_options = dict(loader_options or {})
        self._run: ExitStack | None = None  # It is set for as long as training runs.
        self._checkpoint: str | None = None
        self._position: Position | None = None
        self._rows_seen = 0
        self._evaluation: Evaluation | None = None  # And this for as long as an evaluation does.
        # The factor for the loss of each batch that the optimizer step has yet to train on.
        self._weights: list[float] = []

    # Loaders. None is a DataLoader, so Accelerate neither splits them nor fetches ahead.

    def get_train_dataloader(self) -> Any:
        if self.train_dataset is None:
            raise ValueError("training needs a job: pass train_dataset=")
        if self._position is not None:
            return self._position.epochs
        loader = self._open(self.train_dataset, accumulate=self.args.gradient_accumulation_steps)
        if self._run is None:
            return loader
        # Only now has the base class made the model, and has a search chosen the arguments.
        self._inputs = self._model_inputs()
        self._run.enter_context(loader)
        self._position = Position(loader, self._checkpoint, anew=self.args.ignore_data_skip)
        self._run.enter_context(self._position.leading(self))
        return self._position.epochs

    def get_eval_dataloader(self, eval_dataset: Any = None) -> Any:
        job = self.eval_dataset if eval_dataset is None else eval_dataset
        if isinstance(self.eval_dataset, dict) and isinstance(job, str):
            job = self.eval_dataset.get(job, job)
        if job is None:
            raise ValueError("evaluation needs a job: pass eval_dataset=")
        return self._open(job, default_mode="valid")

    def get_test_dataloader(self, test_dataset: Any) -> Any:
        return self._open(test_dataset, default_mode="valid")

    def _open(self, job: Any, default_mode: str | None = None, **use: Any) -> Loader:
        pin = self.args.dataloader_pin_memory and self.args.device.type == "cuda"
        options: dict[str, Any] = {"pin_memory": pin, "default_mode": default_mode}
        options |= self._loader_options
        ranks = rank_arguments(self.accelerator, self._peers())
        job = dict(job) if isinstance(job, Mapping) else job
        return Loader(job, **options, **ranks, **use, tensors="torch")

    def _peers(self) -> int:
        """Return how many neighbouring processes share a model, and so each batch."""
        config = self.accelerator.parallelism_config
        tensor_parallel = max(self.get_tp_size(), getattr(config, "tp_size", 1))
        return int(tensor_parallel * getattr(config, "cp_size", 1) * getattr(config, "sp_size", 1))

    def _model_inputs(self) -> ModelInputs:
        model = self.accelerator.unwrap_model(self.model, keep_torch_compile=False)
        is_own = self.compute_loss_func is not None
        return ModelInputs(model, self.label_names, has_own_loss=is_own)

    # Training.

    def train(self, resume_from_checkpoint: Any = None, *args: Any, **named: Any) -> Any:
        checkpoint = resume_from_checkpoint
        if checkpoint is True:
            checkpoint = get_last_checkpoint(self.args.output_dir)  # type: ignore[no-untyped-call]
        self._checkpoint, self._rows_seen = checkpoint or None, 0
        try:
            with ExitStack() as self._run:
                return super().train(checkpoint or resume_from_checkpoint, *args, **named)
        finally:
            self._run = self._position = None

    def set_initial_training_values(self, args: Any, *others: Any, **named: Any) -> Any:
        values = super().set_initial_training_values(args, *others, **named)
        return self._position.amend(args, values) if self._position else values

    def log(self, logs: dict[str, float], *args: Any, **named: Any) -> None:
        if "train_samples_per_second" in logs:  # The base class went by its own batch size.
            logs["train_samples_per_second"] = round(
                self._rows_seen / max(logs["train_runtime"], 1e-4), 3
            )
        super().log(logs, *args, **named)

    def get_batch_samples(
        self, epoch_iterator: Iterator[Batch], num_batches: int, device: torch.device
    ) -> tuple[list[Any], None]:
        if self._position is None:
            raise RuntimeError("only Trainer.train asks for this: loop over a speechfeed.Loader")
        batches = list(islice(epoch_iterator, num_batches))
        split = [self._inputs.split(batch) for batch in batches]
        self._position.record_step(batches)
        inputs, shares = zip(*split, strict=True)
        total, rows = self._step_totals(batches, shares)
        ranks = self._position.loader.world_size  # Gradients are averaged over them.
        self._weights = [share.to_sum * ranks / max(total, 1) for share in shares]
        self._rows_seen += rows
        return list(inputs), None

    def _step_totals(self, batches: list[Batch], shares: tuple[LossShare, ...]) -> list[int]:
        """Return the items and the rows of the whole step. Only its rank knows a damaged row."""
        items = sum(share.items for share in shares)
        rows = sum(int(batch["valid"].sum()) for batch in batches)
        sums = self.accelerator.reduce(torch.tensor([items, rows], device=self.args.device), "sum")
        totals: list[int] = (sums // self._peers()).tolist()
        return totals

    def training_step(self, model: Any, inputs: Any, num_items_in_batch: Any = None) -> Any:
        self.current_gradient_accumulation_steps = 1  # The base class may divide the loss by it.
        with self._loss_times(self._weights.pop(0)):
            return super().training_step(model, inputs, None)

    @contextmanager
    def _loss_times(self, weight: float) -> Iterator[None]:
        """Weigh what `compute_loss` returns. An override here would be hidden by a subclass's."""
        compute_loss = self.compute_loss

        def weighted(model: Any, inputs: Any, *args: Any, **named: Any) -> Any:
            named["num_items_in_batch"] = self._count_for_own_loss(inputs)
            loss: Any = compute_loss(model, inputs, *args, **named)
            if weight == 0:  # The mean over no labels is NaN.
                loss = loss.nan_to_num()
            return loss if weight == 1 else loss * weight

        self.compute_loss = weighted  # type: ignore[method-assign]
        try:
            yield
        finally:
            self.compute_loss = compute_loss  # type: ignore[method-assign]

    def _count_for_own_loss(self, inputs: Any) -> int | None:
        """Return the batch's own labels for `compute_loss_func`; models take their own mean."""
        if self.compute_loss_func is None or "labels" not in inputs:
            return None
        return max(self._model_inputs().share(inputs["labels"], len(inputs["labels"])).items, 1)

    # Evaluation.

    def evaluate(self, eval_dataset: Any = None, *args: Any, **named: Any) -> dict[str, float]:
        return super().evaluate(_as_one_job(eval_dataset), *args, **named)

    def evaluation_loop(self, dataloader: Any, *args: Any, **named: Any) -> Any:
        is_first_peer = self.accelerator.process_index % self._peers() == 0
        with dataloader:
            self._evaluation = run = Evaluation(
                self.accelerator, dataloader, self._model_inputs(), is_first_peer
            )
            self.eval_keys, self.gather_function = run.keys, run.gather
            try:
                output: Any = super().evaluation_loop(run, *args, **named)  # type: ignore[arg-type]
            finally:
                self._evaluation = None
        loss = run.mean_loss()
        if loss is not None:
            output.metrics[f"{named.get('metric_key_prefix', 'eval')}_loss"] = loss
        return output._replace(num_samples=len(run.keys))

    def prediction_step(self, *args: Any, **named: Any) -> Any:
        with self._loss_times(1):
            loss, predictions, labels = super().prediction_step(*args, **named)
        if loss is None or self._evaluation is None:
            return loss, predictions, labels
        self._evaluation.add_loss(loss)
        return None, predictions, labels


class Seq2SeqTrainer(Trainer, transformers.Seq2SeqTrainer):
    """The same for transformers' Seq2SeqTrainer, which can `predict_with_generate`."""


def _as_one_job(job: Any) -> Any:
    """Keep a job that is a dict from being taken for a dict of jobs."""
    is_job = isinstance(job, dict) and ("data" in job or "recipe" in job)
    return MappingProxyType(job) if is_job else job
