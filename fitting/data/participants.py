"""Joining a table with a row a subject, such as BIDS's participants.tsv, to the trials."""

import re

import numpy as np
import pandas as pd

from aifgym.errors import AifgymError, listing
from aifgym.fitting.data import cells
from aifgym.fitting.data.headers import column_key, is_role
from aifgym.fitting.data.sheets import Sheet
from aifgym.fitting.data.table import Table

_ID_KEYS = ("subject", "participant_id", "participant", "subject_id", "subjid", "id")


def with_participants(table: Table, sheet: Sheet) -> tuple[Table, list[str]]:
    """Return the table with each subject's own columns on every row, and the ids not listed."""
    as_in_trials = column_key(table.headers["subject"])
    people = Table.of([sheet], [*_ID_KEYS, re.escape(as_in_trials)], {})
    id_key = next(key for key in (as_in_trials, *_ID_KEYS) if key in people)
    ids = people.names(id_key)
    people.refuse(id_key, pd.Series(ids).duplicated().to_numpy(), "this id is listed twice.")
    run, subjects = pd.factorize(cells.each(cells.name, table.text("subject")))
    rows = _rows_of(subjects, ids)
    for key in [key for key in people.columns if key != id_key]:
        column, header = np.append(people.text(key), "")[rows][run], people.headers[key]
        if is_role(key):  # in a subject's row, "reward" is no trial's reward
            table = table.with_column(f"subject_{key}", column)
        elif key in table:
            own, listed = (cells.each(cells.folded, one) for one in (table.text(key), column))
            differs = (own != listed) & (own != "") & (listed != "")
            table.refuse(key, differs, f"it is not as in {sheet.name}. Correct or rename one.")
            table = table.with_column(key, np.where(own == "", column, table.text(key)))
        else:
            table = table.with_column(key, column, header)
    return table, list(subjects[rows < 0])


def _rows_of(subjects: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """Each subject's row, or -1. The id 7 finds sub-07 too, where no other could be meant."""
    exact = {text: row for row, text in enumerate(ids)}
    loose = pd.Series(range(len(ids)), [_bare(text) for text in ids])
    bare = pd.Index([_bare(text) for text in subjects])
    unique = loose[~loose.index.duplicated(keep=False)].drop(
        bare[bare.duplicated()], errors="ignore"
    )
    return np.array([exact.get(text, unique.get(_bare(text), -1)) for text in subjects])


def _bare(text: str) -> str:
    return cells.folded(text.removeprefix("sub-"))


def refuse_unlisted(table: Table, unlisted: list[str], sheet: Sheet) -> None:
    """Raise if any of these subjects, whom the sheet does not list, still has rows."""
    present = set(cells.each(cells.name, table.text("subject")))
    if absent := [subject for subject in unlisted if subject in present]:
        raise AifgymError(f"{sheet.name} has no row for the subjects {listing(absent)}. Add them.")
