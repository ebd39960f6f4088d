"""Writing episodes in the layouts that `read_data` reads."""

from pathlib import Path

import numpy as np
import pandas as pd

from aifgym.agents.point_mass.base import is_point_mass
from aifgym.episodes import MISSED, Episodes
from aifgym.errors import AifgymError
from aifgym.files import PathLike, replacing
from aifgym.fitting.data.frames import in_subjects_order, step_columns, with_carried
from aifgym.fitting.data.headers import column_key
from aifgym.fitting.data.summary import trial_outcomes


def trial_table(data: Episodes) -> pd.DataFrame:
    """A row a trial of a bandit, or a step of a point mass."""
    steps = data.steps
    columns = {
        ("block" if n == "episode" else n): c
        for n, c in step_columns(data).items()
        if not n.startswith("action")
    }
    if data.task.shows_arms:
        arrays = {"outcome": _shown_outcomes(data)}
        if steps.available is not None:
            arrays["available"] = steps.available.astype(int)
        if (forced := ~steps.scored & (steps.actions != MISSED)).any():
            columns["forced"] = forced.astype(int)
    elif is_point_mass(data.task):
        seen = np.split(steps.observations[data.observation_rows], 3, axis=1)
        arrays = dict(zip(("position", "velocity", "target"), seen, strict=True))
        max_force = data.task.facts["physics"]["max_force"]
        arrays["force"] = max_force * steps.actions.astype(float).clip(-1, 1)
    else:
        raise AifgymError("Only bandits and point masses have a table layout. Save these as .npz.")
    for name, array in arrays.items():
        suffixes = _arm_suffixes(data) or range(1, array.shape[1] + 1)
        columns |= {f"{name}_{s}": column for s, column in zip(suffixes, array.T, strict=True)}
    return in_subjects_order(data, with_carried(data, columns))


def _arm_suffixes(data: Episodes) -> list[str]:
    """The arms' labels, where they are words: those do not say which numbered column is whose."""
    labels = data.metadata.get("arms", [])
    distinct = len(set(map(column_key, labels))) == len(labels)
    return labels if distinct and all(map(str.isidentifier, labels)) else []


def outcomes_path(choices: PathLike) -> Path:
    return Path(choices).with_stem(f"{Path(choices).stem}_outcomes")


def write_study(data: Episodes, path: PathLike) -> None:
    """Write one-hot choices in the original layout, and their outcomes in a file beside them."""
    steps = data.steps
    plain = data.task.shows_arms and len(data) == len(data.subjects) and steps.available is None
    if not plain or np.ptp(data.lengths) or (~steps.scored & (steps.actions != MISSED)).any():
        raise AifgymError(
            "The original layout holds bandit subjects of equal length, with no blocks, contexts, "
            "forced trials or unavailable arms. Write a trial table instead."
        )
    chosen = (steps.actions[:, None] == np.arange(data.task.action_space.n)).astype(int)
    with replacing(path) as choices, replacing(outcomes_path(path)) as outcomes:
        for array, file in ((chosen, choices), (_shown_outcomes(data), outcomes)):
            wide = np.hstack(np.split(array, len(data)))
            pd.DataFrame(wide).to_csv(file, header=False, index=False, na_rep="NA")


def _shown_outcomes(data: Episodes) -> np.ndarray:
    outcomes, shown = trial_outcomes(data)
    if shown.all() and (outcomes == outcomes.round()).all():
        return outcomes.astype(int)
    return np.where(shown, outcomes, np.nan)
