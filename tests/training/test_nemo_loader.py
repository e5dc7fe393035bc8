"""The recipe nemo-asr gives the rows that NeMo's own loader gives. `make test-nemo` runs it."""

import io
import json
import tarfile
from itertools import islice

import lhotse
import numpy as np
import pytest
import scipy.stats
import sentencepiece
from nemo.collections.asr.data.audio_to_text_lhotse import LhotseSpeechToTextBpeDataset
from nemo.collections.common.data.lhotse import get_lhotse_dataloader_from_config
from nemo.collections.common.tokenizers import SentencePieceTokenizer
from omegaconf import OmegaConf

import speechfeed
from conftest import BINARY, voice, write_wav

ROWS = 24
BINS = {"bucket_duration_bins": [[0.5, 6], [0.5, 12], [0.9, 20]], "bucket_batch_size": [3, 2, 1]}
PLAIN = {"manifest_filepath": "plain.json"}
SECTIONS = {
    "resampled": PLAIN | {"sample_rate": 22050},
    "bounded": PLAIN | {"min_duration": 0.3, "max_duration": 0.8, "min_tps": 9, "max_tps": 30},
    "a channel": {"manifest_filepath": "stereo.json", "channel_selector": 1},
    "a channel by field": {"manifest_filepath": "stereo.json", "channel_selector": "mic"},
    "strict bins": PLAIN | BINS,
    "lenient bins": PLAIN | BINS | {"bucketing_2d_strict_mode": False},
    "bins with bounds": PLAIN | BINS | {"max_tps": [15, 40, 20]},
    "tars": {"manifest_filepath": "tarred.json", "tarred_audio_filepaths": "audio_{0..1}.tar"},
    "a Shar": {"shar_path": "shar"},
    "speed": PLAIN | {"perturb_speed": True, "max_duration": 0.7},
}


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("corpus"), np.random.default_rng(0)
    rows, stereo, cuts = [], [], []
    for i in range(ROWS):
        samples = voice(rng.uniform(0.2, 1), seed=i)
        path = write_wav(folder / f"{i}.wav", samples)
        write_wav(folder / f"two{i}.wav", np.stack([samples, samples[::-1]], axis=1))
        # Each text is another, so it tells which row a loader has given.
        text = f"{i}" + "a" * rng.integers(1, 18)
        rows.append({"audio_filepath": path.name, "duration": len(samples) / 16000, "text": text})
        stereo.append(rows[-1] | {"audio_filepath": f"two{i}.wav", "mic": i % 2})
        cut = lhotse.Recording.from_file(path).to_cut()
        cut.supervisions = [lhotse.SupervisionSegment(cut.id, cut.id, 0, cut.duration, text=text)]
        cuts.append(cut)
        with tarfile.open(folder / f"audio_{i % 2}.tar", "a") as tar:
            tar.add(path, path.name)
    write_rows(folder / "plain.json", rows)
    write_rows(folder / "stereo.json", stereo)
    # A row without an offset is its whole member, unless its duration is much shorter.
    shorter = [row | {"duration": row["duration"] * 0.7} for row in rows]
    write_rows(folder / "tarred.json", [r | {"shard_id": i % 2} for i, r in enumerate(shorter)])
    (folder / "shar").mkdir()
    lhotse.CutSet(cuts).to_shar(folder / "shar", fields={"recording": "wav"}, shard_size=10)
    model, texts = io.BytesIO(), (row["text"] for row in rows)
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=texts, model_writer=model, model_type="char", minloglevel=2
    )
    (folder / "tokenizer.model").write_bytes(model.getvalue())
    return folder


@pytest.fixture(autouse=True)
def _environment(corpus, monkeypatch, tmp_path):
    monkeypatch.setenv("SPEECHFEED_BIN", str(BINARY))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.chdir(corpus)


def rows_of(batches):
    """Yields each row's tokens and number of samples, and its audio."""
    for batch in batches:
        for audio, samples, tokens, count in zip(*batch, strict=True):
            yield (tuple(tokens[:count].tolist()), int(samples)), np.array(audio[:samples].tolist())


def nemos_rows(section):
    config = OmegaConf.create({"batch_size": 4, "concurrent_bucketing": False} | section)
    tokenizer = SentencePieceTokenizer("tokenizer.model")
    dataset = LhotseSpeechToTextBpeDataset(tokenizer)
    loader = get_lhotse_dataloader_from_config(config, 0, 1, dataset, tokenizer)
    return rows_of(islice(loader, 3 * ROWS))  # Tars never end.


def our_rows(section, epochs=1):
    config = {"train_ds": {"batch_size": 4} | section, "tokenizer": {"type": "bpe", "dir": "."}}
    fields = ("audio", "audio_lengths", "tokens", "token_lengths")
    with speechfeed.Loader({"recipe": "nemo-asr", "config": config}) as loader:
        for _ in range(epochs):
            yield from rows_of([batch[field] for field in fields] for batch in loader)


@pytest.mark.parametrize("name", SECTIONS)
def test_the_rows_are_nemos(name):
    section = SECTIONS[name]
    # NeMo gives a row at each of its speeds, where an epoch draws one.
    ours = dict(our_rows(section, epochs=30 if "perturb_speed" in section else 1))
    theirs = dict(nemos_rows(section))
    assert ours.keys() == theirs.keys()
    assert len(ours) > ROWS / 4
    for row, audio in theirs.items():
        np.testing.assert_allclose(ours[row], audio, atol=2e-5)


def test_noise_is_drawn_as_nemo_draws_it(corpus):
    # The noise is a ramp, so the ratio of two of its samples tells where it was cut.
    write_wav(corpus / "ramp.wav", np.linspace(1000, 30000, 32000))
    write_rows(corpus / "noise.json", [{"audio_filepath": "ramp.wav", "duration": 2}])
    (corpus / "many.json").write_text((corpus / "plain.json").read_text() * 12)
    section = {"manifest_filepath": "many.json", "noise_path": "noise.json", "noise_snr": [5, 15]}
    section |= {"noise_mix_prob": 0.7, "seed": 0, "shard_seed": 0}
    clean = dict(our_rows(PLAIN))

    def draws(rows):
        noises = [(clean[row], audio - clean[row]) for row, audio in rows]
        assert len(noises) == 12 * ROWS
        noises = [(speech, noise) for speech, noise in noises if noise.any()]
        ratios = [10 * np.log10(np.sum(speech**2) / np.sum(noise**2)) for speech, noise in noises]
        return ratios, [noise[0] / noise[2000] for _, noise in noises]

    for ours, theirs in zip(draws(our_rows(section)), draws(nemos_rows(section)), strict=True):
        assert len(ours) == pytest.approx(len(theirs), abs=35)
        assert scipy.stats.ks_2samp(ours, theirs).pvalue > 0.001
