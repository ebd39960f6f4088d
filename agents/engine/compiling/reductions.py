"""Spelling out small sums and maxima, for a function that is called at every step of a gym loop.

XLA allocates three buffers a call for each reduction, which takes longer than adding a few numbers.
"""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

import jax
from jax import Array, lax

from aifgym.agents.engine.compiling.jaxprs import Arrays, bind, interpret

_MOST_TERMS = 16
_PAIRWISE: dict[str, Callable[[Array, Array], Array]] = {
    "reduce_sum": lax.add,
    "reduce_max": lax.max,
    "reduce_and": lax.bitwise_and,
    "reduce_or": lax.bitwise_or,
}


def spelt_out(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*arguments: Any) -> Any:
        traced, shapes = jax.make_jaxpr(function, return_shape=True)(*arguments)
        results = interpret(_apply, traced, *jax.tree.leaves(arguments))
        return jax.tree.unflatten(jax.tree.structure(shapes), results)

    return call


def _apply(equation: Any, *inputs: Array) -> Arrays:
    if (combine := _PAIRWISE.get(equation.primitive.name)) is None:
        return bind(equation, *inputs)
    array, axes = inputs[0], sorted(equation.params["axes"], reverse=True)
    if not 0 < math.prod(array.shape[axis] for axis in axes) <= _MOST_TERMS:
        return bind(equation, *inputs)
    for axis in axes:
        terms = (lax.index_in_dim(array, i, axis, keepdims=False) for i in range(array.shape[axis]))
        array = reduce(combine, terms)
    return [array]
