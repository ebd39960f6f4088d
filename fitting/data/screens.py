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
from aifgym.fitting.data.headers import is_role
from aifgym.fitting.data.reading import ANYTHING
from aifgym.fitting.data.table import Table

_MOST_SCREENS = 12  # a column with more labels on trials names stimuli, and not kinds of row
_COUNTER = re.compile(r"trial|block|context|.*this_?(trial_?|rep_?)?n")  # the last is PsychoPy's
_SCREEN = re.compile("screen|task|phase|event|routine|part$|trial_type")
_REMARKS = re.compile("note|comment|remark")
_PRACTICE = re.compile(r"practi[cs]e|warm|demo|example|instruct|welcome|consent", re.I)


def refuse_other_rows(table: Table, choice_keys: Sequence[str]) -> None:
    """Ask which rows are trials, unless those with no choice all look like missed trials."""
    empty = np.all([table.blank(key) for key in choice_keys], axis=0)
    if "" in table.reading.missing or not empty.any() or empty.all():
        return
    settled = set(map(table.find, table.reading.keep))
    others = [key for key in table.columns if not is_role(key) and key not in settled]
    others = [key for key in others if not (cells.MISS_WORDS.search(key) or _REMARKS.search(key))]
    if naming := [key for key in others if _names_screens(table, key, empty)]:
        _ask_by_label(table, naming, empty)
    # Of a practice loop's counter and the trials', the trials' is blank less often.
    uncounted = {key: table.blank(key) for key in filter(_COUNTER.fullmatch, table.columns)}
    for key, blank in sorted(uncounted.items(), key=lambda item: item[1].sum()):
        if (blank & empty).any() and (blank & ~empty).sum() < (~empty).sum() / 2:
            _ask(table, blank & empty, key, ANYTHING)
    # People miss now and then, but a screen comes with nearly every choice.
    is_regular = (np.diff(empty.astype(int)) != 0).sum() > max(1.6 * (~empty).sum(), 6)
    if is_regular or any(_is_of_another_screen(table, key, empty) for key in others):
        _ask(table, empty, choice_keys[0], ANYTHING, " No column tells them from misses.")


def _names_screens(table: Table, key: str, empty: np.ndarray) -> bool:
    """Whether choices come with a few labels in this column, and other rows with other labels."""
    indices, texts = pd.factorize(table.text(key))
    with_choice = np.bincount(indices[~empty], minlength=len(texts)) > 0
    usual, others = texts[with_choice], texts[~with_choice]
    if len(usual) > min(_MOST_SCREENS, (~empty).sum() / 2) or not any(map(cells.code, usual)):
        return False
    if _SCREEN.search(key):
        return not all(map(_says_miss, others))
    return not any(map(cells.is_number, usual)) and any(map(_could_name_a_screen, others))


def _ask_by_label(table: Table, keys: Sequence[str], empty: np.ndarray) -> NoReturn:
    """Offer a column that is named for screens, or the one that accounts for the most rows."""
    labels = {key: list(pd.unique(table.text(key)[~empty])) for key in keys}
    wanted = {
        key: [text for text in found if text and not _PRACTICE.search(text)] or found
        for key, found in labels.items()
    }
    dropped = {key: empty & ~np.isin(table.text(key), wanted[key]) for key in keys}
    key = max(keys, key=lambda key: (bool(_SCREEN.search(key)), dropped[key].sum()))
    hint = f" Those with one have {listing(map(repr, labels[key]))} in {table.headers[key]}."
    values = wanted[key][0] if len(wanted[key]) == 1 else wanted[key]
    _ask(table, dropped[key], key, values, hint if len(labels[key]) > 1 else "")


def _is_of_another_screen(table: Table, key: str, empty: np.ndarray) -> bool:
    """Whether a column is filled only where there is no choice, as an instruction's time is."""
    column = table.text(key)
    if cells.code(column[empty.argmin()]) or not table.blank(key)[~empty].all():
        return False
    return any(cells.is_number(text) or _could_name_a_screen(text) for text in set(column))


def _could_name_a_screen(text: str) -> bool:
    is_flag = cells.folded(text) in ("", "true", "false", "yes", "no", "y", "n")
    return not (is_flag or _says_miss(text) or cells.is_number(text))


def _says_miss(text: str) -> bool:
    return text != "+" and bool(cells.MISS_WORDS.search(text))  # "+" is a fixation cross


def _ask(
    table: Table, rows: np.ndarray, key: str, values: str | list[str], hint: str = ""
) -> NoReturn:
    raise AifgymError(
        f"{table.place(int(rows.argmax()))}: {rows.sum():,} of {len(table):,} rows have no choice, "
        f"and may not be trials.{hint} Say which rows are trials, as with "
        f"{table.reading.advise('keep', {table.headers[key]: values})}. If all are, and these are "
        f"misses, pass {table.reading.advise('missing', [''])}."
    )
