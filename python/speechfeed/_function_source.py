"""Writes a function of the trainer's as a file that stands alone, so that it can travel with a job.

The file holds the function's own source, and a statement for each global or enclosing name that
it uses: an import for what is installed, the source of the user's own functions and classes, and
a literal for plain data. Nothing is pickled, so the same code gives the same text in every run.
"""

import ast
import builtins
import functools
import inspect
import math
import re
import site
import symtable
import sys
import sysconfig
import textwrap
from collections.abc import Iterator, Mapping
from pathlib import PurePath
from types import ModuleType
from typing import Any

import numpy as np

_HEAD = "from __future__ import annotations\n\nfrom importlib import import_module as _import\n"
_MAX_DEPTH = 32


class NotPortableError(Exception):
    """A function needs something that has no form as source."""


def source_of(function: object) -> tuple[str, str]:
    """Return the text of a module, and the name that the function has in it."""
    name = getattr(function, "__name__", "")
    if not name.isidentifier():
        name = "_called"
    module = _Module()
    module.bind(name, function)
    return "\n\n".join([_HEAD, *module.statements]), name


class _Module:
    """The statements that give some names their values, each behind those that it needs."""

    def __init__(self) -> None:
        self.statements: list[str] = []
        self._values: dict[str, object] = {}

    def bind(self, name: str, value: object) -> None:
        """Add what gives `name` this value."""
        if name in self._values:
            if self._values[name] is not value:
                raise NotPortableError(f"it uses two different things that are called {name}")
            return
        self._values[name] = value
        if _is_own(value) and getattr(value, "__name__", None) == name:
            statement = self._definition(value)
        else:
            statement = f"{name} = {self._expression(value, name, 0)}\n"
        self.statements.append(statement)

    def _expression(self, value: Any, name: str, depth: int) -> str:
        """Return the source of a value that is, or lies within, that of `name`."""
        if depth > _MAX_DEPTH:
            raise NotPortableError(f"{name} is nested over {_MAX_DEPTH} deep, or holds itself")
        part = functools.partial(self._expression, name=name, depth=depth + 1)
        kind = type(value)
        if value is None or kind in (bool, int, str, bytes, range):
            return repr(value)
        if kind is float:
            return repr(value) if math.isfinite(value) else f"float('{value}')"
        if kind in (list, tuple):
            return f"{kind.__name__}([{', '.join(map(part, value))}])"
        if kind in (set, frozenset):
            return f"{kind.__name__}([{', '.join(sorted(map(part, value)))}])"
        if kind is dict:
            return f"{{{', '.join(f'{part(key)}: {part(item)}' for key, item in value.items())}}}"
        if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biufU":
            numbers = f"{part(value.ravel().tolist())}, {value.dtype.str!r}"
            return f"_import('numpy').array({numbers}).reshape({value.shape})[()]"
        if isinstance(value, PurePath):
            return f"_import('pathlib').Path({str(value)!r})"
        if kind is re.Pattern:
            return f"_import('re').compile({value.pattern!r}, {value.flags})"
        if kind is functools.partial:
            arguments = f"{part(value.func)}, *{part(value.args)}, **{part(value.keywords)}"
            return f"_import('functools').partial({arguments})"
        if isinstance(value, ModuleType):
            return f"_import({value.__name__!r})"
        if _is_own(value) and value.__name__ == "<lambda>":
            return self._lambda(value)
        if _is_own(value):
            self.bind(value.__name__, value)
            return str(value.__name__)
        return _installed(value, name)

    def _definition(self, value: Any) -> str:
        original = inspect.unwrap(value)
        source = _unindented(_read(inspect.getsource, original))
        (node,) = ast.parse(source).body
        scope = _scope_of(original)
        # The source applies its decorators itself, so the value must be what they have made.
        if getattr(node, "decorator_list", None):
            is_as_written = original is not value or scope.get(value.__name__, value) is value
        else:
            is_as_written = original is value
        if not is_as_written:
            raise NotPortableError(f"{value.__name__} is wrapped otherwise than its source says")
        self._bind_names_in(source, scope, defined=value.__name__)
        return source

    def _lambda(self, function: Any) -> str:
        text = "".join(_read(inspect.findsource, function)[0])
        found = [
            ast.get_source_segment(text, node)
            for node in ast.walk(ast.parse(text))
            if isinstance(node, ast.Lambda) and node.lineno == function.__code__.co_firstlineno
        ]
        if len(found) != 1:
            raise NotPortableError("its lambda shares a line with another")
        source = f"({found[0]})"
        self._bind_names_in(source, _scope_of(function), defined="")
        return source

    def _bind_names_in(self, source: str, scope: Mapping[str, Any], defined: str) -> None:
        try:
            table = symtable.symtable(_HEAD + source, "<function>", "exec")
        except SyntaxError as error:
            raise NotPortableError(f"it cannot stand alone: {error.msg}") from None
        names = set(_global_names(table)) - {defined}
        for name in sorted(names):
            if name in scope:
                self.bind(name, scope[name])
            elif not hasattr(builtins, name):
                raise NotPortableError(f"it uses {name}, which is not defined now")
        # A package such as scipy may have a part, such as scipy.signal, only once that is imported.
        for node in ast.walk(ast.parse(source)):
            if part := _module_at(node, {name: scope.get(name) for name in names}):
                statement = f"_import({part.__name__!r})\n"
                if isinstance(node, ast.Attribute) and statement not in self.statements:
                    self.statements.append(statement)


