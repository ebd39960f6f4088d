"""Reading the lists of arrays that a user gives for a generative model."""

from typing import Any

import numpy as np

from aifgym.agents.discrete.names import Axis, array_name, labeller
from aifgym.agents.discrete.validation import as_counts, as_distribution, as_numbers
from aifgym.errors import AifgymError


def shapes_of(letter: str, known: Any, counts: Any) -> list[tuple[int, ...]]:
    """Read shapes without copying, so that a model past the limits allocates nothing."""
    either = counts if known is None else known
    if either is None:
        raise AifgymError(f"The model needs {letter}, or the counts {letter.lower()}.")
    if not isinstance(either, list | tuple | np.ndarray) or not len(either):
        raise AifgymError(
            f"{letter} must be a list of arrays. With only one, write {letter}=[array]."
        )
    pairs = zip(
        _entries(letter, known, len(either)),
        _entries(letter.lower(), counts, len(either)),
        strict=True,
    )
    shapes = []
    for index, (array, count) in enumerate(pairs):
        entry = count if array is None else array
        shape = getattr(entry, "shape", None) or as_numbers(f"{letter}[{index}]", entry).shape
        if len(shape) < 2 or 0 in shape:
            raise AifgymError(
                f"{letter}[{index}] has shape {shape}, but needs at least two axes. {letter} is a "
                f"list of arrays: with only one, write {letter}=[array]."
            )
        shapes.append(shape)
    return shapes


def _entries(letter: str, arrays: Any, count: int) -> list[Any]:
    if arrays is None:
        return [None] * count
    if not hasattr(arrays, "__len__") or len(arrays) != count:
        kind = "modality" if letter in "AaC" else "factor"
        raise AifgymError(f"{letter} must be a list of {count}: an array for each {kind}.")
    return list(arrays)


def believed_and_counts(
    letter: str, known: Any, counts: Any, axes: list[list[Axis]]
) -> tuple[list, list]:
    """Return the probabilities that the model believes, and its counts."""
    believed = _entries(letter, known, len(axes))
    kept = _entries(letter.lower(), counts, len(axes))
    for index, own_axes in enumerate(axes):
        if believed[index] is not None or kept[index] is None:
            believed[index] = _checked(as_distribution, letter, index, believed[index], own_axes)
        if kept[index] is not None:
            kept[index] = _checked_counts(letter.lower(), index, kept[index], own_axes)
            believed[index] = kept[index] / kept[index].sum(0)
    return believed, kept


def preferences(C: Any, outcomes: list[Axis]) -> list[np.ndarray]:
    given = zip(outcomes, _entries("C", C, len(outcomes)), strict=True)
    return [
        np.zeros(axis.size) if C_m is None else _checked(as_numbers, "C", m, C_m, [axis])
        for m, (axis, C_m) in enumerate(given)
    ]


def priors(D: Any, shape: tuple[int, ...]) -> list[Any]:
    given = zip(shape, _entries("D", D, len(shape)), strict=True)
    return [np.full(size, 1 / size) if prior is None else prior for size, prior in given]


def _checked_counts(letter: str, index: int, values: Any, axes: list[Axis]) -> np.ndarray:
    counts = _checked(as_counts, letter, index, values, axes)
    if len(empty := np.argwhere(counts.sum(0) == 0)):
        raise AifgymError(
            f"Column {empty[0].tolist()} of {array_name(letter, index, axes[0])} is all 0, so "
            "nothing is possible there. Give it a positive count."
        )
    return counts


def _checked(convert: Any, letter: str, index: int, values: Any, axes: list[Axis]) -> np.ndarray:
    name, shape = array_name(letter, index, axes[0]), tuple(axis.size for axis in axes)
    array = as_numbers(name, values)
    if letter in "Bb" and array.ndim == 2:
        array = array[..., None]
    if array.shape != shape:
        raise AifgymError(f"{name} has shape {array.shape}, but the other arrays need {shape}.")
    return convert(name, array, labeller(axes))
