"""Holds kept columns and Hugging Face's datasets to the tools that write them."""

import json

import datasets
import lhotse
import numpy as np
import pyarrow as pa
import pytest
import soundfile
from pyarrow import feather

from conftest import dump, run_cli, voice, write_job, write_wav


def one_batch(folder, data):
    job = write_job(folder, data=data, mode="test", batch={"size": 9, "sort": "none"})
    (batch,) = dump(job, folder / "out")
    return batch


def refusal(folder, data):
    done = run_cli("plan", write_job(folder, data=data, batch={"size": 1}))
    assert done.returncode != 0
    return done.stderr


def check_rows(batch, name, want):
    assert batch[f"{name}_lengths"].tolist() == [len(row) for row in want]
    for got, row in zip(batch[name], want, strict=True):
        np.testing.assert_array_equal(got[: len(row)], row)


@pytest.fixture
def dataset(tmp_path):
    def cell(name, seed):
        path = write_wav(tmp_path / f"{name}{seed}.wav", voice(0.1 * (1 + seed % 3), seed=seed))
        return {"bytes": path.read_bytes(), "path": path.name}

    columns = {
        "audio": [cell("noisy", seed) for seed in range(3)],
        "clean": [cell("clean", seed) for seed in range(3, 6)],
        "codes": [np.arange(2 * rows).reshape(rows, 2).tolist() for rows in (3, 1, 2)],
        "words": [[{"word": "a", "start": 0.5}], [], [{"word": "ü", "start": None}]],
    }
    return datasets.Dataset.from_dict(columns)


def check_dataset(folder, data, dataset):
    batch = one_batch(folder, data | {"keep": {"clean": "audio", "codes": "integers", "words": {}}})
    assert list(batch["keys"]) == ["noisy0", "noisy1", "noisy2"]
    for name in ("audio", "clean"):
        check_rows(batch, name, [soundfile.read(folder / row["path"])[0] for row in dataset[name]])
    check_rows(batch, "codes", list(dataset["codes"]))
    words = [[{"word": "a", "start": 0.5}], [], [{"word": "ü"}]]
    assert [json.loads(text) for text in batch["words"]] == words


def test_a_saved_dataset_of_several_splits_needs_one_named(tmp_path, dataset):
    splits = datasets.DatasetDict(train=dataset, test=dataset.select([0]))
    splits.save_to_disk(tmp_path / "saved", num_shards={"train": 2, "test": 1})
    check_dataset(tmp_path, {"path": "saved", "split": "train"}, dataset)
    assert "name one, as with split: train" in refusal(tmp_path, "saved")
    assert 'did you mean "test"' in refusal(tmp_path, {"path": "saved", "split": "tst"})


def test_a_parquet_file_gives_the_same_columns(tmp_path, dataset):
    dataset.to_parquet(tmp_path / "rows.parquet", batch_size=2)
    check_dataset(tmp_path, {"path": "rows.parquet"}, dataset)


def test_an_arrow_file_is_read_unless_it_is_compressed(tmp_path, dataset):
    table = pa.table(dataset.to_dict())
    feather.write_feather(table, tmp_path / "plain.arrow", compression="uncompressed", chunksize=2)
    check_dataset(tmp_path, {"path": "plain.arrow"}, dataset)
    feather.write_feather(table, tmp_path / "packed.arrow", compression="lz4")
    assert 'compression="uncompressed"' in refusal(tmp_path, "packed.arrow")


@pytest.mark.parametrize("writer", [lhotse.NumpyFilesWriter, lhotse.NumpyHdf5Writer])
def test_custom_fields_of_cuts_and_of_a_shar_are_lhotses(tmp_path, writer):
    def recording(name, seed):
        return lhotse.Recording.from_file(write_wav(tmp_path / f"{name}.wav", voice(2, seed=seed)))

    whole = recording("noisy", 0).to_cut()
    whole.clean = recording("clean", 1)
    with writer(tmp_path / "arrays") as arrays:
        frames = np.arange(300, dtype=np.float32).reshape(100, 3)
        whole.frames = arrays.store_array("frames", frames, frame_shift=0.02, temporal_dim=0)
        whole.emb = arrays.store_array("emb", np.arange(4, dtype=np.float32))
    spans = [(0, 0.5), (0.33, 0.77), (1.25, 0.75)]
    cuts = lhotse.CutSet([whole.truncate(offset=start, duration=length) for start, length in spans])
    cuts.to_file(tmp_path / "cuts.jsonl.gz")
    (tmp_path / "shar").mkdir()
    fields = {"recording": "wav", "clean": "wav", "frames": "numpy", "emb": "numpy"}
    cuts.to_shar(tmp_path / "shar", fields=fields)
    keep = {"clean": "audio", "frames": {"type": "floats", "rate": 50}, "emb": "floats"}
    for path in ("cuts.jsonl.gz", "shar"):
        batch = one_batch(tmp_path, {"path": path, "keep": keep})
        check_rows(batch, "clean", [cut.load_clean()[0] for cut in cuts])
        check_rows(batch, "frames", [cut.load_frames() for cut in cuts])
        check_rows(batch, "emb", [cut.load_emb() for cut in cuts])
