"""Checks on a generative model's arrays, with errors that name the array and the index."""

from collections.abc import Callable
from typing import Any

import numpy as np

from aifgym.errors import AifgymError

Label = Callable[[int, int], str]
"""Gives the text for an index on an axis."""

TOLERANCE = 1e-6


def as_numbers(name: str, values: Any, label: Label | None = None) -> np.ndarray:
    try:
        array = np.array(values, float)
    except (TypeError, ValueError) as error:
        raise AifgymError(f"{name} must be a rectangular array of numbers ({error}).") from error
    _refuse(name, array, ~np.isfinite(array), "it must be a finite number", label)
    return array


def as_counts(name: str, values: Any, label: Label | None = None) -> np.ndarray:
    array = as_numbers(name, values, label)
    _refuse(name, array, array < 0, "it cannot be negative", label)
    return array


def as_distribution(
    name: str, values: Any, label: Label | None = None, joint: bool = False
) -> np.ndarray:
    """Require probabilities that sum to 1 over the first axis, or over all if `joint`."""
    array = as_counts(name, values, label)
    totals = array.sum(None if joint or not array.ndim else 0)
    if len(improper := np.argwhere(np.abs(totals - 1) > TOLERANCE)):
        index = improper[0]
        column = f"[{_indices(index, label, first_axis=1)}]" if len(index) else ""
        raise AifgymError(
            f"{name}{column} sums to {totals[tuple(index)]:g}, not 1. "
            "Probabilities must sum to 1 over the first axis: the outcome, or the next state."
        )
    return array / totals


def _refuse(name: str, array: np.ndarray, bad: np.ndarray, why: str, label: Label | None) -> None:
    if bad.any():
        index = np.argwhere(bad)[0]
        raise AifgymError(
            f"{name}[{_indices(index, label)}] is {array[tuple(index)]:g}, but {why}."
        )


def _indices(index: np.ndarray, label: Label | None, first_axis: int = 0) -> str:
    texts = [label(axis, i) if label else str(i) for axis, i in enumerate(index, first_axis)]
    return ", ".join([":"] * first_axis + texts)
