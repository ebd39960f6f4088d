"""Exact inference: a belief is the joint distribution of the group's factors."""

import math
from collections.abc import Sequence
from functools import cached_property, reduce
from operator import add, mul

import jax
import jax.numpy as jnp
import numpy as np

from aifgym.agents.discrete.arrays import ModelArrays, refuse_large
from aifgym.agents.discrete.dirichlet import NoveltyForm
from aifgym.agents.discrete.groups import Group, under
from aifgym.agents.discrete.inference.base import (
    Belief,
    FilteredBelief,
    Forecast,
    Inference,
    expected,
    summed_over_time,
    utility_by_state,
)
from aifgym.agents.discrete.information import entropy
from aifgym.agents.discrete.tables import (
    MAX_ENTRIES,
    Elimination,
    Listing,
    array_module,
    cheapest,
    count_possible,
    spread,
)
from aifgym.errors import AifgymError, as_typed
from aifgym.spaces import Numbers

MAX_STATES = 2**20
_LOGARITHM_COST = 20  # in multiplications


def mean_field_advice() -> str:
    """Return the remedy for a group that is too large to treat exactly."""
    choice = as_typed("inference='mean-field'", "--set inference=mean-field")
    return f"Coupling fewer factors helps, or else approximate with the agent's option {choice}."


