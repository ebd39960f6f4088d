"""A file or a DataFrame as sheets of text."""

import io
import json
import os
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from bs4 import UnicodeDammit

from aifgym.errors import AifgymError, listing, option
from aifgym.fitting.data import cells
from aifgym.fitting.data.files import bids, workbooks
from aifgym.fitting.data.files.sheet import EmptyError, NotATableError, Sheet, TableSource
from aifgym.fitting.data.reading import Reading

MAX_FILE_BYTES = 2**28
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".json", ".jsonl", ".parquet", *workbooks.SUFFIXES)

_SAMPLE_LINES, _SAMPLE_BYTES = 60, 500_000
_OTHER_FORMATS = {
    ".mat": "a MATLAB file. Save its table there with writetable(T, 'trials.csv')",
    ".rds .rdata .rda": "an R file. Save its table there with write.csv(x, 'trials.csv')",
    ".sav": "an SPSS file. Export it there as CSV",
    ".dta": "a Stata file. Save it there with: export delimited trials.csv",
    ".sas7bdat": "a SAS file. Export it there as CSV",
    ".pkl .pickle": "a pickle, which can run code. If you trust it, load it and save a CSV",
    ".psydat": "a PsychoPy pickle. Use the CSV that PsychoPy saved beside it",
    ".edat .edat2 .edat3": "an E-Prime file. Export it from E-DataAid as tab-delimited text",
    ".h5 .hdf5": "an HDF5 file. Save it with pandas.read_hdf(file).to_csv('trials.csv')",
    ".feather .arrow": "an Arrow file. Save it with pandas.read_feather(file).to_csv('trials.csv')",
    ".npy": "a NumPy array. Put it in a DataFrame with named columns, and save a CSV",
    ".db .sqlite": "a database. Export its table of trials as CSV",
    ".numbers": "a Numbers document. Export it there as CSV",
    ".zip .gz .bz2 .xz .7z .tar": "an archive. Unpack it, and give the files inside",
}
_POINTERS = {
    b"version https://git-lfs": "a Git LFS pointer. Fetch the data with: git lfs pull",
    b"/annex/objects/": "a git-annex pointer. Fetch the data with: git annex get",
}


def read_sheet(source: TableSource, reading: Reading | None = None) -> Sheet:
    """Return the one sheet of a file or a DataFrame, and ask which if a workbook has several."""
    first, *others = sheets = read_sheets(source, reading or Reading(), [])
    if others:
        raise AifgymError(
            f"{source} has the sheets {listing(sheet.title for sheet in sheets)}. Name the one to "
            f"read, with {option('sheet')}."
        )
    return first


def read_sheets(source: TableSource, reading: Reading, passed_over: list[str]) -> list[Sheet]:
    """Return the sheets of a file or a DataFrame. Hidden ones are noted in `passed_over`."""
    if isinstance(source, pd.DataFrame):
        sheets = [_from_frame("The DataFrame", source, first_row=0)]
    elif not isinstance(source, str | os.PathLike):
        raise AifgymError(f"Expected a file's path or a DataFrame, not {type(source).__name__}.")
    elif (path := Path(source)).suffix.lower() in workbooks.SUFFIXES:
        sheets = workbooks.read_workbook(str(path), _content(path), reading.sheet, passed_over)
    else:
        sheets = [_from_file(path, reading.encoding)]
    return [replace(sheet, decimal=reading.decimal or sheet.decimal) for sheet in sheets]


def _from_file(path: Path, encoding: str | None) -> Sheet:
    name, suffix = str(path), path.suffix.lower()
    for suffixes, advice in _OTHER_FORMATS.items():
        if suffix in suffixes.split():
            raise AifgymError(f"{name} is {advice}.")
    if suffix == ".parquet":
        return _from_parquet(name, _content(path))
    content = _as_utf8(name, _content(path), encoding)
    if not content.strip():
        raise EmptyError(f"{name} is empty.")
    # JATOS and others keep JSON in files named .txt.
    if suffix in (".json", ".jsonl") or content.startswith((b'[{"', b'{"')):
        return _from_json(name, content)
    if content.startswith(b"*** Header Start"):
        raise NotATableError(f"{name} is an E-Prime log. Export its .edat file from E-DataAid.")
    sheet = _from_delimited(name, content)
    return replace(sheet, decimal=".") if bids.is_events(path) and suffix == ".tsv" else sheet


