"""Compiling with JAX, in float64 and without touching its global settings."""

import os
import threading
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, TypeVar

import jax
import numpy as np
from jax.sharding import Sharding

TESTED_JAX = ("0.10.0", "0.10.1", "0.10.2", "0.11.2", "0.12.2")
"""The versions on which tests/agents/test_plain_jax.py has passed."""
PLAIN_JAX = os.environ.get("AIFGYM_PLAIN_JAX") == "1" or jax.__version__ not in TESTED_JAX
"""Whether only JAX's public, stable interface is used."""

Tree = TypeVar("Tree")

_CPU_OPTIONS = {
    "xla_cpu_prefer_vector_width": 512,  # narrower processors use their widest
    "xla_backend_optimization_level": 2,  # level 3 compiles longer, for code that is no faster
    # We spread whole calls over the cores. Spreading each operation too only adds waiting.
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
}
_MAKING_CLIENT = threading.Lock()


def cpu() -> Sharding:
    """Return the CPU device on which everything but a large fit runs."""
    with _MAKING_CLIENT:  # threads that ask at once must get the same device
        return _cpu()


@cache
def _cpu() -> Sharding:
    if PLAIN_JAX:
        return on_device(jax.devices("cpu")[0])
    # JAX's own client hands all but the smallest computations to another thread, which costs
    # 25 us a call, and only a global flag stops it.
    from jaxlib import xla_client

    client: Any = xla_client.make_cpu_client(asynchronous=False)
    return on_device(client.devices()[0])


@cache
def gpu() -> Sharding | None:
    """Return JAX's first GPU, or None if it has none."""
    return on_device(jax.devices()[0]) if jax.default_backend() == "gpu" else None


def on_device(device: jax.Device) -> Sharding:
    """Return the placement of whole arrays on one device."""
    mesh = jax.sharding.Mesh(np.array([device]), ("device",))
    return jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec())


def compiled(
    function: Callable[..., Tree], device: Sharding | None = None, in_place: Sequence[int] = ()
) -> Callable[..., Tree]:
    """Compile a function of arrays, for the CPU unless told otherwise.

    The arguments at the positions `in_place` are used up: their memory becomes the results'.
    """
    device = device or cpu()
    jitted = jax.jit(
        function,
        in_shardings=device,
        out_shardings=device,
        donate_argnums=tuple(in_place),
        compiler_options=_CPU_OPTIONS if device is cpu() and not PLAIN_JAX else None,
    )

    def call(*arguments: object) -> Tree:
        with jax.enable_x64(True):
            return jitted(*arguments)

    return call


def put(arrays: Tree, device: Sharding) -> Tree:
    """Return a tree of arrays on a device, in their own precision."""
    with jax.enable_x64(True):
        return jax.device_put(arrays, device)


def to_numpy(arrays: Tree) -> Tree:
    """Return a tree of JAX arrays as NumPy's."""
    return jax.tree.map(np.asarray, arrays)
