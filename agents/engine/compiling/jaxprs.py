"""Looking at what a traced function computes, and computing it in another way."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.extend.core import Literal, jaxprs_in_params

Arrays = Sequence[Array]

_CALLS = {"jit": "jaxpr", "custom_jvp_call": "call_jaxpr", "custom_vjp_call": "call_jaxpr"}


def interpret(apply: Callable[..., Arrays], traced: Any, *inputs: Array) -> list[Array]:
    """Evaluate a trace by `apply(equation, *inputs)`. Calls are inlined, and lose custom slopes."""
    variables = [*traced.jaxpr.constvars, *traced.jaxpr.invars]
    values = dict(zip(variables, [*traced.consts, *inputs], strict=True))

    def read(variables: Sequence[Any]) -> list[Array]:
        return [x.val if isinstance(x, Literal) else values[x] for x in variables]

    for equation in traced.jaxpr.eqns:
        operands = read(equation.invars)
        if called := _CALLS.get(equation.primitive.name):
            results: Arrays = interpret(apply, equation.params[called], *operands)
        else:
            results = apply(equation, *operands)
        values.update(zip(equation.outvars, results, strict=True))
    return read(traced.jaxpr.outvars)


def bind(equation: Any, *inputs: Array, **changes: Any) -> Arrays:
    """Apply an equation as it stands, or with some of its parameters changed."""
    results = equation.primitive.bind(*inputs, **equation.params | changes)
    return results if equation.primitive.multiple_results else [results]


def equations(jaxpr: Any) -> Iterator[Any]:
    """Those inside calls, branches and loops too."""
    for equation in jaxpr.eqns:
        yield equation
        for inner in jaxprs_in_params(equation.params):
            yield from equations(inner)


def zeros_of(shapes: Any) -> Any:
    """NumPy arrays for the shapes that a trace gave."""
    return jax.tree.map(lambda shape: np.zeros(shape.shape, shape.dtype), shapes)


def numbers_computed(jaxpr: Any) -> int:
    """A rough measure of work, and of memory. A loop counts once."""
    return sum(result.aval.size for each in equations(jaxpr) for result in each.outvars)


def digest_of(function: Callable[..., Any], *arguments: Any) -> str:
    """A digest of what a function computes, with the arrays that it closes over."""
    with jax.enable_x64(True):
        traced = jax.jit(function).trace(*arguments)
        digest = hashlib.sha256(traced.lower().as_text().encode())
    # Newer versions of JAX keep large constants out of that text.
    operands = (operand for each in equations(traced.jaxpr.jaxpr) for operand in each.invars)
    for constant in (*traced.jaxpr.consts, *(x.val for x in operands if isinstance(x, Literal))):
        digest.update(np.asarray(constant).tobytes())
    return digest.hexdigest()
