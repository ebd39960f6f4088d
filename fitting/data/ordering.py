"""Putting a table's rows into runs and episodes."""

import re
import unicodedata
from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from aifgym.episodes import Episodes, Steps, index_within
from aifgym.errors import AifgymError, listing, option
from aifgym.fitting.data import cells
from aifgym.fitting.data.columns import STRUCTURE
from aifgym.fitting.data.headers import is_role
from aifgym.fitting.data.reading import FILE_NAME
from aifgym.fitting.data.table import Table
from aifgym.task import Task


class Arrangement(NamedTuple):
    """Where a table's rows go. Steps run episode after episode, and those run after run."""

    rows: np.ndarray  # the table's row for each step
    file_rows: np.ndarray  # each step's row as its file numbers it
    order: np.ndarray  # each step's place in the time of its subject
    trials: np.ndarray  # for each of the table's rows, a number that only its trial has
    lengths: np.ndarray  # of the episodes
    runs: np.ndarray  # the subject of each episode
    subjects: np.ndarray
    restarts: bool  # whether each episode starts from nothing, whatever the agent

    def episodes(self, task: Task, steps: Steps, **metadata: object) -> Episodes:
        """Return the Episodes that have these steps."""
        steps = replace(steps, file_rows=self.file_rows)
        runs = self.lengths, self.runs, self.subjects
        return Episodes.from_steps(task, steps, *runs, restarts=self.restarts, metadata=metadata)

    def carried(self, table: Table, used: Collection[str]) -> dict[str, np.ndarray]:
        """Return the text of the columns that a layout has not `used`, a value a step."""
        names = {key: key for key in STRUCTURE if key in table}
        others = (key for key in table.columns if key not in {"subject", "resumes", *used, *names})
        names |= {key: table.carried_name(key) for key in others}
        return {name: table.text(key)[self.rows] for key, name in names.items()}


def arrange(table: Table) -> Arrangement:
    """Order the rows. Each block of each context of each session is an episode."""
    run, subjects = pd.factorize(table.names("subject"))
    _check_subjects(table, run, subjects)
    session, block, context, step = (
        _ranks(table, key, run) for key in ("session", "block", "context", "step")
    )
    visit = np.unique(run * (session.max() + 1) + session, return_inverse=True)[1]
    trial = _trial_numbers(table)
    in_time = _time_order(table, visit, block, context, trial, step)
    if "block" in table:
        _check_blocks(table, in_time, visit, block)
    trials = np.empty(len(table), int)
    same_trial = ~_changes([visit, block, trial], in_time) & (np.diff(step[in_time], prepend=0) > 0)
    trials[in_time] = np.cumsum(~same_trial)

    stretch = np.zeros_like(block) if table.reading.carry_over else block
    by_episode = np.lexsort((context[in_time], stretch[in_time], visit[in_time]))
    rows, order = in_time[by_episode], index_within(np.bincount(run))[by_episode]
    starts = np.flatnonzero(_changes([visit, stretch, context], rows))
    lengths, restarts = np.diff(starts, append=len(rows)), not table.flags("resumes", False).all()
    file_rows, runs = table.row_numbers[rows], run[rows[starts]]
    return Arrangement(rows, file_rows, order, trials, lengths, runs, subjects, restarts)


def _changes(keys: list[np.ndarray], rows: np.ndarray) -> np.ndarray:
    """For each of `rows`, whether it is the first, or any key differs from the row before."""
    return np.append(True, np.any([key[rows[1:]] != key[rows[:-1]] for key in keys], axis=0))


def _check_subjects(table: Table, run: np.ndarray, subjects: np.ndarray) -> None:
    """A slip in an id would split one learner's history in two."""
    first_spelling: dict[str, str] = {}
    for index, name in enumerate(subjects):
        plain = re.sub(r"\.+0?$", "", unicodedata.normalize("NFKC", name).casefold())
        if (earlier := first_spelling.setdefault(plain, name)) != name:
            problem = f"{name} is very like {earlier}. Spell them alike, or more differently."
            table.refuse("subject", run == index, problem)


