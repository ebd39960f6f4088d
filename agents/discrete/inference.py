"""Exact inference and expected free energy. A belief is the joint, with an axis a factor."""

from collections.abc import Sequence
from functools import reduce
from operator import add, mul
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from aifgym.agents.discrete.dirichlet import Gains, expected_gain
from aifgym.agents.discrete.information import entropy, mutual_information
from aifgym.agents.discrete.policies import Level, PolicyTree, refuse_large

_SMALL_MATRIX = 128


class Arrays(NamedTuple):
    """A generative model's numbers. Counts are None where nothing is learned."""

    A: Sequence[Any]
    B: Sequence[Any]
    C: Sequence[Any]
    D: Sequence[Any]
    a: Sequence[Any]
    b: Sequence[Any]
    d: Sequence[Any]
    joint_outcomes: Any  # (modalities, those combinations of outcomes that some state allows)


class Terms(NamedTuple):
    """The terms of G for each policy, summed over its steps. More of each is better."""

    utility: Any
    state_gain: Any
    novelty_a: Any
    novelty_b: Any

    @property
    def G(self) -> Any:
        return -(self.utility + self.state_gain + self.novelty_a + self.novelty_b)


def possible_outcomes(A: Sequence[np.ndarray]) -> np.ndarray:
    """Learning never makes an impossible outcome possible, so these can be listed once."""
    outcomes, states = np.zeros((0, 1), int), np.ones((1, A[0][0].size), bool)
    for A_m in A:
        refuse_large("The table of joint outcomes by joint states", len(states), A_m.size)
        allowed = states[:, None] & (A_m > 0).reshape(len(A_m), -1)
        earlier, own = np.nonzero(allowed.any(-1))
        outcomes, states = np.vstack([outcomes[:, earlier], own]), allowed[earlier, own]
    return outcomes


def joint_prior(D: Sequence[Array]) -> Array:
    return reduce(lambda joint, prior: joint[..., None] * prior, D)


def likelihood(A: Sequence[Array], observation: Any) -> Array:
    """P(observation | state), for every joint state."""
    return reduce(mul, (jnp.asarray(A_m)[observation[m]] for m, A_m in enumerate(A)))


def move(transitions: Sequence[Array], belief: Array) -> Array:
    """Apply each factor's [next][previous] matrix to the belief's last axes."""
    for axis, matrix in enumerate(transitions, -len(transitions)):
        belief = jnp.moveaxis(_apply(matrix, jnp.moveaxis(belief, axis, -1)), -1, axis)
    return belief


def under(B: Sequence[Array], controls: Any) -> list[Array]:
    """Each factor's matrix under its own control."""
    return [jnp.asarray(B_f)[:, :, controls[f]] for f, B_f in enumerate(B)]


def marginal(belief: Array, factor: int, factors: int) -> Array:
    return belief.sum(tuple(f - factors for f in range(factors) if f != factor))


def evaluate(model: Arrays, belief: Array, tree: PolicyTree, gains: Gains) -> Terms:
    """Walk the policies a step at a time, so that a beginning that they share is computed once."""
    A = [jnp.asarray(A_m).reshape(len(A_m), -1) for A_m in model.A]
    # Counting all modalities as one outcome keeps a fact that two of them show from counting twice.
    joint_A = reduce(mul, (A_m[model.joint_outcomes[m]] for m, A_m in enumerate(A)))
    ambiguity = reduce(add, map(entropy, A))
    preference = sum((C_m[:, None] * A_m).sum(0) for C_m, A_m in zip(model.C, A, strict=True))

    beliefs, totals = belief[None], jnp.zeros((4, 1))
    for level in tree.levels:
        before = beliefs
        by_control = jax.vmap(
            lambda controls, before=before: move(under(model.B, controls), before)
        )
        beliefs = by_control(level.controls)[level.control, level.parent]
        flat, nothing = beliefs.reshape(len(beliefs), -1), jnp.zeros(len(beliefs))
        novelty_a = [
            expected_gain(gains, a.reshape(len(a), -1), flat) for a in model.a if a is not None
        ]
        novelty_b = [
            _transition_novelty(gains, b, marginal(before, f, belief.ndim), level, f)
            for f, b in enumerate(model.b)
            if b is not None
        ]
        terms = Terms(
            (flat * preference).sum(-1),
            mutual_information(_apply(flat, joint_A), ambiguity, flat),
            sum(novelty_a, nothing),
            sum(novelty_b, nothing),
        )
        totals = totals[:, level.parent] + jnp.stack(terms)
    return Terms(*totals[:, tree.leaf_of_policy])


def _transition_novelty(
    gains: Gains, counts: Array, marginals: Array, level: Level, factor: int
) -> Array:
    """For each node, under its own control and at its parent's marginal."""
    by_control = jax.vmap(lambda b_u: expected_gain(gains, b_u, marginals), 2, 1)(counts)
    return by_control[level.parent, level.controls[level.control, factor]]


def _apply(matrix: Array, vectors: Array) -> Array:
    """vectors @ matrix.T. Small products are spelt out, because XLA can then fuse them."""
    if matrix.size <= _SMALL_MATRIX:
        return reduce(add, (vectors[..., i, None] * matrix[:, i] for i in range(matrix.shape[1])))
    return vectors @ matrix.T
