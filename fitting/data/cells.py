"""Text cells as numbers, flags and codes, however a locale spells them."""

import re
from collections.abc import Callable, Iterable

import numpy as np
import pandas as pd

from aifgym.errors import AifgymError

Blame = Callable[[int, str], AifgymError]
"""Builds the error for a problem with the cell at a flat index."""
Reading = list[float | None]
"""Each text as a number, or None where it is not one."""

BLANKS = frozenset(["", "na", "n/a", "#n/a", "nan", "null", "<na>"])
_WORDS = dict.fromkeys(BLANKS, np.nan) | {"true": 1.0, "false": 0.0}
LARGEST_NUMBER = 1e15
_FLAGS = {"1": True, "true": True, "yes": True, "y": True, "t": True}
_FLAGS |= {"0": False, "false": False, "no": False, "n": False, "f": False}


def _pattern(decimal: str, grouping: str) -> re.Pattern[str]:
    whole = rf"[1-9]\d{{0,2}}(?:[{grouping}' \u00a0\u202f]\d{{3}})+|\d+"
    return re.compile(
        rf"[+\-\u2212]?(?:(?:{whole})(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][+-]?\d+)?", re.ASCII
    )


_NUMBER = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_PLAIN = {
    mark: str.maketrans({mark: ".", "\u2212": "-"} | dict.fromkeys(f"{other}' \u00a0\u202f"))
    for mark, other in (".,", ",.")
}


def parse_number(text: str, mark: str) -> float | None:
    return float(text.translate(_PLAIN[mark])) if _NUMBER[mark].fullmatch(text) else None


def is_number(text: str) -> bool:
    return any(pattern.fullmatch(text) for pattern in _NUMBER.values())


def numbers(cells: np.ndarray, decimal: str | None, blame: Blame) -> np.ndarray:
    """Return floats, with NaN for blanks. All cells must use one decimal mark.

    `decimal` decides only where both marks fit, as in 1,250.
    """
    codes, distinct = pd.factorize(cells.ravel())

    def fail(index: int, problem: str) -> AifgymError:
        return blame(int((codes == index).argmax()), f"{distinct[index]!r} {problem}")

    values = _read(distinct, decimal or ".")
    if decimal is None or None in values:
        values = _the_one_reading(values, _read(distinct, "." if decimal == "," else ","), fail)
    array = np.array(values, float)
    if (huge := np.abs(array) > LARGEST_NUMBER).any():
        raise fail(int(huge.argmax()), f"is past the limit of {LARGEST_NUMBER:g}. Rescale it.")
    return array[codes].reshape(cells.shape)


def _read(texts: Iterable[str], mark: str) -> Reading:
    return [_WORDS.get(text.lower(), parse_number(text, mark)) for text in texts]


def _the_one_reading(first: Reading, second: Reading, fail: Blame) -> Reading:
    """Of the readings with the two decimal marks, the one that fits, unless both do and differ."""
    if (None in first) != (None in second):
        return second if None in first else first
    for index, (a, b) in enumerate(zip(first, second, strict=True)):
        if a is None and b is None:
            raise fail(index, "is not a number. Correct it, or leave the cell blank.")
    if None in first:
        raise fail(first.index(None), "has another decimal mark than the rest. Use one.")
    for index, (a, b) in enumerate(zip(first, second, strict=True)):
        if a != b and not pd.isna(a):
            raise fail(index, f"could be {a:g} or {b:g}. Say which with --decimal . or ,")
    return first


def flags(cells: np.ndarray, blank: bool | None, blame: Blame) -> np.ndarray:
    """Read 1/0, true/false or yes/no. A blank cell means `blank`, or is an error for None."""
    codes, distinct = pd.factorize(cells)
    meanings = _FLAGS | ({} if blank is None else {"": blank})
    values = [meanings.get(code(text).lower()) for text in distinct]
    if None in values:
        text = distinct[values.index(None)]
        raise blame(int((cells == text).argmax()), f"{text!r} is not 1 or 0, or true or false.")
    return np.array(values, bool)[codes]


def code(text: object) -> str:
    """One spelling for a choice or a block: 2, 02, 2.0 and 2,0 are all "2", and NA is blank."""
    text = str(text).strip()
    if text.lower() in BLANKS:
        return ""
    value = parse_number(text.replace(",", "."), ".")
    return str(int(value)) if value is not None and value.is_integer() else text


def codes_of(cells: np.ndarray) -> np.ndarray:
    indices, distinct = pd.factorize(cells)
    return np.array([code(text) for text in distinct], object)[indices]
