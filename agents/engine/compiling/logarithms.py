"""Logarithms as plain arithmetic.

Before version 0.12, XLA calls the C library for each logarithm of a double, and so cannot
vectorise any loop that has one. These differ from that library's by a few units in the last place.
"""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

_MANTISSA_BITS = 52
_ROOT_OF_HALF = int(np.float64(math.sqrt(0.5)).view(np.int64))
_TERMS = 10


def log(x: Array) -> Array:
    """Return ln x, for doubles."""
    exponent, mantissa = _split(x)
    return _joined(x, exponent, mantissa - 1)


def log1p(x: Array) -> Array:
    """Return ln(1 + x), for doubles, which keeps its digits where x is small."""
    exponent, mantissa = _split(1 + x)
    return _joined(1 + x, exponent, jnp.where(exponent == 0, x, mantissa - 1))


def _split(x: Array) -> tuple[Array, Array]:
    """The k and m for which x = 2^k m, with m between the roots of 1/2 and of 2."""
    bits = lax.bitcast_convert_type(x, jnp.int64)
    exponent = (bits - _ROOT_OF_HALF) >> _MANTISSA_BITS
    mantissa = lax.bitcast_convert_type(bits - (exponent << _MANTISSA_BITS), jnp.float64)
    return exponent.astype(jnp.int32).astype(float), mantissa


def _joined(x: Array, exponent: Array, excess: Array) -> Array:
    """k ln 2 + ln(1 + f), where ln(1 + f) = 2 (s + s^3 / 3 + ...) and s = f / (2 + f)."""
    squared = (excess / (2 + excess)) ** 2
    series = jnp.full_like(squared, 2 / (2 * _TERMS - 1))
    for power in range(2 * _TERMS - 3, 0, -2):
        series = series * squared + 2 / power
    scaled = exponent * math.log(2) * (2 + excess) + excess * series
    limit = jnp.where(x == 0, -jnp.inf, jnp.where(x > 0, jnp.inf, jnp.nan))
    # Ending in a division keeps XLA from repeating all this in each use of the result.
    return jnp.where((x > 0) & (x < jnp.inf), scaled, limit) / (2 + excess)
