"""Writes peers.json: what torchaudio, torch, librosa and SoX make of a synthetic voice."""

import base64
import json
import subprocess
from pathlib import Path
from typing import Any

import librosa
import numpy as np
import torch
import torchaudio
from torchaudio.compliance import kaldi

SAMPLES = 1800
OUR_NAMES = {
    "num_mel_bins": "bins",
    "window_type": "window",
    "preemphasis_coefficient": "preemphasis",
    "use_log_fbank": "use_log",
    "num_ceps": "ceps",
    "cepstral_lifter": "lifter",
}

Case = dict[str, Any]


def voice() -> np.ndarray:
    t = np.arange(SAMPLES)
    harmonics = sum(np.sin(k * (0.05 * t + 4e-6 * t * t)) / k for k in range(1, 30))
    noise = np.random.default_rng(0).normal(size=SAMPLES)
    return (np.round(4000 * harmonics + 200 * noise + 100) / 32768).astype("<f4")


VOICE = voice()
TENSOR = torch.from_numpy(VOICE)


def encode(values: Any) -> str:
    return base64.b64encode(np.asarray(values, dtype="<f4").tobytes()).decode()


def case(stage: str, options: Case, rate: int, want: Any, largest: float, mean: float) -> Case:
    limits = {"largest": largest, "mean": mean}
    return {
        "stage": stage,
        "options": options,
        "rate": rate,
        **limits,
        "length": len(want),
        "want": encode(want),
    }


def kaldi_case(stage: str, rate: int = 16000, mean: float = 6e-6, **options: Any) -> Case:
    want = getattr(kaldi, stage)(TENSOR[None] * 32768, sample_frequency=rate, **options)
    return case(stage, {OUR_NAMES.get(k, k): v for k, v in options.items()}, rate, want, 2e-3, mean)


def resample_case(source: int, target: int) -> Case:
    want = torchaudio.transforms.Resample(source, target)(TENSOR)
    return case("resample", {"rate": target}, source, want, 2e-7, 2e-8)


def whisper_case(bins: int, padding: int) -> Case:
    padded = torch.nn.functional.pad(TENSOR, (0, padding))
    power = (
        torch.stft(padded, 400, 160, window=torch.hann_window(400), return_complex=True)[
            :, :-1
        ].abs()
        ** 2
    )
    logs = (
        (torch.from_numpy(librosa.filters.mel(sr=16000, n_fft=400, n_mels=bins)) @ power)
        .clamp(min=1e-10)
        .log10()
    )
    want = (logs.clamp(min=logs.max() - 8) + 4) / 4
    return case("whisper", {"bins": bins, "padding": padding}, 16000, want.T, 5e-5, 7e-7)


def mel_case(n_fft: int, win_length: int, center: bool, high_freq: int) -> Case:
    options: Case = {"n_fft": n_fft, "win_length": win_length, "center": center}
    magnitude = np.abs(librosa.stft(VOICE, hop_length=256, pad_mode="reflect", **options))
    sums = librosa.filters.mel(sr=22050, n_fft=n_fft, n_mels=80, fmax=high_freq) @ magnitude
    return case(
        "mel",
        {**options, "high_freq": high_freq},
        22050,
        np.log(np.maximum(sums, 1e-5)).T,
        1e-4,
        2e-6,
    )


def sox_case(factor: float) -> Case:
    command = f"sox -t f32 -r 16000 -c 1 - -t f32 - speed {factor} rate 16000".split()
    want = np.frombuffer(subprocess.check_output(command, input=VOICE.tobytes()), "<f4")
    return case("speed", {"factors": [factor], "filter": "sox"}, 16000, want, 2e-3, 1e-4)


def sox_rate_case(source: int, target: int) -> Case:
    command = f"sox -t f32 -r {source} -c 1 - -t f32 - rate {target}".split()
    want = np.frombuffer(subprocess.check_output(command, input=VOICE.tobytes()), "<f4")
    return case("resample", {"rate": target, "filter": "sox"}, source, want, 2e-3, 1e-4)


def main() -> None:
    cases = [
        kaldi_case("fbank", num_mel_bins=80),
        kaldi_case(
            "fbank", 22050, num_mel_bins=40, snip_edges=False, high_freq=-400, window_type="hamming"
        ),
        kaldi_case(
            "fbank", 8000, num_mel_bins=23, frame_length=20, frame_shift=12.5, use_energy=True
        ),
        kaldi_case(
            "fbank", num_mel_bins=23, vtln_warp=0.9, round_to_power_of_two=False, subtract_mean=True
        ),
        kaldi_case(
            "fbank", num_mel_bins=23, vtln_warp=1.1, use_power=False, preemphasis_coefficient=0.5
        ),
        kaldi_case("mfcc", mean=2e-4),
        kaldi_case(
            "mfcc", mean=2e-5, num_mel_bins=40, num_ceps=20, cepstral_lifter=0, htk_compat=True
        ),
        resample_case(44100, 16000),
        resample_case(22050, 16000),
        whisper_case(80, 0),
        whisper_case(128, 700),
        mel_case(1024, 1024, True, 8000),
        mel_case(1102, 801, False, 11025),
        sox_rate_case(44100, 16000),
        sox_rate_case(48000, 16000),
        sox_rate_case(16000, 22050),
        sox_rate_case(22254, 16000),
        sox_case(0.9),
        sox_case(1.0731),
        case(
            "speed",
            {"factors": [1.1]},
            16000,
            torchaudio.transforms.Resample(11, 10)(TENSOR),
            2e-7,
            2e-8,
        ),
    ]
    text = json.dumps({"audio": encode(VOICE), "cases": cases}, indent=1)
    Path(__file__).with_name("peers.json").write_text(text + "\n")


if __name__ == "__main__":
    main()
