"""Following an episode: the belief after each observation, and the counts that it teaches.

The state holds each part of the belief, the free energy `F` of the last observation, and the
counts `a_m`, `b_f` and `d_f`.
"""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import reduce
from operator import mul
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from aifgym.agents.agent import State, Values
from aifgym.agents.discrete.arrays import ArrayList, ModelArrays
from aifgym.agents.discrete.dirichlet import learn, normalised
from aifgym.agents.discrete.groups import Group
from aifgym.agents.discrete.inference.base import Belief, FilteredBelief, Inference
from aifgym.agents.discrete.tables import array_module, spread
from aifgym.spaces import Numbers

MAX_REPORTED_STATES = 2**16


def initial_counts(arrays: ModelArrays) -> State:
    """Return the model's own counts, under their names in the state."""
    counts = {f"{x}_{i}": own for x in "abd" for i, own in _learned(getattr(arrays, x))}
    return counts if arrays.e is None else counts | {"e": arrays.e}


def believed(arrays: ModelArrays, state: State) -> ModelArrays:
    """Return the model's arrays, with the state's counts in place of the initial ones."""
    changed: dict[str, Numbers] = {}
    for letter in "abd":
        known, counts = (list(getattr(arrays, name)) for name in (letter.upper(), letter))
        for index, _ in _learned(getattr(arrays, letter)):
            counts[index] = state[f"{letter}_{index}"]
            known[index] = normalised(counts[index])
        changed |= {letter.upper(): known, letter: counts}
    if arrays.e is not None:
        changed |= {"E": normalised(state["e"]), "e": state["e"]}
    return arrays._replace(**changed)


def joint_of(inferences: Sequence[Inference], beliefs: Sequence[Belief]) -> Numbers:
    """Return the joint belief, with an axis for each factor."""
    count, parts = sum(len(x.group.factors) for x in inferences), []
    for inference, belief in zip(inferences, beliefs, strict=True):
        for places, part in zip(inference.parts, belief, strict=True):
            shaped = part.reshape([inference.group.shape[place] for place in places])
            parts.append(spread(shaped, [inference.group.factors[x] for x in places], count))
    return reduce(mul, parts)


def marginals_of(inferences: Sequence[Inference], beliefs: Sequence[Belief]) -> list[Numbers]:
    """Return the belief in each factor."""
    found = {
        factor: inference.over(belief, [place])[:, 0]
        for inference, belief in zip(inferences, beliefs, strict=True)
        for place, factor in enumerate(inference.group.factors)
    }
    return [found[factor] for factor in range(len(found))]


def reported_beliefs(inferences: Sequence[Inference], beliefs: Sequence[Belief]) -> State:
    """Return each `marginal_f`, and the joint `belief` unless it would be a large product."""
    found = {f"marginal_{f}": x for f, x in enumerate(marginals_of(inferences, beliefs))}
    sizes = [len(part) for belief in beliefs for part in belief]
    if len(sizes) == 1 or math.prod(sizes) <= MAX_REPORTED_STATES:
        found["belief"] = joint_of(inferences, beliefs)
    return found


class Moment(NamedTuple):
    """What perception needs besides the state, for every factor and modality of the model."""

    p: Values
    initial: ModelArrays
    current: ModelArrays  # with the counts learned so far
    outcomes: Numbers
    controls: Numbers = None  # None at an episode's first observation
    evidence: Mapping[int, Belief] = {}  # any further likelihood, by group


class Perception:
    """Follows one group. Its methods return the entries of the state that change."""

    def __init__(self, index: int, inference: Inference) -> None:
        self.index, self.inference, self.group = index, inference, inference.group
        self._names = [f"_belief_{self.group.factors[part[0]]}" for part in inference.parts]

    def belief(self, state: State, index: int) -> Belief:
        """Return the belief of the group with this index."""
        return [state[name] for name in self._names]

    def begin(self, moment: Moment) -> State:
        """Condition the prior on an episode's first outcomes."""
        p, initial, current, outcomes, *_ = own = _share(moment, self.group)
        prior, changes = self.inference.prior(current), {}
        for f, counts in _learned(current.d):
            factor = self.group.factors[f]
            changes[f"_d_{factor}"] = learn(counts, initial.d[f], 0.0, p.forgetting)
            if not self.group.is_still(f):
                # The joint of the present and this factor's first state, for outcomes to inform.
                first = np.eye(len(counts))[self.inference.states_of(f)]
                changes[f"_first_{factor}"] = first * prior[self.inference.part_of(f)]
        after = self.inference.condition(current, prior, outcomes, None)
        return changes | self._learn(own, changes, after)

    def advance(self, moment: Moment, state: State) -> State:
        """Move the belief by the controls, and condition it on the outcomes."""
        p, initial, current, outcomes, controls, evidence = own = _share(moment, self.group)
        before, changes = self.belief(state, self.index), {}
        predicted = self.inference.predict(current, before, controls)
        after = self.inference.condition(current, predicted, outcomes, evidence.get(self.index))
        for f, counts in _learned(current.b):
            moved = self.inference.transition_posterior(current, f, before, controls, after)
            seen = p.learning_rate * moved[..., None] * (np.arange(counts.shape[-1]) == controls[f])
            changes[f"b_{self.group.factors[f]}"] = learn(counts, initial.b[f], seen, p.forgetting)
        for f, _ in _learned(current.d):
            if (name := f"_first_{self.group.factors[f]}") in state:
                changes[name] = self.inference.carry(current, f, state[name], before, controls)
        return changes | self._learn(own, state | changes, after)

    def _learn(self, own: Moment, state: State, after: FilteredBelief) -> State:
        """Return the new belief, its free energy, and what it teaches about a and d."""
        p, initial, current, outcomes, *_ = own
        changes = dict(zip(self._names, after.belief, strict=True)) | {"F": after.free_energy}
        for m, counts in _learned(current.a):
            belief = self.inference.over(after.belief, self.inference.sensor_parents[m])
            seen = (np.arange(len(counts)) == outcomes[m])[:, None] * belief.T
            seen = p.learning_rate * seen.reshape(counts.shape)
            changes[f"a_{self.group.modalities[m]}"] = learn(
                counts, initial.a[m], seen, p.forgetting
            )
        for f, _ in _learned(current.d):
            factor = self.group.factors[f]
            if (name := f"_first_{factor}") in state:
                changes[name] = state[name] * after.ratios[self.inference.part_of(f)]
                first = normalised(jnp.sum(changes[name], 0))
            else:
                first = self.inference.over(after.belief, [f])[:, 0]
            changes[f"d_{factor}"] = state[f"_d_{factor}"] + p.learning_rate * first
        return changes


