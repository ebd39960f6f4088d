"""A teaching agent with a point belief, after github.com/jkoba0512/active_inference_simple_sim."""

import jax
import jax.numpy as jnp
from jax import Array

from aifgym.agents.agent import State, Values
from aifgym.agents.parameter import Parameter
from aifgym.agents.point_mass.base import ObservingAgent, held, sense, squared


class DeterministicAgent(ObservingAgent):
    """Gradient steps on F = 1/2 [2 |o - mu|^2 + |g - mu|^2 + 0.1 |u - 0.5 (g - mu)|^2]."""

    parameters = {
        "action_gain": Parameter(0.5, 0.0, 5.0, log=True),
        "sensory_precision": held(2.0),
        "prior_precision": held(1.0),
        "action_precision": held(0.1),
        "belief_rate": held(0.2, high=10.0),
        "action_rate": held(0.2, high=100.0),
    }

    def terms(self, p: Values, mean: Array, force: Array, observation: Array) -> State:
        """Return the free energy F, and its accuracy and complexity terms."""
        position, _, target = sense(observation)
        accuracy = p.sensory_precision * squared(position - mean) / 2
        complexity = p.prior_precision * squared(target - mean) / 2
        action = p.action_precision * squared(force - p.action_gain * (target - mean)) / 2
        return {"accuracy": accuracy, "complexity": complexity, "F": accuracy + complexity + action}

    def before_observing(self, p: Values) -> State:
        """Return a belief and a force of 0."""
        return {"mean": jnp.zeros(self.dimensions), "force": jnp.zeros(self.dimensions)}

    def on_observation(self, p: Values, state: State, observation: Array) -> State:
        """Take one gradient step on the belief, and then one on the force."""

        def F(mean: Array, force: Array) -> Array:
            return self.terms(p, mean, force, observation)["F"]

        mean, force = state["mean"], state["force"]
        mean -= p.belief_rate * jax.grad(F, 0)(mean, force)
        force -= p.action_rate * jax.grad(F, 1)(mean, force)
        return {"mean": mean, "force": force} | self.terms(p, mean, force, observation)
