"""Text cells as numbers, flags and codes, however a locale spells them."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

from aifgym.errors import AifgymError, listing, option
from aifgym.files import from_spreadsheet_text

Blame = Callable[[int, str], AifgymError]
"""Builds the error for a problem with the cell at a flat index."""

LARGEST_NUMBER = 1e15
MAX_CELLS = 50_000_000
BLANKS = frozenset(["", " ", "na", "n/a", "#n/a", "nan", "null", "<na>"])
UNCALCULATED = "#FORMULA!"
"""Stands for a workbook's formula whose value was never stored."""
MISS_WORDS = re.compile(
    r"(?<![a-z])(miss|none|no.?resp|timed?.?(out|limit)|(too.?)?(late|slow)\b|omi[st]|invalid)"
    r"|^\W+$",
    re.I,
)
"""Finds text that reads like the name of a missed trial."""

_SPREADSHEET_ERROR = re.compile(r"#[A-ZÜ/0_]{2,}[!?]|#{3,}|Err:\d+")
_WORDS = dict.fromkeys(BLANKS, "nan") | {"true": "1", "false": "0"}
_FLAGS = dict.fromkeys(["1", "true", "yes", "y", "t"], True)
_FLAGS |= dict.fromkeys(["0", "false", "no", "n", "f"], False)
_SPACERS = "' \u00a0\u202f"  # between groups of three digits
_OTHER_MARK = {".": ",", ",": "."}


def _number_pattern(mark: str) -> re.Pattern[str]:
    whole = rf"[1-9]\d{{0,2}}(?:[{_OTHER_MARK[mark]}{_SPACERS}]\d{{3}})+|\d+"
    return re.compile(
        rf"[+\-\u2212]?(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?", re.ASCII
    )


_NUMBER = {mark: _number_pattern(mark) for mark in _OTHER_MARK}
_TO_PYTHON = {
    mark: str.maketrans({mark: ".", "\u2212": "-"} | dict.fromkeys(other + _SPACERS))
    for mark, other in _OTHER_MARK.items()
}


def each(convert: Callable[[str], object], cells: np.ndarray, dtype: type = object) -> np.ndarray:
    """Return `convert` of every cell of a column, calling it once for each distinct text."""
    indices, distinct = pd.factorize(cells)
    return np.fromiter(map(convert, distinct), dtype, len(distinct))[indices]


def as_text(value: object) -> str:
    """Return a value as a cell's text, in which 2.0 is "2" and None is blank."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return "" if value is None else str(value).strip()


def as_cell(value: object) -> str:
    """Return a value as `as_text` does, but keep a lone space, which may name the space bar."""
    return " " if isinstance(value, str) and value == " " else as_text(value)


def filled(cells: np.ndarray) -> np.ndarray:
    """Return which cells hold more than a space."""
    return (cells != "") & (cells != " ")


def name(text: str) -> str:
    """Return an id or a label without our formula guard, and with one spelling of accents."""
    return unicodedata.normalize("NFC", from_spreadsheet_text(text))


def code(value: object) -> str:
    """Return one spelling of a choice or a label: 2, 02, 2.0 and 2,0 are "2", and NA is blank."""
    text = name(as_text(value))
    if text.lower() in BLANKS:
        return ""
    plain = text.replace(",", ".")
    if _NUMBER["."].fullmatch(plain):
        number = float(plain.translate(_TO_PYTHON["."]))
        if number.is_integer() and abs(number) <= LARGEST_NUMBER:
            return str(int(number))
    return text


def folded(value: object) -> str:
    """Return the form in which two codes are compared, which ignores case and a full stop."""
    text = code(unicodedata.normalize("NFKC", as_text(value))).casefold()
    return text.rstrip(".") or text


def labels_of(cells: np.ndarray) -> np.ndarray:
    """Return each cell's code, in the case in which that code first appears."""
    spellings: dict[str, str] = {}
    return each(lambda text: spellings.setdefault(folded(text), code(text)), cells)


def is_number(text: str) -> bool:
    """Return whether the text is a number with either decimal mark."""
    return any(pattern.fullmatch(text) for pattern in _NUMBER.values())


