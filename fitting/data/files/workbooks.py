"""A spreadsheet's cells as its user sees them: merged cells filled, and errors kept as errors."""

import io
import re
import zipfile
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import python_calamine as calamine

from aifgym.errors import AifgymError, refuse_unknown
from aifgym.fitting.data.cells import UNCALCULATED, as_cell, refuse_large
from aifgym.fitting.data.files.sheet import Sheet

SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def read_workbook(
    name: str, content: bytes, wanted: Sequence[str], passed_over: list[str]
) -> list[Sheet]:
    """Return the sheets that are `wanted`, or else each visible one that has a table."""
    is_ods = name.lower().endswith(".ods")
    try:
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(content))
        refuse_unknown(f"sheet of {name}", wanted, book.sheet_names)
        visible = calamine.SheetVisibleEnum.Visible
        hidden = [x.name for x in book.sheets_metadata if x.visible != visible and not wanted]
        pages = [
            book.get_sheet_by_name(title, load_merged_cells=not is_ods)
            for title in wanted or book.sheet_names
            if title not in hidden
        ]
    except (calamine.CalamineError, OSError) as error:
        raise AifgymError(f"{name} is not a workbook that can be read ({error}).") from error
    if _contains(content, "content.xml", rb'rows-spanned="(?!1")|value-type="error"'):
        raise AifgymError(f"{name} has merged rows or errors in its cells. Save it as .xlsx.")
    passed_over += [f"{name}, sheet {title} is hidden." for title in hidden]
    if not wanted:
        pages = [page for page in pages if page.height > 1 and page.width > 1] or pages[:1]
    formulas = _formula_cells(content, [page.name for page in pages])
    # Programs that cannot calculate store 0 or nothing, and ask Excel to calculate on opening.
    stale = _contains(content, "xl/workbook.xml", rb'fullCalcOnLoad="(1|true)"')
    sheets = []
    for page in pages:
        places = np.array(formulas.get(page.name, []), int).reshape(-1, 2)
        shape = np.vstack([places, page.end or (0, 0)]).max(axis=0) + 1
        refuse_large(name, *shape)
        values = np.full(shape, None)
        rows = page.to_python(skip_empty_area=False, preserve_errors=True, empty_as_none=True)
        for index, row in enumerate(rows):
            values[index, : len(row)] = row
        stored = values[tuple(places.T)]
        lacking = pd.isna(stored) | (stale and not any(stored))
        values[tuple(places[lacking].T)] = UNCALCULATED
        for (top, left), (bottom, right) in [] if is_ods else page.merged_cell_ranges:
            merged = values[top : bottom + 1, left : right + 1]
            merged[...] = merged[:1, :1].copy()
        title = page.name if len(pages) > 1 else ""
        sheet = Sheet.of(
            f"{name}, sheet {title}" if title else name, np.vectorize(_text, [object])(values)
        )
        sheets.append(replace(sheet, title=title))
    return sheets


def _text(value: object) -> str:
    return value.value if isinstance(value, calamine.CellError) else as_cell(value)


def _formula_cells(content: bytes, titles: Sequence[str]) -> dict[str, list[tuple[int, int]]]:
    """The row and column of every formula, which calamine does not give. openpyxl is slow."""
    if not _contains(content, r"xl/worksheets/[^/]+\.xml", rb"<(\w+:)?f[ >/]"):
        return {}
    import openpyxl

    book, found = openpyxl.load_workbook(io.BytesIO(content), read_only=True), {}
    for title in titles:
        book[title].reset_dimensions()  # some programs store a wrong size
        formulas = (
            cell for row in book[title].iter_rows() for cell in row if cell.data_type == "f"
        )
        found[title] = [(cell.row - 1, cell.column - 1) for cell in formulas]
    return found


def _contains(content: bytes, members: str, pattern: bytes) -> bool:
    """Whether the workbook is an archive with the pattern in a part that has such a name."""
    if not content.startswith(b"PK"):
        return False
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        parts = (member for member in archive.namelist() if re.fullmatch(members, member))
        return any(re.search(pattern, archive.read(part)) for part in parts)
