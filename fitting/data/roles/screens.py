"""Noticing rows that are not trials, as PsychoPy and jsPsych write for every screen.

Nothing here decides how a table is read. It only leads to a question, which `keep` or `missing`
answers.
"""

import re

import numpy as np
import pandas as pd

from aifgym.fitting.data import cells
from aifgym.fitting.data.roles.keys import is_role
from aifgym.fitting.data.roles.table import Table

SCREEN = re.compile("screen|task|phase|event|routine|part$|(trial|zone)_type")
"""Finds the key of a column that may say what kind of row each is."""
_MOST_SCREENS = 12  # a column with more labels on trials names stimuli, and not kinds of row
_COUNTER = re.compile(r"trial|block|context|.*this_?(trial_?|rep_?)?n")  # the last is PsychoPy's
_REMARKS = re.compile("note|comment|remark")


def without_choice(table: Table) -> np.ndarray:
    """Return which rows have no choice at all."""
    return np.all([table.blank(key) for key in table.choice_keys], axis=0)


def signs_of_screens(table: Table) -> list[str]:
    """Return the keys of the columns by which rows with no choice look unlike missed trials."""
    empty = without_choice(table)
    if "" in table.reading.missing or not empty.any() or empty.all():
        return []
    settled = set(map(table.find, table.reading.keep))
    others = [key for key in table.columns if not is_role(key) and key not in settled]
    others = [key for key in others if not (cells.MISS_WORDS.search(key) or _REMARKS.search(key))]
    signs = [key for key in others if _names_screens(table, key, empty)]
    for key in filter(_COUNTER.fullmatch, table.columns):
        blank = table.blank(key)
        if (blank & empty).any() and (blank & ~empty).sum() < (~empty).sum() / 2:
            signs.append(key)
    # People miss now and then, but a screen comes with nearly every choice.
    is_regular = (np.diff(empty.astype(int)) != 0).sum() > max(1.6 * (~empty).sum(), 6)
    if is_regular or any(_is_of_another_screen(table, key, empty) for key in others):
        signs.append(table.choice_keys[0])
    return signs


def _names_screens(table: Table, key: str, empty: np.ndarray) -> bool:
    """Whether choices come with a few labels in this column, and other rows with other labels."""
    indices, texts = pd.factorize(table.text(key))
    with_choice = np.bincount(indices[~empty], minlength=len(texts)) > 0
    usual, others = texts[with_choice], texts[~with_choice]
    if len(usual) > min(_MOST_SCREENS, (~empty).sum() / 2) or not any(map(cells.code, usual)):
        return False
    if SCREEN.search(key):
        return not all(map(_says_miss, others))
    return not any(map(cells.is_number, usual)) and any(map(_could_name_a_screen, others))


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
