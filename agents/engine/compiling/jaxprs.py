"""Walking the equations of a trace, and evaluating them in another way."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

from jax import Array
from jax.extend.core import Literal, jaxprs_in_params

Operands = Sequence[Array]
# JAX does not publish stable types for these.
Trace: TypeAlias = Any
Equation: TypeAlias = Any

_CALLS = {"jit": "jaxpr", "custom_jvp_call": "call_jaxpr", "custom_vjp_call": "call_jaxpr"}


def interpret(apply: Callable[..., Operands], traced: Trace, *inputs: Array) -> list[Array]:
    """Evaluate a trace by `apply(equation, *inputs)`. Calls are inlined, and lose custom rules."""
    variables = [*traced.jaxpr.constvars, *traced.jaxpr.invars]
    values = dict(zip(variables, [*traced.consts, *inputs], strict=True))

    def read(variables: Sequence[Any]) -> list[Array]:
        return [x.val if isinstance(x, Literal) else values[x] for x in variables]

    for equation in traced.jaxpr.eqns:
        operands = read(equation.invars)
        if called := _CALLS.get(equation.primitive.name):
            results: Operands = interpret(apply, equation.params[called], *operands)
        else:
            results = apply(equation, *operands)
        values.update(zip(equation.outvars, results, strict=True))
    return read(traced.jaxpr.outvars)


def bind(equation: Equation, *inputs: Array, **changes: object) -> Operands:
    """Apply an equation as it stands, or with some of its parameters changed."""
    results = equation.primitive.bind(*inputs, **equation.params | changes)
    return results if equation.primitive.multiple_results else [results]


def equations(jaxpr: Trace) -> Iterator[Equation]:
    """Yield every equation, those inside calls, branches and loops too."""
    for equation in jaxpr.eqns:
        yield equation
        for inner in jaxprs_in_params(equation.params):
            yield from equations(inner)
