"""Several arrays in one vector of floats.

Each array passed to or from compiled code costs about a microsecond, as much as a small agent's
whole update.
"""

import math
from collections.abc import Iterable, Mapping

import jax.numpy as jnp
import numpy as np
from jax import Array

from aifgym.spaces import Numbers

_HALF_BITS = 32


class Allocator:
    """Hands out consecutive places in a vector."""

    def __init__(self) -> None:
        self.size = 0

    def reserve(self, shape: tuple[int, ...]) -> slice:
        """Return the place of one more array."""
        start, self.size = self.size, self.size + math.prod(shape)
        return slice(start, self.size)


class NamedPlaces:
    """The places of arrays with the names, shapes and types of `blanks`.

    A float holds only 53 bits, so a 64-bit integer takes two places, for its two halves.
    """

    def __init__(self, allocator: Allocator, blanks: Mapping[str, np.ndarray]) -> None:
        self._blanks, first = dict(blanks), allocator.size
        self._places = {
            name: allocator.reserve((1 + _is_wide(x), *x.shape)) for name, x in blanks.items()
        }
        self.place = slice(first, allocator.size)

    def parts(self, arrays: Mapping[str, Numbers]) -> list[Numbers]:
        """Return the arrays to `pack` into these places, from NumPy or JAX arrays."""
        parts = []
        for name, blank in self._blanks.items():
            array = arrays[name]
            parts += (
                [array >> _HALF_BITS, array & 2**_HALF_BITS - 1] if _is_wide(blank) else [array]
            )
        return parts

    def unpack(self, packed: Numbers) -> dict[str, Numbers]:
        """Return the arrays in a NumPy or a JAX vector, or in a row of them for each slot."""
        arrays = {}
        for name, blank in self._blanks.items():
            flat = packed[..., self._places[name]].astype(blank.dtype)
            if _is_wide(blank):
                flat = flat[..., : blank.size] << _HALF_BITS | flat[..., blank.size :]
            arrays[name] = flat.reshape(packed.shape[:-1] + blank.shape)
        return arrays


def pack(arrays: Iterable[Numbers]) -> Array:
    """Return the arrays end to end, as floats."""
    flat = [jnp.ravel(array).astype(float) for array in arrays if np.size(array)]
    return jnp.concatenate(flat) if flat else jnp.zeros(0)


def _is_wide(blank: np.ndarray) -> bool:
    return blank.dtype.kind in "iu" and blank.dtype.itemsize == 8
