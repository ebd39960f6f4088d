"""Entropy and mutual information, with finite values and gradients at probabilities of 0."""

import jax.numpy as jnp
from jax import Array

# Smaller probabilities add nothing to an entropy, and their reciprocals would overflow.
_NEGLIGIBLE = 1e-300


def entropy(probabilities: Array) -> Array:
    """-sum p ln p, over the first axis."""
    logs = jnp.log(jnp.where(probabilities > _NEGLIGIBLE, probabilities, 1.0))
    return -(probabilities * logs).sum(0)


def mutual_information(predicted: Array, ambiguity: Array, belief: Array) -> Array:
    """I(state; outcome) = H[outcome] - E H[outcome | state].

    Outcomes are the first axis of `predicted`, and states the last of the other two.
    """
    return entropy(predicted) - (ambiguity * belief).sum(-1)
