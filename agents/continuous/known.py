"""What a user knows already: functions of the world's own values, made into ones of vectors."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

from aifgym.agents.continuous.encoding import ActionCode, ObservationCode
from aifgym.errors import AifgymError
from aifgym.spaces import Numbers, Observation

Preferences = Callable[[Observation], Numbers]
"""From an observation, returns how good it is: a log-preference, or a reward."""
KnownDynamics = Callable[[Observation, Numbers], Observation]
"""From an observation and an action, returns the next observation."""


def preferences_on_rows(
    preferences: Preferences, observations: ObservationCode
) -> Callable[[Array], Array]:
    """Return the function from rows of observations' vectors to their preferences."""

    def of_row(vector: Array) -> Array:
        return jnp.asarray(preferences(observations.decode(vector)), float).reshape(())

    _try("preferences", "from an observation to one number", of_row, observations.size)
    return jax.vmap(of_row)


def dynamics_on_rows(
    dynamics: KnownDynamics, observations: ObservationCode, actions: ActionCode
) -> Callable[[Array, Array], Array]:
    """Return the function from rows of observations' and actions' vectors to the next ones."""

    def of_row(vector: Array, action: Array) -> Array:
        after = dynamics(observations.decode(vector), actions.decode(action))
        return observations.encode(after, from_zero=False)

    purpose = "from an observation and an action to the next observation"
    _try("dynamics", purpose, of_row, observations.size, actions.size)
    return jax.vmap(of_row)


def _try(name: str, purpose: str, function: Callable[..., Array], *sizes: int) -> None:
    try:
        with jax.enable_x64(True):
            jax.eval_shape(function, *(jax.ShapeDtypeStruct((size,), float) for size in sizes))
    # Whatever the user's function raises, the remedy is the same.
    except Exception as error:
        cause = f"{type(error).__name__}: {str(error).partition(chr(10))[0]}"
        raise AifgymError(
            f"{name} must be a function {purpose}, written with jax.numpy in place of numpy and "
            f"math, and with jnp.where in place of if. Calling it gave {cause}"
        ) from error
