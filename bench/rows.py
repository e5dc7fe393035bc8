"""The rows of the benchmark: what each measures, and beside which peers.

A row returns plain JSON values. report.py finds a row's table by its `table`, and knows the keys.
"""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import augment
import corpus
import cpu_profile
import effects
import faults
import functions
import icefall
import ours
import pairs
import peer_steps
import peers
import planning
import processes
import speechfeed
import speechfeed.icefall
from corpus import Corpus, Encoding, Speech, Utterance
from processes import Service, Variables
from report import OURS, OURS_AVX2
from settings import (
    BATCH_SECONDS,
    FBANK_FEATURES,
    PAIR_SAMPLES,
    ROUND_SECONDS,
    VOCOS_FEATURES,
    WITHOUT_AVX512,
    Features,
    Round,
)

Result = dict[str, Any]

# An epoch has some dozens of batches, and as FLAC it is larger than the CPU's caches.
_EPOCH_SECONDS = 4800
# The profile and the index are made from fewer files.
_SAMPLE_SECONDS = 400
# The samples of a single step, as floats at 16 kHz, are larger than the CPU's caches too.
_STEP_SECONDS = 900


@dataclass(frozen=True)
class Context:
    """What a row works with. `scratch` is an empty folder of its own."""

    speech: Speech
    scratch: Path
    rounds: int
    # speechfeed takes its AVX-512 path here, so its AVX2 path is a side of its own.
    also_avx2: bool

    def corpus(self, encoding: Encoding) -> Corpus:
        """Return an epoch's worth of files."""
        return self.speech.encode(encoding).copy(self.scratch, _EPOCH_SECONDS)

    def alternate(self, sides: dict[str, Round]) -> Result:
        """Let the sides take turns, so that a drift in the machine's speed reaches all alike.

        The first round pays for importing, indexing and filling buffers, and is not counted.
        """
        turns = [{name: side() for name, side in sides.items()} for _ in range(1 + self.rounds)]
        return {"speeds": {name: [turn[name] for turn in turns[1:]] for name in sides}}


@dataclass(frozen=True)
class Row:
    """One measurement."""

    table: str
    title: str
    measure: Callable[[Context], Result]
    # Most rows run on one kind of speech only: the real one, if there is any.
    on_all_speech: bool = False


@dataclass(frozen=True)
class _Codec:
    title: str
    encoding: Encoding
    # These are all the peers that can read it.
    peers: Sequence[str] = ("Lhotse", "DALI", "PyAV")


_PEERS: dict[str, Callable[[Corpus], peers.Batches]] = {
    "Lhotse": peers.lhotse,
    "DALI": peers.dali,
    "PyAV": peers.pyav,
}

_CODECS = {
    "flac": _Codec("FLAC, 16 kHz", corpus.FLAC),
    "opus-16": _Codec("Opus, 16 kHz, 32 kb/s", corpus.OPUS_16),
    "opus-48": _Codec("Opus, 48 kHz, 64 kb/s", corpus.OPUS_48),
    "aac": _Codec("AAC-LC in M4A, 16 kHz, 48 kb/s", corpus.AAC, ("PyAV",)),
    "mp3": _Codec("MP3, 48 kHz, 64 kb/s", corpus.MP3, ("Lhotse", "PyAV")),
    "vorbis": _Codec("Vorbis, 16 kHz", corpus.VORBIS),
}


def _timed_loader(
    stack: ExitStack,
    audio: Corpus,
    job: Path,
    servers: AbstractContextManager[Service],
    kind: Features = FBANK_FEATURES,
) -> ours.TimedLoader:
    """Start servers and a Loader, which run until `stack` closes."""
    service = stack.enter_context(servers)
    loader = stack.enter_context(speechfeed.Loader(job, socket=service.socket, tensors="torch"))
    return ours.TimedLoader(audio, loader, service.processes, kind)


def _to_trainer(
    context: Context,
    audio: Corpus,
    job: Path,
    others: dict[str, peers.Batches],
    start: Callable[[Path, Variables], AbstractContextManager[Service]] = processes.serve,
    kind: Features = FBANK_FEATURES,
) -> Result:
    """Set a job beside the peers. Where the CPU has AVX-512, more servers run it without."""
    sides = {name: peers.timed(batches, kind) for name, batches in others.items()}
    with ExitStack() as stack:
        timed = _timed_loader(stack, audio, job, start(context.scratch, None), kind)
        sides[OURS] = timed
        if context.also_avx2:
            servers = start(context.scratch, WITHOUT_AVX512)
            sides[OURS_AVX2] = _timed_loader(stack, audio, job, servers, kind)
        result = context.alternate(sides)
        return result | {"microseconds": timed.microseconds(), "megabytes": timed.megabytes()}


