"""The recipe nemo-asr beside Lhotse's multiplexer, in the whole system, and under its adapter."""

import collections
import io
import json
from itertools import islice

import lhotse
import lightning.pytorch as pl
import numpy as np
import pytest
import sentencepiece
import torch
from lhotse.testing.dummies import dummy_cut

import speechfeed
from conftest import ROOT, assert_same_batches, dump, voice, write_job, write_wav
from pool import running_pool
from speechfeed.nemo import DataModule

CASES = sorted((ROOT.parent / "shared/tasks/toolkits").glob("nemo-*/job.yaml"))
# The rows and the seconds of each. Shares of time would be far from those of rows.
SOURCES = {"a": (900, 0.01), "b": (100, 0.09), "c": (500, 0.03)}

pytestmark = pytest.mark.usefixtures("speechfeed_bin")


def write_manifest(folder, name, rows, seconds):
    """Lists segments of one file. Their keys start with `name`."""
    write_wav(folder / f"{name}.wav", voice(rows / 1000 + seconds))
    row = {"audio_filepath": f"{name}.wav", "duration": seconds, "text": "hello", "lang": "en"}
    lines = (json.dumps(row | {"offset": i / 1000}) + "\n" for i in range(rows))
    (folder / f"{name}.json").write_text("".join(lines))


def write_tokenizer(folder, name, text):
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([text]), model_writer=model, model_type="char", minloglevel=2
    )
    (folder / name).write_bytes(model.getvalue())
    return {"type": "bpe", "model_path": name}


def entry(name, **keys):
    return {"type": "nemo", "manifest_filepath": f"{name}.json", **keys}


def endless(name):
    return lhotse.CutSet([dummy_cut(0).with_id(name)]).repeat(preserve_id=True)


def mux(seed, *sources, weights=None):
    return lhotse.CutSet.mux(*sources, weights=weights, seed=seed)


MIXES = {
    "a list of paths": (
        {"manifest_filepath": [["a.json", 0.2], ["b.json", 0.5], ["c.json", 0.3]]},
        lambda a, b, c: mux(1, a, b, c, weights=[0.2, 0.5, 0.3]),
    ),
    "no weights": ({"input_cfg": [*map(entry, "abc")]}, lambda a, b, c: mux(2, a, b, c)),
    "groups": (
        {
            "input_cfg": [
                {
                    "type": "group",
                    "weight": 9,
                    "input_cfg": [entry("a", weight=1), entry("b", weight=4)],
                },
                entry("c", weight=1),
            ],
            "reweight_temperature": [0.5, 1],
        },
        lambda a, b, c: mux(3, mux(4, a, b, weights=[1, 4]), c, weights=[3, 1]),
    ),
}


@pytest.mark.parametrize("mix", MIXES)
def test_weights_give_the_shares_of_lhotses_multiplexer(mix, tmp_path):
    sources, multiplexer = MIXES[mix]
    for name, shape in SOURCES.items():
        write_manifest(tmp_path, name, *shape)
    config = {"train_ds": sources | {"batch_size": 50, "shuffle": True}}
    with speechfeed.Loader(write_job(tmp_path, recipe="nemo-asr", config=config)) as loader:
        ours = [key[0] for batch in loader for key in batch["keys"]]
    assert len(ours) == sum(rows for rows, _ in SOURCES.values())

    draws = 10_000
    cuts = islice(multiplexer(*map(endless, SOURCES)), draws)
    theirs = collections.Counter(cut.id for cut in cuts)
    # A whole epoch has exact shares, and a part of one strays no more than independent draws do.
    for rows, variance in ((ours, 1 / draws), (ours[:500], 1 / draws + 1 / 500)):
        for name in SOURCES:
            share = theirs[name] / draws
            deviation = np.sqrt(share * (1 - share) * variance)
            assert rows.count(name) / len(rows) == pytest.approx(share, abs=3.5 * deviation), name