def _is_own(value: object) -> bool:
    """Report whether a value is a function or a class, and from no installed package."""
    original = inspect.unwrap(value) if callable(value) else value
    if inspect.isfunction(original) and not inspect.ismethod(value):
        path = original.__code__.co_filename
    elif inspect.isclass(original):
        module = sys.modules.get(original.__module__)
        path = getattr(module, "__file__", None) or ""
        if not path and original.__module__ != "__main__":
            return False
    else:
        return False
    installed = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
    return not path.startswith((*installed, "<frozen "))


def _installed(value: Any, name: str) -> str:
    """Return the source that finds a function or a class of an installed package again."""
    module = getattr(value, "__module__", None) or type(value).__module__
    own_name = getattr(value, "__name__", None)
    if (
        not isinstance(own_name, str)
        or getattr(sys.modules.get(module), own_name, None) is not value
    ):
        raise NotPortableError(
            f"{name} holds a {type(value).__name__}, which has no form as source"
        )
    return f"_import({module!r}).{own_name}"


def _read(reader: Any, value: Any) -> Any:
    try:
        return reader(value)
    except (OSError, TypeError):
        raise NotPortableError(f"Python does not have the source of {value.__name__}") from None


def _unindented(source: str) -> str:
    """Return a definition that may be nested as one that is not, with its strings as they were."""
    if not source[0].isspace():
        return source
    (node,) = ast.parse(f"if True:\n{source}").body[0].body  # type: ignore[attr-defined]
    plain = textwrap.dedent(source)
    is_same = not plain[0].isspace() and ast.dump(ast.parse(plain).body[0]) == ast.dump(node)
    return plain if is_same else f"{ast.unparse(node)}\n"


def _scope_of(value: Any) -> dict[str, Any]:
    """Return the names outside a function or a class that it can see."""
    if inspect.isclass(value):
        return vars(sys.modules[value.__module__])
    cells = zip(value.__code__.co_freevars, value.__closure__ or (), strict=True)
    try:
        return {**value.__globals__, **{name: cell.cell_contents for name, cell in cells}}
    except ValueError:
        raise NotPortableError("it uses an enclosing variable that has no value yet") from None


def _global_names(table: symtable.SymbolTable) -> Iterator[str]:
    """Yield the names that some code reads and does not bind in a scope of its own."""
    for symbol in table.get_symbols():
        if symbol.is_referenced() and symbol.is_global():
            yield symbol.get_name()
    for child in table.get_children():
        yield from _global_names(child)


def _module_at(node: ast.AST, scope: Mapping[str, Any]) -> ModuleType | None:
    """Return the module that a name, or a chain of attributes of modules, stands for."""
    value = None
    if isinstance(node, ast.Name):
        value = scope.get(node.id)
    elif isinstance(node, ast.Attribute) and (parent := _module_at(node.value, scope)):
        value = getattr(parent, node.attr, None)
    return value if isinstance(value, ModuleType) and value.__name__ in sys.modules else None