def _content(path: Path) -> bytes:
    try:
        if (size := path.stat().st_size) > MAX_FILE_BYTES:
            raise AifgymError(
                f"{path} has {size / 2**20:,.0f} MiB, past the limit of {MAX_FILE_BYTES // 2**20} "
                "MiB. Split it by subject, or drop the columns that are not needed."
            )
        content = path.read_bytes()
    except OSError as error:
        is_link = " It is a link, so fetch what it points to." if path.is_symlink() else ""
        raise AifgymError(f"Cannot read {path}: {error.strerror}.{is_link}") from error
    if not content:
        raise EmptyError(f"{path} is empty.")
    for start, advice in _POINTERS.items():
        if content.startswith(start):
            raise AifgymError(f"{path} holds no data, as it is {advice}")
    return content


def _as_utf8(name: str, content: bytes, encoding: str | None) -> bytes:
    """A text file's content in UTF-8, with one kind of line end after every line."""
    text: str | None
    try:
        if encoding:
            text = content.decode(encoding)
        else:
            text = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup
    except (LookupError, UnicodeError) as error:
        raise AifgymError(f"{name} cannot be read as {encoding} ({error}).") from error
    if text is None or "\0" in text:
        raise AifgymError(
            f"{name} is not a CSV, Excel, JSON or Parquet table. Save it as CSV, or if it is text, "
            f"name its encoding, as with {option('encoding', 'utf-16-le')}."
        )
    text = text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    return text.removesuffix("\n").encode(errors="replace") + b"\n"


def _separator(name: str, content: bytes) -> str:
    # Long or quoted cells say nothing of the separator, and slow its detection a hundredfold.
    sample = content[:_SAMPLE_BYTES].decode(errors="ignore")
    lines = re.sub(r'"[^"]*"|[^,;\t| \n]{30,}', "x", sample).split("\n")[:_SAMPLE_LINES]
    sample = "\n".join(lines)[:40_000]
    if (marks := set(sample) & set(",;\t| ")) in ({","}, {";"}, {"\t"}):
        return marks.pop()
    import clevercsv  # which takes longer to import than a study takes to read

    try:
        dialect = clevercsv.Detector().detect(sample, list(",;\t| "))
    except clevercsv.Error as error:
        raise AifgymError(f"{name} is no table ({error}). Save it as CSV again.") from error
    return (dialect and dialect.delimiter) or ","


def _from_delimited(name: str, content: bytes) -> Sheet:
    try:
        separator = _separator(name, content)
        # Spaces after separators are padding, unless they are few. One alone may be a key.
        mark = separator.encode()
        is_padded = 2 * content.count(mark + b" ") > content.count(mark) or mark + b' "' in content
        widths = _widths(content, mark)
        cells.refuse_large(name, len(widths), width := int(widths.max()))
        frame = pd.read_csv(
            io.BytesIO(content),
            sep=separator,
            names=range(width),
            index_col=False,
            dtype=object,
            na_filter=False,
            skipinitialspace=is_padded or separator == " ",
            skip_blank_lines=False,
        )
    except pd.errors.ParserError as error:
        problem = "a quotation mark is never closed. Delete it, or pair the quotation marks."
        raise AifgymError(f"{name}, row {len(widths)}: {problem}") from error
    if content.count(b"\n") > len(widths):
        _refuse_swallowed_rows(name, frame.to_numpy(), separator, widths)
    grid = frame.to_numpy()
    del frame
    # Stripping takes longer than parsing, and most files have nothing to strip.
    if not content.isascii() or any(x in content for x in b' \t\f\v"'.replace(mark, b"")):
        grid = np.where(grid == " ", grid, np.frompyfunc(str.strip, 1, 1)(grid))
    return Sheet.of(name, grid, 1, widths, "." if separator == "," else None)