def _through_serve(codec: _Codec, context: Context) -> Result:
    audio = context.corpus(codec.encoding)
    job = ours.write_job(audio, context.scratch)
    return _to_trainer(context, audio, job, {name: _PEERS[name](audio) for name in codec.peers})


def _through_daemons(context: Context) -> Result:
    audio = context.corpus(corpus.FLAC)
    job = ours.write_job(audio, context.scratch, dtype="bfloat16")
    others = {name: load(audio) for name, load in _PEERS.items()}
    return _to_trainer(context, audio, job, others, processes.pool)


def _augmented(build: Callable[[Corpus, Path], augment.Augmentation], context: Context) -> Result:
    audio = context.corpus(corpus.FLAC)
    work = build(audio, context.scratch)
    job = ours.write_job(audio, context.scratch, work.stages)
    return _to_trainer(replace(context, also_avx2=False), audio, job, {"Lhotse": work.lhotse})


def _icefall(on_the_fly: bool, context: Context) -> Result:
    folder, seconds = context.scratch, _EPOCH_SECONDS / len(icefall.SPEEDS)
    audio = context.speech.encode(corpus.FLAC).copy(folder, seconds)
    cuts = icefall.prepare(audio, folder, on_the_fly)
    epoch = Corpus([Utterance(folder, cut.duration) for cut in cuts], corpus.FLAC)
    config = {"manifest_dir": folder, "max_duration": BATCH_SECONDS, "on_the_fly_feats": on_the_fly}
    with (
        processes.serve(folder) as service,
        speechfeed.icefall.DataLoader(
            folder / icefall.TRAIN_CUTS, config, socket=service.socket
        ) as loader,
    ):
        kind = replace(FBANK_FEATURES, lengths="num_frames")
        timed = ours.TimedLoader(epoch, loader, service.processes, kind)
        theirs = peers.timed(icefall.lhotse(cuts, folder, on_the_fly))
        result = context.alternate({"Lhotse": theirs, OURS: timed})
        return result | {"microseconds": timed.microseconds(), "megabytes": timed.megabytes()}


def _identity(context: Context) -> Result:
    audio = context.corpus(corpus.FLAC)
    with ExitStack() as stack:
        sides: dict[str, Round] = {}
        for name, function in (("with the stage", effects.identity), ("without it", None)):
            job = functions.write_job(audio, context.scratch, function)
            sides[name] = _timed_loader(stack, audio, job, processes.serve(job.parent))
        return context.alternate(sides)


def _effect(context: Context) -> Result:
    audio = context.corpus(corpus.FLAC)
    job = functions.write_job(audio, context.scratch, effects.overdrive)
    with ExitStack() as stack:
        timed = _timed_loader(stack, audio, job, processes.serve(job.parent))
        return context.alternate({OURS: timed, "Lhotse": peers.timed(functions.lhotse(audio))})


def _two_cores(context: Context) -> Result:
    audio = context.corpus(corpus.FLAC)
    job = functions.write_job(audio, context.scratch, effects.overdrive)
    with functions.on_cores(2, audio, job) as two, functions.on_cores(1, audio, job) as one:
        return context.alternate({"two cores": two, "one core": one})


def _vocoder(context: Context) -> Result:
    rate = VOCOS_FEATURES.rate
    audio = context.corpus(_flac(rate))
    job = ours.write_job(audio, context.scratch, [{"mel": {"preset": "vocos"}}], rate=rate)
    others = {"torchaudio": peers.vocos(audio)}
    return _to_trainer(replace(context, also_avx2=False), audio, job, others, kind=VOCOS_FEATURES)


def _pairs(peer: str, context: Context) -> Result:
    clean = context.corpus(corpus.FLAC)
    files = pairs.write_noisy(clean, context.scratch)
    job = pairs.write_job(files, context.scratch)
    others = {peer: {"Lhotse": pairs.lhotse, "libsndfile": pairs.by_hand}[peer](files)}
    return _to_trainer(replace(context, also_avx2=False), clean, job, others, kind=PAIR_SAMPLES)


def _segments(context: Context) -> Result:
    """Load the same minute of speech as files of 5 s, and as segments of an hour of it."""
    seconds, hour = 5, context.scratch / "hour.m4a"
    # With half an hour of them, no two segments overlap.
    files = context.speech.cut(seconds, 12).encode(corpus.AAC).copy(context.scratch, 1800)
    corpus.loop(context.speech.cut(60, 1).encode(corpus.AAC).utterances[0], 61, hour)
    step = 3600 / len(files.utterances)
    # The quarter of a second keeps the segments from starting where a frame does.
    segments = [Utterance(hour, seconds, i * step + 0.25) for i in range(len(files.utterances))]
    sides: dict[str, Round] = {}
    with ExitStack() as stack:
        for name, audio in (("file", files), ("segment", Corpus(segments, corpus.AAC))):
            folder = context.scratch / name
            folder.mkdir()
            job = ours.write_job(audio, folder)
            sides[name] = _timed_loader(stack, audio, job, processes.serve(folder))
        return context.alternate(sides)


