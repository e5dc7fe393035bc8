"""Real models, trained and scored on the CPU. Downloads whisper-tiny and wav2vec2-base-960h.

`pytest -s` prints the figures.
"""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
import soundfile
import torch
import torchaudio
import transformers
from huggingface_hub.constants import HF_HOME
from score_wav2vec2 import MODEL as WAV2VEC2
from score_wav2vec2 import row_logits

import launch
import speechfeed
from conftest import BINARY, ROOT, wait_until, write_job

SPEECH = ROOT.parent / "shared/conformance/speech"


@pytest.fixture(autouse=True)
def _environment(monkeypatch, tmp_path):
    monkeypatch.setenv("SPEECHFEED_BIN", str(BINARY))
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "python"))
    monkeypatch.setenv("HF_HOME", HF_HOME)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    torch.set_num_threads(1)


@pytest.fixture
def examples(tmp_path):
    folder = tmp_path / "examples"
    shutil.copytree(ROOT / "examples", folder, ignore=shutil.ignore_patterns("corpus"))
    launch.python(folder / "make_corpus.py")
    return folder


def losses_in(printed):
    return [float(loss) for loss in re.findall(r"loss (\S+)", printed)]


def kill_after(line_start, *args):
    """Starts torchrun, and sends SIGKILL to it and its ranks soon after such a line."""
    command = [sys.executable, *launch.torchrun_args(2), *map(str, args)]
    options = {"stdout": subprocess.PIPE, "text": True, "env": launch.environment()}
    checkpoint = Path(args[-1])
    with subprocess.Popen(command, **options) as launcher:
        assert any(line.startswith(line_start) for line in launcher.stdout)
        ranks = psutil.Process(launcher.pid).children()
        saved = checkpoint.stat().st_mtime_ns
        wait_until(lambda: checkpoint.stat().st_mtime_ns != saved, "a step is saved")
        for process in (*ranks, launcher):
            process.kill()
    assert len(ranks) == 2


def test_a_killed_ctc_training_ends_with_the_weights_of_an_unbroken_one(examples):
    train = (examples / "train.py", "--epochs", 40, "--accumulate", 2, "--checkpoint")
    losses = losses_in(launch.torchrun(*train, examples / "whole.pt"))
    assert len(losses) == 40
    assert losses[-1] < losses[0] / 10

    positions = []
    for line in ("epoch 3:", "epoch 17:"):
        kill_after(line, *train, examples / "broken.pt")
        positions.append(torch.load(examples / "broken.pt")["loader"])
    last = losses_in(launch.torchrun(*train, examples / "broken.pt"))
    print(f"\nloss {losses[0]} to {losses[-1]}; killed at {positions}")
    assert 1 < len(last) <= 22
    assert last[1:] == losses[1 - len(last) :]
    whole, broken = (torch.load(examples / name)["model"] for name in ("whole.pt", "broken.pt"))
    torch.testing.assert_close(broken, whole, rtol=0, atol=0)


