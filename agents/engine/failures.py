"""Noticing that a running agent cannot go on, and telling its user why."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from aifgym.agents.agent import Agent, State
from aifgym.agents.distributions import Distribution
from aifgym.agents.engine.runtime import Runtime
from aifgym.errors import AifgymError
from aifgym.spaces import Numbers, Observation

DIVERGED = 1e100
LARGE_ARRAY = 512
"""A state's array with more entries is not copied or scanned at each step of a loop."""


class DivergenceError(AifgymError):
    """An agent's numbers failed. `values` has a row of parameters for each run known to fail."""

    values = np.zeros((0, 0))


def is_sound(state: State, policy: Distribution | None = None, thorough: bool = True) -> Array:
    """Return whether nothing is NaN or has diverged. Only a `thorough` check is O(state)."""
    sound = jnp.array(True) if policy is None else policy.is_valid()
    for array in state.values():
        if array.dtype.kind == "f" and (thorough or array.size <= LARGE_ARRAY):
            limit = min(DIVERGED, float(jnp.finfo(array.dtype).max))
            sound &= ((jnp.abs(array) < limit) | jnp.isinf(array)).all()
    return sound


def divergence(
    runtime: Runtime,
    where: str,
    values: Numbers,
    state: State | None,
    observation: Observation,
    action: Numbers,
) -> DivergenceError:
    """Return the error for an unsound state, with the agent's own explanation."""
    why = runtime.why_invalid(values, state, observation, action)
    problem = f"{runtime.name} cannot go on"
    if why == Agent.why_invalid(runtime.agent, runtime.named(values), None, observation, action):
        problem = f"The beliefs of {runtime.name} diverged or are undefined"
    given = ", ".join(f"{name}={x:.4g}" for name, x in zip(runtime.names, values, strict=True))
    error = DivergenceError(f"{problem} {where}. {why}" + (given and f" It had {given}."))
    error.values = np.array([values])
    return error


def misreading(runtime: Runtime, where: str) -> AifgymError:
    """Return the error for a transition that the agent `misreads`."""
    why = runtime.agent.why_misread()
    return AifgymError(f"{runtime.name} cannot follow what happened {where}. {why}")