class StackedPerception:
    """Follows several groups that differ only in their numbers, and have no counts, as one batch.

    The program is then no longer than for one of them, which saves compiling as well as running.
    """

    def __init__(self, inferences: Mapping[int, Inference]) -> None:
        self._indices, self._groups = list(inferences), [x.group for x in inferences.values()]
        self._inference = inferences[self._indices[0]]
        self._names = [f"_belief_{self._groups[0].factors[x[0]]}" for x in self._inference.parts]

    def belief(self, state: State, index: int) -> Belief:
        """Return the belief of the group with this index."""
        return [state[name][self._indices.index(index)] for name in self._names]

    def begin(self, moment: Moment) -> State:
        """Condition each prior on an episode's first outcomes."""
        arrays = self._arrays(moment)
        return self._conditioned(moment, arrays, jax.vmap(self._inference.prior)(arrays))

    def advance(self, moment: Moment, state: State) -> State:
        """Move each belief by its controls, and condition it on its outcomes."""
        arrays, before = self._arrays(moment), [state[name] for name in self._names]
        controls = jnp.asarray(moment.controls)[np.array([x.factors for x in self._groups])]
        predicted = jax.vmap(self._inference.predict)(arrays, before, controls)
        return self._conditioned(moment, arrays, predicted)

    def _arrays(self, moment: Moment) -> ModelArrays:
        each = [group.select(moment.current)._replace(C=[]) for group in self._groups]
        return jax.tree.map(lambda *alike: array_module(*alike).stack(alike), *each)

    def _conditioned(self, moment: Moment, arrays: ModelArrays, predicted: Belief) -> State:
        outcomes = moment.outcomes[np.array([x.modalities for x in self._groups], int)]
        after = jax.vmap(self._inference.condition)(arrays, predicted, outcomes, None)
        return dict(zip(self._names, after.belief, strict=True)) | {"F": after.free_energy.sum()}


def perceptions_for(
    inferences: Sequence[Inference], arrays: ModelArrays, apart: Collection[int]
) -> list[Perception | StackedPerception]:
    """Return what follows each group. Alike ones share it, unless they must stay `apart`."""
    kinds: dict[object, dict[int, Inference]] = {}
    for index, inference in enumerate(inferences):
        group = inference.group
        is_alone = index in apart or initial_counts(group.select(arrays))
        patterns = *group.sensor_patterns(), *group.transition_patterns(inference.controls)
        kind = tuple(
            (x.parents, x.support.shape, x.support.tobytes(), x.is_identity) for x in patterns
        )
        key = index if is_alone else (kind, inference.controls.tobytes())
        kinds.setdefault(key, {})[index] = inference
    found: dict[int, Perception | StackedPerception] = {}
    for alike in kinds.values():
        first, *others = alike.items()
        shared = StackedPerception(alike) if others else Perception(*first)
        found |= dict.fromkeys(alike, shared)
    return [found[index] for index in range(len(inferences))]


def _share(moment: Moment, group: Group) -> Moment:
    """Return the moment with only one group's arrays, outcomes and controls."""
    return moment._replace(
        initial=group.select(moment.initial),
        current=group.select(moment.current),
        outcomes=moment.outcomes[np.array(group.modalities, int)],
        controls=None if moment.controls is None else moment.controls[np.array(group.factors)],
    )


def _learned(counts: ArrayList) -> Iterator[tuple[int, Numbers]]:
    return ((index, array) for index, array in enumerate(counts) if array is not None)
