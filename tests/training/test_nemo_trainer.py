"""A tiny model trains under NeMo's own trainer, by the manual's page. `make test-nemo` runs it."""

import io
import json
import math
import os
from pathlib import Path

import numpy as np
import pytest
import sentencepiece
import torch
import yaml
from nemo.collections.asr.data.audio_to_text_lhotse_prompted import PromptedAudioToTextMiniBatch
from nemo.core.optim.lr_scheduler import CosineAnnealing

import launch
import speechfeed
from conftest import BINARY, ROOT, write_wav
from speechfeed.nemo import DataModule
from test_manual import examples

PITCHES = {"do": 300, "re": 700, "mi": 1300, "fa": 2100}
EPOCHS, PEAK_RATE = 12, 5e-3

MODEL = """
name: tiny
model:
  sample_rate: 16000
  ctc_reduction: mean_batch
  log_prediction: false
  train_ds:
    use_lhotse: true
    input_cfg:
      - {type: nemo, manifest_filepath: short.json, weight: 0.5}
      - {type: nemo, manifest_filepath: long.json, weight: 0.5}
    sample_rate: ${model.sample_rate}
    batch_duration: 6
    use_bucketing: true
    shuffle: true
    perturb_speed: true
  validation_ds:
    manifest_filepath: dev.json
    sample_rate: ${model.sample_rate}
    batch_size: 5
  test_ds: {manifest_filepath: "???"}
  tokenizer: {dir: tokenizer, type: bpe}
  preprocessor:
    _target_: nemo.collections.asr.modules.AudioToMelSpectrogramPreprocessor
    sample_rate: ${model.sample_rate}
    features: 32
    n_fft: 512
    normalize: NA
  encoder:
    _target_: nemo.collections.asr.modules.ConformerEncoder
    feat_in: ${model.preprocessor.features}
    n_layers: 1
    d_model: 32
    n_heads: 2
    subsampling_factor: 4
    conv_kernel_size: 5
  decoder:
    _target_: nemo.collections.asr.modules.ConvASRDecoder
    feat_in: null
    num_classes: -1
    vocabulary: []
  optim:
    name: adamw
    sched: {name: CosineAnnealing, warmup_steps: 10, min_lr: 1.0e-5}
trainer:
  accelerator: cpu
  devices: 1
  logger: false
  enable_checkpointing: false
  enable_progress_bar: false
exp_manager:
  exp_dir: runs
  create_tensorboard_logger: false
  resume_if_exists: true
  resume_ignore_no_checkpoint: true
  checkpoint_callback_params: {monitor: val_wer, mode: min, save_top_k: 1}
"""


@pytest.fixture(autouse=True)
def _environment(monkeypatch, tmp_path):
    monkeypatch.setenv("SPEECHFEED_BIN", str(BINARY))
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "python"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.chdir(tmp_path)
    torch.set_num_threads(1)


def write_tunes(name, count, notes, rng):
    """Writes a manifest of tunes whose transcripts name their notes, and returns those."""
    time, rows = np.arange(2400) / 16000, []
    for i in range(count):
        words = rng.choice(list(PITCHES), notes)
        tones = [np.pad(np.sin(2 * np.pi * PITCHES[word] * time), 800) for word in words]
        samples = 8000 * np.concatenate(tones) + rng.normal(0, 100, 4000 * notes)
        path = write_wav(Path(name, f"{i}.wav"), samples)
        rows.append({"audio_filepath": str(path), "duration": notes / 4, "text": " ".join(words)})
    Path(f"{name}.json").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return [row["text"] for row in rows]


