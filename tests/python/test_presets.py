"""Holds the presets to the code of the models and toolkits that they are named for."""

import kaldiio
import numpy as np
import pytest
import torch
import torchaudio
import yaml
from lhotse import Fbank
from lhotse.dataset import SpecAugment
from lhotse.utils import fix_random_seed
from torch.nn.functional import interpolate, pad
from transformers import SeamlessM4TFeatureExtractor

from conftest import assert_same_batches, dump, run_cli, voice, write_job, write_wav


def through(folder, samples, rate, stages, mode="valid"):
    write_wav(folder / "audio" / "a.wav", samples, rate)
    job = write_job(folder, data="audio", mode=mode, stages=stages, batch={"size": 1})
    [batch] = dump(job, folder / "out")
    return batch["features"][0]


def floats(samples):
    return torch.from_numpy(samples / 32768).float()


def assert_close(got, want, largest, mean):
    assert got.shape == want.shape
    error = np.abs(got - np.asarray(want))
    assert error.max() < largest
    assert error.mean() < mean


def slaney_filters(rate, n_fft, bins, high_freq):
    return torchaudio.functional.melscale_fbanks(
        n_fft // 2 + 1, 0, high_freq, bins, rate, "slaney", "slaney"
    )


@pytest.mark.parametrize(("n_fft", "hop", "bins"), [(1024, 256, 100), (1200, 300, 80)])
def test_vocos_is_torchaudios_mel(tmp_path, n_fft, hop, bins):
    samples = voice(0.8, 24000)
    mel = torchaudio.transforms.MelSpectrogram(24000, n_fft, hop_length=hop, n_mels=bins, power=1)
    options = {} if n_fft == 1024 else {"n_fft": n_fft, "hop_length": hop, "bins": bins}
    got = through(tmp_path, samples, 24000, [{"mel": {"preset": "vocos", **options}}])
    assert_close(got, mel(floats(samples)).clamp(min=1e-7).log().T, 5e-4, 1e-5)


