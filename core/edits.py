"""Digests of worlds and agents, which any edit to their code or their values changes."""

import hashlib
import io
import sys
import sysconfig
from importlib.util import find_spec
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle

from aifgym.users_code import names_used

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
    file = getattr(module, "__file__", None)
    is_ours = module.__name__.partition(".")[0] == "aifgym"
    if file and (is_ours or {"site-packages", "dist-packages"} & set(Path(file).parts)):
        return str(Path(file).stat().st_mtime_ns)
    is_built_in = module.__name__ in sys.builtin_module_names
    return sys.version if is_built_in or str(file).startswith(_STANDARD_LIBRARY) else None


def _function_contents(function: FunctionType) -> list[object]:
    """Return its code, the globals that it reads, and the files that it imports as it runs."""
    scope = function.__globals__
    known = {name: scope[name] for name in names_used(function, "LOAD_GLOBAL") if name in scope}
    for name in filter(None, names_used(function, "IMPORT_NAME")):
        origin = Path(getattr(find_spec(name), "origin", None) or "")
        known[f"import {name}"] = origin.is_file() and origin.read_bytes()
    return [function.__code__, known]
