"""Hard limits on the observations, such as a wall or a top speed, and what striking one does.

A collision is a jump that smooth features cannot follow, and trying would bend them everywhere.
So transitions that end on a limit are kept out of the smooth model, and have a linear one here.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from aifgym.agents.continuous.memory import Memory
from aifgym.agents.continuous.regression import linear_regression

_RIDGE = 0.01


class Contacts(NamedTuple):
    """Each number's limits, infinite where none is known; and the effect of contact on the rest."""

    low: Array
    high: Array
    effect: Array  # (linear features, observation), in units of the typical change

    @classmethod
    def none(cls, observation_size: int, features: int) -> "Contacts":
        """Return the model with no limits."""
        far = jnp.full(observation_size, jnp.inf, float)
        return cls(-far, far, jnp.zeros((features, observation_size), jnp.float32))

    def with_limits_of(self, memory: Memory) -> "Contacts":
        """Return the model with the limits that this memory shows."""
        before, after, held = memory.rows.before, memory.rows.after, memory.used[:, None] > 0
        low, high = -_upper_limit(-before, -after, held), _upper_limit(before, after, held)
        return self._replace(low=low, high=high)

    def struck(self, observations: Array) -> Array:
        """Return whether each number of each row is on a limit, or past it."""
        return (observations <= self.low) | (observations >= self.high)

    def with_effect(self, features: Array, errors: Array, struck: Array) -> "Contacts":
        """Return the model that explains the smooth model's `errors` in the rows that `struck`."""
        weights = struck.any(1).astype(jnp.float32)
        fit = linear_regression(features, errors * ~struck, weights, jnp.float32(_RIDGE))
        return self._replace(effect=fit.mean)

    def applied(self, unhindered: Array, features: Array, change: Array) -> Array:
        """Return the observations that follow, where the smooth model predicts `unhindered`."""
        struck = self.struck(unhindered)
        affected = struck.any(1, keepdims=True) & ~struck
        moved = unhindered + affected * change * (features @ self.effect)
        return jnp.clip(moved, self.low, self.high)


def _upper_limit(before: Array, after: Array, held: Array) -> Array:
    """A number's largest value, if it has come to exactly that from two different values."""
    largest = jnp.maximum(before, after).max(0, where=held, initial=-jnp.inf)
    arrived = held & (after == largest) & (before < largest)
    nearest = before.max(0, where=arrived, initial=-jnp.inf)
    return jnp.where((arrived & (before < nearest)).any(0), largest, jnp.inf)
