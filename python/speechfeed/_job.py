"""A job, given as a file or as a dict, the files that it names, and what overrides its keys."""

import hashlib
import json
import math
import operator
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, SupportsIndex, get_args

import numpy as np

from speechfeed._errors import JobError
from speechfeed._function_source import NotPortableError, source_of
from speechfeed._messages import brief, printable, without_secrets
from speechfeed._wire import Message

Job = str | os.PathLike[str] | Mapping[str, Any]
Mode = Literal["train", "valid", "test"]

_DICT = "the job dict"
_MAX_DEPTH = 32
# The made-up folder of the files that hold a dict's functions. It is the same on all ranks.
_FUNCTIONS = "/speechfeed-functions/"
# JSON leaves these as they are, while YAML refuses them or takes them for line breaks.
_UNSAFE_IN_YAML = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")
_PLAIN_KEY = re.compile("(?!(null|true|false|yes|no|on|off|y|n)$)[a-z][a-z0-9_]*")
# A Path keeps only one of a URL's two slashes.
_URL_START = re.compile("[A-Za-z][A-Za-z0-9+]*:/")
_NOT_UTF8 = re.compile("[\ud800-\udfff]")


class Overrides:
    """The Loader's arguments that amend its job. One that is None leaves the job as it is.

    Attributes:
        use: Tells apart the loaders that run one job in different modes, and so have different
            plans. The seed is no part of it, as ranks with different seeds are a mistake.
        request: The overrides as fields of a request to the server.
        flags: The same as flags of the command.
    """

    def __init__(self, mode: Mode | None, default_mode: Mode | None, seed: int | None) -> None:
        for name, value in (("mode", mode), ("default_mode", default_mode)):
            if value is not None and value not in get_args(Mode):
                raise ValueError(f'{name} must be "train", "valid" or "test", not {brief(value)}')
        settings = [] if mode is None else [f"mode={mode}"]
        if seed is not None:
            settings.append(f"seed={_checked_seed(seed)}")
        self.use = mode or default_mode or "train"
        self.request: Message = {"default_mode": default_mode, "set": settings}
        self.flags = [f"--set={setting}" for setting in settings]
        if default_mode is not None:
            self.flags.append(f"--default-mode={default_mode}")


def _checked_seed(seed: object) -> int:
    if not isinstance(seed, SupportsIndex):
        raise TypeError(f"seed must be an integer, not {brief(seed)}")
    number = operator.index(seed)
    if not -(2**63) <= number < 2**63:
        raise ValueError(f"seed must be from -2**63 to 2**63 - 1, not {number}")
    return number


class JobFiles:
    """The job and its side files as first read, so that editing them spares a running training.

    Attributes:
        name: What messages call the job, and what ranks that mean the same one have in common.
        path: The job's absolute path. A dict has a made-up one in the working directory.
    """

    def __init__(self, job: Job) -> None:
        self._read: dict[str, bytes] = {}
        # A dict as `save_job` would have written it when the loader was made.
        self._saved_dict: str | None = None
        # The sources of a dict's functions, by the names of their files.
        self._functions: dict[str, str] = {}
        if isinstance(job, Mapping):
            job = _with_calls_named(job, self._functions, ())
            self._read = {_FUNCTIONS + k: source.encode() for k, source in self._functions.items()}
            text = _document(job).encode()
            self.name = f"<dict {hashlib.sha256(text).hexdigest()[:12]}>"
            self.path = os.path.abspath(self.name)
            self._read[self.path] = text
            self._saved_dict = _movable_document(job)
        elif isinstance(job, str | os.PathLike):
            self.name, self.path = printable(os.fspath(job)), os.path.abspath(job)
            if _URL_START.match(self.name):
                raise JobError(f"{without_secrets(self.name)}: a job is a local file: download it")
        else:
            raise TypeError(f"job must be a file's path or a dict, not {type(job).__name__}")

    def answer(self, path: str, limit: int) -> tuple[Message, bytes]:
        """Return the frame that answers the server's request for a file."""
        if path not in self._read:
            try:
                with open(path, "rb") as file:
                    self._read[path] = file.read(limit)
            except (OSError, ValueError) as error:
                reason = getattr(error, "strerror", None) or error
                return {"type": "file", "error": f"open {without_secrets(path)}: {reason}"}, b""
        return {"type": "file"}, self._read[path][:limit]

    def as_file(self, folder: str) -> str:
        """Return a file from which the command reads this job. A dict is written into `folder`.

        The command reads side files by itself too, so this raises JobError if any was edited.
        """
        for path, content in list(self._read.items()):
            is_made_up = self._saved_dict is not None and (
                path == self.path or path.startswith(_FUNCTIONS)
            )
            if not is_made_up and not _holds(path, content):
                raise JobError(
                    f"{printable(path)} has changed since the loader was made: make another"
                )
        if self._saved_dict is None:
            return self.path
        saved = Path(folder, "job.yaml")
        _save(self._saved_dict, self._functions, saved)
        return str(saved)

    def reword(self, error: str) -> str:
        """Return the server's `error` without a flag, file or line that the user never wrote."""
        error = re.sub(r"--set (mode|seed)\b", r"the argument \1", error)
        if self._saved_dict is None:
            return error
        return re.sub(rf"{re.escape(self.path)}(:\d+)*", _DICT, error)