def _widths(content: bytes, mark: bytes) -> np.ndarray:
    """Each row's number of cells. pandas needs the most, and does not say which rows it pads."""
    content = content.removesuffix(b"\n")
    if b'"' in content or mark == b" ":
        # As pandas does, skip the spaces and the quoted text with which a cell starts.
        content = re.sub(rb'(?<![^%b\n])(?: *"(?:[^"]++|"")*+"?| +)' % mark, b"", content)
    signs = np.frombuffer(content + b"\n", np.uint8)
    ends = signs[(signs == mark[0]) | (signs == ord("\n"))]
    return np.diff(np.flatnonzero(ends == ord("\n")), prepend=-1)


def _refuse_swallowed_rows(name: str, rows: np.ndarray, separator: str, widths: np.ndarray) -> None:
    """A quoted cell may hold line breaks, but if its lines are whole rows, a mark is astray."""
    usual = np.median(widths[widths > 1]) if (widths > 1).any() else 1
    for number, (row, width) in enumerate(zip(rows, widths, strict=True), 1):
        lines = separator.join(row[:width]).split("\n")
        if len(lines) > 1 and sum(line.count(separator) + 1 >= usual for line in lines) > 1:
            raise AifgymError(
                f"{name}, row {number}: a quotation mark opens here and takes in the next "
                f"{len(lines) - 1} rows. Delete the stray quotation marks."
            )


def _from_json(name: str, content: bytes) -> Sheet:
    """One list of records, or a record or a list of them on each line."""
    try:
        try:
            parts = [json.loads(content)]
        except ValueError:
            parts = [json.loads(line) for line in content.split(b"\n") if line.strip()]
    except (ValueError, RecursionError) as error:
        raise AifgymError(f"{name} is not valid JSON. Export it again.") from error
    records = [one for part in parts for one in (part if isinstance(part, list) else [part])]
    if not records:
        raise EmptyError(f"{name} is empty.")
    if len(records) < 2 or not all(isinstance(record, dict) for record in records):
        raise NotATableError(
            f'{name} is not a list of records such as [{{"choice": 1, "reward": 0}}, ...]. '
            "Save it with a record for each trial."
        )
    cells.refuse_large(name, len(records), len(set().union(*records)))
    return _from_frame(name, pd.DataFrame(records, dtype=object), first_row=1)


def _from_parquet(name: str, content: bytes) -> Sheet:
    import pyarrow
    import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(io.BytesIO(content))
        cells.refuse_large(name, file.metadata.num_rows, file.metadata.num_columns)
        frame = file.read(use_pandas_metadata=True).to_pandas(integer_object_nulls=True)
    except (pyarrow.ArrowException, OSError) as error:
        raise AifgymError(f"{name} is not a Parquet file that can be read ({error}).") from error
    return _from_frame(name, frame, first_row=0)


def _from_frame(name: str, frame: pd.DataFrame, first_row: int) -> Sheet:
    if any(level is not None and level not in frame.columns for level in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    cells.refuse_large(name, *frame.shape)
    if not frame.size:
        raise EmptyError(f"{name} is empty.")
    grid = np.empty((len(frame) + 1, frame.shape[1]), object, order="F")
    grid[0] = [cells.as_text(header) for header in frame.columns]
    for index, (_, column) in enumerate(frame.items()):
        try:
            indices, distinct = pd.factorize(column)
        except TypeError:  # cells that hold lists or dicts
            indices, distinct = pd.factorize(column.map(str, na_action="ignore"))
        grid[1:, index] = np.array([*map(cells.as_cell, distinct.tolist()), ""], object)[indices]
    levels = {
        cells.as_text(header): list(map(cells.as_text, kind.categories))
        for header, kind in frame.dtypes.items()
        # Sorted categories are what astype("category") makes, and say nothing.
        if isinstance(kind, pd.CategoricalDtype)
        and (kind.ordered or not kind.categories.is_monotonic_increasing)
    }
    return replace(Sheet.of(name, grid, first_row - 1), levels=levels)
