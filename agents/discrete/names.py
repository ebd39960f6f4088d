"""Optional names for a generative model's factors, states, controls, modalities and outcomes."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from aifgym.agents.discrete.validation import Label
from aifgym.errors import AifgymError

Names = Mapping[str, Sequence[str] | None]


class Axis(NamedTuple):
    """A factor's states or controls, or a modality's outcomes."""

    size: int
    name: str | None = None
    labels: tuple[str, ...] | None = None

    def described(self) -> dict[str, Any]:
        return {"name": self.name, "labels": self.labels}


def named_axes(kind: str, sizes: Sequence[int], names: Names | None) -> list[Axis]:
    if names is None:
        return [Axis(size) for size in sizes]
    if not isinstance(names, Mapping) or len(names) != len(sizes):
        raise AifgymError(f"{kind} must be a dict of {len(sizes)} names, each with its labels.")
    axes = []
    for size, (name, labels) in zip(sizes, names.items(), strict=True):
        if labels is not None and np.shape(labels) != (size,):
            raise AifgymError(f"{kind}[{name!r}] needs a list of {size} labels, not {labels!r}.")
        axes.append(Axis(size, name, None if labels is None else tuple(map(str, labels))))
    return axes


def array_name(letter: str, index: int, axis: Axis) -> str:
    return f"{letter}[{index}]" + (f" ({axis.name})" if axis.name else "")


def labeller(axes: Sequence[Axis]) -> Label:
    def label(axis: int, index: int) -> str:
        labels = axes[axis].labels
        return f"{index}={labels[index]}" if labels else str(index)

    return label
