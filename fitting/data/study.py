"""The original study's files: matrices with no header, and a column for each subject and arm."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from aifgym.episodes import MISSED, Episodes
from aifgym.errors import AifgymError, listing
from aifgym.fitting.data import cells
from aifgym.fitting.data.assembly import bandit_episodes
from aifgym.fitting.data.headers import ALIASES, MAX_TITLE_ROWS, column_key
from aifgym.fitting.data.sheets import Sheet

_ID_HEADERS = {"subject", "subjects", "subject_id", "id", "ids", "participant", *ALIASES}


def read_study(
    choices: Sheet, outcomes: Sheet, subjects: Sheet | None, arms: Sequence[Any] | None
) -> Episodes:
    labels = [cells.code(arm) for arm in arms or (1, 2, 3, 4)]
    (picks, choices), (shown, outcomes) = read_matrix(choices), read_matrix(outcomes, blanks=True)
    if picks.shape != shown.shape:
        raise AifgymError(
            f"{choices.name} has {picks.shape[0]} rows by {picks.shape[1]} columns, but "
            f"{outcomes.name} has {shown.shape[0]} by {shown.shape[1]}. They must have the same "
            "shape."
        )
    count, spare = divmod(picks.shape[1], len(labels))
    if spare:
        raise AifgymError(
            f"{choices.name} has {picks.shape[1]} columns, which is not {len(labels)} for each "
            "subject. For another number of arms, list them, as in --arms 1,2,3."
        )
    actions = _actions(choices, _by_subject(picks, count))
    names = range(1, count + 1) if subjects is None else _subject_ids(subjects, count, choices.name)
    runs = np.full(count, len(picks)), np.arange(count), names
    by_trial = _by_subject(shown, count).reshape(len(actions), -1)
    return bandit_episodes(actions, by_trial, *runs, labels, scored=actions != MISSED)


def _by_subject(matrix: np.ndarray, subjects: int) -> np.ndarray:
    """Return (subjects, trials, arms)."""
    return matrix.reshape(len(matrix), subjects, -1).swapaxes(0, 1)


def _actions(sheet: Sheet, picks: np.ndarray) -> np.ndarray:
    invalid = ~np.isin(picks, (0, 1)).all(axis=2) | (picks.sum(axis=2) > 1)
    if invalid.any():
        (subject, trial), arms = np.argwhere(invalid)[0], picks.shape[2]
        raise sheet.error(
            trial,
            f"{subject * arms + 1} to {(subject + 1) * arms}",
            f"the choice of subject {subject + 1} is {picks[subject, trial].tolist()}, which is "
            "not one-hot. Write one 1, or all 0 for a miss, and check that the files are not "
            "swapped.",
        )
    return np.where(picks.any(axis=2), picks.argmax(axis=2), MISSED).ravel()


def read_matrix(sheet: Sheet, blanks: bool = False) -> tuple[np.ndarray, Sheet]:
    """Return the numbers, and their cells, below any title or header."""
    body = sheet.rows(np.s_[_first_row_of_numbers(sheet.cells[:MAX_TITLE_ROWS]) :])
    used = np.flatnonzero((body.cells != "").any(axis=0))
    grid = body.cells[:, used[0] : used[-1] + 1]

    def blame(index: int, problem: str) -> AifgymError:
        return body.error(index // grid.shape[1], used[0] + index % grid.shape[1] + 1, problem)

    matrix = cells.numbers(grid, sheet.decimal, blame)
    if not blanks and np.isnan(matrix).any():
        raise blame(int(np.isnan(matrix).argmax()), "it is blank, or the row is cut short.")
    return matrix, body


def _first_row_of_numbers(top: np.ndarray) -> int:
    # A row of data with a slip in it is still mostly numbers, and must not pass for a title.
    filled = (top != "").sum(axis=1)
    for index, row in enumerate(top):
        if sum(map(cells.is_number, row)) >= min(filled.max() / 2, filled[index]):
            return index
    return 0


def _subject_ids(sheet: Sheet, count: int, data_name: str) -> list[str]:
    rows = sheet.cells.T if len(sheet.cells) == 1 and count > 1 else sheet.cells
    ids = [" ".join(filter(None, row)) for row in rows if any(row)]
    if column_key(ids[0]) in _ID_HEADERS:
        ids = ids[1:]
    if len(ids) != count:
        raise AifgymError(
            f"{sheet.name} lists {len(ids)} subject ids, but {data_name} has {count} subjects. "
            f"Complete the list, or leave it out to number the subjects from 1 to {count}."
        )
    if len(set(ids)) < count:
        repeated = sorted({name for name in ids if ids.count(name) > 1})
        raise AifgymError(
            f"{sheet.name} lists {listing(repeated)} more than once. Ids must differ."
        )
    return ids
