"""How agents' functions are compiled. Whatever leans on the insides of JAX or XLA is here.

Those shortcuts only save time. They are taken on the versions of JAX that we have tested, and
otherwise, or when AIFGYM_PLAIN_JAX=1, the same names stand for JAX's public interface.
The search for faults reads traces on every version, and imports nothing private to do so.
"""

from collections.abc import Callable
from typing import TypeVar

import jax

from aifgym.agents.engine.compiling.devices import PLAIN_JAX, compiled, cpu, gpu, put, to_numpy
from aifgym.agents.engine.compiling.threads import cores, in_threads, one_at_a_time
from aifgym.agents.engine.compiling.traces import (
    digest_of,
    factorises,
    numbers_computed,
    zeros_of,
)

Result = TypeVar("Result")

if PLAIN_JAX:

    def one_kernel(
        function: Callable[..., Result], in_place: bool = False
    ) -> Callable[..., Result]:
        """Return the function as it is."""
        return function

    def over_lanes(function: Callable[..., Result]) -> Callable[..., Result]:
        """Return the function mapped over the first axis of its arguments."""
        return jax.vmap(function)

    def loop_body(function: Callable[..., Result]) -> Callable[..., Result]:
        """Return the function as it is."""
        return function

else:
    from aifgym.agents.engine.compiling.fusion import loop_body, one_kernel
    from aifgym.agents.engine.compiling.lanes import over_lanes

__all__ = [
    "PLAIN_JAX",
    "compiled",
    "cores",
    "cpu",
    "digest_of",
    "factorises",
    "gpu",
    "in_threads",
    "loop_body",
    "numbers_computed",
    "one_at_a_time",
    "one_kernel",
    "over_lanes",
    "put",
    "to_numpy",
    "zeros_of",
]
