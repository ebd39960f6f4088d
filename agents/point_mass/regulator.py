"""The linear-quadratic regulator of one axis. Its state is (position - target, velocity)."""

import jax
import jax.numpy as jnp
from jax import Array

from aifgym.envs.physics import Physics

_SETTLING_SWEEPS = 1000


def product(left: Array, right: Array) -> Array:
    """A matrix product that XLA fuses with its neighbours, which `@` on tiny matrices is not."""
    return (left[:, :, None] * right[None, :, :]).sum(1)


def riccati_sweep(physics: Physics, cost_to_go: Array, friction: Array) -> tuple[Array, Array]:
    """Look one step further ahead: return the new (2, 2) cost-to-go and the (2,) feedback gain."""
    # The dynamics are linear, so moving the three unit inputs gives their matrix [A B].
    position, velocity, force = jnp.eye(3)
    dynamics = jnp.stack(physics.move(position, velocity, force, friction))
    after_step = cost_to_go + physics.cost(1.0, 0.0) * jnp.diag(jnp.array([1.0, 0.0]))
    quadratic = product(dynamics.T, product(after_step, dynamics))
    gain = quadratic[2, :2] / (quadratic[2, 2] + physics.cost(0.0, 1.0))
    cost_to_go = quadratic[:2, :2] - quadratic[:2, 2:] * gain
    return (cost_to_go + cost_to_go.T) / 2, gain


def settled_regulator(physics: Physics, friction: Array) -> tuple[Array, Array]:
    """Return the cost-to-go and the feedback gain for an endless horizon."""
    return jax.lax.fori_loop(
        0,
        _SETTLING_SWEEPS,
        lambda _, found: riccati_sweep(physics, found[0], friction),
        (jnp.zeros((2, 2)), jnp.zeros(2)),
    )


def feedback(
    physics: Physics, gain: Array, position: Array, velocity: Array, target: Array
) -> Array:
    """The force that holds the spring at the target, plus a correction."""
    return physics.stiffness * target + gain[0] * (target - position) - gain[1] * velocity
