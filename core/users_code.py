"""Telling users' code from ours, and reading it only once in each call of a verb."""

import io
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import FunctionType
from typing import Generic, TypeVar

import cloudpickle

Kept = TypeVar("Kept")

_LIBRARIES = {"aifgym", "jax", "jaxlib", "numpy", "gymnasium", "cloudpickle"}
_LIBRARIES |= {"builtins", "abc", "copyreg", "functools", "collections", "types", "typing"}
_read_in_this_call: ContextVar[dict | None] = ContextVar("read_in_this_call", default=None)


def is_users(definition: type | FunctionType) -> bool:
    """Return whether a class or a function is neither ours nor one of our libraries'."""
    return (definition.__module__ or "").partition(".")[0] not in _LIBRARIES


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
