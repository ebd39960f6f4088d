"""Reading all of a study's files, each as a DataFrame of text under its header."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from urllib.parse import unquote

from aifgym.errors import AifgymError, refuse_unknown
from aifgym.fitting.data.files import bids
from aifgym.fitting.data.files.dating import in_order_of_time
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
    found.sheets = in_order_of_time(found.sheets)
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
    return sheet.with_constants(values)
