"""Putting a table's rows into runs and episodes."""

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple, Unpack

import numpy as np
import pandas as pd

from aifgym.episodes import Episodes, Steps, index_within
from aifgym.fitting.data import cells
from aifgym.fitting.data.roles.keys import STRUCTURE
from aifgym.fitting.data.roles.table import Table
from aifgym.metadata import Metadata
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
    in_time: np.ndarray  # the table's rows as each subject met them
    visits: np.ndarray  # for each of the table's rows, a number for its subject's session
    blocks: np.ndarray  # likewise, its block's rank
    twins: np.ndarray  # (pairs, 2) rows that have the same place

    def episodes(self, task: Task, steps: Steps, **metadata: Unpack[Metadata]) -> Episodes:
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
    session, block, context, step = (
        _ranks(table, key, run) for key in ("session", "block", "context", "step")
    )
    visit = np.unique(run * (session.max() + 1) + session, return_inverse=True)[1]
    trial = _trial_numbers(table)
    in_time, twins = _time_order(visit, block, context, trial, step)
    trials = np.empty(len(table), int)
    same_trial = ~changes([visit, block, trial], in_time) & (np.diff(step[in_time], prepend=0) > 0)
    trials[in_time] = np.cumsum(~same_trial)

    stretch = np.zeros_like(block) if table.reading.carry_over else block
    by_episode = np.lexsort((context[in_time], stretch[in_time], visit[in_time]))
    rows, order = in_time[by_episode], index_within(np.bincount(run))[by_episode]
    starts = np.flatnonzero(changes([visit, stretch, context], rows))
    lengths, restarts = np.diff(starts, append=len(rows)), not table.flags("resumes", False).all()
    file_rows, runs = table.row_numbers[rows], run[rows[starts]]
    return Arrangement(
        rows,
        file_rows,
        order,
        trials,
        lengths,
        runs,
        subjects,
        restarts,
        in_time,
        visit,
        block,
        twins,
    )


def changes(keys: list[np.ndarray], rows: np.ndarray) -> np.ndarray:
    """For each of `rows`, whether it is the first, or any key differs from the row before."""
    return np.append(True, np.any([key[rows[1:]] != key[rows[:-1]] for key in keys], axis=0))


def refuse_blanks(table: Table, key: str) -> None:
    """Raise if a column that says where rows belong does not say so for each."""
    advice = table.advise_role(key, "")
    problem = f"it is blank. Fill it in, or if this column is no {key}, pass {advice}."
    table.refuse(
        key, table.blank(key) if key == "trial" else table.each(key, "".__eq__, bool), problem
    )


def _ranks(table: Table, key: str, run: np.ndarray) -> np.ndarray:
    """Numbers rank by value, and labels as declared, or else as they first come in each subject."""
    if key not in table:
        return np.zeros(len(table), int)
    refuse_blanks(table, key)
    table.refuse_spreadsheet_errors(key)
    indices, texts = table.factorised(key)
    codes, distinct = pd.factorize(cells.each(cells.code, texts))
    labels = codes[indices]
    if levels := table.levels_of(key):
        return pd.Index(cells.in_order_of(levels, distinct)).get_indexer(distinct)[labels]
    if all(map(cells.is_number, distinct)):
        return np.unique(table.numbers([key])[:, 0], return_inverse=True)[1]
    return pd.factorize(run * len(distinct) + labels)[0]


def _trial_numbers(table: Table) -> np.ndarray:
    if "trial" not in table:
        return np.arange(len(table))
    refuse_blanks(table, "trial")
    return table.numbers(["trial"])[:, 0]


def _time_order(
    visit: np.ndarray, block: np.ndarray, context: np.ndarray, trial: np.ndarray, step: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """`trial` may count through a session, or within each block, or within each context."""
    for within in ([visit], [visit, block], [visit, block, context]):
        keys = [*within, trial, step]
        order = np.lexsort(keys[::-1])
        again = np.flatnonzero(~changes(keys, order))
        twins = np.column_stack([order[again - 1], order[again]])
        if not len(twins) and len(within) < 3:
            return order, twins
    # Only the order of the rows says how the contexts interleave.
    place = np.empty_like(order)
    place[order] = np.lexsort((context, block, visit))
    return np.lexsort((place, block, visit)), twins
