"""Holds the features to torchaudio's, on audio that the tests make."""

import numpy as np
import pytest
import soundfile
import torch
import torchaudio
from torchaudio.compliance import kaldi

from conftest import dump, voice, write_job


def features_of(folder, stages):
    job = write_job(folder, data="audio", stages=stages, batch={"size": 1})
    (batch,) = dump(job, folder / "out")
    return batch["features"][0]


def save(folder, samples, rate, name="a.flac", subtype="PCM_16"):
    (folder / "audio").mkdir(parents=True)
    soundfile.write(folder / "audio" / name, samples / 32768, rate, subtype)
    return torch.from_numpy(samples.astype(np.float32))[None]


def assert_close(got, want):
    assert got.shape == want.shape
    error = np.abs(got - want.numpy())
    assert error.max() < 0.012
    assert error.mean() < 5e-5


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({"bins": 80}, {"num_mel_bins": 80}),
        ({"bins": 23, "window": "hamming"}, {"window_type": "hamming"}),
        ({"bins": 23, "snip_edges": False}, {"snip_edges": False}),
        ({"bins": 23, "use_energy": True}, {"use_energy": True}),
        (
            {"bins": 23, "frame_length": 50, "frame_shift": 12.5},
            {"frame_length": 50, "frame_shift": 12.5},
        ),
    ],
)
def test_fbank(tmp_path, ours, theirs):
    wave = save(tmp_path, voice(1.37), 16000)
    assert_close(features_of(tmp_path, [{"fbank": ours}]), kaldi.fbank(wave, **theirs))


@pytest.mark.parametrize("rate", [22050, 44100, 48000])
def test_fbank_after_resampling(tmp_path, rate):
    wave = torchaudio.transforms.Resample(rate, 16000)(save(tmp_path, voice(0.9, rate), rate))
    got = features_of(tmp_path, [{"resample": {"rate": 16000}}, {"fbank": {"bins": 80}}])
    assert_close(got, kaldi.fbank(wave, num_mel_bins=80))


def test_dither_has_torchaudios_level_in_every_bin(tmp_path):
    silence = save(tmp_path, np.zeros(60 * 16000), 16000)
    got = features_of(tmp_path, [{"fbank": {"bins": 23, "dither": 1}}])
    torch.manual_seed(0)
    want = kaldi.fbank(silence, dither=1.0).numpy()
    np.testing.assert_allclose(got.mean(0), want.mean(0), atol=0.06)
    np.testing.assert_allclose(got.std(0), want.std(0), rtol=0.08)


@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24", "FLOAT"])
def test_every_sample_format_gives_both_scalings(tmp_path, subtype):
    wave = save(tmp_path, voice(1), 16000, "a.wav", subtype)
    whole = features_of(tmp_path, [{"fbank": {"bins": 80}}])
    assert_close(whole, kaldi.fbank(wave, num_mel_bins=80))
    unit = features_of(tmp_path, [{"fbank": {"bins": 80, "scale": 1}}])
    above_floor = unit > -15.9
    assert above_floor.mean() > 0.9
    np.testing.assert_allclose((whole - unit)[above_floor], 20.794, atol=1e-3)
