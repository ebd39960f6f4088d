"""Habits: linear rules from the observation to the action, evolved on the model.

A fixed sequence of actions cannot hold an unstable world for long, but feedback can. So imagined
paths end by following the best habit, and then reach far enough to show what a place is worth.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from aifgym.agents.continuous.encoding import ActionCode, Scaling

_KEPT, _POPULATION, _GENERATIONS = 4, 16, 2
_STRONGEST = 8.0  # the size of one action's gains, in its half ranges a standard deviation


class Habits(NamedTuple):
    """The best few rules, best first, as (rules, actions, 1 + observations)."""

    scaling: Scaling
    gains: Array

    @classmethod
    def prior(cls, observation_size: int, action_size: int) -> "Habits":
        """Return arbitrary rules."""
        gains = np.random.default_rng(0).normal(size=(_KEPT, action_size, 1 + observation_size))
        zeros = jnp.zeros(observation_size)
        return cls(Scaling(zeros, zeros), jnp.asarray(gains, jnp.float32))

    @property
    def best(self) -> "Habits":
        """The best rule alone."""
        return self._replace(gains=self.gains[:1])

    def act(self, actions: ActionCode, observations: Array) -> Array:
        """Return an action for each row. The rows are in equal groups, one for each rule."""
        gains = jnp.repeat(self.gains, len(observations) // len(self.gains), axis=0)
        scaled = self.scaling.scaled(observations)
        drive = gains[..., 0] + (gains[..., 1:] * scaled[:, None]).sum(-1)
        if actions.discrete:
            return jax.nn.one_hot(drive.argmax(-1), actions.size, dtype=jnp.float32)
        return jnp.clip(drive, -1, 1)

    def rescaled(self, scaling: Scaling) -> "Habits":
        """Return the same rules, written for another scaling."""
        old, slopes = self.scaling, self.gains[..., 1:]
        offsets = self.gains[..., 0] + slopes @ old.scaled(scaling.mean)
        slopes *= jnp.where(old.spread > 0, scaling.spread / old.spread, 1).astype(jnp.float32)
        return Habits(scaling, jnp.concatenate([offsets[..., None], slopes], -1))

    def evolved(
        self, actions: ActionCode, worth: Callable[["Habits", Array], Array], key: Array
    ) -> "Habits":
        """Return the best of these rules and of their mutations, large and small.

        Args:
            worth: from rules and a random key, returns how good each rule is.
        """

        def generation(kept: Array, key: Array) -> tuple[Array, None]:
            mutation_key, trial_key = jax.random.split(key)
            parents = jnp.concatenate([kept, kept.mean(0, keepdims=True)])
            copies = parents[np.arange(_POPULATION - len(parents)) % len(parents)]
            sizes = jnp.geomspace(0.08, 2.0, len(copies), dtype=jnp.float32)[:, None, None]
            sizes *= _length(copies) / kept[0].size ** 0.5 + 0.1
            mutants = copies + sizes * jax.random.normal(mutation_key, copies.shape, jnp.float32)
            gains = jnp.concatenate([parents, mutants])
            limit = (1.0 if actions.discrete else _STRONGEST * actions.size**0.5) / _length(gains)
            gains *= limit if actions.discrete else jnp.minimum(limit, 1)
            _, best = jax.lax.top_k(worth(self._replace(gains=gains), trial_key), _KEPT)
            return gains[best], None

        gains, _ = jax.lax.scan(generation, self.gains, jax.random.split(key, _GENERATIONS))
        return self._replace(gains=gains)


def _length(gains: Array) -> Array:
    return jnp.sqrt((gains**2).sum((1, 2), keepdims=True)) + 1e-6
