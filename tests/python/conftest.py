"""Fixtures and helpers for tests that drive the built binary: `from conftest import dump`."""

import contextlib
import json
import os
import re
import select
import signal
import subprocess
import sys
import tempfile
import threading
import time
import wave
from pathlib import Path

import numpy as np
import pytest

import speechfeed

ROOT = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ.get("SPEECHFEED_BIN") or ROOT / "bin" / "speechfeed").resolve()

_LAUNCHER_PREFIXES = (
    "RANK",
    "WORLD_SIZE",
    "MASTER_",
    "TORCHELASTIC_",
    "SLURM_",
    "PADDLE_",
    "OMPI_",
    "PMI",
    "MV2_",
)


def pytest_configure():
    os.environ["HF_HUB_OFFLINE"] = "1"  # Only tests/training downloads models.


@pytest.fixture(scope="session")
def speechfeed_bin(tmp_path_factory, _own_environment):
    """The path of the binary under test. An open loader spares each test the start of a server."""
    if not BINARY.is_file():
        pytest.fail(f"{BINARY} is missing: run `make build`, or set SPEECHFEED_BIN")
    folder = tmp_path_factory.mktemp("server")
    write_corpus(folder, [0.1])
    with speechfeed.Loader(write_job(folder, data="data.list", batch={"size": 1})):
        yield BINARY


@pytest.fixture(scope="session", autouse=True)
def _own_environment(tmp_path_factory):
    """Keeps the tests from the user's cache, server and launcher."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith((*_LAUNCHER_PREFIXES, "SPEECHFEED_")):
                patch.delenv(name)
        patch.setenv("SPEECHFEED_BIN", str(BINARY))
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("PYTHONPATH", str(ROOT / "python"), prepend=os.pathsep)
        yield


def voice(seconds, rate=16000, seed=0):
    """Returns int16 samples of a buzz over noise, different for each seed."""
    rng = np.random.default_rng(seed)
    t = np.arange(round(seconds * rate)) / rate
    pitch = rng.uniform(90, 250)
    buzz = sum(np.sin(2 * np.pi * k * pitch * t) / k for k in range(1, 9))
    return (5000 * buzz + 300 * rng.standard_normal(t.size)).astype(np.int16)


def write_wav(path, samples, rate=16000):
    """Writes int16 samples, [frames] or [frames, channels], and returns the path."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with wave.open(str(path), "wb") as out:
        out.setparams((samples.shape[1] if samples.ndim == 2 else 1, 2, rate, 0, "NONE", ""))
        out.writeframes(samples.astype("<i2").tobytes())
    return path


def write_corpus(folder, durations, rate=16000):
    """Writes a WAV file for each duration and their list, data.list, and returns the keys."""
    keys = [f"utt{i:04d}" for i in range(len(durations))]
    lines = []
    for i, (key, seconds) in enumerate(zip(keys, durations, strict=True)):
        write_wav(folder / f"{key}.wav", voice(seconds, rate, seed=i), rate)
        lines.append(json.dumps({"key": key, "wav": f"{key}.wav", "txt": f"text {i}"}) + "\n")
    (folder / "data.list").write_text("".join(lines))
    return keys


def damage(folder, key):
    """Gives an utterance of `write_corpus` a sound header and audio that cannot be decoded."""
    import soundfile

    path = folder / f"{key}.wav"
    samples, rate = soundfile.read(path, dtype="int16")
    # Indexing reads the last frame, so it takes several: at this level each has 1,152 samples.
    samples = np.resize(samples, max(len(samples), 3000))
    soundfile.write(path, samples, rate, format="FLAC", compression_level=0)
    content = bytearray(path.read_bytes())
    content[300] ^= 0xFF
    path.write_bytes(content)


def write_job(folder, name="job.yaml", **job):
    """Writes the keyword arguments as a job (JSON is YAML) and returns its path."""
    path = folder / name
    path.write_text(json.dumps(job))
    return path


def run_cli(*args):
    """Runs the binary and returns the finished process, with its output as text."""
    return subprocess.run([BINARY, *map(str, args)], capture_output=True, text=True, timeout=120)