def _holds(path: str, content: bytes) -> bool:
    try:
        return Path(path).read_bytes() == content
    except OSError:
        return False


def save_job(job: Mapping[str, Any], path: str | os.PathLike[str]) -> None:
    """Write a job dict as a job file, for `speechfeed plan`, `inspect` and `dump`.

    The file's `root` is absolute, so it gives the batches that the dict gives now, from any folder.
    Each function in it is written as a file of its own beside it.
    """
    functions: dict[str, str] = {}
    _save(_movable_document(_with_calls_named(job, functions, ())), functions, Path(path))


def _save(document: str, functions: Mapping[str, str], path: Path) -> None:
    for name, source in functions.items():
        file = path.absolute().with_name(name)
        file.write_text(source, encoding="utf-8")
        document = document.replace(f'"{_FUNCTIONS}{name}', _string(str(file), ())[:-1])
    path.write_text(document, encoding="utf-8")


def _with_calls_named(value: Any, sources: dict[str, str], key_path: tuple[str, ...]) -> Any:
    """Return a part of a job with FILE.py:NAME for each function, whose file joins `sources`."""
    _check_depth(key_path)
    if isinstance(value, Mapping):
        return {k: _with_calls_named(v, sources, (*key_path, f".{k}")) for k, v in value.items()}
    if isinstance(value, list | tuple):
        return [_with_calls_named(v, sources, (*key_path, f"[{i}]")) for i, v in enumerate(value)]
    if key_path[-1:] != (".call",) or not callable(value):
        return value
    try:
        source, name = source_of(value)
    except NotPortableError as error:
        mend = 'put the function in a file, and write "FILE.py:NAME"'
        raise _job_error(key_path, f"the function cannot travel, as {error}: {mend}") from None
    file = f"{name}-{hashlib.sha256(source.encode()).hexdigest()[:12]}.py"
    sources[file] = source
    return f"{_FUNCTIONS}{file}:{name}"


def _movable_document(job: Mapping[str, Any]) -> str:
    root = job.get("root") or ""
    if isinstance(root, str | os.PathLike) and "://" not in os.fspath(root):
        root = os.path.abspath(root)
    return _document({**job, "root": root})


def _document(job: Mapping[str, Any]) -> str:
    return "".join(f"{entry}\n" for entry in _entries(job, ())) or "{}\n"


def _entries(mapping: Mapping[Any, Any], key_path: tuple[str, ...]) -> list[str]:
    entries = [
        f"{_key(key, key_path)}: {_yaml(value, (*key_path, f'.{key}'))}"
        for key, value in mapping.items()
    ]
    # The order of several tokenizers numbers their ids, and a recipe's config may list those too.
    # Functions and chat templates see the dicts within `with` and `messages` as they are.
    is_data = {".with", ".messages"} & set(key_path[:-1])
    return entries if is_data or {".tokenizers", ".config"} & set(key_path) else sorted(entries)


def _key(key: Any, key_path: tuple[str, ...]) -> str:
    return key if type(key) is str and _PLAIN_KEY.fullmatch(key) else _yaml(key, key_path)


def _yaml(value: Any, key_path: tuple[str, ...]) -> str:
    """Return `value` as one line of YAML. `key_path` leads to it through keys and indices."""
    _check_depth(key_path)
    match value:
        case None | bool() | int():
            return json.dumps(value)
        case float() | np.floating():
            return _float(value)
        case np.integer() | np.bool_():
            return json.dumps(value.item())
        case str() | os.PathLike():
            return _string(os.fsdecode(value), key_path)
        case np.ndarray():
            return _yaml(list(value) if value.ndim else value[()], key_path)
        case Mapping():
            return f"{{{', '.join(_entries(value, key_path))}}}"
        case Sequence() if not isinstance(value, bytes | bytearray):
            items = (_yaml(item, (*key_path, f"[{i}]")) for i, item in enumerate(value))
            return f"[{', '.join(items)}]"
    raise _job_error(
        key_path,
        f"a job cannot hold a {type(value).__name__}: use numbers, strings, paths, lists and dicts",
    )


def _check_depth(key_path: tuple[str, ...]) -> None:
    if len(key_path) > _MAX_DEPTH:
        raise _job_error(key_path[:2], f"it is nested over {_MAX_DEPTH} deep, or holds itself")


def _float(value: "float | np.floating[Any]") -> str:
    if math.isfinite(value):
        return repr(float(str(value)))  # So that float32's 0.9 stays 0.9.
    return ".nan" if math.isnan(value) else ".inf" if value > 0 else "-.inf"


def _string(value: str, key_path: tuple[str, ...]) -> str:
    if _NOT_UTF8.search(value):
        raise _job_error(key_path, f"{brief(value)} is not UTF-8")
    quoted = json.dumps(value, ensure_ascii=False)
    return _UNSAFE_IN_YAML.sub(lambda found: f"\\u{ord(found[0]):04x}", quoted)


def _job_error(key_path: tuple[str, ...], why: str) -> JobError:
    key = printable(without_secrets("".join(key_path))).removeprefix(".")
    return JobError(f"{_DICT}: {key or 'a key'}: {why}")
