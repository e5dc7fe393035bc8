"""Jobs with a Python stage, Lhotse with the same function, and the gain from a second core."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import torch
from lhotse.dataset import OnTheFlyFeatures

import effects
import ours
import peers
import processes
import speechfeed
from corpus import Corpus
from settings import Round

# An epoch is over too soon, beside the batches that are made ahead between two rounds.
_EPOCHS_A_ROUND = 2


def write_job(corpus: Corpus, scratch: Path, function: Callable[..., object] | None) -> Path:
    """Write a job that calls a function of `effects`, if there is one, and then runs fbank."""
    folder = scratch / (function.__name__ if function else "plain")
    folder.mkdir()
    stages = [{"python": {"call": f"{effects.__file__}:{function.__name__}"}}] if function else []
    return ours.write_job(corpus, folder, [*stages, *ours.FBANK])


def lhotse(corpus: Corpus) -> peers.Batches:
    """Load with Lhotse, and apply the effect to each cut's samples."""
    rng = np.random.default_rng(0)

    def effect(audio: torch.Tensor) -> torch.Tensor:
        return torch.from_numpy(effects.overdrive(audio.numpy(), rng=rng))

    extract = OnTheFlyFeatures(peers.fbank(), [effect], use_batch_extract=False)
    for cuts in peers.cut_batches(corpus):
        features, lengths = extract(cuts)
        yield features, int(lengths.sum())


@contextmanager
def on_cores(count: int, corpus: Corpus, job: Path) -> Iterator[Round]:
    """Return a Round in audio seconds a second, with all processes held to so many cores."""
    cores = sorted(os.sched_getaffinity(0))[:count]
    if len(cores) < count:
        raise SystemExit(f"this row needs {count} cores")
    with ExitStack() as stack:
        with _held_to(cores):
            service = stack.enter_context(processes.serve(job.parent))
            loader = stack.enter_context(speechfeed.Loader(job, socket=service.socket))

        def take_epochs() -> float:
            with _held_to(cores):
                for _ in loader:  # This takes what was made ahead.
                    pass
                began = time.perf_counter()
                rows = sum(b["valid"].sum() for _ in range(_EPOCHS_A_ROUND) for b in loader)
                seconds = float(rows) * corpus.seconds / len(corpus.utterances)
                return seconds / (time.perf_counter() - began)

        yield take_epochs


@contextmanager
def _held_to(cores: list[int]) -> Iterator[None]:
    """Bind this thread, and so the processes and threads that it starts."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)