def _step(
    title: str,
    work: str,
    others: Callable[[Corpus], dict[str, Round]],
    encoding: Encoding = corpus.FLAC,
) -> Row:
    """Return a row that sets one of the probe's works beside libraries that do the same."""

    def measure(context: Context) -> Result:
        seconds = _STEP_SECONDS * corpus.FLAC.rate / encoding.rate
        audio = context.speech.encode(encoding).copy(context.scratch, seconds)

        def probe() -> float:
            return float(ours.probe(work, audio.files, ROUND_SECONDS / 2)["speed"])

        return context.alternate(others(audio) | {OURS: probe})

    return Row("steps", title, measure)


def _for_each_codec(measure: Callable[[Corpus, Path], object], context: Context) -> Result:
    results = {}
    for name, codec in _CODECS.items():
        folder = context.scratch / name
        folder.mkdir()
        clips = context.speech.encode(codec.encoding)
        results[codec.title] = measure(clips.copy(folder, _SAMPLE_SECONDS), folder)
    return {"codecs": results}


def _profile(audio: Corpus, folder: Path) -> object:
    return cpu_profile.measure(ours.write_job(audio, folder))


def _faults(context: Context) -> Result:
    return {"waits": faults.measure(context.corpus(corpus.FLAC), context.scratch)}


def _flac(rate: int, bits: int = 16, channels: int = 1) -> Encoding:
    return Encoding("flac", f"PCM_{bits}", rate, channels=channels)


ROWS = {
    **{
        name: Row("loaders", codec.title, partial(_through_serve, codec), on_all_speech=True)
        for name, codec in _CODECS.items()
    },
    "daemons": Row("loaders", "FLAC through NATS, bfloat16", _through_daemons, on_all_speech=True),
    "masks": Row(
        "augmentation", "speed, dither and masks", partial(_augmented, augment.speed_and_masks)
    ),
    "rooms": Row(
        "augmentation", "reverberation and noise", partial(_augmented, augment.reverb_and_noise)
    ),
    "icefall": Row("augmentation", "icefall's, on stored features", partial(_icefall, False)),
    "icefall-fly": Row("augmentation", "icefall's, on the fly", partial(_icefall, True)),
    "identity": Row("functions", "a function that does nothing", _identity),
    "effect": Row("functions", "echo and saturation in NumPy", _effect),
    "cores": Row("functions", "the same, by the clock", _two_cores),
    "vocoder": Row("tasks", "a Vocos mel, 24 kHz", _vocoder),
    "pair": Row("tasks", "a chunk of a noisy and clean pair", partial(_pairs, "Lhotse")),
    "pair-seek": Row("tasks", "the same, read by hand", partial(_pairs, "libsndfile")),
    "segments": Row("segments", "segments of an hour's M4A", _segments),
    "fbank": _step("fbank", "fbank", peer_steps.fbank),
    "dither": _step("fbank with dither", "dither", partial(peer_steps.fbank, dither=True)),
    "whisper": _step("Whisper's log-mel", "whisper", peer_steps.whisper),
    "mel": _step("mel for synthesis, 22.05 kHz", "mel", peer_steps.mel, _flac(22050)),
    "vocos": _step("a Vocos mel, 24 kHz", "vocos", peer_steps.vocos, _flac(24000)),
    "decode": _step("decoding 16-bit mono FLAC", "decode", peer_steps.flac),
    "decode-24": _step("decoding 24-bit FLAC, 48 kHz", "decode", peer_steps.flac, _flac(48000, 24)),
    "decode-stereo": _step(
        "decoding stereo FLAC, 44.1 kHz", "decode", peer_steps.flac, _flac(44100, channels=2)
    ),
    "resample-44": _step("44.1 to 16 kHz", "resample", peer_steps.resample, _flac(44100)),
    "resample-48": _step("48 to 16 kHz", "resample", peer_steps.resample, _flac(48000)),
    "sox": _step("speed 0.9 with SoX's filter", "sox", peer_steps.sox_speed),
    "noise": _step("noise at an SNR", "noise", peer_steps.noise),
    "reverb": _step("reverberation, 1 s response", "reverb", peer_steps.reverb),
    "profile": Row("profile", "a worker's profile", partial(_for_each_codec, _profile)),
    "indexing": Row("indexing", "indexing", partial(_for_each_codec, planning.measure_indexing)),
    "planning": Row("planning", "planning", lambda c: planning.measure_planning(c.scratch)),
    "filter": Row("filtering", "filtering", lambda c: planning.measure_filtering(c.scratch)),
    "faults": Row("faults", "faults", _faults),
}
