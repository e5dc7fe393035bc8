"""The process in which a job's Python functions run. It is read from standard input.

Descriptor 3 brings requests, each a line with a JSON list: the name of a method of `Child`, and its
arguments. Descriptor 4 takes replies, each a line with what the method returns, or else with "!"
and an error in JSON.

- `greet` answers with the fingerprint of this Python.
- `load` imports a function, and answers with its number.
- `stage` calls it for one row, whose results have fixed shapes.
- `compute` calls it for many rows, whose results have any shapes.

Descriptor 5 is memory that the parent shares. Arrays lie in it, at the offsets that a request
gives, and its first word is the place of the row at work, so that a crash or a hang has a key.

Between two calls of `stage` a row's audio pushes the interpreter out of the CPU's caches, so each
step on that path costs several times what it does in a loop. It is kept short on purpose.

Only arrays need NumPy. All else is in the standard library.
"""

import sys

if sys.path[0] == "":  # The working directory comes last, so that no file there hides a module.
    sys.path.append(sys.path.pop(0))

import array
import base64
import copy
import faulthandler
import functools
import hashlib
import importlib
import importlib.machinery
import importlib.util
import inspect
import json
import linecache
import mmap
import operator
import os
import pickle
import random
import reprlib
import signal
import sysconfig
import traceback
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any

Message = dict[str, Any]
# A value is its name, its type, its text or else the offset of its numbers, and its shape.
Value = tuple[str, str, Any, list[int]]
# A row is its key, its seed, its rate and its arguments.
Row = tuple[str, int, float, list[Value]]

REQUESTS, REPLIES, MEMORY = 3, 4, 5
# NumPy and the module array both read these as float32 and int64.
DTYPES = {"audio": "f", "floats": "f", "integers": "l"}
PARSERS: dict[str, Callable[[str], Any]] = {
    "text": str,
    "number": float,
    "integer": int,
    "chat": json.loads,
    "segments": json.loads,
}
# A stage's rows are checked ever more rarely, down to one in so many.
CHECK_INTERVAL = 256
LONGEST_ERROR = 6000
# This starts the name of each module that came with a job.
SENT_MODULE = "speechfeed_job_"


class MistakeError(Exception):
    """A fault that its message explains, without a traceback."""


class GlobalGenerators:
    """Seeds the generators of `random`, NumPy and PyTorch, also if they are imported later."""

    def __init__(self) -> None:
        self._seed = 0
        # NumPy would repeat the numbers of `random` if it got the same seed.
        self._seeders: dict[str, Callable[[Any], object]] = {
            "numpy.random": lambda module: module.seed(self._seed >> 32),
            "torch": lambda module: module.default_generator.manual_seed(self._seed),
        }
        self._readers: dict[str, Callable[[Any], object]] = {
            "random": lambda module: module.getstate(),
            "numpy.random": lambda module: pickle.dumps(module.get_state(legacy=False)),
            "torch": lambda module: module.get_rng_state().view(module.int64).tolist(),
        }
        sys.meta_path.insert(0, self)

    def seed(self, seed: int) -> None:
        """Start all of them anew."""
        self._seed = seed
        random.seed(seed)
        for name, seeder in self._seeders.items():
            if module := sys.modules.get(name):
                seeder(module)

    def were_used(self) -> bool:
        """Return whether any has changed since it was seeded, and start them anew."""
        states = self._states()
        self.seed(self._seed)
        return states != self._states()

    def _states(self) -> list[object]:
        modules = sys.modules
        return [read(modules[name]) for name, read in self._readers.items() if name in modules]

    def find_spec(self, name: str, path: Sequence[str] | None, _target: object = None) -> Any:
        """Have the import of a module with a generator end by seeding that."""
        spec: Any = name in self._seeders and importlib.machinery.PathFinder.find_spec(name, path)
        if not spec or not spec.loader:
            return None
        execute = spec.loader.exec_module

        def execute_and_seed(module: types.ModuleType) -> None:
            execute(module)
            self._seeders[name](module)

        spec.loader.exec_module = execute_and_seed
        return spec


