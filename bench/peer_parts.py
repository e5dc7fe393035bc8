"""The fastest libraries for single steps, on one thread and with their tables made beforehand."""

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
from librosa.filters import get_window
from librosa.filters import mel as mel_filters
from numpy.typing import NDArray

import peer
from corpus import RATE, Corpus
from settings import BINS, Speed

Samples = NDArray[np.float32]
Item = TypeVar("Item")


def _timed(work: Callable[[Item], object], items: Sequence[Item], seconds: float) -> Speed:
    def speed() -> float:
        began, passes = time.process_time(), 0
        while (spent := time.process_time() - began) < 0.3:
            for item in items:
                work(item)
            passes += 1
        return passes * seconds / spent

    return speed


def on_samples(work: Callable[[Samples], object], corpus: Corpus) -> Speed:
    """Time `work` on the corpus's samples, which are in memory."""
    clips = [soundfile.read(file, dtype="float32")[0] for file in corpus.files]
    return _timed(work, clips, corpus.seconds)


def fbank(corpus: Corpus, dither: bool = False) -> dict[str, Speed]:
    """Kaldi's filter bank."""
    extractor = peer.extractor(dither)
    return {"lhotse": on_samples(lambda clip: extractor.extract(clip[None], RATE), corpus)}


def whisper(corpus: Corpus) -> dict[str, Speed]:
    """Whisper's log-mel, without padding to 30 s."""
    window = torch.hann_window(400)
    filters = torch.from_numpy(mel_filters(sr=RATE, n_fft=400, n_mels=BINS))

    def log_mel(clip: Samples) -> torch.Tensor:
        spectrum = torch.stft(torch.from_numpy(clip), 400, 160, window=window, return_complex=True)
        # Squaring the parts spares the square root of abs().
        power = spectrum.real.square().addcmul_(spectrum.imag, spectrum.imag)
        logs = (filters @ power[:, :-1]).clamp_(min=1e-10).log10_()
        return logs.clamp_(min=logs.max() - 8).add_(4).div_(4)

    return {"torch.stft": on_samples(log_mel, corpus)}


def mel(corpus: Corpus) -> dict[str, Speed]:
    """The log-mel spectrogram of speech synthesis."""
    window = get_window("hann", 1024).astype(np.float32)
    filters = mel_filters(sr=corpus.rate, n_fft=1024, n_mels=BINS, fmax=8000)

    def log_mel(clip: Samples) -> object:
        spectrum = librosa.stft(clip, n_fft=1024, hop_length=256, window=window, pad_mode="reflect")
        return np.log(np.maximum(filters @ np.abs(spectrum), 1e-5))

    return {"librosa": on_samples(log_mel, corpus)}


def resample(corpus: Corpus) -> dict[str, Speed]:
    """Resampling to 16 kHz, at each library's default quality."""
    module = torchaudio.transforms.Resample(corpus.rate, RATE)
    return {
        "torchaudio": on_samples(lambda clip: module(torch.from_numpy(clip)), corpus),
        "soxr": on_samples(lambda clip: soxr.resample(clip, corpus.rate, RATE), corpus),
    }


def sox_speed(corpus: Corpus) -> dict[str, Speed]:
    """A speed of 0.9 with SoX's long filter."""
    return {"soxr": on_samples(lambda clip: soxr.resample(clip, 0.9 * RATE, RATE), corpus)}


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


def flac(corpus: Corpus) -> dict[str, Speed]:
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
