"""Joining a table with a row a subject, such as BIDS's participants.tsv, to the trials."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from aifgym.errors import AifgymError, listing
from aifgym.fitting.data import cells
from aifgym.fitting.data.headers import ID_KEYS, column_key, is_role
from aifgym.fitting.data.sheets import Sheet
from aifgym.fitting.data.table import Table


def with_participants(table: Table, sheet: Sheet) -> Table:
    """Return the table with each subject's own columns on every row."""
    as_in_trials = column_key(table.headers["subject"])
    people = Table.of_sheet(sheet, [*ID_KEYS, re.escape(as_in_trials)], {})
    id_key = next(key for key in (as_in_trials, *ID_KEYS) if key in people)
    rows = _row_of_each_trial(table, people, id_key)
    for key in [key for key in people.columns if key != id_key]:
        column = np.append(people.text(key), "")[rows]
        if is_role(key):  # in a subject's row, "reward" is no trial's reward
            table = table.with_column(f"subject_{key}", column)
        elif key in table:
            own, listed = table.folded(key), cells.each(cells.folded, column)
            differs = (own != listed) & (own != "") & (listed != "")
            table.refuse(key, differs, f"it is not as in {sheet.name}. Correct or rename one.")
            table = table.with_column(key, np.where(own == "", column, table.text(key)))
        else:
            table = table.with_column(key, column, people.headers[key])
    return replace(table, levels={**people.levels, **table.levels})


def _row_of_each_trial(table: Table, people: Table, id_key: str) -> np.ndarray:
    """The row of `people` for each of the table's, or -1 where the subject is blank."""
    run, subjects = pd.factorize(cells.each(cells.name, table.text("subject")))
    ids, wanted = people.names(id_key), subjects
    # BIDS lists as sub-07 the subject whom the trials call 07 or 7.
    if set(ids).isdisjoint(subjects) and len(set(map(_bare, subjects))) == len(subjects):
        ids, wanted = cells.each(_bare, ids), cells.each(_bare, subjects)
    people.refuse(id_key, pd.Index(ids).duplicated(), "this id is listed twice.")
    rows = pd.Index(ids).get_indexer(wanted)
    if len(absent := subjects[(rows < 0) & (subjects != "")]):
        raise AifgymError(f"{people.name} has no row for the subjects {listing(absent)}. Add them.")
    return rows[run]


def _bare(text: str) -> str:
    return cells.folded(text.removeprefix("sub-"))