GENERATORS = GlobalGenerators()


class Function:
    """A function of a job, with its keyword arguments."""

    def __init__(self, request: Message) -> None:
        place, _, name = request["call"].rpartition(":")
        GENERATORS.seed(0)
        if place.endswith(".py"):
            module = run_source(request["path"] or place, base64.b64decode(request["source"]))
        else:
            module = importlib.import_module(place)
        try:
            self._function = operator.attrgetter(name)(module)
        except AttributeError:
            raise MistakeError(f"{place} has no {name}") from None
        if not callable(self._function):
            raise MistakeError(f"{name} is {describe(self._function)}, which cannot be called")
        self._keywords = json.loads(request["keywords"])
        self._parameters = parameters_of(self._function)
        given = [*self._keywords, *getattr(self._function, "keywords", ())]  # A partial has some.
        self.named = (OFFERED.keys() & self._parameters).difference(given)
        self.unreadable: Any = getattr(module, request["unreadable"], ())
        self.check = RepeatCheck(self) if request["repeatable"] else None

    def __call__(self, row: Row, arguments: list[Any], results: list[Value]) -> Any:
        """Return a value for each of the results, or None."""
        keywords = self._keywords
        for name in self.named:
            # A parameter that an argument fills is not given again by its name.
            if name not in self._parameters[: len(arguments)]:
                keywords = keywords | {name: OFFERED[name](*row[:3])}
        GENERATORS.seed(row[1])
        returned = self._function(*arguments, **keywords)
        if returned is None:
            return None
        if len(results) == 1 and not hasattr(returned, "keys"):
            return [returned]
        names = [name for name, *_ in results]
        if not isinstance(returned, Mapping) or set(returned) != set(names):
            raise MistakeError(
                f"it returned {describe(returned)}, but the job needs a dict with the keys {names}"
            )
        return [returned[name] for name in names]


@functools.cache
def numpy() -> Any:
    """Return NumPy, which a job without arrays need not have."""
    return importlib.import_module("numpy")


def stated_rate(rate: float) -> float:
    """Return the `rate` of a row, as an int if it is whole."""
    if not rate:
        raise MistakeError("it takes rate, but none of the values that it reads has one")
    return rate


OFFERED: dict[str, Callable[[str, int, float], Any]] = {
    "key": lambda key, _seed, _rate: key,
    "rate": lambda _key, _seed, rate: stated_rate(rate),
    "rng": lambda _key, seed, _rate: numpy().random.default_rng(seed),
}


def parameters_of(function: Callable[..., Any]) -> list[str]:
    """Return the names of a function's parameters, in order."""
    try:
        return list(inspect.signature(function).parameters)
    except ValueError:  # Some functions that are written in C do not tell.
        return []


