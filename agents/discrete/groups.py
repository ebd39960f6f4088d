"""Groups of coupled factors.

Two factors are coupled if a modality depends on both, or if one moves the other. Beliefs about
different groups stay independent for ever, so each is kept and planned for on its own, exactly.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from aifgym.agents.discrete.arrays import ModelArrays, is_traced
from aifgym.agents.discrete.tables import Pattern
from aifgym.spaces import Numbers


class Link(NamedTuple):
    """How one array of A or B depends on the factors."""

    parents: tuple[int, ...]  # the factors that matter to it
    selection: tuple[slice | int, ...]  # drops the axes of those that do not
    support: np.ndarray  # of what is left
    is_known: bool  # neither learned nor a function of parameters

    @classmethod
    def of(cls, array: Numbers, counts: Numbers | None, factors: Sequence[int]) -> "Link":
        """Return the link of an array whose axes from the second on stand for `factors`."""
        is_known = counts is None and not is_traced(array)
        index: list[slice | int] = [slice(None)] * (1 + len(factors))
        for axis in range(1, len(index)):
            if is_known and (array == array.take([0], axis)).all():
                index[axis], array = 0, array.take([0], axis)
        parents = tuple(f for f, kept in zip(factors, index[1:], strict=True) if kept != 0)
        support = np.ones(array.shape, bool) if is_traced(array) else array > 0
        return cls(parents, tuple(index), support[tuple(index)], is_known)


class Group(NamedTuple):
    """Coupled factors, and the modalities that depend on them. Its patterns count them from 0."""

    factors: tuple[int, ...]
    modalities: tuple[int, ...]
    sensors: list[Link]
    transitions: list[Link]

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of states of each factor."""
        return tuple(len(link.support) for link in self.transitions)

    def sensor_patterns(self) -> list[Pattern]:
        """Return the pattern of each A."""
        return [Pattern(self.places(link), link.support[..., None]) for link in self.sensors]

    def transition_patterns(self, controls: np.ndarray | None) -> list[Pattern]:
        """Return the pattern of each B under the rows of `controls`, or under any one control."""
        patterns = []
        for place, link in enumerate(self.transitions):
            if controls is None:
                support: Numbers = link.support.any(-1, keepdims=True)
            else:
                support = under(link.support, controls[:, place])
            patterns.append(Pattern(self.places(link), support, self.is_still(place)))
        return patterns

    def is_still(self, place: int) -> bool:
        """Return whether the factor at this place is known never to change."""
        link = self.transitions[place]
        if not link.is_known or link.parents != (self.factors[place],):
            return False
        return bool((link.support == np.eye(len(link.support), dtype=bool)[..., None]).all())

    def places(self, link: Link) -> tuple[int, ...]:
        """Return the places of an array's parents among the group's factors."""
        return tuple(self.factors.index(f) for f in link.parents)

    def select(self, arrays: ModelArrays) -> ModelArrays:
        """Return the group's own arrays, with axes only for their parents."""
        A, C, a = ([own[m] for m in self.modalities] for own in (arrays.A, arrays.C, arrays.a))
        B, D, b, d = (
            [own[f] for f in self.factors] for own in (arrays.B, arrays.D, arrays.b, arrays.d)
        )
        return ModelArrays(_trimmed(A, self.sensors), _trimmed(B, self.transitions), C, D, a, b, d)


class Structure:
    """Which factors each array really depends on. An axis along which it is constant is no link."""

    def __init__(
        self,
        arrays: ModelArrays,
        A_dependencies: Sequence[Sequence[int]],
        B_dependencies: Sequence[Sequence[int]],
    ) -> None:
        self.sensors = list(map(Link.of, arrays.A, arrays.a, A_dependencies))
        self.transitions = list(map(Link.of, arrays.B, arrays.b, B_dependencies))

    def groups(self, together: Iterable[int] = ()) -> list[Group]:
        """Return the groups of coupled factors, with the factors `together` joined into one."""
        ties = [{f, *link.parents} for f, link in enumerate(self.transitions)]
        ties += [set(link.parents) for link in self.sensors] + [set(together)]
        joined: list[set[int]] = []
        for tie in filter(None, ties):
            touching = [other for other in joined if other & tie]
            joined = [other for other in joined if not other & tie] + [tie.union(*touching)]
        return [self._group(tuple(sorted(factors))) for factors in sorted(joined, key=min)]

    def _group(self, factors: tuple[int, ...]) -> Group:
        # A modality that depends on nothing goes with the first factor.
        modalities = [m for m, link in enumerate(self.sensors) if (*link.parents, 0)[0] in factors]
        sensors = [self.sensors[m] for m in modalities]
        return Group(factors, tuple(modalities), sensors, [self.transitions[f] for f in factors])


def under(transitions: Numbers, controls: np.ndarray) -> Numbers:
    """Return one B with a last axis for the given `controls`, or of 1 if it has no choice."""
    size = transitions.shape[-1]
    is_whole = size == 1 or np.array_equal(controls, np.arange(size))
    return transitions if is_whole else transitions[..., controls]


def _trimmed(arrays: Sequence[Numbers], links: Sequence[Link]) -> list[Numbers]:
    pairs = zip(arrays, links, strict=True)
    return [array[link.selection] if link.is_known else array for array, link in pairs]
