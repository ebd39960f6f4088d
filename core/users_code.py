"""Telling users' code from ours, and noticing that it has been edited, as it is in a notebook."""

import dis
import io
import sysconfig
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any, Generic, TypeVar

import cloudpickle
import numpy as np

Kept = TypeVar("Kept")

_INSTALLED = tuple({sysconfig.get_path(kind) for kind in ("stdlib", "purelib", "platlib")})
_LIBRARIES = {"aifgym", "jax", "jaxlib", "numpy", "gymnasium", "cloudpickle"}
_LIBRARIES |= {"builtins", "abc", "copyreg", "functools", "collections", "types", "typing"}
_MOST_WATCHED_ENTRIES = 10_000
_read_in_this_call: ContextVar[dict | None] = ContextVar("read_in_this_call", default=None)


def is_users(definition: type | FunctionType) -> bool:
    """Return whether a class or a function is neither ours nor one of our libraries'."""
    return (definition.__module__ or "").partition(".")[0] not in _LIBRARIES


def names_used(function: FunctionType, operation: str) -> list[str]:
    """Return the names on which a function, or one inside it, does this operation of bytecode."""
    instructions = (x for code in _nested(function.__code__) for x in dis.get_instructions(code))
    return [one.argval for one in instructions if one.opname == operation]


def pickled(options: object) -> tuple[bytes, list]:
    """Return the pickle of `options`, and the users' classes and functions that it refers to."""
    referred = []

    class Noting(cloudpickle.Pickler):
        def reducer_override(self, value: object) -> object:
            if isinstance(value, type | FunctionType) and is_users(value):
                referred.append(value)
            return super().reducer_override(value)

    with io.BytesIO() as file:
        Noting(file).dump(options)
        return file.getvalue(), referred


@contextmanager
def code_read_once() -> Iterator[None]:
    """Within this block, or a function so decorated, each user's agent is traced only once."""
    outer = _read_in_this_call.get()
    token = _read_in_this_call.set({} if outer is None else outer)
    try:
        yield
    finally:
        _read_in_this_call.reset(token)


def once_a_call(key: Hashable, read: Callable[[], Kept]) -> Kept:
    """Return `read()`, or what it gave for this key earlier within `code_read_once`."""
    known = _read_in_this_call.get()
    if known is None:
        return read()
    if key not in known:
        known[key] = read()
    return known[key]


class Recent(Generic[Kept]):
    """The values of the most recently used keys."""

    def __init__(self, most: int) -> None:
        self._most, self._lock = most, threading.RLock()
        self._values: OrderedDict[Hashable, Kept] = OrderedDict()

    def get(self, key: Hashable, make: Callable[[], Kept]) -> Kept:
        """Return the key's value, which is made if there is none."""
        with self._lock:
            value = self._values.pop(key) if key in self._values else make()
            self._values[key] = value
            if len(self._values) > self._most:
                self._values.popitem(last=False)
            return value


class Snapshot:
    """All that some code refers to by name, so that an edit is noticed without tracing it again."""

    def __init__(self, definitions: Iterable[object]) -> None:
        self._watched: list[tuple[Callable[[], list], list]] = []
        self._arrays: list[tuple[np.ndarray, np.ndarray]] = []
        self._visited: set[Hashable] = set()
        self.bytecode: tuple[bytes, ...] = ()
        for definition in definitions:
            self._visit(definition, ())

    def is_outdated(self) -> bool:
        """Return whether a name has been bound anew, or a container or an array changed."""
        return any(
            list(map(id, read())) != list(map(id, was)) for read, was in self._watched
        ) or any(now.tobytes() != was.tobytes() for now, was in self._arrays)

    def _visit(self, value: Any, names: tuple[str, ...]) -> None:
        """`names` are those in the code that led here, which may be a module's attributes."""
        key = (id(value), names if isinstance(value, ModuleType) else ())
        if key in self._visited:
            return
        self._visited.add(key)
        if isinstance(value, FunctionType):
            if is_users(value):
                self._visit_function(value)
        elif isinstance(value, ModuleType):
            path = getattr(value, "__file__", None) or ""
            is_library = value.__name__.partition(".")[0] in _LIBRARIES
            if not is_library and not path.startswith(_INSTALLED):
                self._watch(lambda: [vars(value).get(name) for name in names], names)
        elif isinstance(value, type):
            if is_users(value):
                self._watch(lambda: [*_attributes(value), *value.__bases__], names)
        elif isinstance(value, np.ndarray):
            if value.size <= _MOST_WATCHED_ENTRIES:
                self._arrays.append((value, value.copy()))
        elif isinstance(value, dict | list | tuple):
            if len(value) <= _MOST_WATCHED_ENTRIES:
                self._watch(
                    lambda: list(value.values() if isinstance(value, dict) else value), names
                )
        elif isinstance(value, staticmethod | classmethod | property):
            self._visit(getattr(value, "fget", None) or getattr(value, "__func__", None), names)
        elif hasattr(value, "__dict__") and (
            is_users(type(value)) or type(value).__module__ == "types"
        ):
            self._watch(lambda: [type(value), *vars(value).values()], names)

    def _visit_function(self, function: FunctionType) -> None:
        codes = list(_nested(function.__code__))
        names = tuple(dict.fromkeys(name for code in codes for name in code.co_names))
        global_names = names_used(function, "LOAD_GLOBAL")
        self.bytecode += tuple(
            code.co_code + repr(_plain_constants(code)).encode() for code in codes
        )

        def referred() -> list:
            cells = map(_contents, function.__closure__ or ())
            named = map(function.__globals__.get, global_names)
            return [function.__code__, function.__defaults__, *cells, *named]

        self._watch(referred, names)

    def _watch(self, read: Callable[[], list], names: tuple[str, ...]) -> None:
        self._watched.append((read, now := read()))
        for value in now:
            self._visit(value, names)


def _contents(cell: CellType) -> object:
    try:
        return cell.cell_contents
    except ValueError:  # not assigned yet
        return None


def _attributes(kind: type) -> list:
    return [value for name, value in vars(kind).items() if name != "__slotnames__"]


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _plain_constants(code: CodeType) -> list:
    return [constant for constant in code.co_consts if isinstance(constant, int | float)]