def run_source(path: str, source: bytes) -> types.ModuleType:
    """Return the module of a file that came with a job. Its functions share one."""
    name = SENT_MODULE + hashlib.sha256(path.encode() + source).hexdigest()[:16]
    # Tracebacks show these lines, whatever lies at the path on this host.
    lines = importlib.util.decode_source(source).splitlines(keepends=True)
    linecache.cache[path] = (len(source), None, lines, path)
    if name not in sys.modules:
        module = sys.modules[name] = types.ModuleType(name)
        module.__file__ = path
        try:
            exec(compile(source, path, "exec"), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


class RepeatCheck:
    """Notices a function that keeps state, by calling it again for a row that it has had."""

    def __init__(self, function: Function) -> None:
        self._function = function
        self._calls = 0
        self._earlier: tuple[Row, list[Any], list[Value], list[Any]] | None = None

    def is_due(self) -> bool:
        """Count a call, and return whether `repeat` must follow it."""
        self._calls += 1
        return self._calls & (self._calls - 1) == 0 or self._calls % CHECK_INTERVAL == 0

    def repeat(self, row: Row, arguments: list[Any], results: list[Value], made: list[Any]) -> None:
        """Repeat the row that was kept the last time, or else this one, and then keep this one."""
        latest = (row, arguments, results, [contents(value) for value in made])
        row, arguments, results, expected = self._earlier or copy.deepcopy(latest)
        self._earlier = latest
        again = run_stage(self._function, row, arguments, results)
        if [contents(value) for value in again] != expected:
            raise MistakeError(
                f"it gave another result when it was called again for {row[0]!r}, "
                "so it keeps state between rows or draws from a generator of its own, and a "
                "resumed run would differ: draw from rng, or give the stage repeatable: false"
            )


def contents(value: str | Any) -> object:
    """Return a result in a form that compares by its bits, and that nothing can change."""
    return value if isinstance(value, str) else value.tobytes()


def run_stage(
    function: Function, row: Row, arguments: list[Any], results: list[Value]
) -> list[Any]:
    """Return a stage's results, each as a text or as an array of the shape that was planned."""
    returned = function(row, arguments, results)
    if returned is None:
        raise MistakeError("it returned None: return its result; only compute can leave a row out")
    return list(map(as_planned, returned, results))


def as_planned(value: Any, result: Value) -> Any:
    """Return a value as a text, or as an array of a result's type and shape."""
    name, kind, _, shape = result
    if kind not in DTYPES:
        return spelled(value, result)
    made = numpy().asarray(value)
    if list(made.shape) == shape and made.dtype.char == DTYPES[kind]:
        return made
    kinds = {"audio": "f", "floats": "biuf", "integers": "biu"}[kind]
    if made.size and made.dtype.kind not in kinds:
        raise wrong_type(value, result)
    if list(made.shape) != shape and [*made.shape, 1] != shape and [*shape, 1] != [*made.shape]:
        raise MistakeError(
            f"its {name} has the shape {list(made.shape)}, but {shape} was planned: "
            "return that, or state the length and the width in the job"
        )
    return numpy().ascontiguousarray(made, DTYPES[kind]).reshape(shape)


def spelled(value: Any, result: Value) -> str:
    """Return the text of a result that is no array."""
    try:
        text = SPELLINGS[result[1]](value)
        text.encode()  # A lone surrogate has no form in UTF-8.
    except (TypeError, ValueError, LookupError, AttributeError, OverflowError):
        raise wrong_type(value, result) from None
    return text


def spell_number(value: Any) -> str:
    """Return the text of a number, which must not be a string or an array."""
    return repr(array.array("d", [value])[0])


def spell_integer(value: Any) -> str:
    """Return the text of an integer of up to 64 bits."""
    return repr(array.array("q", [value.item() if hasattr(value, "item") else value])[0])


def spell_chat(messages: Any) -> str:
    """Return a list of messages as JSON."""
    if not all(isinstance(message["role"], str) for message in messages):
        raise TypeError
    return json.dumps(list(messages), ensure_ascii=False, allow_nan=False, separators=(",", ":"))


def spell_segments(segments: Any) -> str:
    """Return a list of segments as JSON."""
    plain = [
        {"start": float(segment["start"]), "end": float(segment["end"])}
        | {key: str(segment.get(key, "")) for key in ("speaker", "text")}
        for segment in segments
    ]
    if any(float(segment["end"]) < float(segment["start"]) for segment in segments):
        raise ValueError
    return json.dumps(plain, ensure_ascii=False, allow_nan=False)


SPELLINGS: dict[str, Callable[[Any], str]] = {
    "text": lambda value: str.__str__(value),
    "number": spell_number,
    "integer": spell_integer,
    "chat": spell_chat,
    "segments": spell_segments,
}


def packed(value: Any, result: Value) -> Message:
    """Return a result of `compute` as a reply holds it."""
    kind = result[1]
    if kind not in DTYPES:
        return {"type": kind, "text": spelled(value, result)}
    numbers: array.array[Any] = array.array(DTYPES[kind])
    try:
        steps = value.tolist() if hasattr(value, "tolist") else value
        if isinstance(steps, str | Mapping | set):
            raise TypeError
        shape = [len(steps)]
        if steps and hasattr(steps[0], "__len__"):
            (width,) = {len(step) for step in steps}
            shape.append(width)
            steps = [number for step in steps for number in step]
        numbers.fromlist(list(steps))
    except (TypeError, ValueError, OverflowError):
        raise wrong_type(value, result) from None
    if shape[1:] == [0]:
        raise wrong_type(value, result)
    return {"type": kind, "shape": shape, "numbers": base64.b64encode(numbers).decode()}


def wrong_type(value: Any, result: Value) -> MistakeError:
    """Return the error for a value that is not of its result's type."""
    name, kind, _, _ = result
    return MistakeError(f"its {name} is {describe(value)}, but the job needs {kind} there")


def describe(value: Any) -> str:
    """Return a few words about a value of any size."""
    if hasattr(value, "dtype") and getattr(value, "ndim", 0) > 0:
        return f"an array of {value.dtype} with the shape {list(value.shape)}"
    return f"the {type(value).__name__} {reprlib.repr(value)}"


def fingerprint() -> str:
    """Return the version of Python, and a digest of the names and versions of its packages."""
    packages = {
        name.lower()
        for folder in sys.path
        if folder and os.path.isdir(folder) and os.access(folder, os.R_OK)
        for name in os.listdir(folder)
        if name.endswith(".dist-info") or (name.endswith(".egg-info") and "-" in name)
    }
    digest = hashlib.sha256(" ".join(sorted(packages)).encode()).hexdigest()[:12]
    return f"{sys.version.split()[0]}+{digest}"


def digest_of_code(module_name: str) -> str:
    """Return a digest of the packages, of one module, and of the imported files that none has."""
    paths = sysconfig.get_paths()
    installed = tuple(paths[name] + os.sep for name in ("stdlib", "purelib", "platlib"))
    digest = hashlib.sha256(fingerprint().encode())
    for name, module in sorted(sys.modules.items()):
        path = inspect.getattr_static(module, "__file__", None)
        if not isinstance(path, str) or not path.endswith(".py") or name.startswith(SENT_MODULE):
            continue
        if (name == module_name or not path.startswith(installed)) and os.path.isfile(path):
            with open(path, "rb") as file:
                digest.update(os.fsencode(path) + hashlib.sha256(file.read()).digest())
    return digest.hexdigest()


class Child:
    """Answers the requests."""

    def __init__(self) -> None:
        self._functions: list[Function] = []
        self._memory = mmap.mmap(MEMORY, 0)
        self._cores = os.sched_getaffinity(0) if sys.platform == "linux" else None

    def greet(self) -> str:
        """Return the fingerprint."""
        return fingerprint()

    def load(self, request: Message) -> str:
        """Import a function."""
        self._functions.append(Function(request))
        code = digest_of_code(request["call"].rpartition(":")[0])
        return json.dumps({"number": len(self._functions) - 1, "code": code})

    def stage(self, number: int, row: Row, results: list[Value], memory: int) -> str:
        """Call a function for one row. Return a word for each result: a number or an offset."""
        if self._cores:  # The parent has bound this process, so that it wakes on the parent's core.
            try:  # noqa: SIM105
                os.sched_setaffinity(0, self._cores)
            except OSError:  # The container has been moved to other cores.
                pass
        function = self._begin(number, memory)
        arguments = list(map(self._argument, row[3]))
        check = function.check if function.check and function.check.is_due() else None
        untouched = copy.deepcopy(arguments) if check else []
        made = run_stage(function, row, arguments, results)
        words = ""
        for value, result in zip(made, results, strict=True):
            words += f"{self._place(value, result, arguments, row[3])} "
        if check:
            check.repeat(row, untouched, results, made)
        return words

    def compute(self, number: int, rows: list[Row], results: list[Value], memory: int) -> str:
        """Call a function for many rows."""
        function = self._begin(number, memory)
        answer: list[Message] = []
        drew = "rng" in function.named
        for place, row in enumerate(rows):
            self._memory[:4] = place.to_bytes(4, sys.byteorder)
            try:
                returned = function(row, list(map(self._argument, row[3])), results)
            except function.unreadable as error:
                answer.append({"unreadable": str(error)[:LONGEST_ERROR] or repr(error)})
            else:
                answer.append({"values": list(map(packed, returned or (), results))})
            answer[-1]["drew"] = drew = drew or GENERATORS.were_used()
        return json.dumps(answer)

    def _begin(self, number: int, memory: int) -> Function:
        if memory != len(self._memory):
            self._memory = mmap.mmap(MEMORY, 0)
        return self._functions[number]

    def _argument(self, value: Value) -> Any:
        _, kind, place, shape = value
        if kind in DTYPES:
            return numpy().ndarray(shape, DTYPES[kind], self._memory, place)
        return PARSERS[kind](place)

    def _place(self, made: Any, result: Value, arguments: list[Any], given: list[Value]) -> object:
        if isinstance(made, str):
            return made
        # An argument that comes back, changed in place or not, lies in the memory already.
        for index, argument in enumerate(arguments):
            if argument is made:
                return given[index][2]
        self._argument(result)[...] = made
        return result[2]


def explain(error: BaseException) -> str:
    """Return the message for an exception, with the part of its traceback that is not ours."""
    if isinstance(error, MistakeError):
        return str(error)
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals is globals():
        frames = frames.tb_next
    headline = f"it raised {traceback.format_exception_only(error)[-1].strip()[:500]}"
    if isinstance(error, ModuleNotFoundError):
        headline = explain_missing(str(error.name), frames.tb_frame.f_globals if frames else {})
    text = "".join(traceback.format_exception(type(error), error, frames)).strip()
    if len(text) > LONGEST_ERROR:
        text = f"{text[: LONGEST_ERROR // 2]}\n...\n{text[-LONGEST_ERROR // 2 :]}"
    return f"{headline}\n{text}"


def explain_missing(name: str, module: Message) -> str:
    """Return the message for an import that has failed, given the globals of the job's module."""
    path = module.get("__file__", "")
    is_sent = module.get("__name__", "").startswith(SENT_MODULE) and os.path.isabs(path)
    beside = os.path.join(os.path.dirname(path), *name.split("."))
    if is_sent and (os.path.isfile(beside + ".py") or os.path.isdir(beside)):
        return (
            f"{name} lies beside {path}, but only that one file travels with the job: move the "
            "code into it, or put its folder on PYTHONPATH wherever the function runs"
        )
    return (
        f"{name} is not installed for {sys.executable}: "
        "install it there, or name another interpreter with --python"
    ) + f" (of your own files, only {path} travels with the job)" * is_sent


def main() -> None:
    """Answer requests until the parent closes its pipe."""
    for descriptor in (REQUESTS, REPLIES, MEMORY):
        os.set_inheritable(descriptor, False)
    faulthandler.enable()
    faulthandler.register(signal.SIGUSR1)  # The parent asks where a call hangs.
    child, decode = Child(), json.JSONDecoder().raw_decode
    with open(REQUESTS, "rb") as requests, open(REPLIES, "wb") as replies:
        for line in requests:
            (method, *arguments), _ = decode(line.decode())
            try:
                reply = getattr(child, method)(*arguments)
            except BaseException as error:  # A function may call sys.exit.
                reply = "!" + json.dumps(explain(error))
            replies.write(f"{reply}\n".encode())
            replies.flush()
    os.killpg(0, signal.SIGKILL)  # What the functions have started must end too.


if __name__ == "__main__":
    main()
