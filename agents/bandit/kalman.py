"""A Kalman filter for each arm, with a bonus for uncertainty."""

import jax.numpy as jnp

from aifgym.agents.agent import State, Step, Values
from aifgym.agents.bandit.base import BanditAgent
from aifgym.agents.bandit.delta_rule import INITIAL_VALUE, INVERSE_TEMPERATURE
from aifgym.agents.distributions import Softmax
from aifgym.agents.parameter import Parameter
from aifgym.spaces import Observation


class KalmanLearner(BanditAgent):
    """A Kalman-filter learner that chooses by softmax(tau Q + bonus sqrt(V)).

    For a shown arm, K = V / (V + 1), Q += K (O - Q) and V *= 1 - K; then every V += drift.
    Variances are in units of the outcome noise's, so they do not depend on the rewards' scale.
    """

    parameters = {
        "tau": INVERSE_TEMPERATURE,
        "bonus": Parameter(0.0, -20.0, 20.0),
        "drift": Parameter(0.1, 0.0, 100.0, log=True, resolution=0.01),
        "prior_variance": Parameter(10.0, 1e-3, 1e3, log=True, free=False),
        "initial_value": INITIAL_VALUE,
    }

    def start(self, p: Values, observation: Observation) -> State:
        """Return the initial value and the prior variance for every arm."""
        zeros = jnp.zeros(self.arms)
        q, variance = zeros + p.initial_value, zeros + p.prior_variance
        return {"q": q, "variance": variance, "prediction_error": zeros}

    def policy(self, p: Values, state: State) -> Softmax:
        """Return softmax(tau Q + bonus sqrt(V))."""
        return Softmax(p.tau * state["q"] + p.bonus * jnp.sqrt(state["variance"]))

    def update(self, p: Values, state: State, step: Step) -> State:
        """Correct the shown arms by their Kalman gains, and let every arm drift."""
        trial = self.trial(step)
        errors = jnp.where(trial.shown, trial.outcomes - state["q"], 0.0)
        gain = trial.shown * state["variance"] / (state["variance"] + 1)
        return {
            "q": state["q"] + gain * errors,
            "variance": (1 - gain) * state["variance"] + p.drift,
            "prediction_error": errors,
        }
