"""Putting a table's rows into runs and episodes."""

import unicodedata
from typing import NamedTuple

import numpy as np
import pandas as pd

from aifgym.episodes import STRUCTURE, index_within
from aifgym.fitting.data.cells import code, each, is_number
from aifgym.fitting.data.table import Table


class Layout(NamedTuple):
    rows: np.ndarray  # the table's row for each step
    lengths: np.ndarray
    runs: np.ndarray
    subjects: np.ndarray
    order: np.ndarray
    columns: dict[str, np.ndarray]  # the structural columns, in the order of the steps


def lay_out(table: Table, carry_over: bool) -> Layout:
    """Each block of each context is an episode, since contexts share no values."""
    run, subjects = pd.factorize(table.names("subject"))
    _check_subjects(table, run, subjects)
    block, context = _ranks(table, "block", run), _ranks(table, "context", run)
    in_time = _time_order(table, run, block, context)
    if "block" in table:
        _check_blocks(table, in_time, run, block, carry_over)
    run, block, context = run[in_time], block[in_time], context[in_time]
    order = index_within(np.bincount(run))
    stretch = np.zeros_like(block) if carry_over else block
    by_episode = np.lexsort((context, stretch, run))
    keys = np.stack([run, stretch, context])[:, by_episode]
    starts = np.flatnonzero(np.diff(keys, prepend=-1).any(axis=0))
    rows = in_time[by_episode]
    columns = {key: table.text(key)[rows] for key in STRUCTURE if key in table}
    lengths = np.diff(starts, append=len(rows))
    return Layout(rows, lengths, keys[0, starts], subjects, order[by_episode], columns)


def _check_subjects(table: Table, run: np.ndarray, subjects: np.ndarray) -> None:
    """A slip in an id would split one learner's history in two."""
    first_spelling: dict[str, str] = {}
    for index, name in enumerate(subjects):
        plain = unicodedata.normalize("NFKC", name).casefold().rstrip(".")
        if (earlier := first_spelling.setdefault(plain, name)) != name:
            problem = f"{name} is very like {earlier}. Spell them alike, or more differently."
            table.refuse("subject", run == index, problem)


def _check_blocks(
    table: Table, in_time: np.ndarray, run: np.ndarray, block: np.ndarray, carry_over: bool
) -> None:
    """Refuse the two layouts in which the order of learning could be read in two ways."""
    begins = in_time[np.diff([run[in_time], block[in_time]], prepend=-1).any(axis=0)]
    if not carry_over:
        again = begins[pd.DataFrame({"run": run, "block": block}).iloc[begins].duplicated()]
        if len(again):
            raise table.error(
                "block",
                again[0],
                "this block comes back after another. Give each block its own number, or if "
                "learning goes on, map the column with --column context=NAME.",
            )
    elif (np.diff(in_time)[~np.isin(in_time[1:], begins)] == 1).all():
        early = begins[1:][(np.diff(begins) < 0) & (np.diff(run[begins]) == 0)]
        if len(early):
            raise table.error(
                "block",
                early[0],
                "the blocks are not in the order of their numbers. Sort the rows, or number the "
                "trials through the session, to say which came first.",
            )


def _ranks(table: Table, key: str, run: np.ndarray) -> np.ndarray:
    """Numbers rank by value, and labels by their first appearance in each subject's rows."""
    if key not in table:
        return np.zeros(len(table), int)
    labels, distinct = pd.factorize(each(code, table.names(key)))
    if all(map(is_number, distinct)):
        return np.unique(table.numbers([key]), return_inverse=True)[1].ravel()
    return pd.factorize(run * len(distinct) + labels)[0]


def _time_order(
    table: Table, run: np.ndarray, block: np.ndarray, context: np.ndarray
) -> np.ndarray:
    """`trial` may count through a subject's session, or within each block, or each context."""
    if "trial" not in table:
        return np.argsort(run, kind="stable")
    trial = table.numbers(["trial"])[:, 0]
    table.refuse("trial", np.isnan(trial), "it is blank. Number the trial, or delete the row.")
    for keys in ((trial, run), (trial, block, run), (context, trial, block, run)):
        order = np.lexsort(keys)
        repeats = ~np.diff(np.stack(keys)[:, order]).any(axis=0)
        if not repeats.any() and (len(keys) < 4 or _counts_by_context(trial, run, block, context)):
            return order
    order = np.lexsort((trial, block, run))
    repeats = ~np.diff(np.stack((trial, block, run))[:, order]).any(axis=0)
    first, second = order[repeats.argmax() :][:2]
    raise table.error(
        "trial",
        second,
        f"trial {table.text('trial')[second]} of subject {table.text('subject')[second]} is a "
        f"duplicate of {table.place(first)}. Delete one, or if the numbering restarts, say where "
        "with --column block=NAME.",
    )


def _counts_by_context(trial: np.ndarray, *groups: np.ndarray) -> bool:
    """Whether every context starts from the same trial number, so that repeats are no slip."""
    return pd.Series(trial).groupby(list(groups)).min().nunique() == 1
