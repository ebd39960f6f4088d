"""The one error that bad input raises, and the checks that every layer shares."""

import math
import shlex
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from numbers import Integral, Real
from types import ModuleType

# The command's options that are not their keyword with dashes.
_FLAGS = {"columns": "--column", "priors": "--prior", "options": "--set", "settings": "--set"}
_commands_running: list[None] = []  # shared by all threads, as a command's workers need it too


class AifgymError(ValueError):
    """Bad input or misuse. The message names the cause and the remedy."""


class MissingExtraError(AifgymError, ImportError):
    """An optional dependency is not installed."""


@contextmanager
def advising_for_command() -> Iterator[None]:
    """Within this block, `option` spells the command's options in place of Python's keywords."""
    _commands_running.append(None)
    try:
        yield
    finally:
        _commands_running.pop()


def as_typed(in_python: str, in_command: str) -> str:
    """Return the advice for whichever of the two the user is typing in."""
    return in_command if _commands_running else in_python


def option(keyword: str, value: object = None) -> str:
    """Return a keyword, with its value if given, as the user can paste it.

    `option("missing", ["too slow"])` is `missing=['too slow']` in Python, and
    `--missing='too slow'` in the command. A dict repeats the option, and True is a bare flag.
    """
    flag = _FLAGS.get(keyword, "--" + keyword.replace("_", "-"))
    if value is None or value is True:
        return as_typed(f"{keyword}={value or ''}", flag)
    if isinstance(value, Mapping):
        pairs = (shlex.quote(f"{name}={_command_text(x)}") for name, x in value.items())
        in_command = " ".join(f"{flag} {pair}" for pair in pairs)
    else:
        in_command = f"{flag}={shlex.quote(_command_text(value))}"
    return as_typed(f"{keyword}={value!r}", in_command)


def _command_text(value: object) -> str:
    if isinstance(value, Mapping):
        return ",".join(f"{old}:{new}" for old, new in value.items())
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)


def unknown_name(kind: str, name: object, known: Iterable[str]) -> AifgymError:
    """Build the error for a name that is not among `known`, suggesting the nearest."""
    from difflib import get_close_matches

    choices = list(known)
    nearest = get_close_matches(str(name).lower(), choices, n=1, cutoff=0.5)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return AifgymError(f"Unknown {kind} {name!r}.{hint} Choose from: {listing(choices, 40)}.")


def refuse_unknown(kind: str, names: Iterable[str], known: Collection[str]) -> None:
    """Raise for the first of `names` that is not `known`, suggesting the nearest."""
    if unknown := [name for name in names if name not in known]:
        raise unknown_name(kind, unknown[0], known)


def listing(items: Iterable[object], most: int = 10) -> str:
    """Join the first few items for a message."""
    texts = [str(item) for item in items]
    more = f" and {len(texts) - most} more" if len(texts) > most else ""
    return (", ".join(texts[:most]) + more) or "(none)"


def import_extra(module: str, extra: str) -> ModuleType:
    """Return an optional module, or raise an error that says how to install its extra."""
    try:
        return import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"This needs {module}, which cannot be imported ({error}). "
            f'Install it with: pip install "aif-gym[{extra}]"'
        ) from error


def whole_number(name: str, value: object, least: int = 1, most: float = math.inf) -> int:
    """Return the value as an int, or raise unless it is a whole number within the limits."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise AifgymError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    if int(value) > most:
        raise AifgymError(f"{name} is {int(value):,}, past the limit of {most:,}. Use less.")
    return int(value)


def number(name: str, value: object, least: float = -math.inf, most: float = math.inf) -> float:
    """Return the value as a float, or raise unless it is finite and within the limits."""
    if not isinstance(value, Real) or not math.isfinite(value):
        raise AifgymError(f"{name} must be a finite number, not {value!r}.")
    if not least <= float(value) <= most:
        raise AifgymError(f"{name} must be within [{least:g}, {most:g}], not {value}.")
    return float(value)


def positive_number(name: str, value: object) -> float:
    """Return the value as a float, or raise unless it is finite and above 0."""
    if (checked := number(name, value)) <= 0:
        raise AifgymError(f"{name} must be positive, not {value}.")
    return checked
