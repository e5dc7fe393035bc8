"""Reads manifests that the real tools wrote, and compares with what they were given."""

import io
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile

from conftest import dump, run_cli, voice, write_job, write_wav

CLIPS = {f"utt{i}": voice(0.3 + 0.1 * i, seed=i) for i in range(5)}
TEXTS = {key: f"tëxt of {key}" for key in CLIPS}


def flac_bytes(samples):
    buffer = io.BytesIO()
    soundfile.write(buffer, samples, 16000, format="FLAC")
    return buffer.getvalue()


def rows_of(folder, data, value="audio", **job):
    """Returns each row's value and strings, by key."""
    fields = [{"name": value}, {"name": "text"}, *job.pop("more", [])]
    path = write_job(folder, data=data, mode="test", batch={"size": 1}, collate=fields, **job)
    return {
        batch["keys"][0]: {field["name"]: batch[field["name"]][0] for field in fields}
        for batch in dump(path, folder / "out")
    }


def assert_clips(rows):
    assert rows.keys() == CLIPS.keys()
    for key, samples in CLIPS.items():
        np.testing.assert_array_equal(rows[key]["audio"] * 32768, samples)
        assert rows[key]["text"] == TEXTS[key]


@pytest.fixture
def cuts(tmp_path):
    """Cuts of both channels of a long recording, at times that are not whole samples."""
    import lhotse

    stereo = np.stack([voice(4, seed=1), voice(4, seed=2)], axis=1)
    recording = lhotse.Recording.from_file(write_wav(tmp_path / "long.wav", stereo))
    made = []
    for i in range(6):
        said = lhotse.SupervisionSegment(
            f"s{i}", recording.id, 0, 0.4, i % 2, text=f"wörd {i}", language="de"
        )
        made.append(
            lhotse.MonoCut(f"c{i}", 0.50004 * i, 0.43219, i % 2, [said], recording=recording)
        )
    return lhotse.CutSet.from_cuts(made)


def assert_cuts(rows, cuts):
    assert rows.keys() == set(cuts.ids)
    for cut in cuts:
        np.testing.assert_array_equal(rows[cut.id]["audio"], cut.load_audio()[0])
        assert rows[cut.id]["text"] == cut.supervisions[0].text


def test_lhotse_cuts(tmp_path, cuts):
    cuts.to_file(tmp_path / "cuts.jsonl.gz")
    data = {"path": "cuts.jsonl.gz", "keep": ["language"]}
    rows = rows_of(tmp_path, data, more=[{"name": "language"}])
    assert_cuts(rows, cuts)
    assert rows["c0"]["language"] == "de"


@pytest.mark.parametrize(("audio", "shard_size"), [("flac", 4), ("original", None)])
def test_lhotse_shar(tmp_path, cuts, audio, shard_size):
    (tmp_path / "shar").mkdir()
    cuts.to_shar(tmp_path / "shar", fields={"recording": audio}, shard_size=shard_size)
    assert_cuts(rows_of(tmp_path, "shar"), cuts)


def test_webdataset(tmp_path):
    import webdataset

    with webdataset.ShardWriter(str(tmp_path / "s-%03d.tar"), maxcount=2, verbose=0) as sink:
        for key, samples in CLIPS.items():
            about = {"text": TEXTS[key], "snr": 2.5}
            sink.write({"__key__": key, "flac": flac_bytes(samples), "json": about, "cls": 7})
    data = {"path": "s-{000..002}.tar", "keep": ["snr", "cls"]}
    rows = rows_of(tmp_path, data, more=[{"name": "snr"}, {"name": "cls"}])
    assert_clips(rows)
    assert (rows["utt0"]["snr"], rows["utt0"]["cls"]) == ("2.5", "7")


@pytest.mark.parametrize("compression", [None, "snappy"])
def test_hugging_face_parquet(tmp_path, monkeypatch, compression):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    import datasets
    import pyarrow.parquet

    columns = {
        "id": list(CLIPS),
        "audio": [{"bytes": flac_bytes(clip), "path": "x.flac"} for clip in CLIPS.values()],
        "file": ["elsewhere.flac"] * 5,
        "text": list(TEXTS.values()),
        "words": [["a", "b"]] * 5,
        "speaker_id": [19] * 5,
    }
    table = datasets.Dataset.from_dict(columns).cast_column("audio", datasets.Audio(decode=False))
    path = tmp_path / "data" / "train-00000-of-00001.parquet"
    path.parent.mkdir()
    table.to_parquet(path, batch_size=2)
    if compression:  # As earlier releases wrote it.
        pyarrow.parquet.write_table(pyarrow.parquet.read_table(path), path, row_group_size=2)
    rows = rows_of(tmp_path, "data", more=[{"name": "speaker"}])
    assert_clips(rows)
    assert rows["utt0"]["speaker"] == "19"
    warnings = json.loads(run_cli("plan", tmp_path / "job.yaml", "--json").stdout)["warnings"]
    assert ("unpacked once" in str(warnings)) == bool(compression)

    # A second scan remembers the row groups, but must still unpack what has been deleted.
    if compression:
        shutil.rmtree(Path(os.environ["XDG_CACHE_HOME"], "speechfeed", "unpacked"))
    assert "5 utterances indexed" in run_cli("index", tmp_path / "job.yaml").stdout
    assert_clips(rows_of(tmp_path, "data"))

    table.to_parquet(tmp_path / "data" / "test-00000-of-00001.parquet")
    assert "more than one split" in run_cli("plan", tmp_path / "job.yaml").stderr


@pytest.fixture
def kaldi_folder(tmp_path):
    (tmp_path / "train").mkdir()
    lines = (f"{key} {text}\n" for key, text in TEXTS.items())
    (tmp_path / "train" / "text").write_text("".join(lines), encoding="utf-8")
    return tmp_path / "train"


@pytest.mark.parametrize("flac", [False, True])
def test_kaldi_audio_archive(tmp_path, kaldi_folder, flac):
    import kaldiio

    audio = {key: (16000, samples) for key, samples in CLIPS.items()}
    how = {"write_function": "soundfile", "write_kwargs": {"format": "flac"}} if flac else {}
    kaldiio.save_ark(str(tmp_path / "wav.ark"), audio, scp=str(kaldi_folder / "wav.scp"), **how)
    assert_clips(rows_of(tmp_path, "train"))


def test_kaldi_features(tmp_path, kaldi_folder):
    import kaldiio

    matrices = {key: samples.reshape(-1, 40).astype(np.float32) for key, samples in CLIPS.items()}
    scp = str(kaldi_folder / "feats.scp")
    kaldiio.save_ark(str(tmp_path / "feats.ark"), matrices, scp=scp, compression_method=2)
    rows = rows_of(tmp_path, "train", "features")
    for key, want in kaldiio.load_scp(scp).items():
        np.testing.assert_array_equal(rows[key]["features"], want)


def test_kaldi_segments_from_lhotse(tmp_path):
    import lhotse

    recording = lhotse.Recording.from_file(write_wav(tmp_path / "long.wav", voice(3)))
    said = [
        lhotse.SupervisionSegment(f"s{i}", "long", 0.5 * i, 0.75, text=f"wörd {i}", speaker="a")
        for i in range(4)
    ]
    manifests = lhotse.RecordingSet([recording]), lhotse.SupervisionSet(said)
    lhotse.kaldi.export_to_kaldi(*manifests, tmp_path / "train")
    cuts = lhotse.CutSet.from_manifests(*manifests)
    cuts = cuts.trim_to_supervisions(keep_overlapping=False).to_eager()
    assert_cuts(rows_of(tmp_path, "train"), cuts)
