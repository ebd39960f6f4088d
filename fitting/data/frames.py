"""Episodes as a table with a row a step."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from aifgym.episodes import MISSED, Episodes, index_within
from aifgym.errors import AifgymError
from aifgym.fitting.data.columns import column_values
from aifgym.fitting.data.layouts import layouts_of
from aifgym.fitting.data.roles.keys import STRUCTURE

Columns = dict[str, np.ndarray]
"""A table's columns by name, each with a value a step."""


def trial_table(data: Episodes) -> pd.DataFrame:
    """Return any episodes as a table with a row a step, which `read_data` reads back.

    A bandit's trials and a point mass's trajectories have layouts of their own. To read the table
    of any other world, give `read_data` that world.
    """
    layout, own = next((one, own) for one in layouts_of(data) if (own := one.columns(data)))
    episode = "block" if data.restarts else layout.EPISODE
    places = {episode if n == "episode" else n: one for n, one in _place_columns(data).items()}
    if "block" in places and not data.restarts:
        places["resumes"] = np.ones(len(data.steps.rewards), int)
    return in_subjects_order(data, with_carried(data, places | own))


def step_columns(data: Episodes) -> Columns:
    """Return who did what, and when. Choices have the codes that the data use."""
    actions = data.steps.actions
    if "arms" in data.metadata:
        actions = np.array([*data.arm_labels, ""], object)[np.where(actions == MISSED, -1, actions)]
    return _place_columns(data) | flat_columns({layouts_of(data)[0].ACTION: actions})


def _place_columns(data: Episodes) -> Columns:
    columns = {"subject": np.array(data.subjects, object)[data.run_of_step]}
    if structure := {
        key: data.steps.columns[key] for key in STRUCTURE if key in data.steps.columns
    }:
        columns |= {"session": structure["session"]} if "session" in structure else {}
        return columns | {"trial": data.step_in_run + 1} | structure
    if len(data) > len(data.subjects):
        columns["episode"] = index_within(np.bincount(data.runs)).repeat(data.lengths) + 1
    trial, step = np.divmod(data.step_in_episode, data.task.facts.get("decisions_per_trial", 1))
    return columns | {"trial": trial + 1} | ({"step": step + 1} if step.any() else {})


def flat_columns(arrays: Mapping[str, np.ndarray], arms: list[str] | None = None) -> Columns:
    """Return a column for each element. A last axis of arms takes their labels as suffixes."""
    columns = {}
    for name, array in arrays.items():
        for index in np.ndindex(array.shape[1:]):
            labels = list(map(str, index))
            if arms and array.shape[1:][-1:] == (len(arms),):
                labels[-1] = arms[index[-1]]
            columns["_".join([name, *labels])] = array[(slice(None), *index)]
    return columns


def with_carried(data: Episodes, columns: Columns) -> Columns:
    """Return `columns` and then the data's own. One whose name is taken starts with data_."""
    names = [name for name in data.steps.columns if name not in STRUCTURE]
    return columns | {f"data_{n}" if n in columns else n: _carried(data, n) for n in names}


def _carried(data: Episodes, name: str) -> np.ndarray:
    """The column's text, or its numbers where they were written with a decimal comma."""
    column = data.steps.columns[name]
    if "decimal" in data.metadata and any("," in str(text) for text in pd.unique(column)):
        try:
            values = column_values(data, name)
        except AifgymError:
            return column
        return column if values.dtype == object else values
    return column


def in_subjects_order(data: Episodes, columns: Columns) -> pd.DataFrame:
    """Return the frame in each subject's own order, with text of plain numbers as numbers."""
    order = np.lexsort((data.step_in_run, data.run_of_step))
    frame = pd.DataFrame({name: column[order] for name, column in columns.items()})
    for name in [name for name in frame.columns[1:] if frame[name].dtype.kind == "O"]:
        frame[name] = _numbers_if_plain(frame[name])
    return frame


def _numbers_if_plain(column: pd.Series) -> pd.Series:
    indices, distinct = pd.factorize(column.fillna(""))
    texts = pd.Series(distinct).astype(str)
    if not texts.str.fullmatch(r"(-?(0|[1-9]\d{0,14})(\.\d+)?)?").all():
        return column
    numbers = pd.Series([float(text or "nan") for text in texts])
    if not texts.str.contains(".", regex=False).any():
        numbers = numbers.astype("Int64" if numbers.hasnans else int)
    return numbers.take(indices).reset_index(drop=True)
