"""The fastest libraries for single steps, on one thread and with their tables made beforehand.

Each function returns a Round for every library that does its step, by the library's name.
"""

import ctypes
import ctypes.util
import os
import time
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import TypeVar

import librosa
import numpy as np
import soundfile
import soxr
import torch
import torchaudio
from lhotse.audio.mixer import AudioMixer
from lhotse.augmentation.utils import convolve1d
from librosa.filters import get_window
from librosa.filters import mel as mel_filters
from scipy.signal import fftconvolve, oaconvolve

import augment
import peers
from corpus import Corpus, Samples
from settings import BINS, RATE, ROUND_SECONDS, SNR, Round

Item = TypeVar("Item")


def _timed(work: Callable[[Item], object], items: Sequence[Item], seconds: float) -> Round:
    def repeat() -> float:
        began, passes = time.process_time(), 0
        while (spent := time.process_time() - began) < ROUND_SECONDS:
            for item in items:
                work(item)
            passes += 1
        return passes * seconds / spent

    return repeat


def _on_samples(work: Callable[[Samples], object], corpus: Corpus) -> Round:
    """Time `work` on the corpus's samples, which are in memory."""
    clips = [soundfile.read(file, dtype="float32")[0] for file in corpus.files]
    return _timed(work, clips, corpus.seconds)


def fbank(corpus: Corpus, dither: bool = False) -> dict[str, Round]:
    """Kaldi's filter bank."""
    extractor = peers.fbank(dither)
    return {"Lhotse": _on_samples(lambda clip: extractor.extract(clip[None], RATE), corpus)}


def whisper(corpus: Corpus) -> dict[str, Round]:
    """Whisper's log-mel, without padding to 30 s."""
    window = torch.hann_window(400)
    filters = torch.from_numpy(mel_filters(sr=RATE, n_fft=400, n_mels=BINS))

    def log_mel(clip: Samples) -> torch.Tensor:
        spectrum = torch.stft(torch.from_numpy(clip), 400, 160, window=window, return_complex=True)
        # Squaring the parts spares the square root of abs().
        power = spectrum.real.square().addcmul_(spectrum.imag, spectrum.imag)
        logs = (filters @ power[:, :-1]).clamp_(min=1e-10).log10_()
        return logs.clamp_(min=logs.max() - 8).add_(4).div_(4)

    return {"torch.stft": _on_samples(log_mel, corpus)}


def mel(corpus: Corpus) -> dict[str, Round]:
    """The log-mel spectrogram of speech synthesis."""
    window = get_window("hann", 1024).astype(np.float32)
    filters = mel_filters(sr=corpus.encoding.rate, n_fft=1024, n_mels=BINS, fmax=8000)

    def log_mel(clip: Samples) -> object:
        spectrum = librosa.stft(clip, n_fft=1024, hop_length=256, window=window, pad_mode="reflect")
        return np.log(np.maximum(filters @ np.abs(spectrum), 1e-5))

    return {"librosa": _on_samples(log_mel, corpus)}


def vocos(corpus: Corpus) -> dict[str, Round]:
    """The log-mel spectrogram of Vocos."""
    log_mel = peers.vocos_mel()
    return {"torchaudio": _on_samples(log_mel, corpus)}


def resample(corpus: Corpus) -> dict[str, Round]:
    """Resampling to 16 kHz, at each library's default quality."""
    rate = corpus.encoding.rate
    module = torchaudio.transforms.Resample(rate, RATE)
    return {
        "torchaudio": _on_samples(lambda clip: module(torch.from_numpy(clip)), corpus),
        "soxr": _on_samples(lambda clip: soxr.resample(clip, rate, RATE), corpus),
    }


def sox_speed(corpus: Corpus) -> dict[str, Round]:
    """A speed of 0.9 with SoX's long filter."""
    return {"soxr": _on_samples(lambda clip: soxr.resample(clip, 0.9 * RATE, RATE), corpus)}


def noise(corpus: Corpus) -> dict[str, Round]:
    """Noise that is in memory, added at one ratio."""
    longest = max(soundfile.info(file).frames for file in corpus.files)
    sound = (0.05 * np.random.default_rng(0).standard_normal(longest)).astype(np.float32)
    snr = torch.tensor(float(SNR[0]))

    def add_noise(clip: Samples) -> object:
        added = torch.from_numpy(sound[: clip.size])
        return torchaudio.functional.add_noise(torch.from_numpy(clip), added, snr)

    def mix(clip: Samples) -> object:
        mixer = AudioMixer(clip[None], RATE)
        mixer.add_to_mix(sound[None, : clip.size], snr=SNR[0])
        return mixer.mixed_mono_audio

    return {"torchaudio": _on_samples(add_noise, corpus), "Lhotse": _on_samples(mix, corpus)}


def reverb(corpus: Corpus) -> dict[str, Round]:
    """The bare convolution with a response of 1 s. Ours also aligns it and keeps the level."""
    taps = augment.room_response(1, np.random.default_rng(0))
    tensor = torch.from_numpy(taps)
    convolutions = {
        "torchaudio": lambda x: torchaudio.functional.fftconvolve(torch.from_numpy(x), tensor),
        "Lhotse": lambda x: convolve1d(torch.from_numpy(x), tensor),
        "SciPy oaconvolve": lambda x: oaconvolve(x, taps),
        "SciPy fftconvolve": lambda x: fftconvolve(x, taps),
    }
    return {name: _on_samples(work, corpus) for name, work in convolutions.items()}


@cache
def _libflac() -> ctypes.CDLL:
    name = ctypes.util.find_library("FLAC")
    if name is None:
        raise SystemExit("libFLAC is missing: install your system's flac package")
    library = ctypes.CDLL(name)
    library.FLAC__stream_decoder_new.restype = ctypes.c_void_p
    return library


def libflac_version() -> str:
    """Return the version of the system's libFLAC."""
    return (ctypes.c_char_p.in_dll(_libflac(), "FLAC__VERSION_STRING").value or b"").decode()


def flac(corpus: Corpus) -> dict[str, Round]:
    """The system's libFLAC, which checks no MD5 and neither converts nor keeps the samples."""
    library = _libflac()
    decoder = ctypes.c_void_p(library.FLAC__stream_decoder_new())
    # This getter takes the decoder and returns 0, which a callback returns to go on.
    # So no Python runs for a frame.
    go_on = library.FLAC__stream_decoder_get_md5_checking

    def decode(file: Path) -> None:
        path = os.fsencode(file)
        failed = library.FLAC__stream_decoder_init_file(decoder, path, go_on, None, go_on, None)
        if failed or not library.FLAC__stream_decoder_process_until_end_of_stream(decoder):
            raise SystemExit(f"libFLAC cannot decode {file}")
        library.FLAC__stream_decoder_finish(decoder)

    return {"libFLAC": _timed(decode, corpus.files, corpus.seconds)}