def read_batch(path):
    """Reads a dumped batch into a dict like the Loader's."""
    from safetensors import safe_open

    with safe_open(path, "numpy") as file:
        batch = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        return batch | {name: json.loads(value) for name, value in file.metadata().items()}


def dump(job, out, *flags):
    """Runs `speechfeed dump` and returns the batches, ordered by epoch, rank and step."""
    done = run_cli("dump", job, "--out", out, *flags)
    assert done.returncode == 0, done.stderr
    batches = map(read_batch, Path(out).glob("epoch-*/rank-*/step-*.safetensors"))
    return sorted(batches, key=lambda batch: (batch["epoch"], batch["rank"], batch["step"]))


def assert_same_batches(got, want):
    """Asserts that two lists of batches have the same fields, types, shapes and bytes."""
    assert len(got) == len(want) > 0
    for ours, theirs in zip(got, want, strict=True):
        assert ours.keys() == theirs.keys()
        for name, value in theirs.items():
            if isinstance(value, np.ndarray):
                np.testing.assert_array_equal(ours[name], value, err_msg=name, strict=True)
            else:
                assert ours[name] == value, name


def wait_until(condition, what, seconds=120):
    """Polls until `condition()` holds, which it must then go on doing."""
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.02)


def assert_times_out(wait, cause):
    """Calls `wait(timeout)`, which must time out, with ever longer timeouts until it says why.

    On a busy machine, a short one may end before the server has met the cause.
    """
    for timeout in (0.5, 2, 8, 32):
        with pytest.raises(speechfeed.FeedTimeoutError, match=f"for {timeout} s: ") as error:
            wait(timeout)
        if re.search(cause, str(error.value)):
            return
    pytest.fail(f"{error.value} does not match {cause}")


def feed_threads():
    return {thread for thread in threading.enumerate() if thread.name == "speechfeed-feed"}


@pytest.fixture
def temp(monkeypatch):
    """A TMPDIR, short enough for sockets, by which this test's servers can be told."""
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        monkeypatch.setenv("TMPDIR", name)
        monkeypatch.setattr(tempfile, "tempdir", name)
        earlier = feed_threads()
        yield Path(name)
        # The thread of a closed loader that had lost its server may still be starting another.
        wait_until(lambda: feed_threads() <= earlier, "the feeds have ended")
        wait_until(lambda: not servers(Path(name)), "the servers have ended")


def servers(temp):
    """Returns the ids of the processes that serve a socket under `temp`."""
    parents = {}
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            if f"serve\0--socket\0{temp}/".encode() in path.read_bytes():
                parents[int(path.parent.name)] = int(stat_fields(path.parent)[1])
    # A server's child, such as ffmpeg, has the same command line until it has begun its program.
    return [pid for pid, parent in parents.items() if parent not in parents]


def stat_fields(task):
    """Returns the fields of `stat` in a folder of /proc that follow the name, the state first."""
    return (task / "stat").read_text().rpartition(")")[2].split()


def freeze(pid):
    """Stops a process, and waits until all its threads have. They run on for a moment."""

    def is_stopped():
        with contextlib.suppress(OSError):  # A thread may end meanwhile.
            return all(stat_fields(task)[0] == "T" for task in Path(f"/proc/{pid}/task").iterdir())

    os.kill(pid, signal.SIGSTOP)
    wait_until(is_stopped, f"process {pid} has stopped")


def kill(pid):
    """Kills a process, and waits until it has let go of its locks and sockets.

    It drops out of `servers` a moment before that, and need not be a child of this one.
    """
    with os.fdopen(os.pidfd_open(pid)) as process:
        os.kill(pid, signal.SIGKILL)
        assert select.select([process], [], [], 120)[0], f"process {pid} does not end"


@contextlib.contextmanager
def running(*command, **options):
    with subprocess.Popen([*map(str, command)], text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def trainer(code, *args, **env):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    script = f"import os, sys, speechfeed\n{code}"
    return running(sys.executable, "-uc", script, *args, env=os.environ | env, **pipes)


def write_texts(folder, texts):
    """Gives the utterances of `write_corpus` these texts."""
    rows = map(json.loads, (folder / "data.list").read_text().splitlines())
    lines = [json.dumps(row | {"txt": text}) for row, text in zip(rows, texts, strict=True)]
    (folder / "data.list").write_text("\n".join(lines))
