"""The adapter for PyTorch Lightning. Run as a script, it is a rank of the two-process test."""

import json
import logging
import math
import sys
from pathlib import Path
from unittest import mock

import lightning
import lightning.pytorch as pl
import pytest
import torch
from lightning.pytorch.callbacks import (
    GradientAccumulationScheduler,
    LearningRateFinder,
    ModelCheckpoint,
)
from torchmetrics import MeanMetric

import speechfeed
import toy
from conftest import write_job
from launch import fork_ranks, python
from speechfeed._adapters import version_of
from speechfeed.lightning import DataModule

pytestmark = [
    pytest.mark.filterwarnings("ignore:.*Checkpoint directory|.*LeafSpec|.*ModelCheckpoint"),
    pytest.mark.filterwarnings("error:.*not resumable"),
]


class Module(pl.LightningModule):
    def __init__(self, estimates=True, cycles=False, fail_at=None):
        super().__init__()
        self.model, self.loss = toy.Toy(), MeanMetric()
        self.estimates, self.cycles, self.fail_at = estimates, cycles, fail_at
        self.trained, self.validations, self.epochs_begun = [], [], []
        self.validated_at, self.logged_steps = [], []

    def training_step(self, batch, index):
        assert (self.current_epoch, index) == (batch["epoch"], batch["step"])
        if len(self.trained) == self.fail_at:
            raise OSError("the disk is full")
        self.trained.append([batch["epoch"], batch["step"], toy.real_keys(batch)])
        self.logged_steps.append(self.trainer.fit_loop.epoch_loop._batches_that_stepped)
        total, _ = toy.label_losses(self.model, batch)
        batches = self.trainer.world_size * self.trainer.accumulate_grad_batches
        return total * batches / batch["step_tokens"]

    def on_train_epoch_start(self):
        self.epochs_begun.append(self.current_epoch)

    def on_validation_start(self):
        self.validations.append([])
        self.validated_at.append(self.trainer.fit_loop.total_batch_idx + 1)

    def validation_step(self, batch):
        self.validations[-1] += toy.real_keys(batch)
        total, labels = toy.label_losses(self.model, batch)
        self.loss.update(total / max(labels, 1), weight=labels)
        self.log("loss", self.loss)

    def predict_step(self, batch, index, dataloader_idx=0):
        return batch["keys"]

    def configure_optimizers(self):
        self.estimate = self.trainer.estimated_stepping_batches if self.estimates else None
        optimizer = torch.optim.SGD(self.parameters(), lr=toy.RATE)
        if not self.cycles:
            return optimizer
        cycle = torch.optim.lr_scheduler.OneCycleLR(optimizer, toy.RATE, total_steps=self.estimate)
        return [optimizer], [{"scheduler": cycle, "interval": "step"}]


def trainer_for(checkpoints=None, **options):
    defaults = {
        "accelerator": "cpu",
        "logger": False,
        "enable_progress_bar": False,
        "enable_model_summary": False,
        "enable_checkpointing": checkpoints is not None,
        "callbacks": checkpoints,
    }
    return pl.Trainer(**(defaults | options))


def fit(folder, module=None, resume=None, val=None, train="train.yaml", **options):
    module = module or Module()
    data = DataModule(folder / train, val and folder / val)
    trainer_for(**options).fit(module, data, ckpt_path=resume)
    return module


def keep_all(folder, **when):
    return ModelCheckpoint(folder, "{step}", save_top_k=-1, **when)


def planned(job, epochs, **place):
    every = (batch for epoch in toy.batches(job, epochs, **place) for batch in epoch)
    return [[batch["epoch"], batch["step"], toy.real_keys(batch)] for batch in every]


@pytest.fixture(scope="module")
def folder(tmp_path_factory, speechfeed_bin):
    folder = tmp_path_factory.mktemp("lightning")
    toy.write_jobs(folder, 30, max_seconds=0.7)
    logging.getLogger("lightning.pytorch").setLevel(logging.WARNING)
    return folder


