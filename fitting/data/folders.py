"""Gathering a study's files and sheets into one table, and naming their subjects."""

import logging
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from aifgym.errors import AifgymError, listing, option
from aifgym.fitting.data.cells import natural_order
from aifgym.fitting.data.headers import is_role, likely_header, role_key
from aifgym.fitting.data.reading import FILE_NAME, Reading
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

_NOTES = re.compile(r"read.?me|changes|licen[cs]e|notes|sub-.*_(scans|sessions)", re.I)
_BIDS_NAME = re.compile(r"(^|/)(?P<subject>sub-[^\W_]+)([_/]ses-(?P<session>[^\W_]+))?([_/ ]|$)")
_BESIDE_BIDS = ("code", "derivatives", "phenotype", "sourcedata", "stimuli")
# Names like these are not those of people. Neither pattern ever makes a session or a block.
_VISIT = re.compile(r"(?<![a-z])(ses-|(ses|session|visit)[-_ ]?\d)", re.I)
_NO_ID = re.compile("screen|phase|cond|task|type|stage|block|run|round|game|stim")


class Found(NamedTuple):
    """A file or a DataFrame to read."""

    source: TableSource
    folders: tuple[str, ...] = ()  # those between it and the folder that was searched
    is_named: bool = True  # whether the user named it or a pattern for it, and not only its folder

    @property
    def path(self) -> Path:
        """Its path. A DataFrame stands for a file named 1."""
        return Path(self.source if isinstance(self.source, str | os.PathLike) else "1")


class _Piece(NamedTuple):
    """The rows of one file, or of one of several sheets in it."""

    file: Found
    title: str
    table: Table

    @property
    def name(self) -> str:
        """Its folders, file and sheet, as in p1/task."""
        return "/".join(filter(None, [*self.file.folders, self.file.path.stem, self.title]))


def find_files(source: TableSource | Sequence[TableSource]) -> list[Found]:
    """Return the files or DataFrames that a file, folder, pattern or list of them stands for."""
    sources = source if isinstance(source, list | tuple) else [source]
    found = [file for one in sources for file in _files_of(one)]
    if not found:
        raise AifgymError(f"There is no CSV, Excel, JSON or Parquet file in {listing(sources)}.")
    paths = [file.path.resolve() for file in found if isinstance(file.source, str | os.PathLike)]
    if len(set(paths)) < len(paths):
        raise AifgymError("A file is given twice, which would count its trials twice.")
    return found


def _files_of(source: TableSource) -> list[Found]:
    if not isinstance(source, str | os.PathLike):
        return [Found(source)]
    if (path := Path(source)).is_dir():
        return _in_folder(path, ())
    if "*" not in str(path) or path.exists():
        return [Found(source)]
    fixed = Path(str(path)[: str(path).index("*") + 1]).parent
    matches = _visible(fixed, str(path.relative_to(fixed)))
    return [Found(one, one.parent.relative_to(fixed).parts) for one in matches if one.is_file()]


def _visible(folder: Path, pattern: str) -> list[Path]:
    """Editors leave lock and hidden files beside the ones that they have open."""
    paths = (path for path in folder.glob(pattern) if path.name[0] not in ".~")
    return sorted(paths, key=lambda path: natural_order(str(path)))


def _in_folder(folder: Path, below: tuple[str, ...]) -> list[Found]:
    inside, found = _visible(folder, "*"), []
    is_bids = any(path.name.startswith("sub-") for path in inside)
    for path in inside:
        if path.is_dir():
            links_back = folder.resolve().is_relative_to(path.resolve())
            if not links_back and not (is_bids and path.name in _BESIDE_BIDS):
                found += _in_folder(path, (*below, path.name))
        elif path.suffix.lower() in TABLE_SUFFIXES and not _NOTES.fullmatch(path.stem):
            found.append(Found(path, below, is_named=False))
    return found


def read_tables(
    files: Sequence[Found], markers: Sequence[str], reading: Reading
) -> tuple[Table, Sheet | None]:
    """Return the rows of all the files, and the file or sheet named participants, if any."""
    pieces: list[_Piece] = []
    participants, unread = None, {}
    for file in files:
        if len(files) > 1 and file.path.stem.casefold() == "participants":
            if file.path.suffix != ".json":  # in BIDS, that only describes the columns
                participants = read_sheet(file.source, replace(reading, sheet=[]))
            continue
        try:
            sheets = {sheet.title.casefold(): sheet for sheet in read_sheets(file.source, reading)}
            participants = sheets.pop("participants", participants)
            pieces += _pieces_of(file, list(sheets.values()), markers, reading)
        except AifgymError as error:
            if file.is_named:
                raise
            unread[file.path] = error
    _pass_over_notes([piece.file.path for piece in pieces], unread)
    _refuse_possible_copies([piece.file.path for piece in pieces if not piece.file.is_named])
    return _joined(pieces, reading), participants


def _pieces_of(
    file: Found, sheets: list[Sheet], markers: Sequence[str], reading: Reading
) -> list[_Piece]:
    """Several sheets are read unasked only if each is a table of trials of its own subjects."""
    pieces, errors = [], []
    for sheet in sheets:
        if reading.sheet or not _NOTES.fullmatch(sheet.title):
            try:
                pieces.append(
                    _Piece(file, sheet.title, Table.of_sheet(sheet, markers, reading.columns))
                )
            except NotATableError as error:
                errors.append(error)
    if errors and (reading.sheet or not pieces):
        raise errors[0]
    if len(sheets) > 1 and not reading.sheet:
        ids = [one for piece in pieces for one in set(piece.table.columns.get("subject", ()))]
        titles, overlap = [piece.title for piece in pieces], len(set(ids)) < len(ids)
        if errors or overlap:
            raise which_sheet(file.source, sheets, titles[:1] if overlap else titles)
    return pieces


