"""A few remembered observations that cover the rest, and on which local models are built."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from aifgym.agents.continuous.encoding import Scaling
from aifgym.agents.continuous.memory import Memory, squared_distances

_LEAST_WIDTH = 0.1  # in standard deviations
_FAR = 1e3  # where a landmark that is not yet needed is put


class Landmarks(NamedTuple):
    """Observations about `width` standard deviations apart. Only those `present` count."""

    scaling: Scaling
    observations: Array
    present: Array
    width: Array

    @classmethod
    def none(cls, count: int, observation_size: int) -> "Landmarks":
        """Return room for `count` landmarks."""
        zeros = jnp.zeros((count, observation_size))
        return cls(Scaling(zeros[0], zeros[0]), zeros, jnp.zeros(count, bool), jnp.float32(1))

    @classmethod
    def covering(
        cls, memory: Memory, scaling: Scaling, rewards: Array, count: int, key: Array
    ) -> "Landmarks":
        """Return landmarks that were picked in turn, each far from those before it.

        The rows' `rewards`, from 0 to 1, add to the distance, so that a rare reward is covered.
        """
        scaled = scaling.scaled(memory.rows.after)
        points = jnp.column_stack([scaled, 2 * rewards]).T
        # Chance keeps the landmarks from all lying on the edges, and varies them between fits.
        favour = memory.used * jax.random.uniform(key, memory.used.shape, jnp.float32, 0.3, 1.0)

        def pick(distances: Array, _: None) -> tuple[Array, Array]:
            row = (distances * favour).argmax()
            return jnp.minimum(distances, ((points - points[:, row, None]) ** 2).sum(0)), row

        _, rows = jax.lax.scan(pick, jnp.full_like(favour, 1e6), length=count)
        present = jnp.arange(count) < memory.used.sum()
        others = present & ~jnp.eye(count, dtype=bool)
        gaps = squared_distances(scaled[rows], scaled[rows]).min(1, where=others, initial=100)
        width = jnp.maximum(jnp.sqrt(gaps).mean(where=present), _LEAST_WIDTH)
        return cls(scaling, memory.rows.after[rows], present, width)

    def distances(self, observations: Array) -> Array:
        """Return the squared distance, in widths, from each observation to each landmark."""
        places = jnp.where(self.present[:, None], self.scaling.scaled(self.observations), _FAR)
        scaled = self.scaling.scaled(observations)
        return squared_distances(scaled / self.width, places / self.width)

    def nearness(self, observations: Array) -> Array:
        """Return a bell-shaped kernel between each observation and each landmark."""
        return decay(self.distances(observations) / 2)


def decay(x: Array) -> Array:
    """Return (1 - x / 16)^16, or 0 past 16. It is close to exp(-x), and much quicker."""
    return jnp.maximum(1 - x / 16, 0) ** 16
