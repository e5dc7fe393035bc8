"""The PaddleSpeech recipes against Pillow, h5py, kaldiio, NumPy and SentencePiece."""

import io
import json
import tarfile

import numpy as np
import pytest

from conftest import dump, run_cli, voice, write_job, write_wav


def batch_job(folder, inputs, mode="test", **config):
    """Writes a job over utterances 0, 1, ..., each given as (length, filetype, feat)."""
    lines = [
        {
            "utt": str(i),
            "input": [{"name": "input1", "shape": [length, 3], "filetype": kind, "feat": feat}],
            "output": [{"name": "target1", "shape": [1, 9], "tokenid": "7"}],
        }
        for i, (length, kind, feat) in enumerate(inputs)
    ]
    (folder / "manifest").write_text("\n".join(map(json.dumps, lines)))
    return write_job(folder, recipe="paddlespeech-batch", data="manifest", mode=mode, config=config)


@pytest.mark.parametrize(("frames", "most"), [(11, 5), (60, 5), (41, 14)])
def test_time_warp_is_pillows_bicubic_resize(tmp_path, frames, most):
    from PIL import Image

    def resize(part, length):
        return np.asarray(Image.fromarray(part).resize((3, length), Image.Resampling.BICUBIC))

    x = np.random.default_rng(0).standard_normal((frames, 3)).astype(np.float32)
    np.save(tmp_path / "x.npy", x)
    process = {"process": [{"type": "time_warp", "max_time_warp": most}]}
    inputs = [(frames, "npy", "x.npy")] * 50
    job = batch_job(tmp_path, inputs, "train", batch_size=50, preprocess_config=process)
    warps = np.array(
        [
            np.concatenate([resize(x[:centre], to), resize(x[centre:], frames - to)])
            for centre in range(most, frames - most)
            for to in range(centre - most + 1, centre + most + 1)
        ]
    )
    (batch,) = dump(job, tmp_path / "out")
    distances = np.array([np.abs(warps - row).max(axis=(1, 2)) for row in batch["xs"]])
    assert distances.min(axis=1).max() < 1e-6
    assert len(set(distances.argmin(axis=1))) > 5


def test_every_container_gives_what_was_stored(tmp_path):
    import h5py
    import kaldiio

    rng = np.random.default_rng(1)
    stored = [rng.standard_normal((9 - i, 3)).astype(np.float32) for i in range(6)]
    np.save(tmp_path / "x.npy", np.asfortranarray(stored[0].astype(np.float64)))
    np.savez(tmp_path / "plain.npz", x=stored[1])
    np.savez_compressed(tmp_path / "small.npz", x=stored[2])
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file["speaker/x"] = stored[3]
    kaldiio.save_ark(str(tmp_path / "x.ark"), {"x": stored[4]}, scp=str(tmp_path / "x.scp"))
    kaldiio.save_mat(str(tmp_path / "x.mat"), stored[5])
    kinds = ["npy", "npz", "npz", "hdf5", "scp", "mat"]
    feats = ["x.npy", "plain.npz:x", "small.npz:x", "x.h5:speaker/x", "x.scp:x", "x.mat"]
    job = batch_job(tmp_path, zip(map(len, stored), kinds, feats, strict=True))
    for batch, want in zip(dump(job, tmp_path / "out"), stored, strict=True):
        np.testing.assert_array_equal(batch["xs"][0], want, strict=True)


def test_one_compressed_hdf5_dataset_is_refused_by_name(tmp_path):
    import h5py

    with h5py.File(tmp_path / "x.h5", "w") as file:
        file["a"] = np.ones((4, 3))
        file.create_dataset("b", data=np.ones((4, 3)), compression="gzip")
    done = run_cli("plan", batch_job(tmp_path, [(4, "hdf5", "x.h5:a"), (4, "hdf5", "x.h5:b")]))
    assert done.returncode != 0
    assert "manifest:2" in done.stderr
    assert "compression" in done.stderr


def test_spm_pieces_are_numbered_by_the_vocabulary(tmp_path):
    import sentencepiece

    text, model = "The Cat sat on the mat", io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([text, "a cat and a hat"] * 20),
        model_writer=model,
        vocab_size=30,
        model_type="bpe",
        minloglevel=2,
    )
    processor = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    pieces = processor.encode_as_pieces(text)
    vocabulary = ["<blank>", "<unk>", *sorted(set(pieces))[1:]]
    (tmp_path / "bpe.model").write_bytes(model.getvalue())
    (tmp_path / "vocab").write_text("\n".join(vocabulary), encoding="utf-8")
    stats = {"mean_stat": [0] * 80, "var_stat": [1] * 80, "frame_num": 1}
    (tmp_path / "stats").write_text(json.dumps(stats))
    (tmp_path / "a.txt").write_text(text)
    with tarfile.open(tmp_path / "shard.tar", "w") as shard:
        shard.add(tmp_path / "a.txt", "a.txt")
        shard.add(write_wav(tmp_path / "a.wav", voice(1)), "a.wav")
    (tmp_path / "data.list").write_text("shard.tar")
    config = {"unit_type": "spm", "spm_model_prefix": "bpe", "batch_size": 1}
    config |= {"vocab_filepath": "vocab", "cmvn_file": "stats"}
    job = write_job(tmp_path, recipe="paddlespeech-stream", data="data.list", config=config)
    (batch,) = dump(job, tmp_path / "out")
    assert batch["ys"].tolist() == [[vocabulary.index(p) if p in vocabulary else 1 for p in pieces]]