def _check_blocks(table: Table, in_time: np.ndarray, visit: np.ndarray, block: np.ndarray) -> None:
    """Refuse the two forms in which the order of learning could be read in two ways."""
    is_first = _changes([visit, block], in_time)
    begins = in_time[is_first]
    if not table.reading.carry_over:
        again = begins[pd.DataFrame({"visit": visit, "block": block}).iloc[begins].duplicated()]
        if len(again):
            raise table.error(
                "block",
                again[0],
                "this block comes back after another. Give each block its own number, or if "
                f"learning goes on in it, pass {_as_role(table, 'block', 'context')}.",
            )
    elif (np.diff(in_time)[~is_first[1:]] == 1).all():
        early = begins[1:][(np.diff(begins) < 0) & (np.diff(visit[begins]) == 0)]
        if len(early):
            raise table.error(
                "block",
                early[0],
                "the blocks are not in the order of their numbers. Sort the rows, or number the "
                "trials through the session, to say which came first.",
            )


def _as_role(table: Table, key: str, role: str) -> str:
    others = {name: text for name, text in table.reading.columns.items() if name != key}
    return option("columns", others | {role: table.headers[key]})


def _ranks(table: Table, key: str, run: np.ndarray) -> np.ndarray:
    """Numbers rank by value, and labels as declared, or else as they first come in each subject."""
    if key not in table:
        return np.zeros(len(table), int)
    advice = table.advise_role(key, "")
    problem = f"it is blank. Fill it in, or if this column is no {key}, pass {advice}."
    table.refuse(key, table.text(key) == "", problem)
    labels, distinct = pd.factorize(cells.each(cells.code, table.names(key)))
    if levels := table.levels_of(key):
        return pd.Index(cells.in_order_of(levels, distinct)).get_indexer(distinct)[labels]
    if all(map(cells.is_number, distinct)):
        return np.unique(table.numbers([key])[:, 0], return_inverse=True)[1]
    return pd.factorize(run * len(distinct) + labels)[0]


def _trial_numbers(table: Table) -> np.ndarray:
    if "trial" not in table:
        return np.arange(len(table))
    trial = table.numbers(["trial"])[:, 0]
    table.refuse("trial", np.isnan(trial), "it is blank. Number the trial, or delete the row.")
    return trial


def _time_order(
    table: Table,
    visit: np.ndarray,
    block: np.ndarray,
    context: np.ndarray,
    trial: np.ndarray,
    step: np.ndarray,
) -> np.ndarray:
    """`trial` may count through a session, or within each block, or within each context."""
    for within in ([visit], [visit, block], [visit, block, context]):
        keys = [*within, trial, step]
        order = np.lexsort(keys[::-1])
        is_new = _changes(keys, order)
        if is_new.all() and len(within) < 3:
            return order
    if is_new.all():
        # Only the order of the rows says how the contexts interleave.
        place = np.empty_like(order)
        place[order] = np.lexsort((context, block, visit))
        return np.lexsort((place, block, visit))
    first, second = order[is_new.argmin() - 1 :][:2]
    raise _duplicate(table, first, second)


def _duplicate(table: Table, first: int, second: int) -> AifgymError:
    """The error for two rows with one trial number, which names what could tell them apart."""
    differing = [key for key, column in table.columns.items() if column[first] != column[second]]
    others = [table.headers[key] for key in differing if not is_role(key)]
    in_one_file = table.sheet_of_row[first] == table.sheet_of_row[second]
    header = "NAME" if in_one_file else FILE_NAME
    advice = table.advise_role("session" if "block" in table else "block", header)
    return table.error(
        "trial",
        second,
        f"trial {table.text('trial')[second]} of subject {table.text('subject')[second]} is a "
        f"duplicate of {table.place(first)}. Delete one, or name the session, block, context or "
        f"step that tells them apart, as with {advice}."
        + (f" They differ in {listing(others)}." if others and in_one_file else ""),
    )
