"""What the name of a file or a sheet says of its rows: their subject, session and run."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from aifgym.errors import AifgymError
from aifgym.fitting.data.cells import is_blank
from aifgym.fitting.data.headers import is_role, likely_header
from aifgym.fitting.data.reading import Reading
from aifgym.fitting.data.sheets import TableSource
from aifgym.fitting.data.table import Table

# These follow BIDS, whose names read sub-01_ses-pre_task-cards_run-2_events.tsv.
_SUBJECT = re.compile(r"(?:^|/)(sub-[^\W_]+)(?=[_/]|$)")
_SESSION = re.compile(r"(?<![a-z])(?:ses-([a-z0-9]+)|(?:ses|session|visit)[-_ ]?(\d+))", re.I)
_RUN = re.compile(r"^sub-.*_run-(\d+)")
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


class Piece(NamedTuple):
    """The rows of one file, or of one of several sheets in it."""

    file: Found
    title: str | None
    table: Table


def named_tables(pieces: Sequence[Piece], reading: Reading) -> list[Table]:
    """Return the pieces' tables, with the subject, session and block that only names give."""
    paths = [piece.file.path for piece in pieces]
    by_folder = len({path.stem for path in paths}) == 1 and len(set(paths)) > 1
    sessions = [_session(piece) for piece in pieces]
    runs = [found[1] if (found := _RUN.search(path.stem)) else "1" for path in paths]
    owners: dict[tuple[str, str, str], str] = {}
    tables = []
    for piece, session, run in zip(pieces, sessions, runs, strict=True):
        table = piece.table
        if len(set(sessions)) > 1 and _lacks(table, "session"):
            table = table.with_column("session", session)
        if "subject" not in table:
            _refuse_several_people(table, reading)
            subject = _subject(piece, by_folder)
            if (subject, session, run) in owners:
                raise AifgymError(
                    f"{owners[subject, session, run]} and {table.name} have no subject column, and "
                    f"the same name ({subject}). Add that column, or give each its own name."
                )
            owners[subject, session, run] = table.name
            table = table.with_column("subject", subject)
            if len(set(runs)) > 1 and _lacks(table, "block"):
                table = table.with_column("block", run)
        tables.append(table)
    _refuse_visits_by_folder([piece.file for piece in pieces], tables)
    return tables


def _lacks(table: Table, key: str) -> bool:
    """Whether the table has no such column, and the user has not said that there is none."""
    return key not in table and key not in table.reading.columns


def _session(piece: Piece) -> str:
    found = _SESSION.search(
        "/".join([*piece.file.folders, piece.file.path.stem, piece.title or ""])
    )
    return found[1] or found[2] if found else "1"


def _subject(piece: Piece, by_folder: bool) -> str:
    if piece.title and not _SESSION.fullmatch(piece.title):
        return piece.title
    if in_bids := _SUBJECT.search("/".join([*piece.file.folders, piece.file.path.stem])):
        return in_bids[1]
    folders = [name for name in piece.file.folders if not _SESSION.fullmatch(name)]
    return "/".join(folders) if by_folder and folders else piece.file.path.stem


def _refuse_visits_by_folder(files: Sequence[Found], tables: Sequence[Table]) -> None:
    """Folders such as before/ and after/ must not become one history, in the alphabet's order."""
    homes: dict[str, Found] = {}
    for file, table in zip(files, tables, strict=True):
        if not file.folders or not all(_lacks(table, key) for key in ("session", "block", "trial")):
            continue
        for subject in set(table.text("subject")):
            if (home := homes.setdefault(subject, file)).folders != file.folders:
                raise AifgymError(
                    f"Subject {subject} is in both {home.path} and {file.path}. If these are "
                    "visits, add a column session, or name the folders ses-1, ses-2 and so on."
                )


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
