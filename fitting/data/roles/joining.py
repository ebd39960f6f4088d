"""Sheets end to end, with what only their names say: the subject, the session and the order."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from aifgym.fitting.data.files import bids
from aifgym.fitting.data.files.sheet import Sheet
from aifgym.fitting.data.reading import FILE_NAME, Reading
from aifgym.fitting.data.roles.keys import is_role, role_key
from aifgym.fitting.data.roles.table import Table

VISIT = re.compile(r"(?<![a-z])(ses-|(ses|session|visit)[-_ ]?\d)", re.I)
"""Names like these are not those of people. They never make a session or a block."""


def joined(tables: Sequence[Table], reading: Reading) -> Table:
    """Return the tables of one sheet each as one, in which every row has a subject."""
    sheets = [table.sheets[0] for table in tables]
    has_one_name = len(sheets) > 1 and len({sheet.file.path.stem for sheet in sheets}) == 1
    labels = [sheet.label for sheet in sheets]
    if len(set(labels)) < len(labels):
        labels = [f"{label} ({number})" for number, label in enumerate(labels, 1)]
    named, mapped = [], {role_key(role) for role, header in reading.columns.items() if header}
    for table, sheet, label in zip(tables, sheets, labels, strict=True):
        for role in [role for role, header in reading.columns.items() if header == FILE_NAME]:
            table = table.with_column(role_key(role), label)
        if (session := bids.entity("ses", label)) and "session" not in {
            *table.columns,
            *reading.columns,
        }:
            table = table.with_column("session", session)
        if "subject" not in table and "subject" not in mapped:
            table = table.with_column("subject", _subject(sheet, has_one_name))
        named.append(_in_order_of_onset(table) if bids.is_events(sheet.file.path) else table)
    return Table.joined(named)


def onsets(table: Table) -> pd.Series:
    """Return each row's onset, or NaN. They are only compared, so no decimal mark is in doubt."""
    return pd.Series(pd.to_numeric([x.replace(",", ".") for x in table.text("onset")], "coerce"))


def _subject(sheet: Sheet, by_folder: bool) -> str:
    if sheet.title and not VISIT.match(sheet.title):
        return sheet.title
    if in_bids := bids.entity("sub", sheet.label):
        return f"sub-{in_bids}"
    folders = (x for x in sheet.file.folders if not VISIT.match(x) and not is_role(x.split("=")[0]))
    return (by_folder and "/".join(folders)) or sheet.file.path.stem


def _in_order_of_onset(table: Table) -> Table:
    """An event with no onset stays after the one before. Blocks with clocks of their own stay."""
    if "onset" not in table or (times := onsets(table)).is_monotonic_increasing:
        return table
    order = times.ffill().fillna(-np.inf).argsort(kind="stable")
    for column in table.groups("subject", "session", "block"):
        before, after = ((x[1:] != x[:-1]).sum() for x in (column, column[order]))
        if after > before:
            return table
    return table.take(order.to_numpy())