def write_project(**trainer):
    """Writes what the page's reader has, and the page's job. Returns the page's script."""
    rng, tokenizer = np.random.default_rng(0), io.BytesIO()
    texts = write_tunes("short", 70, 2, rng) + write_tunes("long", 30, 4, rng)
    write_tunes("dev", 12, 3, rng)
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(texts), model_writer=tokenizer, model_type="word", vocab_size=7
    )
    for folder in ("tokenizer", "conf"):
        os.mkdir(folder)
    Path("tokenizer/tokenizer.model").write_bytes(tokenizer.getvalue())
    Path("tokenizer/vocab.txt").write_text("\n".join(PITCHES))
    config = yaml.safe_load(MODEL)
    config["model"]["optim"]["lr"] = PEAK_RATE
    config["trainer"] |= trainer
    Path("conf/model.yaml").write_text(yaml.safe_dump(config))
    job, script, *_ = examples(ROOT / "docs/nemo.md")
    Path("nemo-job.yaml").write_text(job.text)
    return script.text


def steps_of(epochs, world_size=1):
    with speechfeed.Loader("nemo-job.yaml", rank=0, world_size=world_size) as loader:
        return sum(loader.set_epoch(epoch) or len(loader) for epoch in range(epochs))


def test_a_ctc_model_learns_on_its_schedule():
    page = {}
    torch.manual_seed(0)
    exec(write_project(max_epochs=EPOCHS), page)
    trainer, model = page["trainer"], page["model"]
    print(f"{trainer.global_step} steps: {trainer.callback_metrics}")
    assert trainer.global_step == steps_of(EPOCHS)
    assert trainer.callback_metrics["val_wer"] < 0.1

    (schedule,) = [config.scheduler for config in trainer.lr_scheduler_configs]
    assert isinstance(schedule, CosineAnnealing)
    assert schedule.last_epoch == trainer.global_step
    assert trainer.global_step <= schedule.max_steps < trainer.global_step + EPOCHS
    assert schedule.get_last_lr()[0] < PEAK_RATE / 50
    assert model.train_dataloader() is None
    assert model.cfg.optim.sched.get("max_steps") is None

    heard = [hypothesis.text for hypothesis in model.transcribe(["dev/0.wav"], num_workers=0)]
    assert heard == [json.loads(Path("dev.json").read_text().splitlines()[0])["text"]]


def test_a_run_resumes_behind_its_checkpoint():
    script, page = write_project(max_epochs=1), {}
    exec(script, page)
    path = Path("conf/model.yaml")
    path.write_text(path.read_text().replace("max_epochs: 1", "max_epochs: 2"))
    exec(script, page)
    assert page["trainer"].ckpt_path is not None
    assert page["trainer"].global_step == steps_of(2)


def test_two_ranks_train_and_validate():
    script = write_project(max_epochs=1, devices=2, strategy="ddp")
    report = "print('result', trainer.global_step, float(trainer.callback_metrics['val_wer']))"
    Path("train.py").write_text(f"{script}\nif trainer.is_global_zero:\n    {report}\n")
    printed = launch.python(*launch.torchrun_args(2), "train.py")
    steps, error_rate = printed.rpartition("result ")[2].split()[:2]
    assert int(steps) == steps_of(1, world_size=2)
    assert math.isfinite(float(error_rate))


def test_prompts_arrive_as_canarys_batch():
    batch = {"valid": torch.tensor([0, 1]), "audio": torch.ones(2, 9)}
    batch |= {"audio_lengths": torch.tensor([9, 5])}
    for name, width in (("prompt", 4), ("transcript", 2)):
        batch |= {name: torch.ones(2, width), f"{name}_lengths": torch.tensor([width] * 2)}
    batch |= {"tokens": torch.ones(2, 7), "token_lengths": torch.tensor([7, 7])}
    made = DataModule().on_after_batch_transfer(batch, 0)
    assert isinstance(made, PromptedAudioToTextMiniBatch)
    values = (made.audio, made.prompt, made.transcript, made.prompted_transcript)
    lengths = (
        made.audio_lens,
        made.prompt_lens,
        made.transcript_lens,
        made.prompted_transcript_lens,
    )
    assert [value.shape for value in values] == [(1, 5), (1, 4), (1, 2), (1, 7)]
    assert [length.tolist() for length in lengths] == [[5], [4], [2], [7]]