class ExactInference(Inference):
    """Bayes' rule on the joint states of one group."""

    def __init__(self, group: Group, controls: np.ndarray) -> None:
        super().__init__(group, controls)
        self.shape, self.states = group.shape, math.prod(group.shape)
        if self.states > MAX_STATES:
            raise AifgymError(
                f"The coupled factors {list(group.factors)} make {self.states:,} joint states, "
                f"past the limit of {MAX_STATES:,} for exact inference. {mean_field_advice()}"
            )
        self.parts = [tuple(range(len(self.shape)))]
        self._one_move = Elimination(self.shape, group.transition_patterns(None))
        self._refuse_large("Moving a belief", self._one_move)

    @cached_property
    def moves(self) -> Elimination | Listing:
        """The way from beliefs to the next ones, under every row of controls."""
        way = cheapest(self.shape, self.group.transition_patterns(self.controls), every_row=True)
        return self._refuse_large("Moving a belief by every action", way)

    @cached_property
    def listed_moves(self) -> Listing | None:
        """Every possible transition, or None if they are too many to list."""
        if isinstance(self.moves, Listing):
            return self.moves
        patterns = self.group.transition_patterns(self.controls)
        fits = count_possible(self.shape, patterns) <= MAX_ENTRIES
        return Listing(self.shape, patterns, every_row=True) if fits else None

    @cached_property
    def sensing(self) -> Elimination | Listing:
        """The way from beliefs to the probabilities of joint outcomes."""
        way = cheapest(self.shape, self.group.sensor_patterns(), False, _LOGARITHM_COST)
        return self._refuse_large("Predicting the joint outcome", way)

    def numbers_per_belief(self) -> int:
        """Return the size of the largest table that one node of a plan needs."""
        return max(self.states, self.sensing.largest, self.moves.largest // len(self.controls))

    def prior(self, arrays: ModelArrays) -> Belief:
        """Return the product of the factors' priors."""
        return [reduce(lambda joint, D: joint[..., None] * D, arrays.D).reshape(-1, 1)]

    def predict(self, arrays: ModelArrays, belief: Belief, controls: Numbers) -> Belief:
        """Return sum_s B[s' | s, u] belief(s)."""
        if isinstance(self.moves, Elimination) or self.moves.cost >= self._one_move.cost:
            return [self._one_move.bind(_chosen(arrays.B, controls))(belief[0])]
        moved = self.moves.bind(list(map(under, arrays.B, self.controls.T)))(belief[0])
        row = (self.controls == controls).all(1).argmax()
        return [moved.reshape(self.states, len(self.controls), -1)[:, row]]

    def likelihood(self, arrays: ModelArrays, outcomes: Sequence[Numbers]) -> Numbers:
        """Return P(outcomes | s) for each joint state."""
        rows = (jnp.asarray(A)[outcomes[m]] for m, A in enumerate(arrays.A))
        return self.by_state(mul, rows, self.sensor_parents, 1.0)

    def condition(
        self, arrays: ModelArrays, predicted: Belief, outcomes: Numbers, evidence: Belief | None
    ) -> FilteredBelief:
        """Apply Bayes' rule. The free energy is then the surprise, -ln P(outcomes)."""
        likelihood = self.likelihood(arrays, outcomes)[:, None]
        if evidence is not None:
            likelihood = likelihood * evidence[0]
        joint = likelihood * predicted[0]
        total = joint.sum()
        return FilteredBelief([joint / total], [likelihood / total], -jnp.log(total))

    def over(self, belief: Belief, factors: Sequence[int]) -> Numbers:
        """Sum the other factors out."""
        others = tuple(f for f in self.parts[0] if f not in factors)
        kept, nodes = belief[0].reshape(*self.shape, -1).sum(others), belief[0].shape[1]
        order = [sorted(factors).index(f) for f in factors]
        return kept.transpose(*order, len(factors)).reshape(-1, nodes)

    def transition_posterior(
        self, arrays: ModelArrays, f: int, before: Belief, controls: Numbers, after: FilteredBelief
    ) -> Numbers:
        """Return B dlnP(o)/dB, which is the marginal of the two-step joint posterior."""
        tables = _chosen(arrays.B, controls)

        def relative_evidence(table: Numbers) -> Numbers:
            moved = self._one_move.bind([*tables[:f], table, *tables[f + 1 :]])(before[0])
            return (after.ratios[0] * moved).sum()

        return (tables[f] * jax.grad(relative_evidence)(tables[f]))[..., 0]

    def carry(
        self, arrays: ModelArrays, f: int, joint: Numbers, before: Belief, controls: Numbers
    ) -> Numbers:
        """Move each column of the joint as a belief."""
        return self.predict(arrays, [joint], controls)[0]

    def forecast(self, arrays: ModelArrays, novelty: NoveltyForm) -> "ExactForecast":
        """Return the tables that a plan uses."""
        return ExactForecast(self, arrays, novelty)

    def by_state(
        self, combine: Numbers, tables: Numbers, parents: Sequence[Sequence[int]], start: float
    ) -> Numbers:
        """Combine tables whose last axes are their parents into one that ends in joint states."""
        pairs = zip(tables, parents, strict=True)
        whole = reduce(combine, (spread(x, own, len(self.shape)) for x, own in pairs), start)
        lead = np.shape(whole)[: -len(self.shape)]
        return array_module(whole).broadcast_to(whole, lead + self.shape).reshape(*lead, -1)

    def _refuse_large(self, what: str, way: Elimination | Listing) -> Elimination | Listing:
        largest = way.largest if isinstance(way, Elimination) else way.cost
        what = f"{what}, for the coupled factors {list(self.group.factors)},"
        refuse_large(what, max(largest, way.rows), remedy=mean_field_advice())
        return way


class ExactForecast(Forecast):
    """A step of a plan on joint beliefs."""

    inference: ExactInference

    def __init__(
        self, inference: ExactInference, arrays: ModelArrays, novelty: NoveltyForm
    ) -> None:
        super().__init__(inference, arrays, novelty)
        self.arrays, parents = arrays, inference.sensor_parents
        self._move = inference.moves.bind(self.transitions)
        self.predict_outcomes = inference.sensing.bind([A[..., None] for A in arrays.A])
        utilities = inference.by_state(add, map(utility_by_state, arrays.C, arrays.A), parents, 0.0)
        self._utilities = utilities.reshape(-1, inference.states)
        self._ambiguity = inference.by_state(add, map(entropy, arrays.A), parents, 0.0)

    def move(self, beliefs: Belief) -> Belief:
        """Return each node under each row of controls."""
        return [self._move(beliefs[0]).reshape(self.inference.states, -1)]

    def utility(self, beliefs: Belief, time: Numbers, steps: Numbers = 1) -> Numbers:
        """Return sum_m C_m . A_m s, summed over the times."""
        return expected(self.utility_by_state(time, steps), beliefs[0])

    def state_gain(self, beliefs: Belief) -> Numbers:
        """Return H[outcomes] - E H[outcomes | s]. A fact that two modalities show counts once."""
        gain = entropy(self.predict_outcomes(beliefs[0])) - expected(self._ambiguity, beliefs[0])
        return jnp.maximum(gain, 0.0)  # which rounding could take just below

    def utility_by_state(self, time: Numbers, steps: Numbers = 1) -> Numbers:
        """Return the utility of being in each joint state for `steps`, from `time`."""
        return summed_over_time(self._utilities, time, steps)

    def novelty_by_state(self) -> tuple[Numbers, Numbers]:
        """Return the gains about a, (states,), and about b, (controls, states), in known states."""

        def summed(learned: list) -> Numbers:
            shape, tables = self.inference.shape, []
            for parents, about in learned:
                gains = about.by_column
                tables.append(gains.reshape(*gains.shape[:-1], *(shape[f] for f in parents)))
            return self.inference.by_state(add, tables, [parents for parents, _ in learned], 0.0)

        return summed(self._about_a), summed(self._about_b).reshape(-1, self.inference.states)


def _chosen(transitions: Sequence[Numbers], controls: Numbers) -> list[Numbers]:
    """Return each B under its own control, which stays as a last axis of 1."""
    return [
        B if B.shape[-1] == 1 else jax.lax.dynamic_index_in_dim(B, controls[f], B.ndim - 1)
        for f, B in enumerate(transitions)
    ]
