"""The example of a speech LLM, cut to two layers. Downloads whisper-tiny and SmolLM2-135M."""

import re
import shutil

import pytest
from huggingface_hub.constants import HF_HOME

import launch
from conftest import BINARY, ROOT


def test_the_loss_falls_and_is_the_same_in_packs_as_one_by_one(tmp_path, monkeypatch):
    monkeypatch.setenv("SPEECHFEED_BIN", str(BINARY))
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "python"))
    monkeypatch.setenv("HF_HOME", HF_HOME)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    launch.python(shutil.copy(ROOT / "examples/make_corpus.py", tmp_path))
    lines = (tmp_path / "corpus/data.list").read_text().splitlines(keepends=True)
    (tmp_path / "train.jsonl").write_text("".join(lines[:34]))
    (tmp_path / "dev.jsonl").write_text("".join(lines[34:]))

    small = ("--layers", 2, "--max-seconds", 2, "--pack", 128, "--rows", 2, "--steps", 12)
    printed = launch.python(
        ROOT / "examples/train_speech_llm.py", "train.jsonl", "dev.jsonl", *small
    )
    before, packed, one_by_one = map(float, re.findall(r": loss (\S+)", printed))
    print(f"loss {before} before, then {packed} in packs and {one_by_one} one by one")
    assert packed == pytest.approx(one_by_one, rel=1e-5)
    assert packed < 0.9 * before
    assert (tmp_path / "speech-llm/projector.pt").exists()