def test_a_pool_gives_the_bytes_of_dump(tmp_path):
    for name, (_, seconds) in SOURCES.items():
        write_manifest(tmp_path, name, 8, 10 * seconds)
    section = MIXES["groups"][0] | {"shuffle": True, "perturb_speed": True, "max_duration": 0.95}
    section |= {"bucket_duration_bins": [[0.3, 9], [1, 9]], "bucket_batch_size": [4, 2]}
    section |= {"sample_rate": 8000, "noise_path": "c.json"}
    langs = {"en": write_tokenizer(tmp_path, "en.model", "hello")}
    config = {"train_ds": section, "tokenizer": {"type": "agg", "langs": langs}}
    job, got = write_job(tmp_path, recipe="nemo-asr", config=config), []
    with running_pool(tmp_path) as pool:
        for rank in range(2):
            with speechfeed.Loader(job, rank=rank, world_size=2, socket=pool.socket) as loader:
                got += loader
    assert_same_batches(got, dump(job, tmp_path / "dump", "--world-size", 2))


@pytest.mark.parametrize("job", CASES, ids=lambda job: job.parent.name)
def test_the_loader_gives_the_bytes_of_dump_for_the_reference_cases(job, tmp_path):
    with speechfeed.Loader(job) as loader:
        assert_same_batches(list(loader), dump(job, tmp_path))


def test_a_dict_keeps_the_order_of_its_tokenizers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_manifest(tmp_path, "a", 1, 0.1)
    langs = {name: write_tokenizer(tmp_path, name, "hello") for name in ("en", "de")}
    section = {"manifest_filepath": "a.json", "batch_size": 1}
    config = {"train_ds": section, "tokenizer": {"type": "agg", "langs": langs}}
    native = {"data": {"path": "a.json", "keep": "lang"}, "batch": {"size": 1}}
    native["text"] = {"tokenizers": {"en": "en", "de": "de"}, "language_from": "lang"}
    first = sentencepiece.SentencePieceProcessor("en").encode("hello")
    for job in ({"recipe": "nemo-asr", "config": config}, native):
        with speechfeed.Loader(job) as loader:
            assert next(iter(loader))["tokens"].tolist() == [first]


class Model(pl.LightningModule):
    """Takes its batches as NeMo's models do, and notes their rows and gradients."""

    def __init__(self):
        super().__init__()
        self.cfg, self.weight = {}, torch.nn.Parameter(torch.ones(()))
        self.rows, self.gradients = [], []

    def training_step(self, batch):
        audio, audio_lengths, tokens, token_lengths = batch
        assert audio.shape == (len(audio_lengths), audio_lengths.max())
        assert tokens.shape == (len(audio), token_lengths.max())
        self.rows.append(len(audio))
        return self.weight * len(audio)

    test_step = training_step

    def on_after_backward(self):
        self.gradients.append(self.weight.grad.item())

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters())


def test_the_model_learns_only_from_valid_rows(tmp_path):
    write_manifest(tmp_path, "a", 5, 0.1)
    write_manifest(tmp_path, "b", 3, 0.1)
    config = {"train_ds": {"manifest_filepath": "a.json", "batch_size": 2}}
    config["test_ds"] = {"manifest_filepath": "b.json", "batch_size": 9}
    config["tokenizer"] = write_tokenizer(tmp_path, "en.model", "hello")
    job = write_job(tmp_path, recipe="nemo-asr", config=config, skip=["a@0.002", "a@0.004"])
    model = Model()
    trainer = pl.Trainer(max_epochs=1, accelerator="cpu", barebones=True)
    trainer.fit(model, DataModule(job))
    assert (model.rows, model.gradients) == ([2, 1, 1], [2, 1, 0])
    trainer.test(model, DataModule(test=write_job(tmp_path, recipe="nemo-asr", config=config)))
    assert model.rows[3:] == [3]
