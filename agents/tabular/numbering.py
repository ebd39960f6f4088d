"""Numbering the values of a discrete space, however it is built."""

import math
from collections.abc import Iterator

import gymnasium as gym
import jax.numpy as jnp
import numpy as np
from jax import Array

from aifgym.errors import AifgymError
from aifgym.spaces import Observation, assemble, at_path, integer_range, leaves


def is_discrete(space: gym.Space) -> bool:
    """Whether all of the space's numbers are whole, as in a grid world's Box of integers."""
    return all(np.dtype(leaf.dtype).kind in "biu" for _, leaf in leaves(space))


class Numbering:
    """Counts a discrete space's values from 0, with its last number changing fastest.

    The keys of a Dict are taken in alphabetical order.
    """

    def __init__(self, space: gym.Space) -> None:
        self.space, self.leaves = space, list(leaves(space))
        ranges = [_first_and_last(leaf) for _, leaf in self.leaves]
        self.firsts = [int(n) for first, _ in ranges for n in first.ravel()]
        lasts = (int(n) for _, last in ranges for n in last.ravel())
        self.sizes = tuple(last - first + 1 for first, last in zip(self.firsts, lasts, strict=True))
        self.log_size = sum(map(math.log, self.sizes))  # an image's size is too long to work out

    @property
    def size(self) -> int:
        """The number of values."""
        return math.prod(self.sizes)

    def index(self, value: Observation) -> Array:
        """Return the number of a value, in the form in which an agent is given it."""
        strides = [math.prod(self.sizes[place + 1 :]) for place in range(len(self.sizes))]
        return (self._digits(value) * np.array(strides, int)).sum()

    def contains(self, value: Observation) -> Array:
        """Return whether such a value is within the space's bounds."""
        digits = self._digits(value)
        return ((digits >= 0) & (digits < np.array(self.sizes))).all()

    def values(self) -> Iterator[Observation]:
        """Yield each value in order, as the world gives it."""
        splits = np.cumsum([math.prod(leaf.shape) for _, leaf in self.leaves])[:-1]
        for digits in np.ndindex(self.sizes):
            parts = np.split(np.add(digits, self.firsts), splits)
            arrays = (
                part.reshape(leaf.shape).astype(leaf.dtype) if leaf.shape else part.item()
                for part, (_, leaf) in zip(parts, self.leaves, strict=False)
            )
            yield assemble(self.space, arrays)

    def number_of(self, value: Observation) -> int:
        """Return the number of a value as the world gives it, which must be in the space."""
        try:
            parts = [np.ravel(at_path(value, path)) for path, _ in self.leaves]
            return int(np.ravel_multi_index(np.concatenate(parts) - self.firsts, self.sizes))
        except (LookupError, TypeError, ValueError):
            raise AifgymError(f"{value!r} is not in {self.space}.") from None

    def _digits(self, value: Observation) -> Array:
        """The engine has counted all but a Box's numbers from 0 already."""
        digits = [jnp.zeros(0, int)]
        for path, leaf in self.leaves:
            first = leaf.low.astype(int) if isinstance(leaf, gym.spaces.Box) else 0
            digits.append((jnp.asarray(at_path(value, path)).astype(int) - first).ravel())
        return jnp.concatenate(digits)


def _first_and_last(leaf: gym.spaces.Box) -> tuple[np.ndarray, np.ndarray]:
    if (integers := integer_range(leaf)) is None:
        return leaf.low, leaf.high
    first, count = integers
    return first, first + (count - 1)
