"""What a way of inference provides: beliefs about the present, and forecasts of the future."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from aifgym.agents.discrete.arrays import ModelArrays
from aifgym.agents.discrete.dirichlet import NoveltyForm
from aifgym.agents.discrete.groups import Group, under
from aifgym.agents.discrete.tables import array_module, product
from aifgym.spaces import Numbers

Belief = list[Numbers]
"""Independent parts, each (its joint states, nodes). A node is one belief of many in a plan."""


class Terms(NamedTuple):
    """The terms of G for each policy, summed over its steps. More of each is better."""

    utility: Numbers
    state_gain: Numbers
    novelty_a: Numbers
    novelty_b: Numbers

    @property
    def G(self) -> Numbers:
        """The expected free energy, of which less is better."""
        return -(self.utility + self.state_gain + self.novelty_a + self.novelty_b)

    def weighted(self, weights: "Terms") -> "Terms":
        """Return each term times its weight."""
        return Terms(*(weight * term for weight, term in zip(weights, self, strict=True)))


class FilteredBelief(NamedTuple):
    """A belief after an observation."""

    belief: Belief
    ratios: Belief  # of the posterior to the prediction
    free_energy: Numbers


class Inference(ABC):
    """Beliefs about one group. `arrays` are always the group's own, and so are the indices.

    Args:
        controls: (combinations, the group's factors): the controls that a plan can apply.
    """

    parts: list[tuple[int, ...]]
    """The factors of each part of a belief."""

    def __init__(self, group: Group, controls: np.ndarray) -> None:
        self.group, self.controls = group, controls
        self.sensor_parents = [group.places(link) for link in group.sensors]
        self.transition_parents = [group.places(link) for link in group.transitions]

    @abstractmethod
    def numbers_per_belief(self) -> int:
        """Return the size of the largest table that one node of a plan needs."""

    @abstractmethod
    def prior(self, arrays: ModelArrays) -> Belief:
        """Return the belief before the first observation."""

    @abstractmethod
    def predict(self, arrays: ModelArrays, belief: Belief, controls: Numbers) -> Belief:
        """Return the belief after a control for each factor."""

    @abstractmethod
    def condition(
        self, arrays: ModelArrays, predicted: Belief, outcomes: Numbers, evidence: Belief | None
    ) -> FilteredBelief:
        """Weigh a prediction by an outcome for each modality, and by any other likelihood."""

    @abstractmethod
    def over(self, belief: Belief, factors: Sequence[int]) -> Numbers:
        """Return the belief in some factors: (their joint states, nodes)."""

    @abstractmethod
    def transition_posterior(
        self, arrays: ModelArrays, f: int, before: Belief, controls: Numbers, after: FilteredBelief
    ) -> Numbers:
        """Return the posterior over one factor's last move: [next][each parent before...]."""

    @abstractmethod
    def carry(
        self, arrays: ModelArrays, f: int, joint: Numbers, before: Belief, controls: Numbers
    ) -> Numbers:
        """Move a joint of the part that holds factor `f` with something fixed: (states, other)."""

    @abstractmethod
    def forecast(self, arrays: ModelArrays, novelty: NoveltyForm) -> "Forecast":
        """Return the tables that a plan uses."""

    def part_of(self, f: int) -> int:
        """Return which part of a belief holds a factor."""
        return next(index for index, part in enumerate(self.parts) if f in part)

    def states_of(self, f: int) -> np.ndarray:
        """Return a factor's state in each joint state of its part."""
        part = self.parts[self.part_of(f)]
        shape = [self.group.shape[other] for other in part]
        return (
            np.arange(math.prod(shape))
            // math.prod(shape[part.index(f) + 1 :])
            % self.group.shape[f]
        )


class Forecast(ABC):
    """One step of a plan, for many beliefs at once. Each term has an entry for each node."""

    def __init__(self, inference: Inference, arrays: ModelArrays, novelty: NoveltyForm) -> None:
        self.inference = inference
        columns = list(inference.controls.T)
        self.transitions = list(map(under, arrays.B, columns))
        self._about_a = [
            (parents, novelty.about(a.reshape(len(a), -1)))
            for a, parents in zip(arrays.a, inference.sensor_parents, strict=True)
            if a is not None
        ]
        self._about_b = [
            (parents, novelty.about(_by_control(under(b, own))))
            for b, own, parents in zip(arrays.b, columns, inference.transition_parents, strict=True)
            if b is not None
        ]

    @abstractmethod
    def move(self, beliefs: Belief) -> Belief:
        """Return each node under each row of controls, with the row varying slowest."""

    @abstractmethod
    def utility(self, beliefs: Belief, time: Numbers, steps: Numbers = 1) -> Numbers:
        """Return the expected log-preference of holding each belief for `steps`, from `time`."""

    @abstractmethod
    def state_gain(self, beliefs: Belief) -> Numbers:
        """Return the mutual information between the state and the outcomes."""

    def novelty_a(self, beliefs: Belief) -> Numbers:
        """Return the expected gain about the likelihoods."""
        gains = (about.expected(self.inference.over(beliefs, f)) for f, about in self._about_a)
        return sum(gains, 0.0)

    def novelty_b(self, beliefs: Belief) -> Numbers:
        """Return the expected gain about the transitions, for each node that `move` returns."""
        if not self._about_b:
            return 0.0
        gains = sum(about.expected(self.inference.over(beliefs, f)) for f, about in self._about_b)
        return jnp.broadcast_to(gains, (len(self.inference.controls), beliefs[0].shape[1])).ravel()

    def terms(self, moved: Belief, time: Numbers, novelty_b: Numbers) -> Terms:
        """Return the terms of one step, which reaches `moved` at `time`."""
        return Terms(
            self.utility(moved, time), self.state_gain(moved), self.novelty_a(moved), novelty_b
        )


def summed_over_time(table: Numbers, time: Numbers, steps: Numbers) -> Numbers:
    """Return the sum of `steps` rows of `table` from `time` on. Its last row holds for ever."""
    last = len(table) - 1
    if last == 0:
        return steps * table[0]
    xp, rows = array_module(table, time, steps), np.arange(len(table))
    beyond = xp.maximum(time + steps - xp.maximum(time, last), 0)
    repeats = xp.where(rows == last, beyond, (rows >= time) & (rows < time + steps))
    return (repeats[:, None] * table).sum(0)


def expected(values: Numbers, beliefs: Numbers) -> Numbers:
    """Return the mean of each state's value under each belief, skipping values known to be 0."""
    return 0.0 if isinstance(values, np.ndarray) and not values.any() else product(values, beliefs)


def utility_by_state(preferences: Numbers, likelihood: Numbers) -> Numbers:
    """Return sum_o C[o][time] A[o][state...], as [time][state...]."""
    return array_module(preferences, likelihood).tensordot(preferences, likelihood, (0, 0))


def _by_control(counts: Numbers) -> Numbers:
    """Return b[next][parents...][control] as [next][control][the parents' joint state]."""
    return jnp.swapaxes(counts.reshape(len(counts), -1, counts.shape[-1]), 1, 2)
