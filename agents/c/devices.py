"""Compiling with JAX, in float64 and without touching its global settings."""

import hashlib
import math
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.xla_metadata import set_xla_metadata
from jax.extend.core import ClosedJaxpr, Literal, jaxpr_as_fun, jaxprs_in_params
from jaxlib import xla_client

# What XLA can emit inside one CPU kernel. Matrix products, sorts and scatters need its runtime.
_INLINE_PRIMITIVES = frozenset(
    """
    abs add add_any and argmax argmin broadcast_in_dim ceil clamp concatenate cond
    convert_element_type copy cos cumsum custom_jvp_call div dynamic_slice dynamic_update_slice
    eq erf erf_inv erfc exp exp2 expm1 floor gather ge gt integer_pow iota is_finite jit le
    le_to lgamma log log1p logistic lt lt_to max min mul ne neg not or pad pjit platform_index
    pow reduce_and reduce_max reduce_min reduce_or reduce_prod reduce_sum rem reshape reshard
    rev round rsqrt scan select_n sign sin slice split sqrt square squeeze stack stop_gradient
    sub tanh transpose unstack while xor
    """.split()  # noqa: SIM905
)
_LARGEST_INLINE_ARRAY = 4000
_MAKING_CLIENT = threading.Lock()


def cpu() -> jax.sharding.Sharding:
    """A CPU device that computes on the calling thread.

    JAX's own hands all but the smallest computations to another thread, which costs 25 us a
    call, and only a global flag stops it.
    """
    with _MAKING_CLIENT:  # threads that ask at once must get the same device
        return _synchronous_cpu()


@cache
def _synchronous_cpu() -> jax.sharding.Sharding:
    client: Any = xla_client.make_cpu_client(asynchronous=False)
    return on_device(client.devices()[0])


@cache
def gpu() -> jax.sharding.Sharding | None:
    return on_device(jax.devices()[0]) if jax.default_backend() == "gpu" else None


def on_device(device: Any) -> jax.sharding.Sharding:
    mesh = jax.sharding.Mesh(np.array([device]), ("device",))
    return jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec())


def compiled(function: Callable[..., Any], device: Any = None) -> Callable[..., Any]:
    """Compile a function of arrays, for the CPU unless told otherwise."""
    device = device or cpu()
    options = {"xla_cpu_prefer_vector_width": 512}  # narrower processors use their widest
    jitted = jax.jit(function, in_shardings=device, out_shardings=device, compiler_options=options)

    def call(*arguments: Any) -> Any:
        with jax.enable_x64(True):
            return jitted(*arguments)

    return call


def put(arrays: Any, device: Any) -> Any:
    with jax.enable_x64(True):
        return jax.device_put(arrays, device)


def to_numpy(arrays: Any) -> Any:
    return jax.tree.map(np.asarray, arrays)


def one_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Ask XLA to emit a loop over small arrays as one CPU kernel, where it can.

    By default each operation in a loop is dispatched separately, which takes longer than the
    arithmetic of a small agent. The results are the same either way.
    """

    def call(*arguments: Any) -> Any:
        traced, shapes = jax.make_jaxpr(function, return_shape=True)(*arguments)
        inputs = [*traced.consts, *jax.tree.leaves(arguments)]

        def evaluate(inputs: list[Any]) -> list[Any]:
            count = len(traced.consts)
            return jaxpr_as_fun(ClosedJaxpr(traced.jaxpr, inputs[:count]))(*inputs[count:])

        inline = all(map(_fits_inline, _equations(traced.jaxpr)))
        results = _as_one_call(evaluate, inputs) if inline else evaluate(inputs)
        return jax.tree.unflatten(jax.tree.structure(shapes), results)

    return call


def _as_one_call(evaluate: Callable[[list[Any]], list[Any]], inputs: list[Any]) -> list[Any]:
    # XLA aborts the process if such a call has an argument that its optimiser finds unused. So
    # constants stay inside, and each result depends on each argument, by a test that is never true.
    passed = {i: x for i, x in enumerate(inputs) if isinstance(x, jax.core.Tracer) and x.size}

    def kernel(passed: dict[int, Any]) -> list[Any]:
        inside = (x if np.size(x) else np.zeros(x.shape, x.dtype) for x in inputs)
        results = evaluate([passed.get(index, x) for index, x in enumerate(inside)])
        never = jnp.sin(sum(x[(0,) * x.ndim].astype(float) for x in passed.values())) == 2
        return [jnp.where(never, jnp.zeros_like(result), result) for result in results]

    return set_xla_metadata(jax.jit(kernel)(passed), xla_cpu_small_call="true", inlineable="false")


def digest_of(function: Callable[..., Any], *arguments: Any) -> str:
    """A digest of what a function computes, with the arrays that it closes over."""
    with jax.enable_x64(True):
        traced = jax.jit(function).trace(*arguments)
        digest = hashlib.sha256(traced.lower().as_text().encode())
    # Newer versions of JAX keep large constants out of that text.
    operands = (operand for each in _equations(traced.jaxpr.jaxpr) for operand in each.invars)
    for constant in (*traced.jaxpr.consts, *(x.val for x in operands if isinstance(x, Literal))):
        digest.update(np.asarray(constant).tobytes())
    return digest.hexdigest()


def _equations(jaxpr: Any) -> Iterator[Any]:
    for equation in jaxpr.eqns:
        yield equation
        for inner in jaxprs_in_params(equation.params):
            yield from _equations(inner)


def _fits_inline(equation: Any) -> bool:
    name = equation.primitive.name
    if name.startswith(("reduce_", "arg", "cum")):
        return name in _INLINE_PRIMITIVES and all(
            math.prod(operand.aval.shape) <= _LARGEST_INLINE_ARRAY for operand in equation.invars
        )
    return name in _INLINE_PRIMITIVES


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_threads(function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
    """Map over the cores, in order. Compiled code releases the GIL."""
    items = list(items)
    if len(items) == 1:
        yield function(items[0])
        return
    pool = ThreadPoolExecutor(cores())
    try:
        yield from pool.map(function, items)
    finally:
        pool.shutdown(cancel_futures=True)
