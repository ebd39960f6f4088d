"""Rules about which rows are trials."""

import re
from functools import partial

import numpy as np
import pandas as pd

from aifgym.errors import AifgymError
from aifgym.fitting.data import cells
from aifgym.fitting.data.inspection import as_lines, commonest, value_counts
from aifgym.fitting.data.problems import check_each
from aifgym.fitting.data.reading import Blank
from aifgym.fitting.data.roles.editing import matching
from aifgym.fitting.data.roles.keys import is_role
from aifgym.fitting.data.roles.screens import without_choice
from aifgym.fitting.data.roles.table import Table
from aifgym.fitting.data.steps.trials import Trials

TOTALS = "this looks like a row of totals, and no trial. Delete it."
"""The words for such a row."""
_TOTAL = re.compile(
    r"(.+ )?((sub)?totals?|sum|means?|average|avg|median|sd|overall|all)( \S+)?:?", re.I
)
_MOST_COLUMNS, _MOST_LABELS = 12, 12  # that are shown; with more values, only its blanks can tell


def kept_values_occur(trials: Trials) -> None:
    """The columns and values that `keep`, `later` and `recode` name are in the files."""
    table, reading = trials.all_rows, trials.reading

    def occurs(name: str) -> None:
        filled = ~table.blank(table.find(name))
        if name in reading.keep:
            has_any = np.bincount(table.sheet_of_row, matching(table, name) | filled) > 0
            if not has_any.all():
                sheet = table.sheets[int(has_any.argmin())]
                raise AifgymError(f"{sheet.name} has nothing in column {name}.")

    check_each(occurs, [*reading.keep, *reading.later, *reading.recode])


def rows_without_a_choice_are_misses(trials: Trials) -> None:
    """Instructions and fixation crosses must not pass for missed trials."""
    if not (signs := trials.signs_of_screens):
        return
    table, empty = trials.rows, without_choice(trials.rows)
    sides = {"with a choice": ~empty, "with none": empty}
    differing = filter(partial(_tells_apart, table, empty), table.columns)
    shown = [
        {"column": table.headers[key]}
        | {side: commonest(value_counts(table.text(key)[rows])) for side, rows in sides.items()}
        for key in list(dict.fromkeys([*signs, *differing]))[:_MOST_COLUMNS]
    ]
    raise AifgymError(
        f"{table.place(int(empty.argmax()))}: {empty.sum():,} of {len(table):,} rows have no "
        f"choice, and may not be trials. Say which rows are trials, as in "
        f"{table.reading.advise('keep', {Blank('HEADER'): Blank('VALUE')})}, where the value * is "
        f"anything but a blank. If all are, and these are misses, pass "
        f"{table.reading.advise('missing', [''])}. These columns differ between the two kinds:\n"
        f"{as_lines(pd.DataFrame(shown))}"
    )


def _tells_apart(table: Table, empty: np.ndarray, key: str) -> bool:
    column, filled = table.text(key), ~table.blank(key)
    usual = set(column[~empty])
    if is_role(key) or not filled[~empty].any():
        return False
    return (
        not usual >= set(column[empty]) if len(usual) <= _MOST_LABELS else not filled[empty].all()
    )


def none_is_a_total(trials: Trials) -> None:
    """A spreadsheet's row of totals must not pass for a subject or a trial."""
    table = trials.rows
    choices = table.factorised(table.choice_keys[0])[0]
    is_odd = table.blank(table.choice_keys[0]) | (np.bincount(choices) == 1)[choices]
    for key in dict.fromkeys(
        x for x in ("subject", "trial", next(iter(table.columns))) if x in table
    ):
        indices, texts = table.factorised(key)
        changes = np.diff(indices, prepend=-1, append=-1) != 0
        is_total = changes[1:] & changes[:-1] & (is_odd | (key == "subject"))
        is_total[is_total] = cells.each(_TOTAL.fullmatch, table.text(key)[is_total], bool)
        if key == "subject" and len(table) > 5 * len(texts) and not trials.signs_of_screens:
            is_total[-1] |= is_odd[-1] and (indices == indices[-1]).sum() == 1  # in any language
        table.refuse(key, is_total, TOTALS)