def natural_order(text: str) -> list[int | str]:
    """Return a key that sorts arm2 before arm10."""
    parts = re.split(r"((?:^-)?[0-9]{1,18})", text.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def in_order_of(levels: Sequence[str], labels: Iterable[str]) -> list[str]:
    """Return the labels in the order of `levels`, and then the others as they came."""
    places = {folded(level): place for place, level in enumerate(levels)}
    return sorted(labels, key=lambda label: places.get(folded(label), len(levels)))


def refuse_large(what: str, rows: int, columns: int) -> None:
    """Raise if a table of this shape has more cells than the limit. `what` names the table."""
    if rows * columns > MAX_CELLS:
        raise AifgymError(
            f"{what} has {rows:,} rows by {columns:,} columns, past the limit of {MAX_CELLS:,} "
            "cells. Split it by subject, or drop the columns that are not needed."
        )


def refuse_spreadsheet_errors(cells: np.ndarray, blame: Blame) -> None:
    """Raise for the first cell that holds #REF! or the like, or a formula in place of a value."""
    if text := next(filter(_SPREADSHEET_ERROR.fullmatch, pd.unique(cells)), None):
        problem = f"{text} is a spreadsheet's error. Put the value in its place."
        if text == UNCALCULATED:
            problem = "its formula has no stored value. Open the file in Excel, and save it again."
        raise blame(int((cells == text).argmax()), problem)


def numbers(cells: np.ndarray, decimal: str | None, blame: Blame) -> np.ndarray:
    """Return floats in the shape of `cells`, with NaN for blanks.

    All cells must use one decimal mark. `decimal` decides only where both fit, as in 1,250.
    """
    indices, distinct = pd.factorize(cells.ravel())

    def fail(index: int, problem: str) -> AifgymError:
        return blame(int((indices == index).argmax()), f"{distinct[index]!r} {problem}")

    texts = [_WORDS.get(text.lower(), text) for text in distinct]
    values = _parsed(texts, decimal or ".")
    if values is None or decimal is None:
        other = _parsed(texts, _OTHER_MARK[decimal or "."])
        if values is None:
            values = other
        elif other is not None and (differ := np.abs(values - other) > 0).any():
            first = int(differ.argmax())
            advice = f"{option('decimal', '.')} or {option('decimal', ',')}"
            raise fail(first, f"could be {values[first]:g} or {other[first]:g}. Pass {advice}.")
    if values is None:
        refuse_spreadsheet_errors(cells.ravel(), blame)
        raise fail(*_why_not_numbers(texts))
    if (huge := np.abs(values) > LARGEST_NUMBER).any():
        raise fail(int(huge.argmax()), f"is past the limit of {LARGEST_NUMBER:g}. Rescale it.")
    return values[indices].reshape(cells.shape)


def _parsed(texts: list[str], mark: str) -> np.ndarray | None:
    """The texts as numbers with this decimal mark, or None if one is not such a number."""
    # Most columns hold only plain digits, which need no look at each cell.
    if re.fullmatch(rf"(?:[0-9{mark}eE+\-]++|nan)*+", "".join(texts)):
        with suppress(ValueError):
            return np.array([float(text.replace(mark, ".")) for text in texts])
    if all(text == "nan" or _NUMBER[mark].fullmatch(text) for text in texts):
        return np.array([float(text.translate(_TO_PYTHON[mark])) for text in texts])
    return None


def _why_not_numbers(texts: list[str]) -> tuple[int, str]:
    given = [(index, text) for index, text in enumerate(texts) if text != "nan"]
    if words := [(index, text) for index, text in given if not is_number(text)]:
        others = f" Nor are {listing((repr(x) for _, x in words[1:]), 5)}." if words[1:] else ""
        return words[0][0], f"is not a number.{others} Correct it, or leave the cell blank."
    odd = next(index for index, text in given if not _NUMBER["."].fullmatch(text))
    return odd, "has another decimal mark than the rest. Use one."


def flags(cells: np.ndarray, blank: bool | None, blame: Blame) -> np.ndarray:
    """Read 1/0, true/false or yes/no. A blank cell means `blank`, or is an error for None."""
    meanings = _FLAGS | ({} if blank is None else {"": blank})
    values = each(lambda text: meanings.get(folded(text), -1), cells, int)
    if (values < 0).any():
        refuse_spreadsheet_errors(cells, blame)
        row = int(values.argmin())
        raise blame(row, f"{cells[row]!r} is not 1 or 0, or true or false.")
    return values > 0