def _pass_over_notes(read: Sequence[Path], unread: dict[Path, AifgymError]) -> None:
    """Raise the error of any file in a folder that may have been meant as data."""
    note_suffixes = {".txt", ".json"} - {path.suffix.lower() for path in read}
    with_trials = {path.parent for path in read}
    for path, error in unread.items():
        if not with_trials.isdisjoint(path.parent.parents):
            continue  # it is among the materials or the results, in a folder below the trials
        if not read or not isinstance(error, NotATableError):
            raise error
        if path.suffix.lower() not in note_suffixes:
            pattern = path.parent / "*task*"
            raise AifgymError(f"{error} To read only some files, give a pattern like '{pattern}'.")
    if not read:
        raise AifgymError("There are notes or participants, but there is no table of trials.")
    if unread:
        logger.warning(f"These files hold no trials, and are not read: {listing(unread, 5)}.")


def _refuse_possible_copies(paths: Sequence[Path]) -> None:
    """A folder inside the data may hold old files, and a.json may hold what a.csv does."""
    with_trials = {path.parent for path in paths}
    by_stem = {path.with_suffix(""): path for path in paths}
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


def _joined(pieces: Sequence[_Piece], reading: Reading) -> Table:
    """The pieces end to end, with the columns that only their names give."""
    has_one_name = len(pieces) > 1 and len({piece.file.path.stem for piece in pieces}) == 1
    names = [piece.name for piece in pieces]
    if len(set(names)) < len(names):
        names = [f"{name} ({number})" for number, name in enumerate(names, 1)]
    tables = [_with_names(*named, has_one_name) for named in zip(pieces, names, strict=True)]
    table = replace(Table.joined(tables), reading=reading)
    if "subject" not in reading.columns and any("subject" not in one.table for one in pieces):
        _refuse_other_ids(table)
    if len(pieces) > 1 and "session" not in reading.columns:
        _refuse_joined_visits(pieces, table)
    return table


def _with_names(piece: _Piece, whole_name: str, by_folder: bool) -> Table:
    file, title, table = piece
    columns = table.reading.columns
    for role in [role for role, header in columns.items() if header == FILE_NAME]:
        table = table.with_column(role_key(role), whole_name)
    in_bids = _BIDS_NAME.search(whole_name)
    if in_bids and in_bids["session"] and "session" not in {*table.columns, *columns}:
        table = table.with_column("session", in_bids["session"])
    if "subject" in table:
        return table
    folder = "/".join(name for name in file.folders if by_folder and not _VISIT.match(name))
    if title and not _VISIT.match(title):
        return table.with_column("subject", title)
    return table.with_column("subject", in_bids["subject"] if in_bids else folder or file.path.stem)


def _refuse_other_ids(table: Table) -> None:
    """Before each file passes for one person's, look for ids under another header."""
    # Ids mostly come first. Where no trial's number recurs, that column is something else.
    is_counted = "trial" in table and len(pd.unique(table.text("trial"))) == len(table)
    for position, (key, header) in enumerate(table.headers.items()):
        named_so = likely_header("subject", [header])
        placed_so = position == 0 and not is_counted and not _NO_ID.search(key)
        if is_role(key) or not (named_so or placed_so):
            continue
        rows = pd.DataFrame({"file": table.text("subject"), "id": table.text(key)})
        rows = rows[~table.blank(key)]
        people = rows.groupby(["file", "id"], sort=False)
        in_stretches = people.ngroup().is_monotonic_increasing and people.size().min() > 1
        several_in_a_file = people.ngroups > rows["file"].nunique() and (named_so or in_stretches)
        one_in_several_files = people.ngroups > rows["id"].nunique() and named_so
        if (several_in_a_file or one_in_several_files) and people.ngroups <= len(rows) / 2:
            raise AifgymError(
                f"{table.name} has no column subject. If it is {header}, pass "
                f"{table.advise_role('subject', header)}. If each file is one person's, pass "
                f"{table.advise_role('subject', '')}."
            )


def _refuse_joined_visits(pieces: Sequence[_Piece], table: Table) -> None:
    """One subject's files, such as before/a.csv and after/a.csv, may not be one history."""
    keys = [key for key in ("subject", "session", "block") if key in table]
    places = pd.DataFrame({key: table.text(key) for key in keys} | {"piece": table.sheet_of_row})
    places = places[places["subject"] != ""].drop_duplicates()
    places["first"] = places.groupby(keys)["piece"].transform("first")
    for place in places[places["piece"] != places["first"]].itertuples():
        first, again = pieces[place.first], pieces[place.piece]
        is_visit = _VISIT.search(again.name)
        is_unnamed = "subject" not in again.table
        if is_visit or is_unnamed or first.file.folders != again.file.folders:
            as_people = f" If they are two people, pass {table.advise_role('subject', FILE_NAME)}."
            raise AifgymError(
                f"{first.table.name} and {again.table.name} give their subject the same name "
                f"({place.subject}). If learning restarts in each, pass "
                f"{table.advise_role('session', FILE_NAME)}. If it goes on, pass "
                f"{table.advise_role('block', FILE_NAME)} and {option('carry_over', True)}."
                f"{as_people if is_unnamed else ''}"
            )
