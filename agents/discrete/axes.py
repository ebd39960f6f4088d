"""The axes of a generative model's arrays: their sizes, their names, and which factors they are."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from aifgym.errors import AifgymError, unknown_name

Names = Mapping[str, Sequence[object] | None]
"""For each factor's or modality's name, its labels or None."""
Dependencies = Sequence[Sequence[int | str]]
"""For each array, the factors that its state axes stand for, by index or by name."""
Terminal = Sequence[object] | Mapping[str, Sequence[object]]
"""For each factor, the states that end an episode, by index or by label."""


class Axis(NamedTuple):
    """A factor's states or controls, or a modality's outcomes."""

    size: int
    name: str | None = None
    labels: tuple[str, ...] | None = None

    def label(self, index: int) -> str:
        """Return the label of one entry, or its number if there are no labels."""
        return self.labels[index] if self.labels else str(index)

    def numbered(self, index: int) -> str:
        """Return an entry's number with its label, as in `1=left`."""
        return f"{index}={self.labels[index]}" if self.labels else str(index)


def named_axes(kind: str, sizes: Sequence[int], names: Names | Sequence[Axis] | None) -> list[Axis]:
    """Return an axis of each size, named by the keyword `kind`, whose value is `names`."""
    if names is None:
        return [Axis(size) for size in sizes]
    pairs: list[tuple] = []
    if isinstance(names, Mapping):
        pairs = list(names.items())
    elif isinstance(names, list):
        pairs = [(axis.name, axis.labels) for axis in names if isinstance(axis, Axis)]
    if len(pairs) != len(sizes):
        raise AifgymError(f"{kind} must be a dict of {len(sizes)} names, each with its labels.")
    axes = []
    for size, (name, labels) in zip(sizes, pairs, strict=True):
        if labels is not None and np.shape(labels) != (size,):
            raise AifgymError(f"{kind}[{name!r}] needs a list of {size} labels, not {labels!r}.")
        axes.append(Axis(size, name, None if labels is None else tuple(map(str, labels))))
    return axes


def array_name(letter: str, index: int, axis: Axis) -> str:
    """Return the name by which errors call an array, as in `A[1] (reward)`."""
    return f"{letter}[{index}]" + (f" ({axis.name})" if axis.name else "")


def checked_dependencies(
    keyword: str, given: Dependencies | None, usual: list[list[int]], states: Sequence[Axis]
) -> list[list[int]]:
    """Return each array's factors by index, which are the `usual` ones unless `given`."""
    if given is None:
        return usual
    if not _is_list(given) or len(given) != len(usual) or not all(map(_is_list, given)):
        raise AifgymError(
            f"{keyword} must be {len(usual)} lists of factors, one for each array, such as "
            f"{usual}, not {given!r}."
        )
    names, checked = [axis.name for axis in states], []
    for index, factors in enumerate(given):
        checked.append([_position(f"factor in {keyword}[{index}]", f, names) for f in factors])
        if len(set(checked[-1])) < len(factors):
            raise AifgymError(f"{keyword}[{index}] names a factor twice: {list(factors)}.")
    return checked


def checked_terminal(given: Terminal | None, states: Sequence[Axis]) -> list[list[int]] | None:
    """Return each factor's terminal states by index, or None if the model does not say."""
    if given is None:
        return None
    by_factor: list = [None] * len(states)
    if isinstance(given, Mapping):
        for name, own in given.items():
            by_factor[_position("factor in terminal", name, [a.name for a in states])] = own
    elif _is_list(given) and len(given):
        is_flat = len(states) == 1 and not (given[0] is None or _is_list(given[0]))
        by_factor = [given] if is_flat else list(given)
    is_valid = all(own is None or _is_list(own) for own in by_factor)
    if not (is_valid and len(by_factor) == len(states) and hasattr(given, "__len__")):
        raise AifgymError(
            f"terminal must have a list of states, or None, for each of the {len(states)} factors."
        )
    return [_terminal_states(own, axis) for own, axis in zip(by_factor, states, strict=True)]


def _terminal_states(given: Sequence[object] | None, axis: Axis) -> list[int]:
    if given is None:
        return []
    if np.asarray(given).dtype == bool and len(given) == axis.size:
        return np.flatnonzero(np.asarray(given)).tolist()
    return [_position("terminal state", x, axis.labels or [None] * axis.size) for x in given]


def _position(kind: str, wanted: object, names: Sequence[str | None]) -> int:
    if isinstance(wanted, str):
        if wanted not in names:
            raise unknown_name(kind, wanted, [name for name in names if name])
        return names.index(wanted)
    if (
        isinstance(wanted, bool)
        or not isinstance(wanted, int | np.integer)
        or wanted not in range(len(names))
    ):
        raise AifgymError(f"A {kind} is {wanted!r}, but they count from 0 to {len(names) - 1}.")
    return int(wanted)


def _is_list(value: object) -> bool:
    return isinstance(value, list | tuple | range) or getattr(value, "ndim", 0) > 0