@pytest.mark.parametrize(
    ("rate", "options"),
    [(22050, {}), (24000, {"bins": 100, "high_freq": 12000}), (16000, {"hop_length": 161})],
)
def test_hifigan_is_an_stft_of_mirrored_audio(tmp_path, rate, options):
    samples = voice(0.8, rate)
    # Where the audio is faint, the term under the root and the floor both count.
    samples[rate // 2 :] //= 6000
    hop, window = options.get("hop_length", 256), torch.hann_window(1024)
    padded = pad(floats(samples)[None], [(1024 - hop) // 2] * 2, "reflect")[0]
    spectrum = torch.stft(padded, 1024, hop, window=window, center=False, return_complex=True)
    filters = slaney_filters(rate, 1024, options.get("bins", 80), options.get("high_freq", 8000))
    want = ((spectrum.abs().square() + 1e-9).sqrt().T @ filters).clamp(min=1e-5).log()
    got = through(tmp_path, samples, rate, [{"mel": {"preset": "hifigan", **options}}])
    assert_close(got, want, 5e-4, 1e-5)


@pytest.mark.parametrize("seconds", [0.8, 0.0273])
def test_nemo_is_a_normalized_stft_of_emphasized_audio(tmp_path, seconds):
    samples = voice(seconds)
    emphasized = torchaudio.functional.preemphasis(floats(samples), 0.97)
    window = torch.hann_window(400, periodic=False)
    spectrum = torch.stft(
        emphasized, 512, 160, 400, window, pad_mode="constant", return_complex=True
    )
    power = spectrum.abs().square().T[: len(samples) // 160]
    logs = (power @ slaney_filters(16000, 512, 80, 8000) + 2**-24).log()
    got = through(tmp_path, samples, 16000, [{"mel": {"preset": "nemo"}}])
    assert_close(got, (logs - logs.mean(0)) / (logs.std(0) + 1e-5), 1e-3, 2e-5)


def test_fbank_is_lhotses(tmp_path):
    samples = voice(0.8137)
    got = through(tmp_path, samples, 16000, [{"fbank": {"preset": "lhotse"}}])
    assert_close(got, Fbank().extract(floats(samples), 16000), 5e-3, 5e-5)


def test_stacked_features_are_those_of_w2v_bert(tmp_path):
    samples = voice(0.63)
    want = SeamlessM4TFeatureExtractor()(floats(samples), sampling_rate=16000, return_tensors="np")
    stages = ["fbank", {"standardize": {"value": "features", "unbiased": True}}, "stack"]
    got = through(tmp_path, samples, 16000, stages)
    assert_close(got, want["input_features"][0][want["attention_mask"][0] == 1], 2e-3, 3e-5)


def test_explain_prints_a_presets_values_and_gives_the_same_batches(tmp_path):
    write_wav(tmp_path / "audio" / "a.wav", voice(2))
    stages = [{"mel": {"preset": "nemo", "bins": 64}}, {"spec_aug": {"preset": "lhotse"}}]
    job = write_job(tmp_path, data="audio", stages=stages, batch={"size": 1})
    explained = tmp_path / "explained.yaml"
    explained.write_text(run_cli("explain", job).stdout)
    mel, spec_aug = yaml.safe_load(explained.read_text())["stages"]
    assert mel["mel"].items() >= {"bins": 64, "n_fft": 512, "preemphasis": 0.97}.items()
    assert spec_aug["spec_aug"]["time_warp"] == 80
    assert_same_batches(dump(explained, tmp_path / "a"), dump(job, tmp_path / "b"))


def augmented(folder, features, draws, **options):
    """Returns that many draws of Lhotse's preset on stored features."""
    kaldiio.save_mat(str(folder / "x.mat"), features)
    (folder / "feats.scp").write_text("".join(f"{i} {folder}/x.mat:0\n" for i in range(draws)))
    stages = [{"spec_aug": {"preset": "lhotse", **options}}]
    job = write_job(folder, data=".", stages=stages, batch={"size": draws})
    [batch] = dump(job, folder / "out")
    return batch["features"]


def test_lhotses_warp_is_torchs_bicubic_resize(tmp_path):
    features = torch.randn(12, 20, generator=torch.Generator().manual_seed(0))

    def resized(frames, length):
        return interpolate(frames[None, None], (length, 20), mode="bicubic")[0, 0]

    moves = torch.stack(
        [
            torch.cat([resized(features[:at], to), resized(features[at:], 12 - to)])
            for at in range(5, 8)
            for to in range(at - 4, at + 5)
        ]
    ).numpy()
    got = augmented(tmp_path, features.numpy(), 300, time_warp=4, mask_probability=0)
    errors = np.abs(got[:, None] - moves).max((2, 3))
    assert errors.min(1).max() < 1e-5
    assert errors.min(0).max() < 1e-5


@pytest.mark.parametrize("frames", [120, 700])
def test_lhotses_draws_have_the_distributions_of_its_own_class(tmp_path, frames):
    draws, bins = 600, 32
    # The ramp shows where a frame came from, and no value of it is near the mean but for a mask's.
    ramp = np.arange(frames, dtype=np.float32)[:, None] + np.float32([0, 4000] * (bins // 2))
    ours = augmented(tmp_path, ramp, draws)
    fix_random_seed(0)
    segments = torch.tensor([[row, 0, frames] for row in range(draws)])
    theirs = SpecAugment()(torch.from_numpy(ramp).expand(draws, -1, -1), segments).numpy()

    def measures(rows):
        masked = (rows > 1500) & (rows < 3500)
        in_time, in_bins = masked.all(2), masked.all(1)
        shifts = np.where(masked, 0, rows - ramp)
        furthest = np.abs(shifts).reshape(draws, -1).argmax(1)
        return {
            "masked frames": in_time.sum(1),
            "first masked frame": in_time.argmax(1),
            "runs of frames": (np.diff(in_time.astype(int), prepend=0) > 0).sum(1),
            "masked bins": in_bins.sum(1),
            "first masked bin": in_bins.argmax(1),
            "moved frame": furthest // bins,
            "move": shifts.reshape(draws, -1)[range(draws), furthest].round(),
        }

    got, want = measures(ours), measures(theirs)
    for name in want:
        edges = np.union1d(got[name], want[name])
        below = [np.searchsorted(np.sort(side[name]), edges, "right") for side in (got, want)]
        # Equal distributions pass this bound of Kolmogorov and Smirnov 9,999 times in 10,000.
        assert np.abs(below[0] - below[1]).max() / draws < 2.23 * (2 / draws) ** 0.5, name
