"""Gathering a study's files and sheets into one table."""

import logging
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from aifgym.errors import AifgymError, listing
from aifgym.fitting.data.cells import natural_order
from aifgym.fitting.data.naming import Found, Piece, named_tables
from aifgym.fitting.data.reading import Reading
from aifgym.fitting.data.sheets import (
    TABLE_SUFFIXES,
    NotATableError,
    Sheet,
    TableSource,
    read_sheet,
    read_sheets,
    which_sheet,
)
from aifgym.fitting.data.table import Table

logger = logging.getLogger("aifgym")

_NOTES = re.compile(r"(read.?me|changes|licen[cs]e|notes|sub-.*_(scans|sessions))", re.I)
_MAY_BE_NOTES = (".txt", ".json")
_BESIDE_BIDS = ("code", "derivatives", "phenotype", "sourcedata", "stimuli")
_PARTICIPANTS = "participants"


def find_files(source: TableSource | Sequence[TableSource]) -> list[Found]:
    """Return the files or DataFrames that a file, folder, pattern or list of them stands for."""
    found: list[Found] = []
    for one in source if isinstance(source, list | tuple) else [source]:
        if not isinstance(one, str | os.PathLike):
            found.append(Found(one))
        elif Path(one).is_dir():
            found += _in_folder(Path(one), ())
        elif "*" in str(one) and not Path(one).exists():
            fixed = Path(str(one)[: str(one).index("*") + 1]).parent
            matches = fixed.glob(str(Path(one).relative_to(fixed)))
            for match in sorted(matches, key=lambda path: natural_order(str(path))):
                if match.is_file() and match.name[0] not in ".~":
                    found.append(Found(match, match.parent.relative_to(fixed).parts))
        else:
            found.append(Found(one))
    if not found:
        names = listing(source) if isinstance(source, list | tuple) else source
        raise AifgymError(f"There is no CSV, TSV, Excel, JSON or Parquet file in {names}.")
    paths = [file.path.resolve() for file in found if isinstance(file.source, str | os.PathLike)]
    if len(set(paths)) < len(paths):
        raise AifgymError("A file is given twice, which would count its trials twice.")
    return found


def _in_folder(folder: Path, below: tuple[str, ...]) -> list[Found]:
    # Editors leave lock and hidden files beside the ones that they have open.
    inside = [path for path in folder.iterdir() if path.name[0] not in ".~"]
    inside.sort(key=lambda path: natural_order(path.name))
    tables = [path for path in inside if path.suffix.lower() in TABLE_SUFFIXES and path.is_file()]
    tables = [path for path in tables if not _NOTES.fullmatch(path.stem)]
    folders = [path for path in inside if path.is_dir() and not _is_aside(path, inside)]
    own = [Found(path, below, is_named=False) for path in tables]
    return own + [file for path in folders for file in _in_folder(path, (*below, path.name))]


def _is_aside(folder: Path, neighbours: Sequence[Path]) -> bool:
    """Whether a folder holds a fit's results, or what BIDS keeps beside the subjects, or loops."""
    if folder.name in _BESIDE_BIDS and any(path.name.startswith("sub-") for path in neighbours):
        return True
    is_results = (folder / "fits.csv").exists() and (folder / "report.html").exists()
    return is_results or folder.parent.resolve().is_relative_to(folder.resolve())


def read_tables(
    files: Sequence[Found], markers: Sequence[str], reading: Reading
) -> tuple[Table, Sheet | None]:
    """Return the rows of all the files, and the file or sheet named participants, if any."""
    pieces: list[Piece] = []
    participants, others = None, {}
    for file in files:
        if len(files) > 1 and file.path.stem.casefold() == _PARTICIPANTS:
            if file.path.suffix != ".json":  # in BIDS, that only describes the columns
                participants = read_sheet(file.source, replace(reading, sheet=[]))
            continue
        try:
            sheets = {sheet.title: sheet for sheet in read_sheets(file.source, reading)}
            for title in [title for title in sheets if str(title).casefold() == _PARTICIPANTS]:
                participants = sheets.pop(title)
            pieces += _pieces_of(file, list(sheets.values()), markers, reading)
        except AifgymError as error:
            if file.is_named:
                raise
            others[file.path] = error
    read = [piece.file for piece in pieces]
    _pass_over_notes(read, others)
    _refuse_possible_copies([file.path for file in read if not file.is_named])
    return replace(Table.joined(named_tables(pieces, reading)), reading=reading), participants


def _pieces_of(
    file: Found, sheets: list[Sheet], markers: Sequence[str], reading: Reading
) -> list[Piece]:
    """Several sheets are read unasked only if each is a table of trials of its own subjects."""
    if len(sheets) == 1 or reading.sheet:
        return [Piece(file, one.title, Table.of([one], markers, reading.columns)) for one in sheets]
    sheets, pieces = [sheet for sheet in sheets if not _NOTES.fullmatch(str(sheet.title))], []
    for sheet in sheets:
        try:
            pieces.append(Piece(file, sheet.title, Table.of([sheet], markers, reading.columns)))
        except NotATableError:
            if sheet is sheets[-1] and not pieces:
                raise
    ids = [one for *_, table in pieces for one in set(table.columns.get("subject", ()))]
    if len(pieces) < len(sheets) or len(set(ids)) < len(ids):
        titles = [str(piece.title) for piece in pieces]
        raise which_sheet(file.source, sheets, titles[:1] if len(set(ids)) < len(ids) else titles)
    return pieces


def _pass_over_notes(read: Sequence[Found], others: dict[Path, AifgymError]) -> None:
    """Raise the error of any file in a folder that may have been meant as data."""
    note_suffixes = set(_MAY_BE_NOTES) - {file.path.suffix.lower() for file in read}
    with_trials = {file.path.parent for file in read}
    for path, error in others.items():
        if not with_trials.isdisjoint(path.parent.parents):
            continue  # it is among the materials, in a folder below the trials
        if not read or not isinstance(error, NotATableError):
            raise error
        if path.suffix.lower() not in note_suffixes:
            pattern = path.parent / "*task*"
            raise AifgymError(f"{error} To read only some files, give a pattern like '{pattern}'.")
    if not read:
        raise AifgymError("There is a table of participants, but none of trials.")
    if others:
        logger.warning(f"These files hold no trials, and are not read: {listing(others, 5)}.")


def _refuse_possible_copies(paths: Sequence[Path]) -> None:
    """A folder inside the data may hold old files, and a.json may hold what a.csv does."""
    with_trials, by_stem = (
        {path.parent for path in paths},
        {path.with_suffix(""): path for path in paths},
    )
    for path in paths:
        pattern = f"*{path.suffix}"
        if outer := next((one for one in path.parent.parents if one in with_trials), None):
            raise AifgymError(
                f"There are trials both in {outer} and in {path.parent} inside it. Give "
                f"'{outer / pattern}' for the first alone, or '{outer / '**' / pattern}' for all."
            )
        if (twin := by_stem[path.with_suffix("")]) != path:
            raise AifgymError(
                f"{path} and {twin} may hold the same trials. Give the files of one kind, with a "
                f"pattern such as '{path.parent / pattern}'."
            )
