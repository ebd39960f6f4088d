"""Trials of several decisions: a row each, or side by side as choice_1, state_2, choice_2."""

import re

import numpy as np
import pandas as pd

from aifgym.errors import AifgymError, listing
from aifgym.fitting.data import cells
from aifgym.fitting.data.roles.table import Table

# The numbers of these columns count arms, and not decisions.
_BY_ARM = ("outcome", "available", "option")
_SCHEDULE = ("probability", "mean", "sd", "spread")
_OUTCOMES = ("reward", "forgone")


def a_row_a_decision(table: Table) -> Table:
    """Return the table with a row for each decision, and with `trial` if it has `step`.

    Of decisions side by side, a numbered column belongs to that step, and is 0 at a step that has
    none. The reward belongs to the last step, and every other column to all of them.
    """
    choices = table.choice_keys
    if len(choices) == 1:
        return _with_trials_counted(table) if "step" in table and "trial" not in table else table
    _check(table, choices)
    if "trial" not in table:
        table = table.with_column("trial", _counted(table, np.ones(len(table), bool)))
    steps = [key.removeprefix("choice_") for key in choices]
    long = table.take(np.arange(len(table)).repeat(len(steps)))
    missed = np.any([table.missed(key) for key in choices], axis=0)
    for kind, keys in _columns_by_step(table, steps).items():
        grid = np.full((len(table), len(steps)), "" if kind in _OUTCOMES else "0", object)
        for step, key in keys.items():
            column = table.text(key).copy()
            # On a missed trial, the code for a miss stands for whatever did not happen.
            column[missed & table.missed(key)] = ""
            grid[:, steps.index(step)] = column
        header = " or ".join(table.headers[key] for key in keys.values())
        long = long.without(keys.values()).with_column(kind, grid.ravel(), header)
    return long.with_column("step", np.tile(np.array(steps, object), len(table)))


def _with_trials_counted(table: Table) -> Table:
    """A trial begins wherever the first step comes again. If it never does, `step` is no step."""
    steps = pd.Series(table.labels("step"))
    groups = table.groups("subject", "session", "block")
    begins = (steps == steps.groupby(groups).transform("first")).to_numpy()
    if begins.sum() == steps.groupby(groups).ngroups:
        return table.with_column("other_step", table.text("step")).without(["step"])
    return table.with_column("trial", _counted(table, begins))


def _counted(table: Table, begins: np.ndarray) -> np.ndarray:
    """Each row's trial number in its subject, as text."""
    return cells.each(str, pd.Series(begins).groupby(table.text("subject")).cumsum().to_numpy())


def missed_trials(table: Table, trials: np.ndarray, missed: np.ndarray) -> np.ndarray:
    """Return the rows of every trial that has a `missed` row, as such a trial is skipped whole."""
    return missed if table.reading.columns.get("step") == "" else np.isin(trials, trials[missed])


def _columns_by_step(table: Table, steps: list[str]) -> dict[str, dict[str, str]]:
    """For each kind of column, the key that each step has it under."""
    numbered: dict[str, dict[str, str]] = {}
    for key in table.columns:
        if parts := re.fullmatch(r"(.+)_(\d+)", key):
            numbered.setdefault(parts[1], {})[parts[2]] = key
    by_step = {
        kind: keys
        for kind, keys in numbered.items()
        if set(keys) <= set(steps) and kind not in table and kind not in _SCHEDULE
    }
    return by_step | {kind: {steps[-1]: kind} for kind in _OUTCOMES if kind in table}


def _check(table: Table, choices: list[str]) -> None:
    cells.refuse_large(table.name, len(table) * len(choices), len(table.columns))
    headers = listing(table.headers[key] for key in choices)
    for key in table.columns:
        if key == "step" or re.fullmatch(rf"({'|'.join(_BY_ARM)})_\d+", key):
            raise AifgymError(
                f"{table.name} has the decisions {headers} side by side, and it is not clear which "
                f"{table.headers[key]} belongs to. Give each decision a row, with a column step."
            )