def test_epochs_of_different_lengths_are_whole_and_each_is_validated(folder):
    lengths = [len(epoch) for epoch in toy.batches(folder / "train.yaml", 4)]
    assert lengths[1] < lengths[2] > lengths[3]
    module = fit(folder, Module(cycles=True), val="valid.yaml", max_epochs=4)
    assert module.trained == planned(folder / "train.yaml", 4)
    assert module.estimate == 4 * math.ceil(sum(lengths) / 4)
    sanity, *whole = module.validations
    assert [len(set(keys)) for keys in whole] == [len(keys) for keys in whole] == [30] * 4
    assert sanity == whole[0][: len(sanity)]


def test_filters_and_corrupt_files_leave_the_length_exact(tmp_path, speechfeed_bin):
    for key in toy.write_jobs(tmp_path, 30, max_seconds=0.7)[:3]:
        (tmp_path / f"{key}.wav").write_bytes(b"RIFF, but no audio")
    job = json.loads((tmp_path / "train.yaml").read_text())
    write_job(tmp_path, "train.yaml", **job, filter={"max_seconds": 0.25})
    write_job(tmp_path, "valid.yaml", **job, mode="valid", max_errors=3)
    counts = []

    class Counting(Module):
        def on_train_epoch_end(self):
            taken = [epoch for epoch, *_ in self.trained].count(self.current_epoch)
            counts.append((taken, self.trainer.num_training_batches))

    module = fit(tmp_path, Counting(), val="valid.yaml", max_epochs=3, num_sanity_val_steps=0)
    assert counts == [(len(epoch),) * 2 for epoch in toy.batches(tmp_path / "train.yaml", 3)]
    assert [len(keys) for keys in module.validations] == [27] * 3


@pytest.mark.parametrize("estimates", [True, False])
def test_the_eighth_batch_follows_a_stop_at_step_seven(folder, tmp_path, estimates):
    first = fit(folder, Module(estimates), max_steps=7)
    first.trainer.save_checkpoint(tmp_path / "7.ckpt")
    second = fit(folder, Module(estimates), tmp_path / "7.ckpt", max_steps=20)
    assert second.trained[0][:2] == [0, 7]
    assert first.trained + second.trained == planned(folder / "train.yaml", 3)[:20]


EVERY_STEP, EACH_VALIDATION = {"every_n_train_steps": 1}, {"save_on_train_epoch_end": False}


@pytest.mark.parametrize(
    ("when", "options"),
    [
        (EVERY_STEP, {}),
        (EVERY_STEP, {"accumulate_grad_batches": 2, "val_check_interval": 4, "max_steps": 16}),
        (EACH_VALIDATION, {"accumulate_grad_batches": 2, "val_check_interval": 3}),
        (EACH_VALIDATION, {"val_check_interval": 5, "check_val_every_n_epoch": None}),
        ({"save_on_train_epoch_end": True}, {"limit_train_batches": 4}),
    ],
    ids=["steps", "accumulation", "within a step", "across epochs", "short epochs"],
)
def test_checkpoints_about_an_epochs_edge_lead_to_equal_weights(folder, tmp_path, when, options):
    options = {"max_epochs": 3, "limit_val_batches": 1, "num_sanity_val_steps": 0} | options

    def run(resume=None, **more):
        return fit(folder, Module(cycles=True), resume, "valid.yaml", **options, **more)

    whole = run(checkpoints=keep_all(tmp_path, **when))
    saved = {int(path.stem[5:]): path for path in tmp_path.glob("step=*.ckpt")}
    accumulate = options.get("accumulate_grad_batches", 1)
    edge = [epoch for epoch, *_ in whole.trained].index(2) // accumulate
    nearest = sorted(saved, key=lambda step: abs(step - edge))[:3]
    assert len(nearest) == 3
    for step in nearest:
        resumed, done = run(saved[step]), step * accumulate
        assert resumed.trained == whole.trained[done:], f"from step {step}"
        begun = {epoch for epoch, at, _ in resumed.trained if at == 0}
        if version_of(lightning) < (2, 5):  # It announces an epoch that it resumes, too.
            begun = {epoch for epoch, *_ in resumed.trained}
        assert resumed.epochs_begun == sorted(begun)
        assert resumed.validated_at == [at for at in whole.validated_at if at > done]
        assert resumed.logged_steps == whole.logged_steps[done:]
        assert torch.equal(resumed.model.weights, whole.model.weights), f"from step {step}"


