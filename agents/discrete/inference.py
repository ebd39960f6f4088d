"""Exact inference and expected free energy. A belief is the joint, with an axis a factor."""

from collections.abc import Sequence
from functools import partial, reduce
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
    beliefs, totals = belief[None], jnp.zeros((4, 1))
    for level in tree.levels:
        before = beliefs
        by_control = jax.vmap(partial(_moved, model.B, before))(level.controls)
        beliefs = by_control[level.control, level.parent]
        flat = beliefs.reshape(len(beliefs), -1)
        terms = Terms(
            utility(model, flat),
            state_gain(model, flat),
            novelty_a(model, gains, flat),
            novelty_b(model, gains, before, level),
        )
        totals = totals[:, level.parent] + jnp.stack(terms)
    return Terms(*totals[:, tree.leaf_of_policy])


def utility(model: Arrays, beliefs: Array) -> Array:
    """sum_m C_m . A_m s. Here and below, `beliefs` is (nodes, joint states)."""
    pairs = zip(model.C, map(_flat, model.A), strict=True)
    return (beliefs * sum((C_m[:, None] * A_m).sum(0) for C_m, A_m in pairs)).sum(-1)


def state_gain(model: Arrays, beliefs: Array) -> Array:
    """I(state; all outcomes). Taken jointly, a fact that two modalities show counts once."""
    A = [_flat(A_m) for A_m in model.A]
    joint_A = reduce(mul, (A_m[model.joint_outcomes[m]] for m, A_m in enumerate(A)))
    return mutual_information(_apply(beliefs, joint_A), reduce(add, map(entropy, A)), beliefs)


def novelty_a(model: Arrays, gains: Gains, beliefs: Array) -> Array:
    each = (expected_gain(gains, _flat(a), beliefs) for a in model.a if a is not None)
    return sum(each, jnp.zeros(len(beliefs)))


def novelty_b(model: Arrays, gains: Gains, parents: Array, level: Level) -> Array:
    """For each node, under its own control and at its parent's marginal."""
    total = jnp.zeros(len(level.parent))
    for f, b in enumerate(model.b):
        if b is not None:
            marginals = marginal(parents, f, len(model.b))
            by_control = jax.vmap(partial(expected_gain, gains), (2, None), 1)(b, marginals)
            total += by_control[level.parent, level.controls[level.control, f]]
    return total


def _moved(B: Sequence[Array], beliefs: Array, controls: Any) -> Array:
    return move(under(B, controls), beliefs)


def _flat(array: Array) -> Array:
    return jnp.asarray(array).reshape(len(array), -1)


def _apply(matrix: Array, vectors: Array) -> Array:
    """vectors @ matrix.T. Small products are spelt out, because XLA can then fuse them."""
    if matrix.size <= _SMALL_MATRIX:
        return reduce(add, (vectors[..., i, None] * matrix[:, i] for i in range(matrix.shape[1])))
    return vectors @ matrix.T
