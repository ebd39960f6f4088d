"""The original study's files: matrices with no header, and a column for each subject and arm."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from aifgym.episodes import MISSED, Episodes
from aifgym.errors import AifgymError, listing, option
from aifgym.files import PathLike, replacing
from aifgym.fitting.data import cells
from aifgym.fitting.data.files.sheet import Sheet, read_matrix
from aifgym.fitting.data.layouts import bandit
from aifgym.fitting.data.roles.keys import ID_KEYS, column_key
from aifgym.fitting.data.steps.arms import given_arms


def read_study(
    choices: Sheet, outcomes: Sheet, subjects: Sheet | None, arms: Sequence[str]
) -> Episodes:
    """Return the trials of one-hot choices and their outcomes, with the ids in `subjects`."""
    labels = given_arms(arms or ["1", "2", "3", "4"])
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
            f"subject. For another number of arms, list them, as in {option('arms', [1, 2, 3])}."
        )
    actions = _actions(choices, _by_subject(picks, count))
    names = range(1, count + 1) if subjects is None else _subject_ids(subjects, count, choices.name)
    lengths = np.full(count, len(picks))
    by_trial = _by_subject(shown, count).reshape(len(actions), -1)
    task, steps = bandit.bandit_steps(actions, by_trial, lengths, scored=actions != MISSED)
    runs = lengths, np.arange(count), names
    return Episodes.from_steps(task, steps, *runs, restarts=True, metadata={"arms": labels})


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


def _subject_ids(sheet: Sheet, count: int, data_name: str) -> list[str]:
    rows = sheet.cells.T if len(sheet.cells) == 1 and count > 1 else sheet.cells
    ids = [" ".join(row[cells.filled(row)]) for row in rows if cells.filled(row).any()]
    if column_key(ids[0]) in (*ID_KEYS, "subjects", "ids"):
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


def outcomes_path(choices: PathLike) -> Path:
    """Return where `write_study` puts the outcomes that go with a file of choices."""
    return Path(choices).with_stem(f"{Path(choices).stem}_outcomes")


def write_study(data: Episodes, path: PathLike) -> None:
    """Write one-hot choices in the original layout, and their outcomes in a file beside them."""
    steps = data.steps
    plain = bandit.suits(data) and len(data) == len(data.subjects) and steps.available is None
    if not plain or np.ptp(data.lengths) or (~steps.scored & (steps.actions != MISSED)).any():
        raise AifgymError(
            "The original layout holds bandit subjects of equal length, with no blocks, contexts, "
            "forced trials or unavailable arms. Write a trial table instead."
        )
    chosen = (steps.actions[:, None] == np.arange(data.task.action_space.n)).astype(int)
    with replacing(path) as choices, replacing(outcomes_path(path)) as outcomes:
        for array, file in ((chosen, choices), (bandit.outcome_table(data), outcomes)):
            wide = np.hstack(np.split(array, len(data)))
            pd.DataFrame(wide).to_csv(file, header=False, index=False, na_rep="NA")
