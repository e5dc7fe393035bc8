"""The adapters for Accelerate and Trainer. Run as a script, it is one of two ranks."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch
import transformers
from accelerate import Accelerator

import speechfeed
import toy
from conftest import write_job
from launch import fork_ranks, python
from speechfeed.huggingface import Seq2SeqTrainer, Trainer, gather_for_metrics, prepare


def trainer_for(out, train=None, valid=None, model=None, kind=Trainer, more=None, **options):
    defaults = {
        "use_cpu": True,
        "report_to": [],
        "disable_tqdm": True,
        "optim": "sgd",
        "learning_rate": toy.RATE,
        "lr_scheduler_type": "constant",
        "max_grad_norm": 0,
        "num_train_epochs": 1,
        "save_strategy": "no",
    }
    args = transformers.TrainingArguments(str(out), **(defaults | options))
    return kind(model or toy.Toy(), args, train_dataset=train, eval_dataset=valid, **(more or {}))


def planned(job, epochs=1, **place):
    """Returns the keys that the model should see: a batch of filler keeps its row."""
    every = (batch for epoch in toy.batches(job, epochs, **place) for batch in epoch)
    return [toy.real_keys(batch) or batch["keys"][:1] for batch in every]


def flat(lists):
    return [item for items in lists for item in items]


@pytest.fixture(scope="module")
def folder(tmp_path_factory, speechfeed_bin):
    folder = tmp_path_factory.mktemp("huggingface")
    toy.write_jobs(folder, 30, max_seconds=0.7)
    return folder


def test_epochs_of_different_lengths_are_whole_and_resume_at_any_step(folder, tmp_path):
    job, options = folder / "train.yaml", {"num_train_epochs": 4, "lr_scheduler_type": "linear"}
    lengths = [len(epoch) for epoch in toy.batches(job, 4)]
    assert lengths[1] < lengths[2] > lengths[3]
    saving = {"save_strategy": "steps", "save_steps": 1, "eval_strategy": "epoch"}
    whole = trainer_for(tmp_path, job, folder / "valid.yaml", **options, **saving)
    metrics = whole.train().metrics
    assert whole.model.seen == planned(job, 4)
    assert whole.state.global_step == whole.state.max_steps == sum(lengths)
    assert [log["epoch"] for log in whole.state.log_history if "eval_loss" in log] == [1, 2, 3, 4]
    rows = metrics["train_samples_per_second"] * metrics["train_runtime"]
    assert rows == pytest.approx(4 * 30, rel=0.01)
    edge = sum(lengths[:3])
    for step in (7, edge - 1, edge, edge + 1, sum(lengths)):
        resumed = trainer_for(tmp_path, job, **options)
        resumed.train(resume_from_checkpoint=str(tmp_path / f"checkpoint-{step}"))
        assert resumed.model.seen == whole.model.seen[step:]
        assert torch.equal(resumed.model.weights, whole.model.weights)


@pytest.mark.parametrize(("options", "steps"), [({"max_steps": 43}, 43), ({}, 13 + 7)])
def test_training_ends_where_it_is_told(folder, tmp_path, options, steps):
    trainer = trainer_for(tmp_path, folder / "train.yaml", num_train_epochs=1.5, **options)
    trainer.train()
    assert trainer.model.seen == planned(folder / "train.yaml", 4)[:steps]


def test_an_epoch_that_a_callback_ends_is_followed_by_the_next(folder, tmp_path):
    class Impatient(transformers.TrainerCallback):
        def on_step_end(self, args, state, control, **_):
            control.should_epoch_stop |= state.global_step % 2 == 0

    job = folder / "train.yaml"
    trainer = trainer_for(tmp_path, job, more={"callbacks": [Impatient]}, num_train_epochs=3)
    trainer.train()
    want = [toy.real_keys(batch) for epoch in toy.batches(job, 3) for batch in epoch[:2]]
    assert trainer.model.seen == want
    assert not trainer.args.ignore_data_skip


def test_whisper_trains_and_generates(folder, tmp_path):
    sizes = {"d_model": 4, "num_mel_bins": 8, "max_source_positions": 50, "vocab_size": 30}
    for part in ("encoder", "decoder"):
        sizes |= {f"{part}_layers": 1, f"{part}_attention_heads": 1, f"{part}_ffn_dim": 4}
    ids = {f"{name}_token_id": 29 for name in ("pad", "bos", "eos", "decoder_start")}
    config = transformers.WhisperConfig(**sizes, **ids, begin_suppress_tokens=None)
    job = json.loads((folder / "train.yaml").read_text()) | {"root": str(folder)}
    job["stages"] = [{"whisper": {"bins": 8, "pad_to_seconds": 1}}]
    job["collate"][0] = {"name": "input_features", "from": "features", "time_last": True}
    job["batch"] = {"size": 16}
    options = {"use_cpu": True, "report_to": [], "predict_with_generate": True}
    args = transformers.Seq2SeqTrainingArguments(
        str(tmp_path), **options, max_steps=1, generation_max_length=3, save_strategy="no"
    )
    trainer = Seq2SeqTrainer(transformers.WhisperForConditionalGeneration(config), args, None, job)
    assert trainer.train().training_loss == pytest.approx(np.log(30), rel=0.05)
    assert len(trainer.predict(job).predictions) == len(set(trainer.eval_keys)) == 30


def test_other_data_is_refused_unless_the_position_is_given_up(folder, tmp_path):
    saving = {"save_strategy": "steps", "save_steps": 3}
    trainer_for(tmp_path, folder / "train.yaml", max_steps=3, **saving).train()
    job = json.loads((folder / "train.yaml").read_text()) | {"seed": 1, "root": str(folder)}
    with pytest.raises(speechfeed.CheckpointError):
        trainer_for(tmp_path, job, max_steps=5).train(resume_from_checkpoint=True)
    trainer = trainer_for(tmp_path, job, max_steps=5, ignore_data_skip=True)
    trainer.train(resume_from_checkpoint=True)
    assert trainer.model.seen == planned(job)[:2]


def test_a_state_saved_by_hand_holds_the_latest_position(folder, tmp_path):
    job = folder / "train.yaml"
    first = trainer_for(tmp_path, job, max_steps=3)
    first.train()
    first.save_model()
    first.save_state()
    second = trainer_for(tmp_path, job, max_steps=5)
    second.train(resume_from_checkpoint=str(tmp_path))
    assert second.model.seen == planned(job)[3:5]


@pytest.mark.parametrize("step", [3, 14])
def test_a_base_class_that_goes_its_own_way_is_noticed(folder, tmp_path, step):
    class Drifted(Trainer):
        def get_batch_samples(self, batches, *args):
            return super().get_batch_samples(islice(batches, 1, None), *args)

    job, saving = folder / "train.yaml", {"save_strategy": "steps", "save_steps": step}
    trainer_for(tmp_path, job, max_steps=step, **saving).train()
    with pytest.raises(speechfeed.CheckpointError, match=r"lost its position.*pip install"):
        trainer_for(tmp_path, job, kind=Drifted, max_steps=20).train(resume_from_checkpoint=True)


def test_what_cannot_work_is_refused(folder, tmp_path):
    job = folder / "train.yaml"
    with pytest.raises(ValueError, match="batches come collated"):
        trainer_for(tmp_path, more={"data_collator": list})
    options = {"transform": lambda batch, rng: {"audio": batch["audio"]}}
    with pytest.raises(ValueError, match="the transform dropped 'valid'"):
        trainer_for(tmp_path, job, more={"loader_options": options}).train()
    with pytest.raises(TypeError, match="rank"):
        prepare(Accelerator(cpu=True), job, rank=1)
    two_gpus = mock.patch.object(transformers.TrainingArguments, "n_gpu", 2)
    with two_gpus, pytest.raises(ValueError, match=r"2 GPUs.*torchrun"):
        trainer_for(tmp_path, job)


class OwnLoss(Trainer):
    def compute_loss(self, model, inputs, return_outputs=False, num_items_in_batch=None):
        return model(**inputs)["loss"]


class Unlabelled(toy.Toy):
    def forward(self, audio, keys):
        return {"logits": 4 * audio[:, :400:100] @ self.weights}


def label_loss(outputs, labels, num_items_in_batch):
    logits = outputs["logits"][:, :, None].expand(-1, -1, labels.shape[1])
    return torch.nn.functional.cross_entropy(logits, labels, reduction="sum") / num_items_in_batch


@pytest.mark.parametrize("way", ["subclass", "function"])
def test_a_loss_of_ones_own_is_weighted_and_leaves_out_filler(folder, tmp_path, way):
    own = {"kind": OwnLoss}
    if way == "function":
        own = {"model": Unlabelled(), "more": {"compute_loss_func": label_loss}}
        own["label_names"] = ["labels"]
    job = folder / "filler.yaml"
    assert not toy.batches(job, accumulate=3)[0][-1]["valid"].any()
    trainer = trainer_for(tmp_path, job, gradient_accumulation_steps=3, **own)
    trainer.train()
    want = toy.trained_on_large_batches(job, world_size=1, accumulate=3)
    torch.testing.assert_close(trainer.model.weights.data, want)


def test_labels_that_are_not_the_jobs_tokens_are_counted(folder, tmp_path):
    def last_labels(batch, rng):
        valid = batch["valid"] * (torch.arange(len(batch["valid"])) != 1)  # As for bad audio.
        return batch | {"labels": batch["labels"][:, 4:], "valid": valid}

    options = {"transform": last_labels}
    trainer = trainer_for(
        tmp_path,
        folder / "train.yaml",
        more={"loader_options": options},
        max_steps=1,
        gradient_accumulation_steps=3,
    )
    step = toy.batches(folder / "train.yaml", accumulate=3)[0][:3]
    want = toy.mean_loss(toy.Toy(), [last_labels(batch, None) for batch in step])
    assert trainer.train().training_loss == pytest.approx(want.item())


@pytest.mark.parametrize("reduction", ["mean", "sum"])
def test_a_ctc_models_loss_is_the_mean_over_utterances(folder, tmp_path, reduction):
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_conv_pos_embedding_groups": 1}
    layers = {"conv_dim": [8], "conv_stride": [20], "conv_kernel": [20], "num_hidden_layers": 0}
    config = transformers.Wav2Vec2Config(
        **sizes, **layers, pad_token_id=20, ctc_loss_reduction=reduction, feat_extract_norm="layer"
    )
    model = transformers.Wav2Vec2ForCTC(config).eval()
    job = json.loads((folder / "valid.yaml").read_text()) | {"root": str(folder)}
    with pytest.raises(ValueError, match=r"Wav2Vec2ForCTC takes input_values.*batch has audio"):
        trainer_for(tmp_path, model=model).evaluate(job)
    job["collate"][0] = {"name": "input_values", "from": "audio"}
    job["collate"].append({"name": "lengths", "from": "audio", "take": "length"})

    def add_mask(batch, rng):
        samples = torch.arange(batch["input_values"].shape[1])
        return batch | {"attention_mask": samples < batch["lengths"][:, None]}

    (alone,) = toy.batches(job | {"batch": {"size": 1}})
    want = np.mean([model(row["input_values"], labels=row["labels"]).loss.item() for row in alone])
    more = {"loader_options": {"transform": add_mask}}
    metrics = trainer_for(tmp_path, valid=job, model=model, more=more).evaluate()
    assert metrics["eval_loss"] == pytest.approx(want, rel=1e-4)

    def mean_length(outputs, labels, num_items_in_batch):
        return (labels != -100).sum() / num_items_in_batch

    more["compute_loss_func"] = mean_length
    metrics = trainer_for(tmp_path, valid=job, model=model, more=more).evaluate()
    assert metrics["eval_loss"] == pytest.approx(np.mean([row["labels"].numel() for row in alone]))


def test_named_evaluations_and_metrics_batch_by_batch(folder, tmp_path):
    rows = []

    def count(predicted, compute_result):
        rows.append(len(predicted.label_ids))
        return {"rows": sum(rows)} if compute_result else None

    write_job(folder, "one.yaml", **json.loads((folder / "valid.yaml").read_text()), seed=1)
    jobs = {"a": folder / "valid.yaml", "b": str(folder / "one.yaml")}
    more = {"compute_metrics": count}
    metrics = trainer_for(tmp_path, valid=jobs, more=more, batch_eval_metrics=True).evaluate()
    assert (metrics["eval_a_rows"], metrics["eval_b_rows"]) == (30, 60)
    assert metrics["eval_a_loss"] == metrics["eval_b_loss"]


def test_a_job_to_evaluate_on_is_valid_unless_it_says(folder, tmp_path):
    job, trainer = folder / "train.yaml", trainer_for(tmp_path)
    (want,) = toy.batches(folder / "valid.yaml")
    for loader in (
        trainer.get_eval_dataloader(job),
        trainer.get_test_dataloader(job),
        prepare(Accelerator(cpu=True), job, train=False),
    ):
        torch.testing.assert_close([b["audio"] for b in loader], [b["audio"] for b in want])


def test_checkpoints_of_the_first_release_resume(folder, tmp_path):
    job, options = folder / "train.yaml", {"gradient_accumulation_steps": 2}
    trainer_for(tmp_path, job, max_steps=1, save_strategy="steps", save_steps=1, **options).train()
    path = tmp_path / "checkpoint-1" / "trainer_state.json"
    state = json.loads(path.read_text())
    state["stateful_callbacks"]["speechfeed"] = toy.RELEASED["trainer"]
    path.write_text(json.dumps(state))
    trainer = trainer_for(tmp_path, job, max_steps=3, **options)
    trainer.train(resume_from_checkpoint=True)
    assert trainer.model.seen == toy.RELEASED["next_keys"]

    accelerator = Accelerator(cpu=True, **options)
    with prepare(accelerator, job) as loader:
        accelerator.save_state(tmp_path / "accelerate")
        torch.save(toy.RELEASED["accelerate"], tmp_path / "accelerate" / "custom_checkpoint_0.pkl")
        accelerator.load_state(tmp_path / "accelerate")
        assert [batch["keys"] for batch in islice(loader, 4)] == toy.RELEASED["next_keys"]


def train_on(batch, accelerator, loader, model, optimizer):
    with accelerator.accumulate(model):
        total, _ = toy.label_losses(model, batch)
        batches = loader.world_size * loader.accumulate
        accelerator.backward(total * batches / batch["step_tokens"])
        optimizer.step()
        optimizer.zero_grad()


def accelerate_on_damaged_rows(job):
    """Returns the totals of a look that one rank takes, and the weights behind two epochs, of
    which a thread prefetches the second."""
    accelerator = Accelerator(cpu=True, gradient_accumulation_steps=2)
    loader, bare = prepare(accelerator, job), toy.Toy()
    with mock.patch("speechfeed._totals._POST_WAIT_SECONDS", 0):
        looked_at = next(iter(loader))["step_rows"] if accelerator.is_last_process else None
    model, optimizer = accelerator.prepare(bare, torch.optim.SGD(bare.parameters(), lr=toy.RATE))
    for batch in loader:
        train_on(batch, accelerator, loader, model, optimizer)
    with ThreadPoolExecutor(1) as prefetcher:
        batches = iter(loader)
        for fetched in [prefetcher.submit(next, batches) for _ in range(len(loader))]:
            train_on(fetched.result(), accelerator, loader, model, optimizer)
    return {"looked_at": looked_at, "weights": bare.weights.tolist()}


def trainer_on_damaged_rows(job, out):
    options = {"gradient_accumulation_steps": 2, "ddp_find_unused_parameters": False}
    trainer = trainer_for(out, job, num_train_epochs=2, **options)
    trainer.train()
    return {"weights": trainer.model.weights.tolist()}


def with_accelerate(folder, out, resume):
    accelerator = Accelerator(cpu=True, gradient_accumulation_steps=2)
    loader = prepare(accelerator, folder / "train.yaml")
    valid = prepare(accelerator, folder / "filler.yaml", train=False)
    bare = toy.Toy()
    model, optimizer = accelerator.prepare(bare, torch.optim.SGD(bare.parameters(), lr=toy.RATE))
    if resume:
        next(iter(loader))
        accelerator.load_state(out / "accelerate")
    assert loader.epoch == 0
    for batch in loader:
        train_on(batch, accelerator, loader, model, optimizer)
        if batch["step"] == 13 and not resume:
            accelerator.save_state(out / "accelerate")
    assert accelerator.sync_gradients
    assert loader.epoch == 1
    bare.eval()
    rows = [gather_for_metrics(accelerator, b, (b["keys"], b["labels"])) for b in valid]
    return {
        "seen": bare.seen,
        "weights": bare.weights.tolist(),
        "keys": flat(keys for keys, _ in rows),
        "labels": flat(labels.tolist() for _, labels in rows),
    }


def with_trainer(folder, out, resume):
    options = {"gradient_accumulation_steps": 2, "ddp_find_unused_parameters": False}
    options |= {"save_strategy": "no" if resume else "steps", "save_steps": 7}
    options |= {"eval_strategy": "steps", "eval_steps": 20}
    trainer = trainer_for(out, folder / "train.yaml", folder / "filler.yaml", **options)
    with mock.patch.object(trainer.accelerator, "reduce", wraps=trainer.accelerator.reduce) as sums:
        trainer.train(resume_from_checkpoint=resume and str(out / "checkpoint-7"))
    predicted = trainer.predict(folder / "filler.yaml")
    assert len(predicted.predictions) == len(trainer.eval_keys)
    return {
        "seen": trainer.model.seen,
        "weights": trainer.model.weights.tolist(),
        "keys": trainer.eval_keys,
        "labels": predicted.label_ids.tolist(),
        "loss": predicted.metrics["test_loss"],
        "sums": sums.call_count,
    }


def run_rank(folder, out):
    report = {
        name: [run(folder, out, resume) for resume in (False, True)]
        for name, run in {"accelerate": with_accelerate, "trainer": with_trainer}.items()
    }
    damaged = folder / "damaged" / "train.yaml"
    report["damaged"] = {
        "accelerate": accelerate_on_damaged_rows(damaged),
        "trainer": trainer_on_damaged_rows(damaged, out),
    }
    (out / f"{torch.distributed.get_rank()}.json").write_text(json.dumps(report))
    torch.distributed.destroy_process_group()


@pytest.fixture(scope="module")
def two_ranks(tmp_path_factory, speechfeed_bin):
    folder = tmp_path_factory.mktemp("ranks")
    keys = toy.write_jobs(folder, 1000, max_seconds=2)
    toy.write_damaged_job(folder / "damaged")
    python(__file__, folder, folder)
    return folder, keys, [json.loads((folder / f"{r}.json").read_text()) for r in range(2)]


@pytest.mark.parametrize("adapter", ["accelerate", "trainer"])
def test_two_processes_take_each_id_once_and_resume(two_ranks, adapter):
    folder, keys, reports = two_ranks
    job, place = folder / "train.yaml", {"world_size": 2, "accumulate": 2}
    runs = [report[adapter] for report in reports]
    sizes = [[len(batch) for batch in whole["seen"]] for whole, _ in runs]
    assert len(sizes[0]) == len(sizes[1]) > 40
    assert sizes[0] != sizes[1]
    assert sorted(flat(runs[0][0]["seen"] + runs[1][0]["seen"])) == keys
    want = toy.trained_on_large_batches(job, **place)
    for rank, (whole, resumed) in enumerate(runs):
        assert whole["seen"] == planned(job, rank=rank, **place)
        assert resumed["seen"] == whole["seen"][14:]
        assert resumed["weights"] == whole["weights"]
        torch.testing.assert_close(torch.tensor(whole["weights"]), want)


@pytest.mark.parametrize("adapter", ["accelerate", "trainer"])
def test_metrics_get_each_real_row_once(two_ranks, adapter):
    folder, keys, reports = two_ranks
    (filled,) = toy.batches(folder / "filler.yaml", rank=1, world_size=2)
    assert not filled[-1]["valid"].any()
    for whole, _ in (report[adapter] for report in reports):
        assert sorted(whole["keys"]) == keys
        texts = ["".join(toy.SYMBOLS[i] for i in row if i != -100) for row in whole["labels"]]
        assert texts == [f"text {int(key[3:])}" for key in whole["keys"]]


def test_the_trainers_loss_is_exact_and_needs_one_all_reduce_a_step(two_ranks):
    folder, _, reports = two_ranks
    (whole, _), model = reports[0]["trainer"], toy.Toy()
    model.weights.data = torch.tensor(whole["weights"])
    want = toy.mean_loss(model, toy.batches(folder / "valid.yaml")[0])
    assert whole["loss"] == pytest.approx(want.item(), rel=1e-5)
    assert whole["sums"] == len(whole["seen"]) // 2


@pytest.mark.parametrize("adapter", ["accelerate", "trainer"])
def test_damaged_rows_leave_the_gradient_exact(two_ranks, adapter):
    folder, _, reports = two_ranks
    job = folder / "damaged" / "train.yaml"
    want = toy.trained_on_large_batches(job, world_size=2, accumulate=2, epochs=2)
    for report in reports:
        torch.testing.assert_close(torch.tensor(report["damaged"][adapter]["weights"]), want)


def test_one_ranks_look_at_a_batch_waits_for_no_other_and_has_exact_totals(two_ranks):
    folder, _, reports = two_ranks
    job = folder / "damaged" / "train.yaml"
    theirs, ours = (toy.batches(job, 1, rank, 2, 2)[0][:2] for rank in range(2))
    assert not all(batch["valid"].all() for batch in theirs)
    rows = sum(batch["valid"].sum() for batch in ours + theirs)
    assert reports[1]["damaged"]["accelerate"]["looked_at"] == rows


def test_one_process_finishes_the_epoch_of_two(two_ranks):
    folder, keys, reports = two_ranks
    trainer = trainer_for(folder, folder / "train.yaml", gradient_accumulation_steps=3)
    trainer.train(resume_from_checkpoint=str(folder / "checkpoint-7"))
    before = flat(report["trainer"][0]["seen"][:14] for report in reports)
    assert sorted(flat(before + trainer.model.seen)) == keys
    assert trainer.state.global_step == trainer.state.max_steps


if __name__ == "__main__":
    fork_ranks(2, run_rank, *map(Path, sys.argv[1:]))
