"""A bounded memory of transitions, which keeps the rare ones and counts the common ones."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from aifgym.agents.continuous.encoding import Scaling

_EXAMINED = 16  # rows, of which the most redundant makes room


class Transition(NamedTuple):
    """A transition in vectors, or one in each row."""

    before: Array
    action: Array
    after: Array
    reward: Array
    terminated: Array


class Memory(NamedTuple):
    """Transitions, each standing for `counts` that were like it. An empty row's count is 0."""

    rows: Transition
    counts: Array
    fresh: Array  # whether a row is newer than the model
    steps: Array  # all that were ever added

    @classmethod
    def empty(cls, capacity: int, observation_size: int, action_size: int) -> "Memory":
        """Return a memory with room for `capacity` transitions."""
        observations, flags = jnp.zeros((capacity, observation_size)), jnp.zeros(capacity, bool)
        actions = jnp.zeros((capacity, action_size), jnp.float32)
        rows = Transition(observations, actions, observations, jnp.zeros(capacity), flags)
        return cls(rows, jnp.zeros(capacity, jnp.float32), flags, jnp.zeros((), int))

    @property
    def used(self) -> Array:
        """1 for each row that holds a transition, and 0 for the others."""
        return jnp.minimum(self.counts, 1)

    def scaling(self) -> Scaling:
        """Return the mean and spread of the observations that are held."""
        observations = jnp.concatenate([self.rows.before, self.rows.after])
        return Scaling.of(observations, jnp.tile(self.used, 2))

    def add(self, new: Transition, scaling: Scaling, reward_range: Array) -> "Memory":
        """Return the memory with one more transition. If it is full, two alike are merged."""
        row, heir = jax.lax.cond(
            self.steps < len(self.counts),
            lambda: (self.steps, self.steps),
            lambda: self._redundant_pair(scaling, reward_range),
        )
        rows = jax.tree.map(lambda column, value: column.at[row].set(value), self.rows, new)
        counts = self.counts.at[heir].add(self.counts[row]).at[row].set(1)
        return Memory(rows, counts, self.fresh.at[row].set(True), self.steps + 1)

    def _redundant_pair(self, scaling: Scaling, reward_range: Array) -> tuple[Array, Array]:
        """Of the rows whose turn it is, the one that is nearest to another; and that other."""
        rows = self.rows
        rewards = ((rows.reward - rows.reward[0]) / reward_range).astype(jnp.float32)
        parts = scaling.scaled(rows.before), rows.action / 3, rewards, rows.terminated * 10
        points = jnp.column_stack(parts).astype(jnp.float32)
        turn = jnp.arange(_EXAMINED)
        examined = (self.steps + turn * (len(points) // _EXAMINED)) % len(points)
        distances = squared_distances(points[examined], points).at[turn, examined].set(jnp.inf)
        nearest = distances.min(1).argmin()
        return examined[nearest], distances[nearest].argmin()


def squared_distances(points: Array, others: Array) -> Array:
    """Return the squared distance from each row of `points` to each row of `others`."""
    lengths = (points**2).sum(1)[:, None] + (others**2).sum(1)
    return jnp.maximum(lengths - 2 * points @ others.T, 0)
