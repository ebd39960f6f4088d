"""Joining a table with a row a subject, such as BIDS's participants.tsv, to the trials."""

from dataclasses import replace

import numpy as np
import pandas as pd

from aifgym.errors import AifgymError, listing
from aifgym.fitting.data import cells
from aifgym.fitting.data.files.sheet import Sheet, with_header
from aifgym.fitting.data.roles.keys import ID_KEYS, column_key, is_role
from aifgym.fitting.data.roles.table import Table


def participants_of(table: Table, sheet: Sheet) -> Table:
    """Return the sheet's columns with a row for each of the table's, and `subject` for its ids.

    All are blank for a subject who is not listed.
    """
    run, subjects = pd.factorize(cells.each(cells.name, table.text("subject")))
    wanted = (column_key(table.headers["subject"]), *ID_KEYS)
    people = Table.of(with_header(sheet, lambda text: column_key(text) in wanted))
    if not (id_key := next((key for key in wanted if key in people), None)):
        raise AifgymError(
            f"{sheet.name} has no column of ids, only {listing(people.headers.values())}. Name "
            "that column subject."
        )
    ids = people.names(id_key)
    # BIDS lists as sub-07 the subject whom the trials call 07 or 7.
    if set(ids).isdisjoint(subjects) and len(set(map(_bare, subjects))) == len(subjects):
        ids, subjects = cells.each(_bare, ids), cells.each(_bare, subjects)
    people.refuse(id_key, pd.Index(ids).duplicated(), "this id is listed twice.")
    rows = pd.Index(ids).get_indexer(subjects)[run]
    listed = people.take(rows).without(people.columns)
    for key, column in people.columns.items():
        # In a subject's row, "reward" is no trial's reward.
        new = "subject" if key == id_key else f"subject_{key}" if is_role(key) else key
        column = np.append(np.where(column == " ", "", column), "")[rows]
        listed = listed.with_column(new, column, people.headers[key] if new == key else None)
    return listed


def with_participants(table: Table, people: Table) -> Table:
    """Return the table with each subject's own columns, which also fill its blanks."""
    for key in [key for key in people.columns if key != "subject"]:
        if key in table:
            column = np.where(table.blank(key), people.text(key), table.text(key))
            table = table.with_column(key, column)
        else:
            table = table.with_column(key, people.text(key), people.headers[key])
    return replace(table, levels={**people.levels, **table.levels})


def _bare(text: str) -> str:
    return cells.folded(text.removeprefix("sub-"))
