"""Gathering a study's files and sheets into one table, in which every row has a subject."""

import logging
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from aifgym.errors import AifgymError, listing
from aifgym.fitting.data.cells import is_blank, natural_order
from aifgym.fitting.data.headers import is_role, likely_header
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
_NO_ID = re.compile("screen|phase|cond|task|type|stage|block|run|round|game|stim")
_BESIDE_BIDS = ("code", "derivatives", "phenotype", "sourcedata", "stimuli")
_PARTICIPANTS = "participants"
_SESSION = re.compile(r"(?<![a-z])(?:ses-([a-z0-9]+)|(?:ses|session|visit)[-_ ]?(\d+))", re.I)


class Found(NamedTuple):
    """A file or a DataFrame to read."""

    source: TableSource
    below: tuple[str, ...] = ()  # its path from the folder that was searched, if one was
    is_named: bool = True  # whether the user named it or a pattern for it, and not only its folder

    @property
    def path(self) -> Path:
        """Its path. A DataFrame stands for a file named 1."""
        return Path(self.source if isinstance(self.source, str | os.PathLike) else "1")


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
                    found.append(Found(match, match.relative_to(fixed).parts))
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
    own = [Found(path, (*below, path.name), is_named=False) for path in tables]
    return own + [file for path in folders for file in _in_folder(path, (*below, path.name))]


def _is_aside(folder: Path, neighbours: Sequence[Path]) -> bool:
    """Whether a folder holds a fit's results, or what BIDS keeps beside the subjects, or loops."""
    if folder.name in _BESIDE_BIDS and any(path.name.startswith("sub-") for path in neighbours):
        return True
    is_results = (folder / "fits.csv").exists() and (folder / "report.html").exists()
    return is_results or folder.parent.resolve().is_relative_to(folder.resolve())


class _Piece(NamedTuple):
    """One sheet's rows."""

    file: Found
    title: str | None
    table: Table


def read_tables(
    files: Sequence[Found], markers: Sequence[str], reading: Reading
) -> tuple[Table, Sheet | None]:
    """Return the rows of all the files, and the file or sheet named participants, if any."""
    pieces: list[_Piece] = []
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
    _check_folders([piece.file for piece in pieces], others)
    tables = _named(pieces, reading)
    _refuse_visits_by_folder(pieces, tables, reading)
    return replace(Table.joined(tables), reading=reading), participants


def _pieces_of(
    file: Found, sheets: list[Sheet], markers: Sequence[str], reading: Reading
) -> list[_Piece]:
    """Several sheets are read unasked only if each is a table of trials of its own subjects."""
    if len(sheets) == 1 or reading.sheet:
        return [
            _Piece(file, one.title, Table.of([one], markers, reading.columns)) for one in sheets
        ]
    sheets, pieces = [sheet for sheet in sheets if not _NOTES.fullmatch(str(sheet.title))], []
    for sheet in sheets:
        try:
            pieces.append(_Piece(file, sheet.title, Table.of([sheet], markers, reading.columns)))
        except NotATableError:
            if sheet is sheets[-1] and not pieces:
                raise
    ids = [one for *_, table in pieces for one in set(table.columns.get("subject", ()))]
    if len(pieces) < len(sheets) or len(set(ids)) < len(ids):
        titles = [str(piece.title) for piece in pieces]
        raise which_sheet(file.source, sheets, titles[:1] if len(set(ids)) < len(ids) else titles)
    return pieces


def _check_folders(read: Sequence[Found], others: dict[Path, AifgymError]) -> None:
    """Pass over notes that lie beside the data, and refuse whatever might be lost or doubled."""
    suffixes = {file.path.suffix.lower() for file in read}
    folders = {file.path.parent for file in read if not file.is_named}
    for path, error in others.items():
        is_note = path.suffix.lower() in _MAY_BE_NOTES and path.suffix.lower() not in suffixes
        if not isinstance(error, NotATableError) and folders.isdisjoint(path.parent.parents):
            raise error
        if not is_note and folders.isdisjoint(path.parent.parents):
            hint = " To read only some files, give a pattern such as 'data/**/*task*.csv'."
            raise AifgymError(f"{error}{hint if read else ''}")
    if not read:
        raise next(iter(others.values()), AifgymError("There is only a table of participants."))
    if others:
        logger.warning(f"These files hold no trials, and are not read: {listing(others, 5)}.")
    by_stem: dict[Path, Path] = {}
    for path in (file.path for file in read if not file.is_named):
        for outer in folders.intersection(path.parent.parents):
            here, everywhere = outer / f"*{path.suffix}", outer / "**" / f"*{path.suffix}"
            raise AifgymError(
                f"There are trials both in {outer} and in {path.parent} inside it. Give '{here}' "
                f"to read the first alone, or '{everywhere}' to read all."
            )
        if (twin := by_stem.setdefault(path.with_suffix(""), path)) != path:
            raise AifgymError(
                f"{twin} and {path} may hold the same trials. Give the files of one kind, with a "
                f"pattern such as '{twin.parent / ('*' + twin.suffix)}'."
            )


