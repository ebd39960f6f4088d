"""Mean-field inference: a belief is a marginal for each factor, and they are taken as independent.

It follows pymdp (Heins et al. 2022, doi:10.21105/joss.04098), so as to give the same numbers.
"""

from collections.abc import Sequence
from functools import reduce

import jax
import jax.numpy as jnp
import numpy as np

from aifgym.agents.discrete.arrays import ModelArrays
from aifgym.agents.discrete.dirichlet import NoveltyForm
from aifgym.agents.discrete.groups import Group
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
from aifgym.agents.discrete.tables import product
from aifgym.spaces import Numbers

ITERATIONS = 16
_FLOOR = np.finfo(float).eps  # under each probability whose logarithm is taken


class MeanFieldInference(Inference):
    """Fixed-point iteration on the variational free energy, from uniform marginals."""

    def __init__(self, group: Group, controls: np.ndarray) -> None:
        super().__init__(group, controls)
        self.parts = [(f,) for f in range(len(group.factors))]

    def numbers_per_belief(self) -> int:
        """Return the size of the largest table that one node of a plan needs."""
        columns = [link.support[0].size for link in self.group.sensors]
        columns += [link.support[0, ..., 0].size for link in self.group.transitions]
        return max(sum(self.group.shape), *columns)

    def prior(self, arrays: ModelArrays) -> Belief:
        """Return the factors' priors."""
        return [D[:, None] for D in arrays.D]

    def predict(self, arrays: ModelArrays, belief: Belief, controls: Numbers) -> Belief:
        """Move each marginal by the product of its parents' marginals."""
        return [
            product(_matrix(arrays.B[f], controls[f]), self.over(belief, parents))
            for f, parents in enumerate(self.transition_parents)
        ]

    def condition(
        self, arrays: ModelArrays, predicted: Belief, outcomes: Numbers, evidence: Belief | None
    ) -> FilteredBelief:
        """Iterate q_f = softmax(ln prior_f + E ln A, under the other factors), for all at once."""
        log_likelihoods = [_log(jnp.asarray(A)[outcomes[m]]) for m, A in enumerate(arrays.A)]
        weighed = predicted if evidence is None else map(jnp.multiply, predicted, evidence)
        log_priors = [_log(prior) for prior in weighed]

        def accuracy(belief: Belief) -> Numbers:
            pairs = zip(log_likelihoods, self.sensor_parents, strict=True)
            return sum(((x.ravel() * self.over(belief, own)[:, 0]).sum() for x, own in pairs), 0.0)

        def iterate(_: Numbers, belief: Belief) -> Belief:
            # The accuracy is linear in each marginal, so its gradient is that factor's message.
            pairs = zip(log_priors, jax.grad(accuracy)(belief), strict=True)
            return [jax.nn.softmax(prior + message, axis=0) for prior, message in pairs]

        uniform = [jnp.full((size, 1), 1 / size) for size in self.group.shape]
        belief = jax.lax.fori_loop(0, ITERATIONS if len(uniform) > 1 else 1, iterate, uniform)
        pairs = zip(belief, log_priors, strict=True)
        complexity = sum(-(q * log_prior).sum() - entropy(q)[0] for q, log_prior in pairs)
        ratios = [q / jnp.maximum(p, _FLOOR) for q, p in zip(belief, predicted, strict=True)]
        return FilteredBelief(belief, ratios, complexity - accuracy(belief))

    def over(self, belief: Belief, factors: Sequence[int]) -> Numbers:
        """Multiply the marginals."""
        nodes = belief[0].shape[1]
        marginals = [belief[f] for f in factors] or [jnp.ones((1, nodes))]
        return reduce(lambda joint, q: (joint[:, None] * q).reshape(-1, nodes), marginals)

    def transition_posterior(
        self, arrays: ModelArrays, f: int, before: Belief, controls: Numbers, after: FilteredBelief
    ) -> Numbers:
        """Return the product of the marginal after the move and its parents' before."""
        joint = after.belief[f] * self.over(before, self.transition_parents[f]).T
        return joint.reshape(arrays.B[f].shape[:-1])

    def carry(
        self, arrays: ModelArrays, f: int, joint: Numbers, before: Belief, controls: Numbers
    ) -> Numbers:
        """Move each column of the joint as the factor's marginal, beside the others."""
        others = [jnp.broadcast_to(q, (len(q), joint.shape[1])) for q in before]
        moved = self.predict(arrays, [*others[:f], joint, *others[f + 1 :]], controls)[f]
        return moved if f in self.transition_parents[f] else moved * joint.sum(0)

    def forecast(self, arrays: ModelArrays, novelty: NoveltyForm) -> "MeanFieldForecast":
        """Return the tables that a plan uses."""
        return MeanFieldForecast(self, arrays, novelty._replace(factorised=True))


class MeanFieldForecast(Forecast):
    """A step of a plan on marginals, in which each modality is scored on its own."""

    def __init__(self, inference: Inference, arrays: ModelArrays, novelty: NoveltyForm) -> None:
        super().__init__(inference, arrays, novelty)
        self._likelihoods = [A.reshape(len(A), -1) for A in arrays.A]
        self._utilities = list(map(utility_by_state, arrays.C, self._likelihoods))
        self._ambiguities = list(map(entropy, self._likelihoods))

    def move(self, beliefs: Belief) -> Belief:
        """Return each node under each row of controls."""
        moved, inference = [], self.inference
        for B, parents in zip(self.transitions, inference.transition_parents, strict=True):
            matrices = B.reshape(len(B), -1, B.shape[-1]).swapaxes(1, 2)
            own = product(matrices, inference.over(beliefs, parents))
            shape = (len(B), len(inference.controls), own.shape[-1])
            moved.append(jnp.broadcast_to(own, shape).reshape(len(B), -1))
        return moved

    def utility(self, beliefs: Belief, time: Numbers, steps: Numbers = 1) -> Numbers:
        """Return sum_m C_m . A_m s, summed over the times."""
        pairs = zip(self._utilities, self._seen(beliefs), strict=True)
        return sum((expected(summed_over_time(x, time, steps), seen) for x, seen in pairs), 0.0)

    def state_gain(self, beliefs: Belief) -> Numbers:
        """Return the sum over modalities of H[outcome] - E H[outcome | s]."""
        triples = zip(self._likelihoods, self._ambiguities, self._seen(beliefs), strict=True)
        gains = (entropy(product(A, s)) - expected(H, s) for A, H, s in triples)
        return jnp.maximum(sum(gains, 0.0), 0.0)  # which rounding could take just below

    def _seen(self, beliefs: Belief) -> list[Numbers]:
        return [self.inference.over(beliefs, own) for own in self.inference.sensor_parents]


def _matrix(transitions: Numbers, control: Numbers) -> Numbers:
    return jnp.asarray(transitions)[..., control].reshape(len(transitions), -1)


def _log(probabilities: Numbers) -> Numbers:
    return jnp.log(jnp.maximum(probabilities, _FLOOR))
