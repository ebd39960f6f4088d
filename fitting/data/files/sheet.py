"""A grid of text cells, and the row of it that is the header."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from aifgym.errors import AifgymError, option
from aifgym.files import PathLike
from aifgym.fitting.data import cells

TableSource: TypeAlias = PathLike | pd.DataFrame
"""A file's path, or a DataFrame."""
MAX_TITLE_ROWS = 50


class NotATableError(AifgymError):
    """A file holds something other than a table, such as notes."""


class EmptyError(NotATableError):
    """A file has no rows, as when a session was given up at once."""


class File(NamedTuple):
    """A file or a DataFrame to read."""

    source: TableSource
    folders: tuple[str, ...] = ()  # those between it and the folder that was searched
    is_named: bool = True  # whether the user named it or a pattern for it, and not only its folder

    @property
    def path(self) -> Path:
        """Its path. A DataFrame stands for a file named 1."""
        if isinstance(self.source, Path):
            return self.source
        return Path(self.source if isinstance(self.source, str | os.PathLike) else "1")


@dataclass(frozen=True, eq=False)
class Sheet:
    """The cells of a file, or of one sheet of it, without the empty rows."""

    name: str
    frame: pd.DataFrame  # of text, whose index numbers the rows as the user's editor does
    widths: np.ndarray  # how many cells each row had, before it was padded with blanks
    decimal: str | None  # the decimal mark, where the file or the user settles it
    title: str = ""  # its tab, if it is one of several that are read from a workbook
    levels: Mapping[str, list[str]] = field(default_factory=dict)  # of Categoricals, by header
    file: File = field(default_factory=lambda: File(""))

    @classmethod
    def of(
        cls,
        name: str,
        grid: np.ndarray,
        first_row: int = 1,
        widths: np.ndarray | None = None,
        decimal: str | None = ".",
    ) -> "Sheet":
        """Return the filled rows of a grid of text, whose first row has this number."""
        frame = pd.DataFrame(grid, np.arange(len(grid)) + first_row, dtype=object, copy=False)
        widths = np.full(len(grid), grid.shape[1]) if widths is None else widths
        filled = cells.filled(grid[:, 0])
        filled[~filled] = cells.filled(grid[~filled]).any(axis=1)
        if not filled.any():
            raise EmptyError(f"{name} is empty.")
        sheet = cls(name, frame, widths, decimal)
        return sheet if filled.all() else sheet.rows(filled)

    @property
    def cells(self) -> np.ndarray:
        """As (rows, columns)."""
        return self.frame.to_numpy()

    @property
    def label(self) -> str:
        """Its folders, file and sheet, as in p1/task."""
        return "/".join(filter(None, [*self.file.folders, self.file.path.stem, self.title]))

    def rows(self, which: np.ndarray | slice) -> "Sheet":
        """Return the given rows, by mask, position or slice."""
        return replace(self, frame=self.frame.iloc[which], widths=self.widths[which])

    def with_constants(self, values: Mapping[str, str]) -> "Sheet":
        """Return it with a column for each of these values, unless it has one of that name."""
        if not (new := {name: text for name, text in values.items() if name not in self.frame}):
            return self
        frame = pd.concat([self.frame, pd.DataFrame(new, self.frame.index, dtype=object)], axis=1)
        return replace(self, frame=frame, widths=self.widths + len(new))

    def error(self, row: int, column: object, problem: str) -> AifgymError:
        """Return the error for a cell, by its row's position and its column's name or number."""
        return AifgymError(f"{self.name}, row {self.frame.index[row]}, column {column}: {problem}")


