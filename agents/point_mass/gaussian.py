"""A teaching agent with a Gaussian belief.

After github.com/jkoba0512/active_inference_simple_sim.
"""

import jax
import jax.numpy as jnp
from jax import Array

from aifgym.agents.agent import State, Values
from aifgym.agents.parameter import Parameter
from aifgym.agents.point_mass.base import ObservingAgent, held, sense, squared


class GaussianAgent(ObservingAgent):
    """Gradient steps on F = accuracy + complexity + 1/2 0.1 |u - 0.5 (g - mu)|^2.

    The belief is N(mu, sigma^2 I) in n dimensions. With S = sigma^2 + sigma_obs^2,

        accuracy   = 1/2 [|o - mu|^2 / S + n ln S]
        complexity = KL(N(mu, sigma^2 I) || N(g, sigma_prior^2 I))
    """

    parameters = {
        "action_gain": Parameter(0.5, 0.0, 5.0, log=True),
        "sigma_initial": held(2.0, low=1e-6),
        "sigma_obs": held(0.1, low=1e-6),
        "sigma_prior": held(5.0, low=1e-6),
        "action_precision": held(0.1),
        "belief_rate": held(0.2, high=10.0),
        "sigma_rate": held(0.01, high=10.0),
        "action_rate": held(0.2, high=100.0),
    }

    def terms(
        self, p: Values, mean: Array, log_sigma: Array, force: Array, observation: Array
    ) -> State:
        """Return F and two of its terms. Both are costs, so "accuracy" is lower when better."""
        position, _, target = sense(observation)
        n, variance = self.dimensions, jnp.exp(2 * log_sigma)
        S = variance + p.sigma_obs**2
        accuracy = (squared(position - mean) / S + n * jnp.log(S)) / 2
        complexity = (
            n * (jnp.log(p.sigma_prior) - log_sigma)
            + (n * variance + squared(mean - target)) / (2 * p.sigma_prior**2)
            - n / 2
        )
        action = p.action_precision * squared(force - p.action_gain * (target - mean)) / 2
        return {"accuracy": accuracy, "complexity": complexity, "F": accuracy + complexity + action}

    def before_observing(self, p: Values) -> State:
        """Return a wide belief around 0, and no force."""
        zeros = jnp.zeros(self.dimensions)
        return {"mean": zeros, "sigma": p.sigma_initial, "force": zeros}

    def on_observation(self, p: Values, state: State, observation: Array) -> State:
        """Take one gradient step on the belief's mean and sigma, and then one on the force."""

        def F(mean: Array, log_sigma: Array, force: Array) -> Array:
            return self.terms(p, mean, log_sigma, force, observation)["F"]

        mean, log_sigma, force = state["mean"], jnp.log(state["sigma"]), state["force"]
        mean_gradient, sigma_gradient = jax.grad(F, (0, 1))(mean, log_sigma, force)
        mean -= p.belief_rate * mean_gradient
        log_sigma = jnp.clip(log_sigma - p.sigma_rate * sigma_gradient, -3.0, 3.0)
        force -= p.action_rate * jax.grad(F, 2)(mean, log_sigma, force)
        terms = self.terms(p, mean, log_sigma, force, observation)
        return {"mean": mean, "sigma": jnp.exp(log_sigma), "force": force} | terms
