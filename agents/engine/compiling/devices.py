"""Compiling with JAX, in float64 and without touching its global settings."""

import threading
from collections.abc import Callable
from functools import cache
from typing import Any

import jax
import numpy as np
from jaxlib import xla_client

_CPU_OPTIONS = {
    "xla_cpu_prefer_vector_width": 512,  # narrower processors use their widest
    "xla_backend_optimization_level": 2,  # level 3 compiles longer, for code that is no faster
    # We spread whole calls over the cores. Spreading each operation too only adds waiting.
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
}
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
    options = _CPU_OPTIONS if device is cpu() else {}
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
