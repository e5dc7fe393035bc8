"""A job's Python functions, as the trainer gives them."""

import dataclasses
import functools
import math
import os
import re
import select
import subprocess
import sys
import xml.dom.minidom
from pathlib import Path

import numpy as np
import pytest

import speechfeed
from conftest import BINARY, assert_same_batches, dump, run_cli, write_corpus
from speechfeed._function_source import source_of

TAPS = np.array([0.5, 0.25], np.float32)
WORDS = re.compile(r"\w+")
OPTIONS = {"floor": -math.inf, "vowels": frozenset("aeiou"), "folder": Path("a/b")}
GENERATOR = np.random.default_rng(0)


@dataclasses.dataclass
class Gain:
    factor: float = TAPS[0]


@functools.cache
def factorial(n):
    return n * factorial(n - 1) if n else 1


def smooth(audio, *, rng, most=2):
    return np.convolve(audio, TAPS, "same") * rng.uniform(1, most) * Gain().factor


def uses_much(x):
    tag = xml.dom.minidom.parseString("<a/>").documentElement.tagName
    return (tag, WORDS.findall("a b"), OPTIONS, factorial(x), Gain(x).factor)


def nested(offset):
    def shifted(x):
        text = """
        kept"""
        return x + offset, text

    return shifted


def doubled(function):
    return lambda x: 2 * function(x)


@doubled
def decorated(x):
    return x


@pytest.fixture
def folder(tmp_path, speechfeed_bin, monkeypatch):
    write_corpus(tmp_path, [0.1, 0.2, 0.3])
    monkeypatch.chdir(tmp_path)
    return tmp_path


def job_with(call, **more):
    return {
        "data": "data.list",
        "batch": {"size": 2},
        "stages": [{"python": {"call": call}}],
    } | more


@pytest.mark.parametrize(
    "function",
    [
        uses_much,
        nested(3),
        lambda x: factorial(x) + len(TAPS),
        functools.partial(pow, exp=2),
        np.tanh,
    ],
    ids=["globals", "closure", "lambda", "partial", "installed"],
)
def test_a_function_stands_alone_as_source(function, monkeypatch):
    source, name = source_of(function)
    module = type(sys)("sent")
    monkeypatch.setitem(sys.modules, "sent", module)
    exec(source, vars(module))
    assert getattr(module, name)(4) == function(4)
    assert "test_functions" not in source


@pytest.mark.parametrize(
    ("function", "why"),
    [
        (lambda audio: audio + GENERATOR.normal(), "GENERATOR holds a Generator"),
        (decorated, "decorated is wrapped otherwise"),
        (eval("lambda audio: audio"), "does not have the source"),
        (Gain().__repr__, "holds a method"),
    ],
)
def test_a_function_that_cannot_travel_is_refused(function, why):
    with pytest.raises(speechfeed.JobError, match=rf"stages\[0\].python.call: .*{why}.*FILE.py"):
        speechfeed.Loader(job_with(function))


def test_a_function_in_a_dict_gives_what_its_saved_job_gives(folder, monkeypatch):
    count = {"call": lambda text: len(text), "to": {"letters": "integer"}}
    job = job_with(functools.partial(smooth, most=3), compute=[count])
    speechfeed.save_job(job, "saved.yaml")
    with speechfeed.Loader(job) as loader, speechfeed.Loader("saved.yaml") as saved:
        assert loader.state_dict() == saved.state_dict()
        batches = list(loader)
        row = loader.get(batches[0]["keys"][0], epoch=0)
    assert_same_batches(batches, dump("saved.yaml", folder / "out", "--python", sys.executable))
    np.testing.assert_array_equal(row["audio"][0], batches[0]["audio"][0, : row["audio"].size])
    assert all(batch["letters"].all() for batch in batches)
    with speechfeed.Loader(job_with(smooth, compute=[count])) as other:
        assert other.state_dict()["digest"] != loader.state_dict()["digest"]


def test_the_loaders_server_runs_the_trainers_python(folder, temp, monkeypatch, caplog):
    (folder / "code").mkdir()
    (folder / "code/mine.py").write_text(
        "import sys\ndef tell(audio):\n    print(sys.prefix)\n    return audio\n"
        "def fail(audio):\n    return audio[len(audio)]\n"
    )
    monkeypatch.syspath_prepend(folder / "code")
    monkeypatch.setenv("PATH", "")
    with speechfeed.Loader(job_with("mine:tell")) as loader:
        list(loader)
        assert f'mine:tell printed for utterance "utt0000": {sys.prefix}' in caplog.text
        failing = speechfeed.Loader(job_with("mine:fail"))
        message = r'(?s)utterance "utt000.": .*mine:fail: it raised IndexError.*mine.py", line 6'
        with failing, pytest.raises(speechfeed.FeedError, match=message):
            list(failing)


def test_torch_is_seeded_even_if_a_function_imports_it_late(folder):
    def noisy(audio):
        import torch

        return torch.from_numpy(audio) + torch.randn(len(audio))

    # A first row that was not seeded would differ when it is repeated, and fail the feed.
    with speechfeed.Loader(job_with(noisy, batch={"size": 1}, filter={"max_seconds": 0.15})) as one:
        (first,), (second,) = list(one), list(one)
    assert not np.array_equal(first["audio"], second["audio"])


def test_a_stages_table_keeps_its_order_and_that_counts_in_the_digest(folder):
    def first(audio, table):
        return audio * 0 + next(iter(table.values()))

    digests = set()
    for table, want in (({"z": 1, "a": 0}, 1), ({"a": 0, "z": 1}, 0)):
        stages = [{"python": {"call": first, "with": {"table": table}}}]
        with speechfeed.Loader(job_with(first) | {"stages": stages}) as loader:
            digests.add(loader.state_dict()["digest"])
            assert {batch["audio"][0, 0] for batch in loader} == {want}
    assert len(digests) == 2


def test_run_takes_an_interpreter_for_its_own_server_only(folder, monkeypatch):
    speechfeed.save_job(job_with(smooth), "job.yaml")
    monkeypatch.setenv("SPEECHFEED_PYTHON", str(folder / "no-python"))
    done = run_cli("run", "job.yaml", "--python", sys.executable)
    assert done.returncode == 0, done.stderr
    done = run_cli("run", "job.yaml", "--python", sys.executable, "--socket", "other.sock")
    assert "--python has no effect on the server at other.sock" in done.stderr


def test_what_a_function_starts_ends_with_a_killed_worker(folder):
    def hang(audio):
        with open("alive", "w") as pipe:
            subprocess.run(["sh", "-c", "echo; exec sleep 120"], stdout=pipe, check=False)

    os.mkfifo("alive")
    alive = os.open("alive", os.O_RDONLY | os.O_NONBLOCK)
    speechfeed.save_job(job_with(hang, filter={"max_seconds": 0.15}), "job.yaml")
    command = [BINARY, "dump", "job.yaml", "--out", "out", "--python", sys.executable]
    with subprocess.Popen(command) as worker:
        has_started = select.select([alive], [], [], 60)[0]
        worker.kill()
    assert has_started
    # The pipe ends once no process holds it any more.
    while (is_ready := select.select([alive], [], [], 30)[0]) and os.read(alive, 64):
        pass
    os.close(alive)
    assert is_ready