def test_an_estimate_in_on_fit_start_keeps_the_position(folder, tmp_path):
    class Late(Module):
        def on_fit_start(self):
            self.estimate = self.trainer.estimated_stepping_batches

    fit(folder, max_steps=17).trainer.save_checkpoint(tmp_path / "17.ckpt")
    resumed = fit(folder, Late(estimates=False), tmp_path / "17.ckpt", max_epochs=2)
    assert resumed.trained == planned(folder / "train.yaml", 2)[17:]


def test_a_look_before_an_estimate_uses_up_nothing(folder):
    class Looking(Module):
        def setup(self, stage):
            next(iter(self.trainer.datamodule.train_dataloader()))

    assert fit(folder, Looking(), max_epochs=2).trained == planned(folder / "train.yaml", 2)


def test_training_starts_anew_behind_a_search_for_the_rate(folder, tmp_path):
    module, finder = Module(), LearningRateFinder(num_training_steps=3, update_attr=False)
    fit(folder, module, max_epochs=1, callbacks=finder, default_root_dir=tmp_path)
    epoch = planned(folder / "train.yaml", 1)
    assert module.trained == epoch[:3] + epoch


def test_what_would_lose_the_position_is_refused(folder, tmp_path, monkeypatch):
    with pytest.raises(ValueError, match="accumulate_grad_batches changed from 1 to 2"):
        fit(folder, max_epochs=2, callbacks=GradientAccumulationScheduler({1: 2}))
    fit(folder, max_steps=3).trainer.save_checkpoint(tmp_path / "3.ckpt")
    # As under a Lightning that reads its counters from another place.
    monkeypatch.setattr(
        "speechfeed._lightning._set_counters",
        lambda loop, *_: loop.update(trainer_for().fit_loop.state_dict()),
    )
    with pytest.raises(speechfeed.CheckpointError, match=r"loader is at .* \(0, 3\), Lightning at"):
        fit(folder, resume=tmp_path / "3.ckpt", max_steps=5)


def test_a_run_that_is_resumed_after_each_step_repeats_nothing(folder, tmp_path):
    trained, last = [], None
    for step in range(11, 16):
        module = fit(folder, resume=last, max_steps=step)
        module.trainer.save_checkpoint(last := tmp_path / "last.ckpt")
        trained += module.trained
    assert trained == planned(folder / "train.yaml", 2)[:15]


def test_a_step_that_an_exception_cut_short_is_taken_again(folder, tmp_path):
    module, options = Module(fail_at=5), {"max_epochs": 1, "accumulate_grad_batches": 2}
    with pytest.raises(OSError, match="disk"):
        fit(folder, module, **options)
    module.trainer.save_checkpoint(tmp_path / "last.ckpt")
    resumed = fit(folder, resume=tmp_path / "last.ckpt", **options)
    assert resumed.trained == planned(folder / "train.yaml", 1, accumulate=2)[4:]


def test_a_checkpoint_of_another_job_or_loader(folder, tmp_path, caplog):
    path = tmp_path / "last.ckpt"
    fit(folder, max_steps=3).trainer.save_checkpoint(path)
    write_job(folder, "other.yaml", **json.loads((folder / "train.yaml").read_text()), seed=1)
    with pytest.raises(speechfeed.CheckpointError):
        fit(folder, resume=path, train="other.yaml", max_steps=4)
    module, data = Module(), DataModule(folder / "other.yaml", allow_changed=True)
    trainer_for(max_steps=4).fit(module, data, ckpt_path=path)
    assert module.trained == planned(folder / "other.yaml", 1)[3:4]

    checkpoint = torch.load(path)
    del checkpoint["speechfeed"]
    torch.save(checkpoint, path)
    assert fit(folder, resume=path, max_steps=4).trained[0][1] == 0
    assert "holds no position" in caplog.text


def test_prediction_from_several_jobs(folder):
    data = DataModule(predict=[folder / "valid.yaml", folder / "filler.yaml"])
    assert (data.vocab_size, data.feat_dim) == (len(toy.SYMBOLS), None)
    jobs = trainer_for().predict(Module(), data)
    assert [sum(map(len, batches)) for batches in jobs] == [30, 30]
    with pytest.raises(ValueError, match="no train job"):
        trainer_for(max_steps=1).fit(Module(), data)


