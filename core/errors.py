"""The one error that bad input raises, and the checks that every layer shares."""

import math
from collections.abc import Collection, Iterable
from importlib import import_module
from numbers import Integral, Real
from types import ModuleType
from typing import Any


class AifgymError(ValueError):
    """Bad input or misuse. The message names the cause and the remedy."""


class MissingExtraError(AifgymError, ImportError):
    """An optional dependency is not installed."""


def unknown_name(kind: str, name: object, known: Iterable[str]) -> AifgymError:
    """Build the error for a name that is not among `known`, suggesting the nearest."""
    from difflib import get_close_matches

    choices = list(known)
    nearest = get_close_matches(str(name).lower(), choices, n=1, cutoff=0.5)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return AifgymError(f"Unknown {kind} {name!r}.{hint} Choose from: {listing(choices, 40)}.")


def refuse_unknown(kind: str, names: Iterable[str], known: Collection[str]) -> None:
    if unknown := [name for name in names if name not in known]:
        raise unknown_name(kind, unknown[0], known)


def listing(items: Iterable[object], most: int = 10) -> str:
    """Join the first few items for a message."""
    texts = [str(item) for item in items]
    more = f" and {len(texts) - most} more" if len(texts) > most else ""
    return (", ".join(texts[:most]) + more) or "(none)"


def import_extra(module: str, extra: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"This needs {module}, which cannot be imported ({error}). "
            f'In the aifgym source folder, run: pip install ".[{extra}]"'
        ) from error


def whole_number(name: str, value: Any, least: int = 1, most: float = math.inf) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise AifgymError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    if int(value) > most:
        raise AifgymError(f"{name} is {int(value):,}, past the limit of {most:,}. Use less.")
    return int(value)


def number(name: str, value: Any, least: float = -math.inf, most: float = math.inf) -> float:
    if not isinstance(value, Real) or not math.isfinite(value):
        raise AifgymError(f"{name} must be a finite number, not {value!r}.")
    if not least <= float(value) <= most:
        raise AifgymError(f"{name} must be within [{least:g}, {most:g}], not {value}.")
    return float(value)


def positive_number(name: str, value: Any) -> float:
    if number(name, value) <= 0:
        raise AifgymError(f"{name} must be positive, not {value}.")
    return float(value)
