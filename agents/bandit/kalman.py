"""A Kalman filter for each arm, with a bonus for uncertainty."""

from typing import Any

import jax.numpy as jnp

from aifgym.agents.agent import State, Step, Values
from aifgym.agents.bandit.base import BanditAgent
from aifgym.agents.bandit.delta_rule import INVERSE_TEMPERATURE
from aifgym.agents.distributions import Softmax
from aifgym.agents.parameter import Parameter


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
    }

    def start(self, p: Values, observation: Any) -> State:
        zeros = jnp.zeros(self.arms)
        return {"q": zeros, "variance": zeros + p.prior_variance, "prediction_error": zeros}

    def policy(self, p: Values, state: State) -> Softmax:
        return Softmax(p.tau * state["q"] + p.bonus * jnp.sqrt(state["variance"]))

    def update(self, p: Values, state: State, step: Step) -> State:
        trial = self.trial(step)
        errors = jnp.where(trial.shown, trial.outcomes - state["q"], 0.0)
        gain = trial.shown * state["variance"] / (state["variance"] + 1)
        return {
            "q": state["q"] + gain * errors,
            "variance": (1 - gain) * state["variance"] + p.drift,
            "prediction_error": errors,
        }
