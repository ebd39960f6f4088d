"""Q-learning with counterfactuals, after github.com/tlesch/Counterfactual-RL."""

import jax.numpy as jnp
from jax import Array

from aifgym.agents.agent import Values
from aifgym.agents.bandit.base import Trial
from aifgym.agents.bandit.delta_rule import INVERSE_TEMPERATURE, LEARNING_RATE, DeltaRule
from aifgym.agents.models import Model
from aifgym.agents.parameter import Parameter


class CounterfactualLearner(DeltaRule):
    """Q-learning whose rate is alpha G B D.

    G = gamma for an unchosen arm; B = beta for an outcome that is not a win; D = delta for an
    unchosen arm when the chosen one won. Each is 1 otherwise.
    """

    parameters = {
        "alpha": LEARNING_RATE,
        "tau": INVERSE_TEMPERATURE.within(0.0, 21.4876),
        "gamma": Parameter(1.0, 0.0, 1.0, log=True, resolution=0.05),
        "beta": Parameter(1.0, 0.0, 1.0, log=True, resolution=0.05),
        "delta": Parameter(1.0, 0.0, 1.0),
    }

    def learning_rates(self, p: Values, trial: Trial, errors: Array) -> Array:
        chosen_won = (trial.chosen & trial.wins).any()
        return (
            p.alpha
            * jnp.where(trial.chosen, 1.0, p.gamma)
            * jnp.where(trial.wins, 1.0, p.beta)
            * jnp.where(~trial.chosen & chosen_won, p.delta, 1.0)
        )


_FIXED_AT_ONE = {
    "m1": ("gamma", "beta", "delta"),
    "m2a": ("beta", "delta"),
    "m2b": ("gamma", "delta"),
    "m2c": ("gamma", "beta"),
    "m3a": ("delta",),
    "m3b": ("beta",),
    "m3c": ("gamma",),
    "m4": (),
}
MODELS = {
    name: Model(name, CounterfactualLearner, fixed=dict.fromkeys(fixed, 1.0))
    for name, fixed in _FIXED_AT_ONE.items()
}
