"""Noticing that a user's code has been edited, by looking at the code and all that it refers to.

A `Snapshot` notices it quickly, within one process. A `digest` takes longer, but can be saved.
"""

import dis
import hashlib
import io
import sys
import sysconfig
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from types import CellType, CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import cloudpickle
import numpy as np

from aifgym.users_code import is_users

_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
_CLASS_BOOKKEEPING = {"__dict__", "__weakref__", "__slotnames__", "_abc_impl"}
_MOST_WATCHED_ENTRIES = 10_000


class Snapshot:
    """Some classes and functions as they are now, with all that they refer to.

    `bytecode` has the instructions and the numbers of each function, wherever it was written.
    """

    def __init__(self, definitions: Iterable[object]) -> None:
        self._watched: list[tuple[Callable[[], list], list[int]]] = []
        self._arrays: list[tuple[np.ndarray, bytes]] = []
        self._visited: dict[Hashable, object] = {}  # held, so that no id is used again
        self.bytecode: tuple[bytes, ...] = ()
        for definition in definitions:
            self._visit(definition, ())

    def is_outdated(self) -> bool:
        """Return whether a name has been bound anew, or a container or an array changed."""
        rebound = (list(map(id, read())) != ids for read, ids in self._watched)
        return any(rebound) or any(array.tobytes() != was for array, was in self._arrays)

    def _visit(self, thing: object, names: tuple[str, ...]) -> None:
        """`names` are those in the function that led here. Only they are watched in a module."""
        key = (id(thing), names if isinstance(thing, ModuleType) else ())
        if key in self._visited:
            return
        self._visited[key] = thing
        if isinstance(thing, FunctionType) and is_users(thing):
            codes = list(_nested(thing.__code__))
            names = tuple(dict.fromkeys(name for code in codes for name in code.co_names))
            self.bytecode += tuple(map(_bytecode, codes))
        if isinstance(thing, np.ndarray):
            if thing.size <= _MOST_WATCHED_ENTRIES:
                self._arrays.append((thing, thing.tobytes()))
        elif isinstance(thing, staticmethod | classmethod | property):
            self._visit(thing.fget if isinstance(thing, property) else thing.__func__, names)
        elif read := _reader(thing, names):
            parts = read()
            self._watched.append((read, list(map(id, parts))))
            for part in parts:
                self._visit(part, names)


def digest(thing: object) -> str:
    """Return a digest of `thing` and of all the user's code that it refers to.

    It is the same in another process. This raises whatever pickling `thing` raises.
    """
    written = io.BytesIO()
    _Describer(written).dump(thing)
    return hashlib.sha256(written.getbuffer()).hexdigest()


class _Describer(cloudpickle.Pickler):
    """Writes code by its content, where a pickle gives only its name. Nothing reads the result."""

    def reducer_override(self, thing: Any) -> Any:
        if thing is str:
            return NotImplemented
        if not isinstance(thing, type | FunctionType | ModuleType):
            return super().reducer_override(thing)
        name = f"{getattr(thing, '__module__', '')}.{thing.__name__}"
        # The content goes in as the state, which is written last, so that it may refer to `thing`.
        return str, (name,), _content(thing)


def _content(thing: type | FunctionType | ModuleType) -> list:
    """What a digest takes in. Installed code is known by when it was installed."""
    module = thing if isinstance(thing, ModuleType) else sys.modules.get(thing.__module__)
    if module and _is_installed(module):
        file = getattr(module, "__file__", None)
        release = Path(file).stat().st_mtime_ns if file else sys.version
        return [release, _bound_values(thing) if isinstance(thing, FunctionType) else []]
    if isinstance(thing, ModuleType):
        return [pair for pair in vars(thing).items() if not pair[0].startswith("__")]
    if isinstance(thing, type):
        return _class_parts(thing)
    imported = map(_source, filter(None, _names_used(thing, "IMPORT_NAME")))
    return [*_function_parts(thing, _names_used(thing, "LOAD_GLOBAL")), *imported]


def _reader(thing: object, names: tuple[str, ...]) -> Callable[[], list] | None:
    """A function that lists what a thing refers to. None for a library's, or a very large one."""
    if isinstance(thing, FunctionType) and is_users(thing):
        return partial(_function_parts, thing, _names_used(thing, "LOAD_GLOBAL"))
    if isinstance(thing, ModuleType):
        return None if _is_installed(thing) else lambda: list(map(vars(thing).get, names))
    if isinstance(thing, type):
        return partial(_class_parts, thing) if is_users(thing) else None
    if isinstance(thing, dict | list | tuple) and len(thing) <= _MOST_WATCHED_ENTRIES:
        return lambda: list(thing.values() if isinstance(thing, dict) else thing)
    if hasattr(thing, "__dict__") and (is_users(type(thing)) or type(thing) is SimpleNamespace):
        return lambda: [type(thing), *vars(thing).values()]
    return None


def _class_parts(kind: type) -> list:
    own = {name: value for name, value in vars(kind).items() if name not in _CLASS_BOOKKEEPING}
    return [*own, *own.values(), *kind.__bases__]


def _function_parts(function: FunctionType, global_names: list[str]) -> list:
    read = map(function.__globals__.get, global_names)
    return [function.__code__, *_bound_values(function), *read]


def _bound_values(function: FunctionType) -> list:
    closed_over = map(_cell_value, function.__closure__ or ())
    return [function.__defaults__, function.__kwdefaults__, *closed_over]


def _cell_value(cell: CellType) -> object:
    try:
        return cell.cell_contents
    except ValueError:  # not assigned yet
        return None


def _is_installed(module: ModuleType) -> bool:
    """Whether a module is ours, Python's or an installed package's, and so is not being edited."""
    name, file = module.__name__, Path(getattr(module, "__file__", None) or "")
    if name.partition(".")[0] == "aifgym" or name in sys.builtin_module_names:
        return True
    in_packages = not {"site-packages", "dist-packages"}.isdisjoint(file.parts)
    return name != "__main__" and (in_packages or file.is_relative_to(_STANDARD_LIBRARY))


def _source(module_name: str) -> bytes | None:
    """The file of a module that a function imports as it runs, which may not be loaded yet."""
    origin = Path(getattr(find_spec(module_name), "origin", None) or "")
    return origin.read_bytes() if origin.is_file() else None


def _names_used(function: FunctionType, operation: str) -> list[str]:
    """The names on which a function, or one inside it, does this operation of bytecode."""
    instructions = (x for code in _nested(function.__code__) for x in dis.get_instructions(code))
    return [one.argval for one in instructions if one.opname == operation]


def _bytecode(code: CodeType) -> bytes:
    numbers = [constant for constant in code.co_consts if isinstance(constant, int | float)]
    return code.co_code + repr(numbers).encode()


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)
