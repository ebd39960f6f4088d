"""The delta rule with softmax choice, from which the Q-learning models are built."""

from abc import abstractmethod
from typing import Any

import jax.numpy as jnp
from jax import Array

from aifgym.agents.agent import State, Step, Values
from aifgym.agents.bandit.base import BanditAgent, Trial
from aifgym.agents.distributions import Softmax
from aifgym.agents.parameter import Parameter

LEARNING_RATE = Parameter(0.3, 0.0, 1.0, log=True)
INVERSE_TEMPERATURE = Parameter(5.0, 0.0, 100.0, log=True, resolution=0.1, reward_power=-1)


class DeltaRule(BanditAgent):
    """Q_i += rate_i (O_i - Q_i) for each arm that is shown, from Q = 0. P = softmax(tau Q)."""

    @abstractmethod
    def learning_rates(self, p: Values, trial: Trial, errors: Array) -> Array: ...

    def start(self, p: Values, observation: Any) -> State:
        return {"q": jnp.zeros(self.arms), "prediction_error": jnp.zeros(self.arms)}

    def policy(self, p: Values, state: State) -> Softmax:
        return Softmax(p.tau * state["q"])

    def update(self, p: Values, state: State, step: Step) -> State:
        trial = self.trial(step)
        errors = jnp.where(trial.shown, trial.outcomes - state["q"], 0.0)
        q = state["q"] + self.learning_rates(p, trial, errors) * errors
        return state | {"q": q, "prediction_error": errors}


class OneRateLearner(DeltaRule):
    """The delta rule with one learning rate."""

    parameters = {"alpha": LEARNING_RATE, "tau": INVERSE_TEMPERATURE}

    def learning_rates(self, p: Values, trial: Trial, errors: Array) -> Array:
        return p.alpha
