"""Observations and actions as vectors of numbers, and observations in units of their spread."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from aifgym.errors import AifgymError
from aifgym.spaces import Numbers, Observation, assemble, at_path, integer_range, leaves

MAX_OBSERVATION_SIZE = 512
MAX_ACTION_SIZE = 32


class ObservationCode:
    """Observations as vectors of `size` numbers, between `low` and `high`.

    A Box gives its own numbers, and a discrete part gives an indicator for each of its values.
    """

    def __init__(self, space: gym.Space) -> None:
        self._space, self._leaves = space, list(leaves(space))
        self._sizes = [_code_size(leaf) for _, leaf in self._leaves]
        self.size = sum(self._sizes)
        images = [leaf for _, leaf in self._leaves if _is_image(leaf)]
        if images or not 0 < self.size <= MAX_OBSERVATION_SIZE:
            found = f"images of shape {images[0].shape}" if images else f"{self.size:,} numbers"
            raise AifgymError(
                f"efe-continuous takes observations of 1 to {MAX_OBSERVATION_SIZE} numbers, and no "
                f"images, but these are {found}. Each value of a discrete part counts as a number. "
                "Wrap the world so that it gives a few measurements, such as positions and speeds, "
                "or use efe-tabular if all its observations are discrete."
            )
        bounds = [_code_bounds(leaf) for _, leaf in self._leaves]
        self.low, self.high = np.concatenate(bounds, axis=1, dtype=float)

    def encode(self, observation: Observation, from_zero: bool = True) -> Array:
        """Return an observation's vector. Unless `from_zero`, it is as the world gives it."""
        parts = []
        for path, leaf in self._leaves:
            values = jnp.reshape(jnp.asarray(at_path(observation, path)), leaf.shape).ravel()
            if (integers := integer_range(leaf)) is None:
                parts.append(values.astype(float))
                continue
            firsts, counts = map(np.ravel, integers)
            indices = values if from_zero else values - firsts
            parts += [index == jnp.arange(n) for index, n in zip(indices, counts, strict=True)]
        return jnp.concatenate(parts, dtype=float)

    def decode(self, vector: Array) -> Observation:
        """Return the nearest observation to a vector, as the world would give it."""
        return assemble(self._space, self._decoded_parts(vector))

    def _decoded_parts(self, vector: Array) -> Iterator[Array]:
        parts = jnp.split(vector, np.cumsum(self._sizes)[:-1])
        for (_, leaf), part in zip(self._leaves, parts, strict=True):
            if (integers := integer_range(leaf)) is None:
                yield part.reshape(leaf.shape)
                continue
            first, counts = integers
            indicators = jnp.split(part, np.cumsum(counts)[:-1])
            yield first + jnp.stack([one.argmax() for one in indicators]).reshape(leaf.shape)


class ActionCode:
    """Actions as vectors of `size` numbers: a Box mapped to [-1, 1], or an indicator a choice."""

    def __init__(self, space: gym.Space) -> None:
        self._space, self._integers = space, integer_range(space)
        self.discrete = self._integers is not None
        self.choices = () if self._integers is None else tuple(self._integers[1].ravel().tolist())
        self.size = math.prod(self.choices if self.discrete else space.shape or ())
        if not 0 < self.size <= MAX_ACTION_SIZE:
            raise AifgymError(
                f"efe-continuous takes 1 to {MAX_ACTION_SIZE} discrete actions, or a Box of as "
                f"many numbers, but {space} has {self.size:,}. Wrap the world to offer fewer."
            )
        if isinstance(space, gym.spaces.Box):
            if not (space.is_bounded() and (space.low < space.high).all()):
                raise AifgymError(
                    f"efe-continuous searches between the bounds of the actions, but {space} has "
                    "some that are infinite or equal. Give the action space its real bounds."
                )
            low, high = space.low.astype(float), space.high.astype(float)
            self.centre, self.radius = (high + low) / 2, (high - low) / 2

    def encode(self, action: Numbers) -> Array:
        """Return the vector of an action, whose discrete values count from 0."""
        if not self.discrete:
            return jnp.ravel((action - self.centre) / self.radius).astype(jnp.float32)
        index = jnp.ravel_multi_index(tuple(jnp.ravel(action)), self.choices, mode="clip")
        return jax.nn.one_hot(index, self.size, dtype=jnp.float32)

    def decode(self, vector: Array) -> Array:
        """Return the action of a vector, as the world takes it."""
        if self._integers is None:
            return self.centre + self.radius * vector.reshape(self.centre.shape)
        indices = jnp.stack(jnp.unravel_index(vector.argmax(), self.choices))
        return self._integers[0] + indices.reshape(self._space.shape)


class Scaling(NamedTuple):
    """The mean and standard deviation of each number in the observations."""

    mean: Array
    spread: Array

    @classmethod
    def of(cls, observations: Array, weights: Array) -> "Scaling":
        """Return the scaling of weighted rows. A number that never varies has a spread of 0."""
        shares = weights / weights.sum(dtype=float)
        origin = observations[weights.argmax()]  # so that a constant's spread is exactly 0
        mean = shares @ (observations - origin)
        return cls(origin + mean, jnp.sqrt(shares @ (observations - origin - mean) ** 2))

    def scaled(self, observations: Array) -> Array:
        """Return z-scores in single precision. Whatever follows from them has no units."""
        inverse = jnp.where(self.spread > 0, 1 / self.spread, 0.0)
        return jnp.clip((observations - self.mean) * inverse, -100, 100).astype(jnp.float32)


def _code_size(space: gym.Space) -> int:
    integers = integer_range(space)
    return math.prod(space.shape or ()) if integers is None else int(integers[1].sum())


def _code_bounds(space: gym.Space) -> np.ndarray:
    if isinstance(space, gym.spaces.Box):
        return np.stack([space.low.ravel(), space.high.ravel()])
    return np.repeat([[0.0], [1.0]], _code_size(space), axis=1)


def _is_image(space: gym.Space) -> bool:
    return isinstance(space, gym.spaces.Box) and space.dtype == np.uint8 and len(space.shape) > 1
