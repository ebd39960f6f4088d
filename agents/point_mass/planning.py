"""The expected cost and the expected information gain of following a policy over a horizon."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from aifgym.agents.point_mass.friction_filter import Belief, parts
from aifgym.agents.point_mass.regulator import feedback
from aifgym.envs.physics import Physics


class Planner(NamedTuple):
    """A policy is the regulator's feedback plus a steady `probe` force."""

    physics: Physics
    cost_to_go: Array
    gain: Array
    target: Array
    observation_sigma: Array
    horizon: int

    def force(self, position: Array, velocity: Array, probe: Array) -> Array:
        """Return the policy's force in this state."""
        force = feedback(self.physics, self.gain, position, velocity, self.target) + probe
        return jnp.clip(force, -self.physics.max_force, self.physics.max_force)

    def expectations(self, belief: Belief, probe: Array) -> tuple[Array, Array]:
        """Cost and gain, averaged over friction at its mean plus and minus one sigma."""
        position, velocity, friction = parts(belief.mean)
        variance = belief.covariance[-1, -1]
        frictions = jnp.maximum(friction + jnp.sqrt(variance) * jnp.array([-1.0, 1.0]), 0.0)
        cost, sensitivity = jax.vmap(self._follow, (None, None, None, 0))(
            position, velocity, probe, frictions
        )
        # Observations are linear in friction, to first order, so this is their mutual information.
        information_gain = jnp.log1p(variance * sensitivity / self.observation_sigma**2) / 2
        return cost.mean() + self._cost_of_spread(belief), information_gain.mean()

    def _follow(
        self, position: Array, velocity: Array, probe: Array, friction: Array
    ) -> tuple[Array, Array]:
        """The cost to the horizon and beyond, and the sum of (d observation / d friction)^2."""

        def step(_: Array, carried: Any) -> Any:
            state, tangents, cost, sensitivity = carried
            force = self.force(state[0], state[1], probe)
            state, tangents = jax.jvp(
                lambda state, friction: self.physics.move(state[0], state[1], force, friction),
                (state, friction),
                (tangents, jnp.ones_like(friction)),
            )
            cost += self.physics.cost(state[0] - self.target, force)
            return state, tangents, cost, sensitivity + tangents[0] ** 2 + tangents[1] ** 2

        zeros = jnp.zeros_like(position)
        first = (position, velocity), (zeros, zeros), zeros, zeros
        (position, velocity), _, cost, sensitivity = jax.lax.fori_loop(0, self.horizon, step, first)
        last = jnp.stack([position - self.target, velocity])
        beyond = (self.cost_to_go[:, :, None] * last[:, None] * last).sum()
        return cost.sum() + beyond, sensitivity.sum()

    def _cost_of_spread(self, belief: Belief) -> Array:
        """What being unsure of position and velocity adds, under every policy alike."""
        n = len(self.target)
        by_axis = belief.covariance[:-1, :-1].reshape(2, n, 2, n) * jnp.eye(n)[:, None]
        return (self.cost_to_go * by_axis.sum((1, 3))).sum()