def _named(pieces: Sequence[_Piece], reading: Reading) -> list[Table]:
    """The tables, with the subject, session and run that only their names give."""
    stems = {piece.file.path.stem for piece in pieces}
    by_folder = len(stems) == 1 < len({piece.file.path.parent for piece in pieces})
    sessions = [_session(piece) for piece in pieces]
    runs = [re.search(r"^sub-.*_run-(\d+)", piece.file.path.stem) for piece in pieces]
    owners: dict[tuple[str, ...], str] = {}
    tables = []
    for (file, title, table), session, run in zip(pieces, sessions, runs, strict=True):
        if len(set(sessions)) > 1 and "session" not in {*table.columns, *reading.columns}:
            table = table.with_column("session", session or "1")
        if "subject" not in table:
            _refuse_several_people(table, reading)
            if any(runs) and "block" not in {*table.columns, *reading.columns}:
                table = table.with_column("block", run[1] if run else "1")
            table = table.with_column("subject", title or _subject(file, by_folder))
            owner = table.text("subject")[0], str(session), str(run and run[1])
            if owner in owners:
                raise AifgymError(
                    f"{owners[owner]} and {table.name} have no subject column, and the same name "
                    f"({owner[0]}). Add that column, or give each subject's file its own name."
                )
            owners[owner] = table.name
        tables.append(table)
    return tables


def _refuse_visits_by_folder(
    pieces: Sequence[_Piece], tables: Sequence[Table], reading: Reading
) -> None:
    """Folders such as before/ and after/ must not become one history, in the alphabet's order."""
    homes: dict[str, Found] = {}
    for (file, *_), table in zip(pieces, tables, strict=True):
        if len(file.below) < 2 or {"session", "block", "trial"} & {
            *table.columns,
            *reading.columns,
        }:
            continue
        for subject in set(table.text("subject")):
            if (home := homes.setdefault(subject, file)).path.parent != file.path.parent:
                raise AifgymError(
                    f"Subject {subject} is in both {home.path} and {file.path}. If these are "
                    "visits, add a column session, or name the folders ses-1, ses-2 and so on."
                )


def _session(piece: _Piece) -> str | None:
    found = _SESSION.search(
        "/".join([*piece.file.below[:-1], piece.file.path.stem, piece.title or ""])
    )
    return found and (found[1] or found[2])


def _subject(file: Found, by_folder: bool) -> str:
    parts = (*file.below[:-1], file.path.stem)
    if in_bids := re.search(r"(?:^|/)(sub-[^\W_]+)(?=[_/]|$)", "/".join(parts)):
        return in_bids[1]
    folders = [part for part in parts[:-1] if not _SESSION.match(part)]
    return "/".join(folders) if by_folder and folders else parts[-1]


def _refuse_several_people(table: Table, reading: Reading) -> None:
    """Before a file passes for one person's, look for ids under another header."""
    if "subject" in reading.columns:
        return
    # Ids mostly come first. Where no trial's number recurs, that column is something else.
    is_counted = "trial" in table and len(pd.unique(table.text("trial"))) == len(table)
    for position, (key, column) in enumerate(table.columns.items()):
        header = table.headers[key]
        named_so = likely_header("subject", [header])
        if is_role(key) or not (named_so or (position == 0 and not is_counted)):
            continue
        ids = pd.factorize(column[~is_blank(column)])[0]
        sizes = np.bincount(ids, minlength=1)
        shaped_so = (np.diff(ids) >= 0).all() and sizes.min() > 1 and not _NO_ID.search(key)
        if 1 < len(sizes) <= len(ids) / 2 and (named_so or shaped_so):
            raise AifgymError(
                f"{table.name} has no column subject. If it is {header}, pass "
                f"{reading.advise('columns', {'subject': header})}. If the file is one person's, "
                f"pass {reading.advise('columns', {'subject': ''})}."
            )
