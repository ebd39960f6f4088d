"""Package attributes that import their module on first use, so that JAX loads only when needed."""

from collections.abc import Callable
from importlib import import_module
from typing import Any


def lazy_attributes(package: str, homes: dict[str, list[str]]) -> Callable[[str], Any]:
    """Return a module `__getattr__` that finds each name in its home module."""
    home_of = {name: home for home, names in homes.items() for name in names}

    def find(name: str) -> Any:
        if name not in home_of:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        if home_of[name] == package:
            return import_module(f"{package}.{name}")
        return getattr(import_module(home_of[name]), name)

    return find
