"""A small model trains on icefall's batches, which are loaded as docs/lhotse.md says.

Its loop uses of the loaders and their batches what icefall's `train.py` and `decode.py` do.
"""

import argparse
import copy
import itertools
import json
import re
import shutil
from pathlib import Path

import pytest
import torch
import torchaudio

import launch
from conftest import BINARY, ROOT
from lhotse_data import cut_of, write_icefall_data
from speechfeed.icefall import DataLoader

LETTERS = "-aeiou"
EPOCHS = 30
ARGS = argparse.Namespace(
    manifest_dir=Path("data/fbank"),
    exp_dir=Path("exp"),
    max_duration=12,
    min_utt_duration=0.5,
    spec_aug_time_warp_factor=20,
    num_workers=2,
    seed=42,
)


@pytest.fixture(autouse=True)
def _prepared(monkeypatch, tmp_path):
    monkeypatch.setenv("SPEECHFEED_BIN", str(BINARY))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    torch.set_num_threads(1)
    launch.python(shutil.copy(ROOT / "examples/make_corpus.py", tmp_path))
    rows = map(json.loads, Path("corpus/data.list").read_text().splitlines())
    cuts = [cut_of(row["wav"], row["txt"]) for row in rows]
    write_icefall_data(ARGS.manifest_dir, cuts[8:], cuts[:8])


def follow_the_page(sampler_state_dict=None):
    """Runs the page's Python, and returns its variables."""
    page = {"args": ARGS, "sampler_state_dict": sampler_state_dict}
    for code in re.findall(r"```python\n(.*?)```", (ROOT / "docs/lhotse.md").read_text(), re.S):
        exec(code, page)
    return page


class Model(torch.nn.Sequential):
    def __init__(self):
        super().__init__(
            torch.nn.BatchNorm1d(80),
            torch.nn.Conv1d(80, 64, 8, stride=4, padding=4),
            torch.nn.ReLU(),
            torch.nn.Conv1d(64, 64, 5, padding=2),
            torch.nn.ReLU(),
            torch.nn.Conv1d(64, len(LETTERS), 3, padding=1),
        )

    def forward(self, batch):
        inputs, frames = batch["inputs"], batch["supervisions"]["num_frames"]
        assert inputs.size(1) == frames.max()
        return super().forward(inputs.mT).permute(2, 0, 1).log_softmax(2), frames // 4


def compute_loss(model, batch):
    scores, frames = model(batch)
    texts = batch["supervisions"]["text"]
    labels = torch.tensor([LETTERS.index(letter) for text in texts for letter in text])
    return torch.nn.functional.ctc_loss(scores, labels, frames, torch.tensor([*map(len, texts)]))


def train(checkpoint=None):
    """Returns the model, each epoch's validation loss, and a checkpoint from within an epoch."""
    torch.manual_seed(ARGS.seed)
    model = Model()
    optimizer, first_epoch, losses = torch.optim.Adam(model.parameters(), 3e-3), 1, []
    if checkpoint:
        model.load_state_dict(checkpoint["model"])
        optimizer.load_state_dict(checkpoint["optimizer"])
        first_epoch = checkpoint["epoch"]
    page = follow_the_page(checkpoint and checkpoint["sampler"])
    with page["train_dl"] as train_dl, page["valid_dl"] as valid_dl:
        for epoch in range(first_epoch, EPOCHS + 1):
            train_dl.sampler.set_epoch(epoch - 1)
            model.train()
            for batch_idx, batch in enumerate(train_dl):
                optimizer.zero_grad()
                compute_loss(model, batch).backward()
                optimizer.step()
                if (epoch, batch_idx) == (EPOCHS - 2, 3) and not checkpoint:
                    parts = {"model": model, "optimizer": optimizer, "sampler": train_dl.sampler}
                    checkpoint = {k: copy.deepcopy(part.state_dict()) for k, part in parts.items()}
                    checkpoint["epoch"] = epoch
            model.eval()
            with torch.no_grad():
                losses.append(sum(compute_loss(model, batch).item() for batch in valid_dl))
    return model, losses, checkpoint


def test_a_model_learns_and_resumes_exactly():
    model, losses, checkpoint = train()
    assert losses[-1] < losses[0] / 3
    resumed, *_ = train(checkpoint)
    torch.testing.assert_close(resumed.state_dict(), model.state_dict(), rtol=0, atol=0)

    results = {}
    with DataLoader(ARGS.manifest_dir / "cuts_dev.jsonl.gz", ARGS, "test") as test_dl:
        for batch in test_dl:
            (scores, frames), supervisions = model(batch), batch["supervisions"]
            for row, cut in enumerate(supervisions["cut"]):
                best = scores[: frames[row], row].argmax(1).tolist()
                heard = "".join(LETTERS[i] for i, _ in itertools.groupby(best) if i)
                results[cut.id] = heard, supervisions["text"][row]
    errors = sum(torchaudio.functional.edit_distance(*pair) for pair in results.values())
    rate = errors / sum(len(text) for _, text in results.values())
    print(f"validation loss {losses[0]:.2f} to {losses[-1]:.2f}, {rate:.1%} of letters wrong")
    assert len(results) == 8
    assert rate < 0.25
