"""What lies beyond the planner's horizon: fitted value iteration on the model (Gordon 1995).

Values are kept for two ways of going on, exploiting and exploring, so that either can take over at
once. Each has a pragmatic and an epistemic term. Arrays of them end in the axes (way, term).
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import cho_factor, cho_solve

from aifgym.agents.continuous.landmarks import Landmarks
from aifgym.agents.continuous.model import Path

EXPLOITING, EXPLORING = 0, 1
_LENGTH, _LEAST_LENGTH = 3.0, 0.6  # of the kernel: in widths, and in standard deviations
_RIDGE = 0.01
_SWEEPS = 12


class Motives(NamedTuple):
    """How the sums along a path count, in ranges of the reward."""

    novelty_weight: Array
    caution: Array

    def terms(self, path: Path) -> Array:
        """Return a path's own terms. Exploiting expects less of places that it does not know."""
        exploiting = jnp.stack([path.reward - self.caution * path.risk, path.information_gain], -1)
        return jnp.stack([exploiting, jnp.stack([path.reward, path.information_gain], -1)], -2)

    def best(self, terms: Array) -> Array:
        """Return for each way the terms with the lowest G along the first axis."""
        weights = jnp.stack([0 * self.novelty_weight, self.novelty_weight])
        G = -(terms[..., 0] + weights * terms[..., 1])
        return jnp.take_along_axis(terms, G.argmin(0)[None, ..., None], axis=0)[0]


class ValueFunction(NamedTuple):
    """Values between the landmarks, by an exponential kernel, which hardly overshoots.

    Far from every landmark, exploiting expects the worst of their values and exploring the best.
    """

    landmarks: Landmarks
    coefficients: Array
    far_away: Array
    least: Array
    most: Array

    @classmethod
    def zero(cls, landmarks: Landmarks) -> "ValueFunction":
        """Return the function that is 0 everywhere."""
        zeros = jnp.zeros((len(landmarks.present), 2, 2), jnp.float32)
        return cls(landmarks, zeros, *[zeros[0]] * 3)

    @classmethod
    def backed_up(
        cls, landmarks: Landmarks, paths: Path, motives: Motives, guess: Array
    ) -> "ValueFunction":
        """Return the values at which each landmark is worth the best of its paths.

        Args:
            paths: imagined ones of any lengths, as (alternatives, landmarks).
            guess: the landmarks' values from which to start.
        """
        present = landmarks.present
        gram = _kernel(landmarks, landmarks.observations) * present[:, None]
        identity = jnp.eye(len(present))
        inverse = cho_solve(cho_factor(gram + _RIDGE * identity), identity).astype(jnp.float32)
        earned, kernel = motives.terms(paths), _kernel(landmarks, paths.observation)

        def through(values: Array) -> ValueFunction:
            # An absent landmark stands in for the first, so that it sets no record.
            values = jnp.where(present[:, None, None], values, values[0])
            worst, best = -motives.best(-values), motives.best(values)
            far_away = jnp.stack([worst[EXPLOITING], best[EXPLORING]])
            coefficients = jnp.tensordot(inverse, (values - far_away) * present[:, None, None], 1)
            return cls(landmarks, coefficients, far_away, values.min(0), values.max(0))

        def sweep(_: Array, values: Array) -> Array:
            later = through(values)._interpolated(kernel)
            return motives.best(earned + paths.weight[..., None, None] * later)

        return through(jax.lax.fori_loop(0, _SWEEPS, sweep, guess))

    def at(self, observations: Array) -> Array:
        """Return the values of observations, which may have any leading axes."""
        return self._interpolated(_kernel(self.landmarks, observations))

    def after(self, path: Path, motives: Motives) -> Array:
        """Return the terms of a path and of all that follows it."""
        return motives.terms(path) + path.weight[..., None, None] * self.at(path.observation)

    def _interpolated(self, kernel: Array) -> Array:
        values = self.far_away + jnp.tensordot(kernel, self.coefficients, 1)
        return jnp.clip(values, self.least, self.most)


def _kernel(landmarks: Landmarks, observations: Array) -> Array:
    distances = landmarks.distances(observations.reshape(-1, observations.shape[-1]))
    length = jnp.maximum(_LENGTH, _LEAST_LENGTH / landmarks.width)
    kernel = jnp.exp(-jnp.minimum(jnp.sqrt(distances) / length, 30)) * landmarks.present
    return kernel.reshape(*observations.shape[:-1], -1)
