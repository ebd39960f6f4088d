"""Keeping XLA from computing one value many times.

XLA fuses cheap operations into whatever uses them, however many they are. Where a long chain of
them is broadcast, as a derivative is along each axis of a fit, it then runs for every copy.
"""

from collections.abc import Callable
from itertools import islice

import jax.numpy as jnp
from jax import Array

from aifgym.agents.engine.compiling.jaxprs import Equation, Operands

_LONG_CHAIN = 10  # operations
_FREE = ("broadcast_in_dim", "reshape", "squeeze", "slice")
_NEVER_RECOMPUTED = ("div", "exp", "log", "sqrt", "reduce_", "cond", "scan", "while")


def computing_once(apply: Callable[..., Operands]) -> Callable[..., Operands]:
    """Return `apply`, for one trace with lanes, storing each long chain before it is broadcast."""
    # These go by identity. Holding the arrays keeps their identities from being used again.
    held: list[Array] = []
    chains: dict[int, set[int]] = {}
    stored: dict[int, Array] = {}

    def careful(equation: Equation, *inputs: Array) -> Operands:
        if len(equation.outvars) != 1:
            return apply(equation, *inputs)
        name, result = equation.primitive.name, equation.outvars[0].aval
        for array, variable in zip(inputs, equation.invars, strict=True):
            is_long = len(chains.get(id(array), ())) >= _LONG_CHAIN and id(array) not in stored
            if is_long and (variable.aval.size < result.size or name == "broadcast_in_dim"):
                stored[id(array)] = _stored(array)
        operands = [stored.get(id(array), array) for array in inputs]
        (made,) = apply(equation, *operands)
        if jnp.ndim(made) > result.ndim and not name.startswith(_NEVER_RECOMPUTED):
            chain = set() if name in _FREE else {id(made)}
            chain.update(*(chains.get(id(array), ()) for array in operands))
            chains[id(made)] = set(islice(chain, _LONG_CHAIN))
            held.append(made)
        return [made]

    return careful


def _stored(array: Array) -> Array:
    """XLA drops its own barriers, but repeats no division. This one is by 1, or of NaN by 0."""
    is_float = jnp.issubdtype(array.dtype, jnp.floating)
    return array / (array == array).astype(array.dtype) if is_float else array
