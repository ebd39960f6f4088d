"""The delta rule with softmax choice, from which the Q-learning models are built."""

from abc import abstractmethod

import jax.numpy as jnp
from jax import Array

from aifgym.agents.agent import State, Step, Values
from aifgym.agents.bandit.base import BanditAgent, Trial
from aifgym.agents.distributions import Softmax
from aifgym.agents.parameter import Parameter
from aifgym.spaces import Observation

LEARNING_RATE = Parameter(0.3, 0.0, 1.0, log=True)
INVERSE_TEMPERATURE = Parameter(5.0, 0.0, 100.0, log=True, resolution=0.1, reward_power=-1)
# The prior's spread is about one unit of reward.
INITIAL_VALUE = Parameter(0.0, -10.0, 10.0, free=False, prior=(0.0, 0.2), reward_power=1)


class DeltaRule(BanditAgent):
    """Q_i += rate_i (O_i - Q_i) for each arm that is shown, and P = softmax(tau Q).

    Q starts at `initial_value`, which is held at 0 unless it is set or freed.
    """

    @classmethod
    def declared_parameters(cls) -> dict[str, Parameter]:
        """Return the learner's own parameters, and the initial value after them."""
        declared = super().declared_parameters()
        return declared | {"initial_value": declared.get("initial_value", INITIAL_VALUE)}

    @abstractmethod
    def learning_rates(self, p: Values, trial: Trial, errors: Array) -> Array:
        """Return one rate, or a rate for each arm, given each arm's prediction error."""

    def start(self, p: Values, observation: Observation) -> State:
        """Return the initial value for every arm."""
        return {"q": jnp.full(self.arms, p.initial_value), "prediction_error": jnp.zeros(self.arms)}

    def policy(self, p: Values, state: State) -> Softmax:
        """Return softmax(tau Q)."""
        return Softmax(p.tau * state["q"])

    def update(self, p: Values, state: State, step: Step) -> State:
        """Move each shown arm's value toward its outcome."""
        trial = self.trial(step)
        errors = jnp.where(trial.shown, trial.outcomes - state["q"], 0.0)
        q = state["q"] + self.learning_rates(p, trial, errors) * errors
        return state | {"q": q, "prediction_error": errors}


class OneRateLearner(DeltaRule):
    """The delta rule with one learning rate."""

    parameters = {"alpha": LEARNING_RATE, "tau": INVERSE_TEMPERATURE}

    def learning_rates(self, p: Values, trial: Trial, errors: Array) -> Array:
        """Return alpha, for every arm."""
        return p.alpha
