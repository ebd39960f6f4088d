"""A teaching agent that looks one step ahead.

After github.com/jkoba0512/active_inference_simple_sim.
"""

import jax
import jax.numpy as jnp
from jax import Array

from aifgym.agents.agent import State, Values
from aifgym.agents.parameter import Parameter
from aifgym.agents.point_mass.base import ObservingAgent, held, sense, squared


class EfeAgent(ObservingAgent):
    """Perception by gradient steps on F, and action by gradient steps on G.

        F = 1/2 [10 |o - mu|^2 + |o_v - mu_v|^2]
        G = 1/2 [|mu' - g|^2 + 0.1 |mu_v'|^2]

    (mu', mu_v') is one step of the physics from the beliefs, under u and `assumed_friction`.
    """

    parameters = {
        "assumed_friction": Parameter(0.5, 0.0, 50.0, log=True),
        "position_precision": held(10.0),
        "velocity_precision": held(1.0),
        "target_precision": held(1.0),
        "rest_precision": held(0.1),
        "belief_rate": held(0.1, high=10.0),
        "action_rate": held(1.0),
    }

    def F(self, p: Values, mean: Array, velocity: Array, observation: Array) -> Array:
        """Return the free energy of the beliefs, given an observation."""
        seen_position, seen_velocity, _ = sense(observation)
        return (
            p.position_precision * squared(seen_position - mean)
            + p.velocity_precision * squared(seen_velocity - velocity)
        ) / 2

    def G(self, p: Values, mean: Array, velocity: Array, force: Array, target: Array) -> Array:
        """Return the expected free energy one step ahead, under a force."""
        mean, velocity = self.physics.move(mean, velocity, force, p.assumed_friction)
        return (
            p.target_precision * squared(mean - target) + p.rest_precision * squared(velocity)
        ) / 2

    def before_observing(self, p: Values) -> State:
        """Return beliefs and a force of 0."""
        return dict.fromkeys(("mean", "velocity", "force"), jnp.zeros(self.dimensions))

    def on_observation(self, p: Values, state: State, observation: Array) -> State:
        """Take one step down F with the beliefs, and then one down G with the force."""
        mean, velocity, force = state["mean"], state["velocity"], state["force"]
        target = sense(observation)[2]
        mean_gradient, velocity_gradient = jax.grad(self.F, (1, 2))(p, mean, velocity, observation)
        mean -= p.belief_rate * mean_gradient
        velocity -= p.belief_rate * velocity_gradient
        force -= p.action_rate * jax.grad(self.G, 3)(p, mean, velocity, force, target)
        force = self.limited(force)
        return {
            "mean": mean,
            "velocity": velocity,
            "force": force,
            "friction": p.assumed_friction,
            "F": self.F(p, mean, velocity, observation),
            "G": self.G(p, mean, velocity, force, target),
        }
