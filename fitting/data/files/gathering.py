"""Reading all of a study's files, each as a DataFrame of text under its header."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from urllib.parse import unquote

import pandas as pd

from aifgym.errors import AifgymError, refuse_unknown
from aifgym.fitting.data.files import bids
from aifgym.fitting.data.files.finding import NOTES, is_participants
from aifgym.fitting.data.files.formats import read_sheet, read_sheets
from aifgym.fitting.data.files.sheet import File, Sheet, with_header
from aifgym.fitting.data.reading import Reading

PARTITION = re.compile(r"([^=]+)=(.*)")
"""The name of a folder of a partitioned table, which holds a column's value."""


@dataclass
class Gathered:
    """What was found in some files."""

    sheets: list[Sheet] = field(default_factory=list)
    participants: Sheet | None = None  # as yet without its header
    failed: list[tuple[File, AifgymError]] = field(default_factory=list)
    passed_over: list[str] = field(default_factory=list)  # each with the reason


def gather(files: Sequence[File], reading: Reading, is_wanted: Callable[[str], bool]) -> Gathered:
    """Return the files' sheets. `is_wanted` knows their header, as for `with_header`."""
    found = Gathered()
    for file in _of_the_tasks(files, reading.task):
        try:
            if len(files) > 1 and file.path.stem.casefold() == "participants":
                if is_participants(file.path):
                    people = read_sheet(file.source, replace(reading, sheet=[]))
                    found.participants = replace(people, file=file)
                continue
            sheets = read_sheets(file.source, reading, found.passed_over)
        except AifgymError as error:
            found.failed.append((file, error))
            continue
        for sheet in (replace(sheet, file=file) for sheet in sheets):
            try:
                if sheet.title.casefold() == "participants":
                    found.participants = sheet
                elif reading.sheet or not NOTES.fullmatch(sheet.title):
                    found.sheets.append(_with_partitions(with_header(sheet, is_wanted)))
            except AifgymError as error:
                found.failed.append((file, error))
    found.sheets = _in_order_of_sessions(found.sheets)
    return found


def task_of(file: File) -> str | None:
    """Return the task that a BIDS file is named for."""
    return bids.entity("task", file.path.stem)


def _of_the_tasks(files: Sequence[File], tasks: Sequence[str]) -> Sequence[File]:
    tasks = [task.removeprefix("task-") for task in tasks]
    refuse_unknown(
        "task in these files' names", tasks, sorted(filter(None, {*map(task_of, files)}))
    )
    return [x for x in files if not tasks or task_of(x) in tasks or is_participants(x.path)]


def _with_partitions(sheet: Sheet) -> Sheet:
    """The columns that a partitioned table keeps in the names of its folders."""
    parts = filter(None, map(PARTITION.fullmatch, sheet.file.folders))
    values = {unquote(x[1]): unquote(x[2]).replace("__HIVE_DEFAULT_PARTITION__", "") for x in parts}
    return _with_constants(sheet, values)


def _with_constants(sheet: Sheet, values: dict[str, str]) -> Sheet:
    if not (new := {name: text for name, text in values.items() if name not in sheet.frame}):
        return sheet
    frame = pd.concat([sheet.frame, pd.DataFrame(new, sheet.frame.index, dtype=object)], axis=1)
    return replace(sheet, frame=frame, widths=sheet.widths + len(new))


def _in_order_of_sessions(sheets: list[Sheet]) -> list[Sheet]:
    """Each BIDS subject's sheets in the order of its table of sessions, and with its columns."""
    sessions_in = cache(_sessions_in)
    placed, firsts = [], dict[object, int]()
    for index, sheet in enumerate(sheets):
        subject, session = (bids.entity(key, sheet.label) for key in ("sub", "ses"))
        place = 0
        if session and (path := bids.sessions_file(sheet.file.path)):
            own = sessions_in(path, subject)
            place = [*own, session].index(session)
            sheet = _with_constants(sheet, own.get(session, {}))
        placed.append((firsts.setdefault(subject or index, index), place, index, sheet))
    return [sheet for *_, sheet in sorted(placed)]


def _sessions_in(path: Path, subject: str) -> dict[str, dict[str, str]]:
    """Each session's values, by its label. They are in the order of their dates, or of the rows."""
    rows = with_header(read_sheet(path), "session_id".__eq__).frame
    if "participant_id" in rows:
        rows = rows[rows["participant_id"] == f"sub-{subject}"].drop(columns="participant_id")
    if "session_id" not in rows:
        return {}
    if "acq_time" in rows:
        dates = pd.to_datetime(rows["acq_time"], errors="coerce", format="ISO8601", utc=True)
        rows = rows.loc[dates.sort_values(kind="stable").index] if dates.notna().all() else rows
    return {row.pop("session_id").removeprefix("ses-"): row for row in rows.to_dict("records")}
