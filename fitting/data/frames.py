"""Episodes as the columns of a table with a row a step."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from aifgym.episodes import MISSED, STRUCTURE, Episodes, index_within


def step_columns(data: Episodes) -> dict[str, Any]:
    """Who did what, and when. Choices have the codes that the data use."""
    steps = data.steps
    columns = {"subject": np.array(data.subjects, object)[data.run_of_step]}
    if structure := {key: steps.columns[key] for key in STRUCTURE if key in steps.columns}:
        columns |= {"trial": data.step_in_run + 1} | structure
    else:
        if len(data) > len(data.subjects):
            columns["episode"] = index_within(np.bincount(data.runs)).repeat(data.lengths) + 1
        columns["trial"] = data.step_in_episode + 1
    if "arms" not in data.metadata:
        name = "choice" if data.task.shows_arms else "action"
        return columns | flat_columns({name: steps.actions})
    codes = np.array([*data.arm_labels, ""], object)
    return columns | {"choice": codes[np.where(steps.actions == MISSED, -1, steps.actions)]}


def flat_columns(arrays: Mapping[str, np.ndarray], arms: list[str] | None = None) -> dict[str, Any]:
    """A column an element. A last axis of arms takes their labels; other axes count from 0."""
    columns = {}
    for name, array in arrays.items():
        for index in np.ndindex(array.shape[1:]):
            labels = list(map(str, index))
            if arms and array.shape[1:][-1:] == (len(arms),):
                labels[-1] = arms[index[-1]]
            columns["_".join([name, *labels])] = array[(slice(None), *index)]
    return columns


def with_carried(data: Episodes, columns: dict[str, Any]) -> dict[str, Any]:
    carried = {n: c for n, c in data.steps.columns.items() if n not in STRUCTURE}
    return columns | {f"data_{n}" if n in columns else n: column for n, column in carried.items()}


def in_subjects_order(data: Episodes, columns: dict[str, Any]) -> pd.DataFrame:
    """The frame, with columns of plain numbers, such as reaction times, as numbers."""
    order = np.lexsort((data.step_in_run, data.run_of_step))
    frame = pd.DataFrame({name: column[order] for name, column in columns.items()})
    texts = [name for name in frame.columns[1:] if frame[name].dtype.kind == "O"]
    for name in texts:
        frame[name] = _numbers_if_plain(frame[name])
    return frame


def _numbers_if_plain(column: pd.Series) -> pd.Series:
    codes, distinct = pd.factorize(column)
    texts = pd.Series(distinct)
    if not texts.str.fullmatch(r"(-?(0|[1-9]\d{0,14})(\.\d+)?)?").all():
        return column
    numbers = pd.to_numeric(texts.replace("", None))
    if numbers.hasnans and not texts.str.contains(".", regex=False).any():
        numbers = numbers.astype("Int64")
    return numbers.take(codes).reset_index(drop=True)
