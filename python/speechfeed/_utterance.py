"""Makes one utterance by running `speechfeed dump --key`, and reads the file that it writes.

The command opens the job and the data anew, while a loader keeps to those that it opened. So
the job's files are compared with the loader's, and the data with its digest and fingerprint.
"""

import json
import os
import re
import subprocess
import tempfile
from pathlib import Path

from speechfeed._batch import DTYPES, Batch
from speechfeed._buffers import BufferPool
from speechfeed._errors import JobError, ServerError
from speechfeed._feed import Checkpoint
from speechfeed._interpreter import interpreter_variables
from speechfeed._job import JobFiles
from speechfeed._messages import brief, printable_lines
from speechfeed._server import find_binary

_HEADER_SIZE_BYTES = 8
# Warnings may come before the message with which the command fails.
_FAILURE = re.compile("^speechfeed: (.*)", re.MULTILINE | re.DOTALL)
_OTHER_DATA = (
    "the checkpoint was saved with another job or other data",
    "the data changed while it was being read",
)


def make_utterance(job: JobFiles, key: str, start: Checkpoint, flags: list[str]) -> Batch:
    """Return a batch of the one row that `key` has in the epoch of `start`, as NumPy arrays."""
    if not isinstance(key, str):
        raise TypeError(f"key must be a string, as in batch['keys'], not {brief(key)}")
    with tempfile.TemporaryDirectory(prefix="speechfeed-") as folder:
        state, out = Path(folder, "state.json"), Path(folder, "row.safetensors")
        state.write_text(json.dumps(start))
        path = job.as_file(folder)
        failure = _run(["dump", path, f"--key={key}", f"--state={state}", f"--out={out}", *flags])
        if failure is None:
            return _read_row(out)
    if failure.startswith(_OTHER_DATA):
        raise JobError(f"{job.name}: the data has changed since the loader was made: make another")
    raise JobError(printable_lines(job.reword(failure.replace(path, job.path))))


def _run(arguments: list[str]) -> str | None:
    """Run the binary, and return the message with which it fails, if it does."""
    binary = find_binary()
    try:
        done = subprocess.run(
            [binary, *arguments],
            env=os.environ | interpreter_variables(),
            stdin=subprocess.DEVNULL,
            capture_output=True,
        )
    except OSError as error:
        raise ServerError(f"cannot run {binary}: {error}") from None
    if done.returncode == 0:
        return None
    said = done.stderr.decode(errors="replace").strip()
    failure = _FAILURE.search(said)
    if failure is None:
        raise ServerError(printable_lines(f"{binary} ended with status {done.returncode}: {said}"))
    return failure[1]


def _read_row(path: Path) -> Batch:
    """Read a safetensors file of `dump`, without the step and the rank that one row lacks."""
    pool = BufferPool()
    with path.open("rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(_HEADER_SIZE_BYTES), "little")))
        data_offset = file.tell()
        row = {name: json.loads(value) for name, value in header.pop("__metadata__").items()}
        for name, tensor in header.items():
            begin, end = tensor["data_offsets"]
            data = pool.take(end - begin)
            file.seek(data_offset + begin)
            file.readinto(data.data)
            row[name] = data.view(DTYPES[tensor["dtype"]]).reshape(tensor["shape"])
    del row["step"], row["rank"]
    return row
