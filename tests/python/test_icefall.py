"""The recipe icefall and its adapter, on data that Lhotse has prepared."""

import argparse
import io

import lhotse
import numpy as np
import pytest
import sentencepiece
import torch
from lhotse.dataset import K2SpeechRecognitionDataset
from lhotse.utils import fastcopy

import speechfeed
from conftest import assert_same_batches, dump, voice, write_job, write_wav
from lhotse_data import cut_of, write_icefall_data
from speechfeed.icefall import DataLoader

pytestmark = pytest.mark.usefixtures("speechfeed_bin")

SECONDS = [0.95, 1, 1.2, 1.203, 1.5, 1.9, 2.4]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, model = tmp_path_factory.mktemp("icefall"), io.BytesIO()
    cuts = [
        cut_of(write_wav(folder / f"u{i}.wav", voice(seconds, seed=i)), "AB"[i % 2] * (i + 1))
        for i, seconds in enumerate(SECONDS)
    ]
    write_icefall_data(folder, cuts, cuts)
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(["A B"]), model_writer=model, model_type="char", vocab_size=6
    )
    (folder / "bpe.model").write_bytes(model.getvalue())
    return folder


def job_of(folder, data="cuts_train.jsonl.gz", mode="train", **config):
    config = {"max_duration": 6, "manifest_dir": ".", "bpe_model": "bpe.model"} | config
    return write_job(folder, recipe="icefall", data=str(data), mode=mode, config=config)


@pytest.mark.parametrize("on_the_fly", [False, True])
def test_the_whole_system_gives_the_bytes_of_dump(folder, on_the_fly, tmp_path):
    job, got = job_of(folder, on_the_fly_feats=on_the_fly), []
    for rank in range(2):
        with speechfeed.Loader(job, rank=rank, world_size=2) as loader:
            got += loader
    assert_same_batches(got, dump(job, tmp_path, "--world-size", 2))


@pytest.mark.parametrize("on_the_fly", [False, True])
def test_training_mixes_noise_into_some_rows_and_keeps_to_its_budget(folder, on_the_fly, tmp_path):
    def rows(**config):
        job = job_of(folder, on_the_fly_feats=on_the_fly, enable_spec_aug=False, **config)
        batches = dump(job, tmp_path / str(len(config)))
        for batch in batches:
            longest = max(durations[key] for key in batch["keys"])
            assert len(batch["keys"]) * longest <= 6
            assert list(batch["num_frames"]) == sorted(batch["num_frames"], reverse=True)
        return {key: row for b in batches for key, row in zip(b["keys"], b["inputs"], strict=True)}

    durations = {c.id: c.duration for c in lhotse.load_manifest(folder / "cuts_train.jsonl.gz")}
    noisy, clean = rows(), rows(enable_musan=False)
    assert clean.keys() == {key for key, seconds in durations.items() if seconds >= 1}
    assert 0.2 < np.mean([np.array_equal(noisy[key], clean[key]) for key in clean]) < 0.8


def test_cuts_that_icefall_cannot_train_on_are_left_out_and_counted(folder, tmp_path):
    cut = lhotse.load_manifest(folder / "cuts_dev.jsonl.gz")["u2"]
    said = cut.supervisions[0]
    # Its 120 frames allow 26 tokens, of which the first is the mark of a word's start.
    supervisions = {
        "fits": [fastcopy(said, text="A" * 25, start=0.019, duration=1.162)],
        "wordy": [fastcopy(said, text="A" * 26)],
        "none": [],
        "two": [said, said],
        "late": [fastcopy(said, start=0.021, duration=1.179)],
        "overhanging": [fastcopy(said, duration=1.203)],
    }
    cuts = [fastcopy(cut, id=key, supervisions=listed) for key, listed in supervisions.items()]
    lhotse.CutSet.from_cuts(cuts).to_file(tmp_path / "cuts.jsonl")
    for mode, kept in {"train": ["fits"], "valid": ["fits", "wordy"]}.items():
        with speechfeed.Loader(job_of(folder, tmp_path / "cuts.jsonl", mode)) as loader:
            assert [key for batch in loader for key in batch["keys"]] == kept
            assert sum(loader.account.left_out.values()) == len(cuts) - len(kept)


