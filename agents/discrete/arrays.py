"""Reading and checking a generative model's arrays, with errors that name the array and index.

An array that is a function of parameters has no values while JAX traces it. Its checks then become
part of the computation, and turn it to NaN wherever they fail.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from aifgym.agents.discrete.axes import Axis, array_name
from aifgym.errors import AifgymError
from aifgym.spaces import Numbers

TOLERANCE = 1e-6
MAX_TABLE_SIZE = 2**26

ArrayList = Sequence[Numbers]
"""An array, or None, for each modality or factor."""


class ModelArrays(NamedTuple):
    """The numbers that an agent believes. Counts are None where nothing is learned.

    Each B has a control axis, and each C a time axis, whatever was given.
    """

    A: ArrayList
    B: ArrayList
    C: ArrayList
    D: ArrayList
    a: ArrayList
    b: ArrayList
    d: ArrayList
    E: Numbers | None = None
    e: Numbers | None = None


def is_traced(values: object) -> bool:
    """Return whether any number in `values` is known only when a compiled function runs."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(values))


def refuse_large(what: str, *sizes: int, remedy: str = "") -> None:
    """Raise an error if a table with axes of these sizes would be past the limit."""
    if (size := math.prod(sizes)) > MAX_TABLE_SIZE:
        raise AifgymError(
            f"{what} would hold {size:,} numbers, past the limit of {MAX_TABLE_SIZE:,}. "
            + (remedy or "Use fewer states, outcomes or policies.")
        )


def as_numbers(name: str, values: object, axes: Sequence[Axis] = ()) -> Numbers:
    """Return a copy of `values` as finite floats. `axes` label the indices in an error."""
    try:
        array: Numbers = (
            jnp.asarray(values, float) if is_traced(values) else np.array(values, float)
        )
    except (TypeError, ValueError) as error:
        raise AifgymError(f"{name} must be a rectangular array of numbers ({error}).") from error
    return _unless(~(abs(array) < np.inf), array, name, axes, "it must be a finite number")


def as_counts(name: str, values: object, axes: Sequence[Axis] = ()) -> Numbers:
    """Return `values` as numbers that are not negative."""
    array = as_numbers(name, values, axes)
    return _unless(array < 0, array, name, axes, "it cannot be negative")


def as_dirichlet(name: str, values: object, axes: Sequence[Axis] = ()) -> Numbers:
    """Return `values` as counts that leave something possible in every column."""
    counts = as_counts(name, values, axes)
    empty = counts.sum(0) == 0
    if is_traced(counts):
        return jnp.where(empty, jnp.nan, counts)
    if empty.any():
        raise AifgymError(
            f"Column {np.argwhere(empty)[0].tolist()} of {name} is all 0, so nothing is possible "
            "there. Give it a positive count."
        )
    return counts


def as_distribution(
    name: str, values: object, axes: Sequence[Axis] = (), joint: bool = False
) -> Numbers:
    """Return probabilities that sum to 1 over the first axis, or over all if `joint`."""
    array = as_counts(name, values, axes)
    totals = array.sum(None if joint or not array.ndim else 0)
    improper = abs(totals - 1) > TOLERANCE
    if is_traced(array):
        return jnp.where(improper, jnp.nan, array)
    if improper.any():
        index = np.argwhere(improper)[0]
        column = f"[:, {_indices(index, axes[1:])}]" if len(index) else ""
        raise AifgymError(
            f"{name}{column} sums to {totals[tuple(index)]:g}, not 1. "
            "Probabilities must sum to 1 over the first axis: the outcome, or the next state."
        )
    return array / totals


def shapes_of(letter: str, known: ArrayList | None, counts: ArrayList | None) -> list[tuple]:
    """Return the shapes of A or B without copying them, so that a huge one allocates nothing."""
    either = counts if known is None else known
    if either is None:
        raise AifgymError(f"The model needs {letter}, or the counts {letter.lower()}.")
    one_only = f"With only one, write {letter}=[array]."
    if not isinstance(either, list | tuple | np.ndarray | jax.Array) or not len(either):
        raise AifgymError(f"{letter} must be a list of arrays. {one_only}")
    arrays = entries_of(letter, known, len(either))
    shapes = []
    for index, count in enumerate(entries_of(letter.lower(), counts, len(either))):
        entry, name = count if arrays[index] is None else arrays[index], f"{letter}[{index}]"
        shape = getattr(entry, "shape", None) or as_numbers(name, entry).shape
        if len(shape) < 2 or 0 in shape:
            raise AifgymError(
                f"{name} has shape {shape}, but needs at least two axes. {letter} is a list of "
                f"arrays. {one_only}"
            )
        if math.prod(shape) > MAX_TABLE_SIZE:
            raise AifgymError(
                f"{name} has shape {shape}: too many joint states, past the limit of "
                f"{MAX_TABLE_SIZE:,} numbers in one array. Give it an axis only for the factors "
                f"that matter to it, and list those in {letter}_dependencies."
            )
        shapes.append(shape)
    return shapes