def with_header(sheet: Sheet, is_wanted: Callable[[str], bool]) -> Sheet:
    """Return the rows below the header, with its cells as their columns' names.

    The header is the first row with a name that `is_wanted`, or else the row with the most names.
    """
    index = _header_row(sheet, is_wanted)
    header, body = sheet.cells[index], sheet.rows(np.s_[index + 1 :])
    width = np.flatnonzero(cells.filled(header))[-1] + 1
    # Files that were joined end to end repeat their header.
    again = body.cells[:, width - 1] == header[width - 1]
    again[again] = (body.cells[again] == header).all(axis=1)
    body = body.rows(~again) if again.any() else body
    if not len(body.frame):
        raise EmptyError(f"{sheet.name} has a header but no rows.")
    if _has_row_names(body, width):
        header, width = np.append("", header[:-1]).astype(object), width + 1
    if len(beyond := np.argwhere(cells.filled(body.cells[:, width:]))):
        problem = (
            "the row has more cells than the header. Put text or numbers that hold the separator "
            "in quotation marks."
        )
        kind = AifgymError if any(map(is_wanted, header)) else NotATableError
        raise kind(body.error(beyond[0, 0], width + beyond[0, 1] + 1, problem))
    names = pd.Index([text.strip() for text in header[:width]], dtype=object)
    frame = pd.DataFrame(body.cells[:, :width], body.frame.index, names, object, copy=False)
    return replace(body, frame=frame, decimal=body.decimal or _decimal_mark(frame))


def _decimal_mark(frame: pd.DataFrame) -> str | None:
    """The mark that some cell, such as 0.250, shows to be decimal, if none has the other mark."""
    sample = "\n".join(frame.to_numpy()[:200].ravel())
    for mark, other in (".,", ",."):
        sure = rf"^-?(0[{mark}]\d+|\d+[{mark}](\d\d?|\d{{4,}}))$"
        if re.search(sure, sample, re.M) and not re.search(rf"^-?\d+[{other}]\d+$", sample, re.M):
            return mark
    return None


def _header_row(sheet: Sheet, is_wanted: Callable[[str], bool]) -> int:
    names, most = [], 1
    for index, row in enumerate(sheet.cells[:MAX_TITLE_ROWS]):
        texts = set(row) - {"", " "}
        names.append(sum(not cells.is_number(text) for text in texts))
        # A trial's row may say "choice" too, but has numbers, and a row as full above it.
        is_data = len(texts) <= most and names[-1] < len(texts)
        if len(texts) > 1 and not is_data and any(map(is_wanted, texts)):
            return index
        most = max(most, len(texts))
    if sheet.frame.index[0] < 1:  # a DataFrame's or a JSON file's own header
        return 0
    if not any(names):
        raise NotATableError(
            f"{sheet.name} has no header. Add a row that names the columns, or if it holds one-hot "
            f"choices, give the file of their outcomes with {option('outcomes')}."
        )
    return int(np.argmax(names))


def _has_row_names(body: Sheet, width: int) -> bool:
    """R's write.table numbers the rows, in a first column that its header leaves out."""
    if body.cells.shape[1] != width + 1 or not cells.filled(body.cells[:, width]).any():
        return False
    names = body.cells[:, 0]
    numbered = all(map(str.isdecimal, names)) and len(set(names)) == len(names)
    # Between commas, the extra cell could as well come from a decimal comma.
    return numbered and bool((body.widths > width).all()) and body.decimal != "."


def read_matrix(sheet: Sheet, blanks: bool = False) -> tuple[np.ndarray, Sheet]:
    """Return a sheet's numbers, and their rows, below any title or header.

    A blank cell is refused, or with `blanks` is NaN.
    """
    body = sheet.rows(np.s_[_first_row_of_numbers(sheet.cells[:MAX_TITLE_ROWS]) :])
    used = np.flatnonzero(cells.filled(body.cells).any(axis=0))
    grid = body.cells[:, used[0] : used[-1] + 1]

    def blame(index: int, problem: str) -> AifgymError:
        return body.error(index // grid.shape[1], used[0] + index % grid.shape[1] + 1, problem)

    matrix = cells.numbers(grid, sheet.decimal, blame)
    if not blanks and np.isnan(matrix).any():
        raise blame(int(np.isnan(matrix).argmax()), "it is blank, or the row is cut short.")
    return matrix, body


def _first_row_of_numbers(top: np.ndarray) -> int:
    # A row of data with a slip in it is still mostly numbers, and must not pass for a title.
    filled = cells.filled(top).sum(axis=1)
    for index, row in enumerate(top):
        if sum(map(cells.is_number, row)) >= min(filled.max() / 2, filled[index]):
            return index
    return 0
