"""Chats through the adapters, into a tiny Qwen2-Audio. Each example alone is the reference."""

import copy

import pytest
import torch
import transformers
from accelerate import Accelerator

import speechfeed
from chat_model import AUDIO, SPECIAL, chat_of, write_model, write_rows
from conftest import voice, write_job, write_wav
from speechfeed.huggingface import gather_for_metrics, model_inputs, prepare
from test_huggingface import trainer_for

BATCHES = {
    "packed": {"pack": {"tokens": 80, "rows": 2}},
    "padded": {"size": 3},
    "alone": {"size": 1},
}


@pytest.fixture(scope="module")
def jobs(tmp_path_factory, speechfeed_bin):
    """Jobs over chats with 0 to 2 clips, of which one is skipped."""
    folder = tmp_path_factory.mktemp("chats")
    for clip in range(2):
        write_wav(folder / f"{clip}.wav", voice(0.1 + clip / 10, seed=clip))
    rows = [
        {
            "messages": chat_of(f"{AUDIO} " * (i % 3), "the end"[: i + 1]),
            "audios": [f"{(i + k) % 2}.wav" for k in range(i % 3)],
        }
        for i in range(7)
    ]
    write_rows(folder / "chats.jsonl", rows)
    expand = {AUDIO: {"from": "audios", "count": "((n + 159) // 160 + 1) // 4"}}
    keep = {"messages": "chat", "audios": "audio_list"}
    job = {
        "data": {"path": "chats.jsonl", "columns": {"audio": "none"}, "keep": keep},
        "skip": ["c4"],
        "stages": [
            {"whisper": {"from": "audios", "pad_to_seconds": 0.2, "mask": "mask"}},
            {"chat": write_model(folder) | {"expand": expand}},
        ],
        "collate": [
            {"name": "input_ids", "from": "tokens"},
            {"name": "labels"},
            {"name": "input_features", "from": "features", "time_last": True},
            {"name": "feature_attention_mask", "from": "mask"},
        ],
    }
    return {name: write_job(folder, f"{name}.yaml", **job, batch=b) for name, b in BATCHES.items()}


@pytest.fixture
def model():
    torch.manual_seed(0)
    audio = {"d_model": 8, "encoder_layers": 1, "encoder_attention_heads": 1, "encoder_ffn_dim": 8}
    text = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "vocab_size": 300}
    heads = {"num_attention_heads": 1, "num_key_value_heads": 1, "initializer_range": 0.5}
    config = transformers.Qwen2AudioConfig(
        audio_config=audio | {"num_mel_bins": 80, "max_source_positions": 10},
        text_config=text | heads | {"model_type": "qwen2"},
        audio_token_index=SPECIAL.index(AUDIO),
    )
    return transformers.Qwen2AudioForConditionalGeneration(config)


def one_by_one(model, job):
    """Returns each real example's logits, and the mean loss over all their labels."""
    logits, total, count = {}, 0, 0
    with speechfeed.Loader(job, tensors="torch") as loader:
        for batch in (batch for batch in loader if batch["valid"].all()):
            output = model(**model_inputs(model, batch))
            logits[batch["keys"][0]] = output.logits[0].detach()
            total, count = total + output.loss * batch["step_tokens"], count + batch["step_tokens"]
    return logits, total / count


@pytest.mark.parametrize("name", BATCHES)
def test_the_trainer_predicts_and_steps_as_on_each_example_alone(jobs, model, tmp_path, name):
    reference = copy.deepcopy(model)
    logits, loss = one_by_one(reference, jobs["alone"])
    options = {"gradient_accumulation_steps": 7, "learning_rate": 1}
    model.config.text_config.use_cache = name == "packed"  # There the adapter turns it off.
    trainer = trainer_for(tmp_path, jobs[name], model=model, **options)

    predicted = trainer.predict(jobs[name])
    assert predicted.metrics["test_loss"] == pytest.approx(loss.item(), rel=1e-5)
    assert sorted(trainer.eval_keys) == sorted(logits)
    for key, got in zip(trainer.eval_keys, predicted.predictions, strict=True):
        torch.testing.assert_close(torch.tensor(got[: len(logits[key])]), logits[key])

    assert trainer.train().training_loss == pytest.approx(loss.item(), rel=1e-5)
    loss.backward()
    for got, before in zip(model.parameters(), reference.parameters(), strict=True):
        want = before if before.grad is None else before - before.grad
        torch.testing.assert_close(got, want)


def test_accelerate_keeps_packed_examples_apart(jobs, model):
    accelerator, (logits, _) = Accelerator(cpu=True), one_by_one(model, jobs["alone"])
    with prepare(accelerator, jobs["packed"], train=False) as loader:
        for batch in loader:
            packed = model(**model_inputs(model, batch)).logits
            keys, rows = gather_for_metrics(accelerator, batch, (batch["keys"], packed))
            for key, row in zip(keys, rows, strict=True):
                want = logits.pop(key)
                torch.testing.assert_close(row[: len(want)], want)
    assert not logits

    model.config.text_config._attn_implementation_internal = "flash_attention_2"
    flat = model_inputs(model, batch)
    assert flat["input_ids"].shape == flat["labels"].shape == flat["position_ids"].shape == (1, 160)
    with pytest.raises(ValueError, match="with an attention_mask"):
        model_inputs(model, batch | {"attention_mask": torch.ones(2, 80)})
    with pytest.raises(ValueError, match="takes no position_ids"):
        model_inputs(torch.nn.Identity(), batch | {"input": batch["input_ids"]})
