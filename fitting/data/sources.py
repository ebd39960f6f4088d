"""Reading behaviour, whichever form it comes in."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

import gymnasium as gym

from aifgym.episode_file import load_episodes
from aifgym.episodes import Episodes
from aifgym.errors import AifgymError, option
from aifgym.fitting.data.editing import edited
from aifgym.fitting.data.folders import Found, find_files, read_tables
from aifgym.fitting.data.headers import likely_header
from aifgym.fitting.data.layouts import MARKERS, layout_of_table
from aifgym.fitting.data.layouts.study import read_study
from aifgym.fitting.data.participants import with_participants
from aifgym.fitting.data.reading import Code, Codes, Reading
from aifgym.fitting.data.sheets import Sheet, TableSource, read_sheet
from aifgym.rollouts.loop import single_env
from aifgym.task import Task

DataSource: TypeAlias = Episodes | TableSource | Sequence[TableSource]
"""Episodes, or what they can be read from: a file, a folder, a DataFrame, or a list of these."""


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
        world: the environment, or its id, whose steps or trajectories the table holds.

    Returns:
        Episodes with a run for each subject. Where a file could be read in two ways, an
        AifgymError names the row, and the keyword that settles it.
    """
    data = as_episodes(**locals())
    if data is source:
        return data
    if "no_reward" in data.metadata and likely_header("reward", data.steps.columns):
        reading = Reading(**data.metadata["reading"])
        if "reward" not in reading.columns:
            none = reading.advise("columns", {"reward": ""})
            raise AifgymError(f"{data.metadata['no_reward']} If there is none, pass {none}.")
    return data if world is None else _in_world(data, Task.of(single_env(world)))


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
    outcomes, subjects = given.get("outcomes"), given.get("subjects")
    reading = Reading.of(given)
    files = [] if isinstance(source, Episodes) else find_files(source)
    if not files or any(file.path.suffix.lower() == ".npz" for file in files):
        reading.refuse_for("episodes", "columns", "keep", "recode", "missing", "arms", "carry_over")
        if len(files) > 1 or outcomes is not None or subjects is not None:
            raise AifgymError("Episodes are read alone. Leave out the other files.")
        return source if isinstance(source, Episodes) else load_episodes(files[0].path)
    people = None if subjects is None else read_sheet(subjects, replace(reading, sheet=[]))
    if outcomes is None:
        world = given.get("world")
        data = _from_tables(files, people, reading, None if world is None else single_env(world))
    else:
        reading.refuse_for("one-hot choices", "columns", "keep", "recode", "missing", "carry_over")
        if len(files) > 1:
            raise AifgymError(f"{option('outcomes')} goes with one file of choices, not several.")
        picks, shown = (read_sheet(file, reading) for file in (files[0].source, outcomes))
        data = read_study(picks, shown, people, reading.arms)
    return replace(data, metadata=data.metadata | {"reading": reading.given()})


def _from_tables(
    files: Sequence[Found], people: Sheet | None, reading: Reading, world: gym.Env | None
) -> Episodes:
    table, beside = read_tables(files, MARKERS, reading)
    people, rows = people or beside, len(table)
    table = edited(with_participants(table, people) if people else table)
    # Programs such as PsychoPy write a session column whether or not it is used.
    unused = [key for key in ("session", "step") if key in table and table.blank(key).all()]
    data = layout_of_table(table).read(table.without(unused), world)
    notes: dict[str, object] = {"rows_not_kept": rows - len(table)} if reading.keep else {}
    if levels := {table.carried_name(k): x for k in table.columns if (x := table.levels_of(k))}:
        notes["levels"] = levels
    marks = {decimal for _, decimal in table.sheets} | ({people.decimal} if people else set())
    if marks != {"."}:  # carried columns are text, and become numbers only when they are needed
        notes["decimal"] = reading.decimal
    return replace(data, metadata=data.metadata | notes)
