"""Asking XLA to emit many small operations as one CPU kernel.

By default each is dispatched separately, which takes longer than the arithmetic of a small agent.
The results are the same either way.
"""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import jaxlib.version
import numpy as np
from jax.experimental.xla_metadata import set_xla_metadata
from jax.extend.core import ClosedJaxpr, jaxpr_as_fun

from aifgym.agents.engine.compiling.devices import Tree
from aifgym.agents.engine.compiling.jaxprs import equations

# From this version XLA declines a request that it cannot meet. Before, it aborts the process.
_XLA_DECLINES = jaxlib.version.__version_info__ >= (0, 12, 1)

# What XLA can emit inside one CPU kernel. Matrix products, sorts and scatters need its runtime.
_INLINE_PRIMITIVES = frozenset(
    """
    abs add add_any and argmax argmin bitcast_convert_type broadcast_in_dim ceil clamp concatenate
    cond convert_element_type copy cos cumsum custom_jvp_call digamma div dynamic_slice
    dynamic_update_slice eq erf erf_inv erfc exp exp2 expm1 floor gather ge gt integer_pow iota
    is_finite jit le le_to lgamma log log1p logistic lt lt_to max min mul ne neg not or pad pjit
    platform_index pow reduce_and reduce_max reduce_min reduce_or reduce_prod reduce_sum rem reshape
    reshard rev round rsqrt scan select_n shift_left shift_right_arithmetic shift_right_logical sign
    sin slice split sqrt square squeeze stack stop_gradient sub tanh transpose unstack while xor
    """.split()  # noqa: SIM905
)
_LARGEST_INLINE_ARRAY = 4000


def one_kernel(function: Callable[..., Tree], in_place: bool = False) -> Callable[..., Tree]:
    """Return the function, marked to be emitted as one kernel where XLA can do that.

    With `in_place` it is never batched, and takes and returns a vector of floats and then large
    arrays. Each result must depend on the argument in its place.
    """
    return _requested(function) if _XLA_DECLINES else _requested_if_safe(function, in_place)


def loop_body(function: Callable[..., Tree]) -> Callable[..., Tree]:
    """For a loop inside `one_kernel`. Newer XLA fuses it only if its body is one kernel too."""
    return _requested(function) if _XLA_DECLINES else function


def _requested(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*arguments: Any) -> Any:
        results = jax.jit(function)(*arguments)
        return set_xla_metadata(results, xla_cpu_small_call="true", inlineable="false")

    return call


def _requested_if_safe(function: Callable[..., Any], in_place: bool) -> Callable[..., Any]:
    def call(*arguments: Any) -> Any:
        # The jit makes the trace one equation, so that evaluating it again costs nothing.
        traced, shapes = jax.make_jaxpr(jax.jit(function), return_shape=True)(*arguments)
        inputs = [*traced.consts, *jax.tree.leaves(arguments)]

        def evaluate(inputs: list[Any]) -> list[Any]:
            count = len(traced.consts)
            return jaxpr_as_fun(ClosedJaxpr(traced.jaxpr, inputs[:count]))(*inputs[count:])

        inline = all(_fits_inline(equation, in_place) for equation in equations(traced.jaxpr))
        results = _using_every_input(evaluate, inputs, in_place) if inline else evaluate(inputs)
        return jax.tree.unflatten(jax.tree.structure(shapes), results)

    return call


def _using_every_input(
    evaluate: Callable[[list[Any]], list[Any]], inputs: list[Any], in_place: bool
) -> list[Any]:
    # An argument that XLA's optimiser finds unused is fatal too. So constants stay inside, and
    # each result depends on each argument, by a test that is never true.
    passed = {i: x for i, x in enumerate(inputs) if isinstance(x, jax.core.Tracer) and x.size}

    def kernel(passed: dict[int, Any]) -> list[Any]:
        inside = (x if np.size(x) else np.zeros(x.shape, x.dtype) for x in inputs)
        results = evaluate([passed.get(index, x) for index, x in enumerate(inside)])
        if in_place:  # a test that read the arguments would have them copied
            never = jnp.sin(results[0][:_LARGEST_INLINE_ARRAY].sum()) == 2
            return [results[0], *(_touched(result, never) for result in results[1:])]
        never = jnp.sin(sum(x[(0,) * x.ndim].astype(float) for x in passed.values())) == 2
        return [jnp.where(never, jnp.zeros_like(result), result) for result in results]

    return _requested(kernel)(passed)


def _touched(array: Any, never: Any) -> Any:
    corner = array[(slice(1),) * array.ndim]
    same = jnp.where(never, jnp.zeros_like(corner), corner)
    return jax.lax.dynamic_update_slice(array, same, (0,) * array.ndim)


def _fits_inline(equation: Any, in_place: bool) -> bool:
    name = equation.primitive.name
    if name.startswith("scatter"):  # at one index, it becomes the update of a slice
        return in_place and equation.invars[1].aval.ndim == 1
    largest = max((math.prod(operand.aval.shape) for operand in equation.invars), default=0)
    too_large = name.startswith(("reduce_", "arg", "cum")) and largest > _LARGEST_INLINE_ARRAY
    return name in _INLINE_PRIMITIVES and not too_large
