"""Several arrays in one vector of floats.

Each array passed to or from compiled code costs about a microsecond, as much as a small agent's
whole update.
"""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array


class Layout:
    """Hands out consecutive places in a vector."""

    def __init__(self) -> None:
        self.size = 0

    def reserve(self, shape: tuple[int, ...]) -> slice:
        start, self.size = self.size, self.size + math.prod(shape)
        return slice(start, self.size)


class NamedPlaces:
    """The places of arrays with the names, shapes and types of `blanks`."""

    def __init__(self, layout: Layout, blanks: Mapping[str, Any]) -> None:
        self._places = {name: (layout.reserve(x.shape), x) for name, x in blanks.items()}

    def in_order(self, arrays: Mapping[str, Any]) -> list[Any]:
        return [arrays[name] for name in self._places]

    def write(self, packed: np.ndarray, arrays: Mapping[str, Any]) -> None:
        for name, (place, _) in self._places.items():
            packed[place] = np.ravel(arrays[name])

    def unpack(self, packed: Any) -> dict[str, Any]:
        """From a NumPy or a JAX vector, or from a row of them a slot."""
        slots = packed.shape[:-1]
        return {
            name: packed[..., place].reshape(slots + blank.shape).astype(blank.dtype)
            for name, (place, blank) in self._places.items()
        }


def pack(arrays: Iterable[Any]) -> Array:
    return jnp.concatenate([jnp.zeros(0), *(jnp.ravel(array).astype(float) for array in arrays)])
