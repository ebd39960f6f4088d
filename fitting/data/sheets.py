"""A text file, a workbook or a DataFrame as a grid of text cells."""

import csv
import io
import os
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import clevercsv
import numpy as np
import pandas as pd
from bs4 import UnicodeDammit

from aifgym.errors import AifgymError, listing, unknown_name

MAX_FILE_BYTES = 2**28
MAX_CELLS = 50_000_000
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
_SAMPLE_LINES, _SAMPLE_CHARACTERS = 60, 20_000


@dataclass(frozen=True)
class Sheet:
    """Cells are stripped, and empty rows are left out."""

    name: str
    cells: np.ndarray
    row_numbers: np.ndarray  # as the user's editor or spreadsheet shows them
    widths: np.ndarray  # how many cells each row had, before it was padded with blanks
    decimal: str | None  # the decimal mark, where the format or the user settles it

    def rows(self, which: Any) -> "Sheet":
        parts = self.cells[which], self.row_numbers[which], self.widths[which]
        return Sheet(self.name, *parts, self.decimal)

    def error(self, row: Any, column: object, problem: str) -> AifgymError:
        return AifgymError(f"{self.name}, row {self.row_numbers[row]}, column {column}: {problem}")


def read_sheet(source: Any, sheet: str | None = None, decimal: str | None = None) -> Sheet:
    if decimal not in (None, ".", ","):
        raise AifgymError(f"The decimal mark must be '.' or ',', not {decimal!r}.")
    if isinstance(source, pd.DataFrame):
        return _from_frame(source, decimal)
    if not isinstance(source, str | os.PathLike):
        raise AifgymError(f"Expected a file's path or a DataFrame, not {type(source).__name__}.")
    path = Path(source)
    try:
        if (size := path.stat().st_size) > MAX_FILE_BYTES:
            raise AifgymError(
                f"{path} has {size / 2**20:,.0f} MiB, past the limit of {MAX_FILE_BYTES // 2**20} "
                "MiB. Split it by subject, or drop the columns that are not needed."
            )
        content = path.read_bytes()
    except OSError as error:
        raise AifgymError(f"Cannot read {path}: {error.strerror}.") from error
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        return _from_workbook(str(path), content, sheet, decimal)
    return _from_text(str(path), content, decimal)


def _from_text(name: str, content: bytes, decimal: str | None) -> Sheet:
    text = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup
    if text is None or "\0" in text:
        raise AifgymError(f"{name} is not text that can be read. Save it as CSV in UTF-8.")
    lines = io.StringIO(text, newline=None)
    sample = "".join(islice(lines.readlines(_SAMPLE_CHARACTERS), _SAMPLE_LINES))
    lines.seek(0)
    try:
        dialect = clevercsv.Detector().detect(sample[: 2 * _SAMPLE_CHARACTERS], list(",;\t| "))
        delimiter = (dialect and dialect.delimiter) or ","
        cells, widths = _flattened(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
    except (csv.Error, clevercsv.Error) as error:
        raise AifgymError(f"{name} is no table ({error}). Check its quotation marks.") from error
    # An unclosed quotation mark swallows all the rows after it.
    if cells and "\n" in cells[-1].strip() and text.count('"') % 2:
        raise AifgymError(f"{name}, row {len(widths)}: the quotation marks are never closed.")
    return _sheet(name, cells, widths, decimal or ("." if delimiter == "," else None))


def _from_workbook(name: str, content: bytes, wanted: str | None, decimal: str | None) -> Sheet:
    import python_calamine

    try:
        book = python_calamine.CalamineWorkbook.from_filelike(io.BytesIO(content))
        pages = {
            title: book.get_sheet_by_name(title, load_merged_cells=False)
            for title in book.sheet_names
        }
    except (python_calamine.CalamineError, OSError) as error:
        raise AifgymError(f"{name} is not a workbook that can be read ({error}).") from error
    if wanted is None:
        filled = [title for title, page in pages.items() if page.height > 1 and page.width > 1]
        if len(filled) > 1:
            raise AifgymError(f"{name} has the sheets {listing(filled)}. Name one with --sheet.")
        wanted = next(iter(filled or pages), None)
    if wanted not in pages:
        raise unknown_name(f"sheet of {name}", wanted, pages)
    _refuse_large(name, *(n + 1 for n in pages[wanted].end or (0, 0)))
    rows = pages[wanted].to_python(skip_empty_area=False)
    return _sheet(name, *_flattened([*map(_text, row)] for row in rows), decimal or ".")


def _from_frame(frame: pd.DataFrame, decimal: str | None) -> Sheet:
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    _refuse_large("The DataFrame", *frame.shape)
    cells = np.empty((len(frame) + 1, frame.shape[1]), object)
    cells[0] = [_text(name) for name in frame.columns]
    for index in range(frame.shape[1]):
        column = frame.iloc[:, index]
        nested = column.dtype == object and not column.map(pd.api.types.is_hashable).all()
        codes, distinct = pd.factorize(column.astype(str) if nested else column)
        cells[1:, index] = np.array([*map(_text, distinct), ""], object)[codes]
    positions, widths = np.arange(-1, len(frame)), np.full(len(cells), frame.shape[1])
    return _without_empty_rows(Sheet("The DataFrame", cells, positions, widths, decimal or "."))


def _flattened(rows: Iterable[list[str]]) -> tuple[list[str], np.ndarray]:
    """All cells, and each row's width. A list a row would keep the garbage collector busy."""
    cells, widths = [], []
    for row in rows:
        cells += row
        widths.append(len(row))
    return cells, np.array(widths, int)


def _sheet(name: str, cells: list[str], widths: np.ndarray, decimal: str | None) -> Sheet:
    _refuse_large(name, len(widths), width := int(widths.max(initial=0)))
    codes, distinct = pd.factorize(np.array(cells, object))
    grid = np.full((len(widths), width), -1)
    grid[np.arange(width) < widths[:, None]] = codes
    texts = np.array([*map(str.strip, distinct), ""], object)
    rows = np.arange(1, len(widths) + 1)
    return _without_empty_rows(Sheet(name, texts[grid], rows, widths, decimal))


def _without_empty_rows(sheet: Sheet) -> Sheet:
    filled = (sheet.cells != "").any(axis=1)
    if not filled.any():
        raise AifgymError(f"{sheet.name} is empty.")
    return sheet.rows(filled)


def _text(value: Any) -> str:
    whole = isinstance(value, float | np.floating) and float(value).is_integer()
    return str(int(value) if whole else value).strip()


def _refuse_large(name: str, rows: int, columns: int) -> None:
    if rows * columns > MAX_CELLS:
        raise AifgymError(
            f"{name} has {rows:,} rows by {columns:,} columns, past the limit of {MAX_CELLS:,} "
            "cells. Split it by subject, or drop the columns that are not needed."
        )