@pytest.mark.parametrize("config", [{"concatenate_cuts": True}, {"input_strategy": "AudioSamples"}])
def test_what_we_lack_is_refused_by_name(folder, config):
    with pytest.raises(speechfeed.JobError, match=f"{next(iter(config))}: .* not supported"):
        speechfeed.Loader(job_of(folder, **config))


def test_a_cut_that_fits_no_batch_is_told_in_seconds(folder):
    with pytest.raises(speechfeed.JobError, match=r"seconds alone is 2\.4, but a batch holds 2:"):
        speechfeed.Loader(job_of(folder, "cuts_dev.jsonl.gz", "valid", max_duration=2))


def arguments(folder):
    return argparse.Namespace(
        manifest_dir=folder, max_duration=4, num_workers=2, exp_dir=folder, layers=[2, 2], lm=None
    )


def test_the_adapter_gives_the_batch_of_lhotses_dataset(folder):
    path, keys = folder / "cuts_dev.jsonl.gz", []
    cuts, dataset = lhotse.load_manifest(path), K2SpeechRecognitionDataset(return_cuts=True)
    # With so many ranks, some get filler.
    for rank in range(5):
        with DataLoader(path, arguments(folder), "valid", rank=rank, world_size=5) as loader:
            for batch in (batch for batch in loader if batch["valid"][0]):
                want = dataset[cuts.subset(cut_ids=batch["keys"])]
                torch.testing.assert_close(batch["inputs"], want["inputs"], rtol=0, atol=0)
                ours, theirs = batch["supervisions"], want["supervisions"]
                assert ours.keys() == theirs.keys()
                assert ours.pop("text") == theirs.pop("text")
                assert [c.id for c in ours.pop("cut")] == [c.id for c in theirs.pop("cut")]
                torch.testing.assert_close(ours, theirs)
                keys += batch["keys"]
    assert sorted(keys) == sorted(cuts.ids)


def test_the_adapter_removes_the_row_that_stands_in_for_a_damaged_cut(folder, tmp_path):
    cuts = lhotse.load_manifest(folder / "cuts_dev.jsonl.gz").subset(cut_ids=["u1", "u2", "u6"])
    archive = bytearray((folder / "cuts_dev.lca").read_bytes())
    start, size = map(int, cuts["u6"].features.storage_key.split(","))
    archive[start + size - 200 : start + size] = bytes(200)
    (tmp_path / "damaged.lca").write_bytes(archive)
    cuts["u6"].features.storage_path = str(tmp_path / "damaged.lca")
    cuts.to_file(tmp_path / "cuts.jsonl")
    args = {"max_duration": 9, "enable_musan": False}
    with DataLoader(tmp_path / "cuts.jsonl", args) as loader:
        (batch,) = loader
    assert batch["supervisions"]["text"] == ["AAA", "BB"]
    assert batch["inputs"].shape == (2, 120, 80)
    assert list(loader.account.failed) == ["u6"]


def test_the_adapter_resumes_from_its_samplers_state(folder):
    cuts = [folder / "cuts_train.jsonl.gz"]
    with DataLoader(cuts, arguments(folder)) as loader:
        loader.sampler.set_epoch(3)
        seen = [(batch["inputs"], loader.sampler.state_dict()) for batch in loader]
        assert all("supervisions" in batch for batch in loader.worst_batches().values())
    with DataLoader(cuts, arguments(folder), sampler_state_dict=seen[1][1]) as loader:
        loader.sampler.set_epoch(3)
        torch.testing.assert_close([b["inputs"] for b in loader], [x for x, _ in seen[2:]])