def entries_of(letter: str, arrays: ArrayList | None, count: int) -> list[Numbers | None]:
    """Return the `count` entries of one of the model's lists, which are None if it is."""
    if arrays is None:
        return [None] * count
    if not hasattr(arrays, "__len__") or len(arrays) != count:
        kind = "modality" if letter in "AaC" else "factor"
        raise AifgymError(f"{letter} must be a list of {count}: an array for each {kind}.")
    return list(arrays)


def probabilities_and_counts(
    letter: str, known: ArrayList | None, counts: ArrayList | None, axes: list[list[Axis]]
) -> tuple[list[Numbers], list[Numbers | None]]:
    """Return A, B or D, and its counts. Where only counts are given, it is those, normalised."""
    arrays = entries_of(letter, known, len(axes))
    kept = entries_of(letter.lower(), counts, len(axes))
    for index, own in enumerate(axes):
        if kept[index] is not None:
            kept[index] = _shaped(as_dirichlet, letter.lower(), index, kept[index], own)
        count = kept[index]
        if count is not None and (arrays[index] is None or _is_derived(arrays[index])):
            arrays[index] = _derived(count / count.sum(0))
        elif letter == "D" and arrays[index] is None:
            arrays[index] = np.full(own[0].size, 1 / own[0].size)
        else:
            arrays[index] = _shaped(as_distribution, letter, index, arrays[index], own)
    return arrays, kept


def preferences(C: ArrayList | None, outcomes: Sequence[Axis]) -> list[Numbers]:
    """Return each modality's log-preferences: [outcome], or [outcome][time]."""
    checked = []
    for m, (axis, given) in enumerate(
        zip(outcomes, entries_of("C", C, len(outcomes)), strict=True)
    ):
        name = array_name("C", m, axis)
        array = np.zeros(axis.size) if given is None else as_numbers(name, given, [axis])
        if array.shape[:1] != (axis.size,) or array.ndim > 2 or not array.size:
            raise AifgymError(
                f"{name} has shape {array.shape}, but needs a row for each of {axis.size} "
                "outcomes: [outcome], or [outcome][time]."
            )
        checked.append(array)
    return checked


def _shaped(
    convert: Callable[..., Numbers], letter: str, index: int, values: object, axes: list[Axis]
) -> Numbers:
    name, shape = array_name(letter, index, axes[0]), tuple(axis.size for axis in axes)
    array = as_numbers(name, values)
    if letter in "Bb" and array.ndim == len(shape) - 1:
        array = array[..., None]
    if array.shape != shape:
        raise AifgymError(f"{name} has shape {array.shape}, but the other arrays need {shape}.")
    return convert(name, array, axes)


def _derived(array: Numbers) -> Numbers:
    """Lock an array that follows from counts, since a change to it would be lost."""
    if isinstance(array, np.ndarray):
        array.flags.writeable = False
    return array


def _is_derived(array: object) -> bool:
    return isinstance(array, np.ndarray) and not array.flags.writeable and array.flags.owndata


def _unless(bad: Numbers, array: Numbers, name: str, axes: Sequence[Axis], why: str) -> Numbers:
    if is_traced(array):
        return jnp.where(bad, jnp.nan, array)
    if bad.any():
        index = np.argwhere(bad)[0]
        raise AifgymError(f"{name}[{_indices(index, axes)}] is {array[tuple(index)]:g}, but {why}.")
    return array


def _indices(index: np.ndarray, axes: Sequence[Axis]) -> str:
    known = (
        axes[k] if k < len(axes) and i < axes[k].size else Axis(0) for k, i in enumerate(index)
    )
    return ", ".join(axis.numbered(i) for axis, i in zip(known, index, strict=True))
