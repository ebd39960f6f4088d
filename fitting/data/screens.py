"""Noticing rows that are not trials, as PsychoPy and jsPsych write for every screen.

Nothing here decides how a table is read. It only asks, and `keep` or `missing` answers.
"""

import re
from collections.abc import Sequence
from typing import NoReturn

import numpy as np
import pandas as pd

from aifgym.errors import AifgymError, listing
from aifgym.fitting.data import cells
from aifgym.fitting.data.editing import ANYTHING
from aifgym.fitting.data.headers import is_role
from aifgym.fitting.data.table import Table

_MOST_SCREENS = 12  # a column with more labels on trials names stimuli, and not kinds of row
_COUNTER = re.compile(r"trial|block|context|.*this_?(trial_?|rep_?)?n")  # the last is PsychoPy's
_SCREEN = re.compile("screen|task|phase|event|routine|part$|trial_type")
_REMARKS = re.compile("note|comment|remark")
_PRACTICE = re.compile(r"practi[cs]e|warm|demo|example|instruct|welcome|consent", re.I)


def refuse_other_rows(table: Table, choice_keys: Sequence[str]) -> None:
    """Ask which rows are trials, unless those with no choice all look like missed trials."""
    empty = np.all([cells.is_blank(table.text(key)) for key in choice_keys], axis=0)
    if "" in table.reading.missing or not empty.any() or empty.all():
        return
    settled = set(map(table.find, table.reading.keep))
    others = [key for key in table.columns if not is_role(key) and key not in settled]
    others = [key for key in others if not (cells.MISS_WORDS.search(key) or _REMARKS.search(key))]
    # The column that accounts for the most rows is the one that names the screens.
    marked = {key: rows for key in others if (rows := _other_screens(table, key, empty)).any()}
    if marked:
        key = max(marked, key=lambda key: (marked[key].sum(), bool(_SCREEN.search(key))))
        labels = list(pd.unique(table.text(key)[~empty]))
        wanted = [label for label in labels if not _PRACTICE.search(label)] or labels
        hint = f" Those with one have {listing(map(repr, labels))} in {table.headers[key]}."
        _ask(table, marked[key], key, wanted[0] if len(wanted) == 1 else wanted, hint)
    for key in filter(_COUNTER.fullmatch, table.columns):
        if (blank := cells.is_blank(table.text(key))).any() and empty[blank].all():
            _ask(table, blank, key, ANYTHING)
    # People miss now and then, but a screen comes with nearly every choice.
    is_regular = (np.diff(empty.astype(int)) != 0).sum() > max(1.6 * (~empty).sum(), 6)
    if is_regular or any(_is_of_another_screen(table, key, empty) for key in others):
        _ask(table, empty, choice_keys[0], ANYTHING, " No column tells them from misses.")


def _other_screens(table: Table, key: str, empty: np.ndarray) -> np.ndarray:
    """The rows whose label no choice has, if this column could name the kind of screen."""
    indices, texts = pd.factorize(table.text(key))
    on_trials = np.bincount(indices[~empty], minlength=len(texts)) > 0
    usual = texts[on_trials]
    names_screens = (
        len(usual) <= min(_MOST_SCREENS, (~empty).sum() / 2)
        and not cells.is_blank(usual).all()
        and not any(map(cells.is_number, usual))
        and any(
            _could_name_a_screen(text) or (_SCREEN.search(key) and not cells.code(text))
            for text in texts[~on_trials]
        )
    )
    return ~on_trials[indices] & names_screens


def _is_of_another_screen(table: Table, key: str, empty: np.ndarray) -> bool:
    """Whether a column is filled only where there is no choice, as an instruction's time is."""
    column = table.text(key)
    if cells.code(column[empty.argmin()]) or not cells.is_blank(column[~empty]).all():
        return False
    return any(cells.is_number(text) or _could_name_a_screen(text) for text in set(column))


def _could_name_a_screen(text: str) -> bool:
    is_flag = cells.folded(text) in ("", "true", "false", "yes", "no", "y", "n")
    is_miss = text != "+" and cells.MISS_WORDS.search(text)  # "+" is a fixation cross
    return not (is_flag or is_miss or cells.is_number(text))


def _ask(
    table: Table, rows: np.ndarray, key: str, values: str | list[str], hint: str = ""
) -> NoReturn:
    raise AifgymError(
        f"{table.place(int(rows.argmax()))}: {rows.sum():,} of {len(table):,} rows have no choice, "
        f"and may not be trials.{hint} Say which rows are trials, as with "
        f"{table.reading.advise('keep', {table.headers[key]: values})}. If all are, and these are "
        f"misses, pass {table.reading.advise('missing', [''])}."
    )
