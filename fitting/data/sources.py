"""Reading behaviour, whichever form it comes in."""

import inspect
import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import gymnasium as gym

from aifgym.episodes import Episodes, load_episodes
from aifgym.errors import AifgymError, listing, option
from aifgym.fitting.data import cells
from aifgym.fitting.data.checks import check
from aifgym.fitting.data.files.finding import find_files
from aifgym.fitting.data.files.formats import read_sheet
from aifgym.fitting.data.files.gathering import gather
from aifgym.fitting.data.files.sheet import File, Sheet, TableSource
from aifgym.fitting.data.layouts import LAYOUTS
from aifgym.fitting.data.layouts.study import read_study
from aifgym.fitting.data.reading import Code, Codes, Reading
from aifgym.fitting.data.roles.choosing import choose, not_read
from aifgym.fitting.data.roles.keys import wanted_headers
from aifgym.fitting.data.steps.trials import Trials
from aifgym.metadata import Metadata
from aifgym.rollouts.loop import single_env
from aifgym.task import Task

DataSource: TypeAlias = Episodes | TableSource | Sequence[TableSource]
"""Episodes, or what they can be read from: a file, a folder, a DataFrame, or a list of these."""

_FOR_TABLES = ("columns", "keep", "recode", "missing", "carry_over", "task")
logger = logging.getLogger("aifgym")


def read_data(
    source: DataSource,
    outcomes: TableSource | None = None,
    *,
    subjects: TableSource | None = None,
    columns: Mapping[str, str | None] | None = None,
    keep: Mapping[str, Codes] | None = None,
    later: str | Sequence[str] = (),
    recode: Mapping[str, Mapping[Code, Code]] | None = None,
    missing: Codes = (),
    arms: Codes = None,
    carry_over: bool = False,
    decimal: str | None = None,
    sheet: str | Sequence[str] | None = None,
    encoding: str | None = None,
    task: str | Sequence[str] | None = None,
    world: gym.Env | str | None = None,
) -> Episodes:
    """Read a table of trials or steps, the original study's files, or an episode file.

    Args:
        source: a CSV, TSV, Excel, JSON, Parquet or .npz file, a folder, a pattern such as
            "data/*.csv", a DataFrame, or a list. With `outcomes`, the matrix of one-hot choices.
        outcomes: the matrix of outcomes that goes with one-hot choices.
        subjects: a table with a row a subject, whose columns join the trials. With `outcomes`,
            a list of ids.
        columns: the header for each role or agent's column, as in {"choice": "response"}. It may
            be a sum, as in "gain+loss", or "<file>" for each file's name, or "" for no column.
        keep: the rows that are trials, as in {"screen": "pick"}. A value may be a list, or "*"
            for anything but a blank.
        later: with `keep`, the columns whose values are on a row after their trial's own.
        recode: values to replace, as in {"reward": {"win": 1, "lose": 0}}.
        missing: choice codes, besides a blank, that mean a missed trial.
        arms: every arm's code, in the order of the numbered columns.
        carry_over: let learning go on from block to block.
        decimal: "." or ",", where a number such as 1,250 could be read either way.
        sheet: which sheet or sheets of a workbook.
        encoding: that of text files, if it is not UTF-8, UTF-16 or Windows-1252.
        task: which task of a BIDS dataset, as its files' names have it after task-.
        world: the environment, or its id, whose steps or trajectories the table holds.

    Returns:
        Episodes with a run for each subject. One AifgymError lists all that is wrong or could be
        read in two ways, each with its row and the keyword that settles it.
    """
    data = _read(locals(), asks_for_reward=True)
    return data if world is None or data is source else _in_world(data, Task.of(single_env(world)))


def _in_world(data: Episodes, task: Task) -> Episodes:
    """Let agents know what the world tells them, if the data are in its very spaces and codes."""
    fits = replace(data.task, facts=task.facts) == task
    if fits and "arms" in data.metadata:
        fits = data.arm_labels == replace(data, metadata={}).arm_labels
    return replace(data, task=task) if fits else data


def as_episodes(source: DataSource, **keywords: object) -> Episodes:
    """Do as `read_data` does, but take a table with no reward without a question.

    This is for callers that know their agents, as `with_agent_columns` then asks if they need one.
    Their `world` may be one to simulate in, so it is used only by a table that needs one.
    """
    given = inspect.signature(read_data).bind(source, **keywords).arguments
    return _read(given, asks_for_reward=False)


def _read(given: Mapping[str, Any], asks_for_reward: bool) -> Episodes:
    source, outcomes, subjects = map(given.get, ("source", "outcomes", "subjects"))
    reading = Reading.of(given)
    files = [] if isinstance(source, Episodes) else find_files(source)
    if not files or any(file.path.suffix.lower() == ".npz" for file in files):
        reading.refuse_for("episodes", *_FOR_TABLES, "arms")
        if len(files) > 1 or outcomes is not None or subjects is not None:
            raise AifgymError("Episodes are read alone. Leave out the other files.")
        return source if isinstance(source, Episodes) else load_episodes(files[0].path)
    people = None if subjects is None else read_sheet(subjects, replace(reading, sheet=[]))
    if outcomes is None:
        world = None if given.get("world") is None else single_env(given["world"])
        data = _from_tables(files, people, reading, world, asks_for_reward)
    else:
        reading.refuse_for("one-hot choices", *_FOR_TABLES)
        if len(files) > 1:
            raise AifgymError(f"{option('outcomes')} goes with one file of choices, not several.")
        picks, shown = (read_sheet(file, reading) for file in (files[0].source, outcomes))
        data = read_study(picks, shown, people, reading.arms)
    return replace(data, metadata=data.metadata | {"reading": reading.given()})


def _from_tables(
    files: Sequence[File],
    people: Sheet | None,
    reading: Reading,
    world: gym.Env | None,
    asks_for_reward: bool,
) -> Episodes:
    """The three stages: files to DataFrames, those to columns by role, and those to Episodes."""
    found = gather(files, reading, wanted_headers(reading.columns))
    trials = Trials(choose(found, reading), people or found.participants, reading, asks_for_reward)
    check(trials)
    data = LAYOUTS[trials.layout].read(trials, world)
    return replace(data, metadata=data.metadata | _notes(trials, data))


def _notes(trials: Trials, data: Episodes) -> Metadata:
    """What a summary accounts for, and what is needed to make sense of the carried columns."""
    table, passed_over = trials.table, trials.chosen.passed_over
    lost = set(map(cells.name, trials.all_rows.factorised("subject")[1])) - {"", *data.subjects}
    if lost:
        logger.warning(f"No row is kept of the subjects {listing(sorted(lost))}.")
    if passed_over:
        logger.warning(not_read(passed_over))
    notes: Metadata = {"rows": [len(trials.kept), int(trials.kept.sum())]}
    notes |= {"not_read": len(passed_over)} if passed_over else {}
    if levels := {table.carried_name(k): x for k in table.columns if (x := table.levels_of(k))}:
        notes["levels"] = levels
    marks = {sheet.decimal for sheet in (*table.sheets, *getattr(trials.people, "sheets", ()))}
    if marks != {"."}:  # carried columns are text, and become numbers only when they are needed
        notes["decimal"] = marks.pop() if len(marks) == 1 else trials.reading.decimal
    return notes