def test_whisper_learns_under_trainer_from_the_processors_loss(examples, monkeypatch):
    monkeypatch.chdir(examples)
    rows = [json.loads(line) for line in Path("corpus/data.list").read_text().splitlines()[:2]]
    rows[1]["txt"] = "A longer text, so that the first row's labels are padded."
    Path("two.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    launch.python("finetune_whisper.py", "two.jsonl", "two.jsonl", "--steps", 4, "--max-length", 12)
    state = json.loads(Path("whisper-finetuned/checkpoint-4/trainer_state.json").read_text())
    losses = [log["loss"] for log in state["log_history"] if "loss" in log]
    (evaluated,) = [log for log in state["log_history"] if "eval_loss" in log]

    name = "openai/whisper-tiny"
    processor = transformers.WhisperProcessor.from_pretrained(
        name, language="en", task="transcribe"
    )
    model = transformers.WhisperForConditionalGeneration.from_pretrained(name)
    audio = [soundfile.read(row["wav"], dtype="float32")[0] for row in rows]
    features = processor(audio, sampling_rate=16000, return_tensors="pt").input_features
    text = processor.tokenizer([row["txt"] for row in rows], padding=True, return_tensors="pt")
    labels = text.input_ids.masked_fill(text.attention_mask == 0, -100)[:, 1:]
    with torch.no_grad():
        want = model(features, labels=labels).loss.item()

    print(f"\nlosses {losses}; the processor's {want}; then {evaluated}")
    assert len(losses) == 4
    assert losses[0] == pytest.approx(want, rel=1e-4)
    assert evaluated["eval_loss"] < losses[-1] < losses[0]

    tuned = type(model).from_pretrained("whisper-finetuned/checkpoint-4")
    assert (tuned.generation_config.language, tuned.generation_config.task) == ("en", "transcribe")
    generated = tuned.generate(features, language="en", max_length=12)
    heard = processor.batch_decode(generated, skip_special_tokens=True)
    said = [row["txt"].split() for row in rows]
    errors = sum(map(torchaudio.functional.edit_distance, said, map(str.split, heard)))
    assert evaluated["eval_wer"] == errors / sum(map(len, said))


@pytest.fixture
def speech(tmp_path):
    """Writes a list of the English recordings, and returns its rows."""
    if not SPEECH.is_dir():
        pytest.skip(f"{SPEECH} is absent")
    texts = (line.split(maxsplit=1) for line in (SPEECH / "text").read_text().splitlines())
    rows = [
        {"key": key, "wav": str(next(SPEECH.glob(f"{key}.*"))), "txt": text.upper()}
        for key, text in texts
        if text.isascii()
    ]
    (tmp_path / "data.list").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return rows


def test_wav2vec2_scores_as_through_its_processor(speech, tmp_path):
    processor = transformers.Wav2Vec2Processor.from_pretrained(WAV2VEC2)
    model = transformers.Wav2Vec2ForCTC.from_pretrained(WAV2VEC2).eval()

    def errors_and_words(rows):
        said = [text.split() for _, text, _ in rows]
        heard = [processor.decode(logits.argmax(-1)).split() for *_, logits in rows]
        return sum(map(torchaudio.functional.edit_distance, said, heard)), sum(map(len, said))

    def largest_difference(rows):
        return max((logits - theirs[key]).abs().max().item() for key, _, logits in rows)

    theirs = {}
    for row in speech:
        audio, rate = soundfile.read(row["wav"], dtype="float32")
        audio = torchaudio.functional.resample(torch.from_numpy(audio), rate, 16000).numpy()
        with torch.no_grad():
            inputs = processor(audio, sampling_rate=16000, return_tensors="pt")
            theirs[row["key"]] = model(**inputs).logits[0]
    errors, words = errors_and_words([(r["key"], r["txt"], theirs[r["key"]]) for r in speech])
    print(f"\nthe processor: {errors} errors in {words} words")
    assert 0 < errors < words / 10

    stages = [{"resample": {"rate": 16000}}, {"standardize": {}}]
    fields = [{"name": "audio"}, {"name": "audio_lengths", "from": "audio", "take": "length"}]
    job = {"data": str(tmp_path / "data.list"), "mode": "test", "stages": stages}
    job |= {"batch": {"size": 2, "last": "fill"}, "collate": [*fields, {"name": "text"}]}
    script, out = Path(__file__).with_name("score_wav2vec2.py"), tmp_path / "rows.pt"
    for ranks in (1, 3):
        launch.torchrun(script, write_job(tmp_path, **job), out, ranks=ranks)
        ours = torch.load(out)
        scored, difference = errors_and_words(ours["rows"]), largest_difference(ours["rows"])
        print(f"{ranks} ranks: {scored}, {ours['filler']} filler rows, logits within {difference}")
        assert scored == (errors, words)
        assert difference < 0.02
        assert (ours["filler"] > 0) == (ranks == 3)

    # The comparison notices a missing stage.
    with speechfeed.Loader(job | {"stages": stages[:1]}, tensors="torch") as loader:
        batch = next(iter(loader))
    raw = list(zip(batch["keys"], batch["text"], row_logits(model, batch), strict=True))
    print(f"without standardize: logits within {largest_difference(raw)}")
    assert largest_difference(raw) > 0.1


@pytest.mark.parametrize(("task", "share"), [("enhancement", 0.35), ("diarization", 0.5)])
def test_a_small_model_learns_a_task(examples, task, share):
    launch.python(examples / "make_task_data.py")
    losses = losses_in(launch.python(examples / f"tasks/train_{task}.py"))
    print(f"{task}: the loss goes from {losses[0]} to {losses[-1]}")
    assert losses[-1] < share * losses[0]
