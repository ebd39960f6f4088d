"""Following an episode: the belief after each observation, and the counts that it teaches.

The state holds each part of the belief, the free energy `F` of the last observation, and the
counts `a_m`, `b_f` and `d_f`.
"""

import math
from collections.abc import Iterator, Sequence
from functools import reduce
from operator import mul

import jax.numpy as jnp
import numpy as np

from aifgym.agents.agent import State, Values
from aifgym.agents.discrete.arrays import ArrayList, ModelArrays
from aifgym.agents.discrete.dirichlet import learn, normalised
from aifgym.agents.discrete.inference.base import Belief, Inference, Posterior
from aifgym.agents.discrete.tables import spread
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


def reported_beliefs(inferences: Sequence[Inference], state: State) -> State:
    """Return each `marginal_f`, and the joint `belief` unless it would be a large product."""
    beliefs = [Perception(inference).belief(state) for inference in inferences]
    found = {f"marginal_{f}": x for f, x in enumerate(marginals_of(inferences, beliefs))}
    sizes = [len(part) for belief in beliefs for part in belief]
    if len(sizes) == 1 or math.prod(sizes) <= MAX_REPORTED_STATES:
        found["belief"] = joint_of(inferences, beliefs)
    return found


class Perception:
    """The share of the state that belongs to one group. Its methods return the changed entries.

    `initial` are the model's arrays, and `current` those with the counts learned so far.
    """

    def __init__(self, inference: Inference) -> None:
        self.inference, self.group = inference, inference.group
        self._names = [f"_belief_{self.group.factors[part[0]]}" for part in inference.parts]

    def belief(self, state: State) -> Belief:
        """Return the group's belief."""
        return [state[name] for name in self._names]

    def begin(
        self, p: Values, initial: ModelArrays, current: ModelArrays, outcomes: Numbers
    ) -> State:
        """Condition the prior on an episode's first outcomes."""
        initial, current = self.group.select(initial), self.group.select(current)
        prior, changes = self.inference.prior(current), {}
        for f, counts in _learned(current.d):
            factor = self.group.factors[f]
            changes[f"_d_{factor}"] = learn(counts, initial.d[f], 0.0, p.forgetting)
            if not self.group.is_still(f):
                # The joint of the present and this factor's first state, for outcomes to inform.
                first = np.eye(len(counts))[self.inference.states_of(f)]
                changes[f"_first_{factor}"] = first * prior[self.inference.part_of(f)]
        outcomes = outcomes[np.array(self.group.modalities, int)]
        after = self.inference.condition(current, prior, outcomes, None)
        return changes | self._learn(p, initial, current, changes, outcomes, after)

    def advance(
        self,
        p: Values,
        initial: ModelArrays,
        current: ModelArrays,
        state: State,
        controls: Numbers,
        outcomes: Numbers,
        evidence: Belief | None,
    ) -> State:
        """Move the belief by the controls, and condition it on the outcomes and `evidence`."""
        initial, current = self.group.select(initial), self.group.select(current)
        controls = controls[np.array(self.group.factors)]
        outcomes = outcomes[np.array(self.group.modalities, int)]
        before, changes = self.belief(state), {}
        predicted = self.inference.predict(current, before, controls)
        after = self.inference.condition(current, predicted, outcomes, evidence)
        for f, counts in _learned(current.b):
            moved = self.inference.transition_posterior(current, f, before, controls, after)
            seen = p.learning_rate * moved[..., None] * (np.arange(counts.shape[-1]) == controls[f])
            changes[f"b_{self.group.factors[f]}"] = learn(counts, initial.b[f], seen, p.forgetting)
        for f, _ in _learned(current.d):
            if (name := f"_first_{self.group.factors[f]}") in state:
                changes[name] = self.inference.carry(current, f, state[name], before, controls)
        return changes | self._learn(p, initial, current, state | changes, outcomes, after)

    def _learn(
        self,
        p: Values,
        initial: ModelArrays,
        current: ModelArrays,
        state: State,
        outcomes: Numbers,
        after: Posterior,
    ) -> State:
        """Return the new belief, its free energy, and what it teaches about a and d."""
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


def _learned(counts: ArrayList) -> Iterator[tuple[int, Numbers]]:
    return ((index, array) for index, array in enumerate(counts) if array is not None)