@pytest.mark.parametrize(
    ("use", "job", "is_valid"),
    [
        ("val", {}, True),
        ("test", {}, True),
        ("predict", {}, True),
        ("val", {"mode": "train"}, False),
    ],
)
def test_a_job_to_evaluate_on_is_valid_unless_it_says(folder, use, job, is_valid):
    job = json.loads((folder / "train.yaml").read_text()) | {"root": folder} | job
    data = DataModule(**{use: job})
    data.trainer = trainer_for()
    (batches,) = getattr(data, f"{use}_dataloader")()
    (want,) = toy.batches(folder / ("valid.yaml" if is_valid else "train.yaml"))
    torch.testing.assert_close([b["audio"] for b in batches], [b["audio"] for b in want])


def test_a_checkpoint_of_the_first_release_resumes(folder, tmp_path):
    path, options = tmp_path / "last.ckpt", {"accumulate_grad_batches": 2}
    fit(folder, max_steps=1, **options).trainer.save_checkpoint(path)
    torch.save(torch.load(path) | {"speechfeed": toy.RELEASED["lightning"]}, path)
    resumed = fit(folder, resume=path, max_steps=3, **options)
    assert [keys for *_, keys in resumed.trained] == toy.RELEASED["next_keys"]


TWO_RANKS = {"max_epochs": 2, "accumulate_grad_batches": 2, "num_sanity_val_steps": 0}


class LookingOnRankZero(Module):
    def on_train_start(self):
        if self.global_rank == 0:
            with mock.patch("speechfeed._totals._POST_WAIT_SECONDS", 0):
                next(iter(self.trainer.train_dataloader))


def run_rank(folder, out):
    options = TWO_RANKS | {"devices": 2, "strategy": "ddp", "val_check_interval": 4}
    checkpoints = keep_all(out, every_n_train_steps=1)
    whole = fit(folder, val="filler.yaml", checkpoints=checkpoints, **options)
    resumed = fit(folder, resume=out / "step=1.ckpt", val="filler.yaml", **options)
    data = DataModule(val=folder / "filler.yaml")
    (metrics,) = resumed.trainer.validate(resumed, data, verbose=False)
    damaged = fit(folder / "damaged", LookingOnRankZero(), devices=2, strategy="ddp", **TWO_RANKS)
    report = {
        "damaged": damaged.model.weights.tolist(),
        "whole": whole.trained,
        "resumed": resumed.trained,
        "weights": [module.model.weights.tolist() for module in (whole, resumed)],
        "validated": resumed.validations[-1],
        "loss": metrics["loss"],
    }
    (out / f"{whole.global_rank}.json").write_text(json.dumps(report))


def test_two_processes_resume_and_so_does_one(tmp_path, speechfeed_bin):
    keys = toy.write_jobs(folder := tmp_path / "data", 41, max_seconds=0.7)
    job, place = folder / "train.yaml", {"world_size": 2, "accumulate": 2}
    damaged = toy.write_damaged_job(folder / "damaged")
    python(__file__, folder, tmp_path)
    ranks = [json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(2)]
    model = toy.Toy()
    model.weights.data = toy.trained_on_large_batches(job, epochs=2, **place)
    (filled,) = toy.batches(folder / "filler.yaml", rank=1, world_size=2)
    assert not filled[-1]["valid"].any()
    loss = toy.mean_loss(model, toy.batches(folder / "valid.yaml")[0]).item()
    despite_damage = toy.trained_on_large_batches(damaged, epochs=2, **place)
    for rank, report in enumerate(ranks):
        torch.testing.assert_close(torch.tensor(report["damaged"]), despite_damage)
        assert report["whole"] == planned(job, 2, rank=rank, **place)
        assert report["resumed"] == report["whole"][2:]
        assert report["weights"][0] == report["weights"][1]
        torch.testing.assert_close(torch.tensor(report["weights"][0]), model.weights.data)
        assert report["loss"] == pytest.approx(loss, rel=1e-5)
    assert sorted(ranks[0]["validated"] + ranks[1]["validated"]) == keys

    alone = fit(folder, resume=tmp_path / "step=2.ckpt", max_epochs=1, accumulate_grad_batches=3)
    trained = ranks[0]["whole"][:4] + ranks[1]["whole"][:4] + alone.trained
    assert sorted(key for *_, batch in trained for key in batch) == keys


if __name__ == "__main__":
    fork_ranks(2, run_rank, *map(Path, sys.argv[1:]))
