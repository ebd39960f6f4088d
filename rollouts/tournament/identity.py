"""Digests of worlds and agents, which any edit to their code or their values changes."""

import dis
import hashlib
import io
import sys
import sysconfig
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

import aifgym

_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
_CLASS_BOOKKEEPING = ("__dict__", "__weakref__", "__slotnames__", "_abc_impl")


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
        is_module = isinstance(thing, ModuleType)
        module = thing if isinstance(thing, ModuleType) else sys.modules.get(thing.__module__)
        name = f"{getattr(thing, '__module__', '')}.{thing.__name__}"
        version = _library_version(module)
        # Contents go in as the state, which is written last, so that they may refer to `thing`.
        if isinstance(thing, FunctionType):
            closure = [thing.__closure__, thing.__defaults__, thing.__kwdefaults__]
            return str, (name,), [version or _function_contents(thing), closure]
        if version:
            return str, (name,), [version]
        hidden = [n for n in vars(thing) if n.startswith("__")] if is_module else _CLASS_BOOKKEEPING
        members = {key: member for key, member in vars(thing).items() if key not in hidden}
        return str, (name,), [members, getattr(thing, "__bases__", ())]


def _library_version(module: ModuleType | None) -> str | None:
    """Return what tells one release of an installed module from another; None for a user's."""
    if module is None or module.__name__ == "__main__":
        return None
    if module.__name__.partition(".")[0] == "aifgym":
        return aifgym.__version__
    file = getattr(module, "__file__", None)
    if file and {"site-packages", "dist-packages"} & set(Path(file).parts):
        return str(Path(file).stat().st_mtime_ns)
    standard = module.__name__ in sys.builtin_module_names or str(file).startswith(
        _STANDARD_LIBRARY
    )
    return sys.version if standard else None


def _function_contents(function: FunctionType) -> list[object]:
    """Return its code, the globals that it reads, and the files that it imports as it runs."""
    known: dict[str, object] = {}
    for instruction in _instructions(function.__code__):
        name = instruction.argval
        if instruction.opname == "LOAD_GLOBAL" and name in function.__globals__:
            known[name] = function.__globals__[name]
        elif instruction.opname == "IMPORT_NAME" and name:
            origin = getattr(find_spec(name), "origin", None) or ""
            known[f"import {name}"] = Path(origin).is_file() and Path(origin).read_bytes()
    return [function.__code__, known]


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)
