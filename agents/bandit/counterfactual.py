"""Q-learning with counterfactuals, after github.com/tlesch/Counterfactual-RL."""

from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array

from aifgym.agents.agent import Values
from aifgym.agents.bandit.base import Trial
from aifgym.agents.bandit.delta_rule import INVERSE_TEMPERATURE, LEARNING_RATE, DeltaRule
from aifgym.agents.bandit.wins import describe_one_sided, is_one_sided, outcome_range
from aifgym.agents.models import Model
from aifgym.agents.parameter import Parameter
from aifgym.episodes import Episodes
from aifgym.errors import AifgymError, option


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
        """Return alpha G B D for each arm."""
        chosen_won = (trial.chosen & trial.wins).any()
        return (
            p.alpha
            * jnp.where(trial.chosen, 1.0, p.gamma)
            * jnp.where(trial.wins, 1.0, p.beta)
            * jnp.where(~trial.chosen & chosen_won, p.delta, 1.0)
        )

    def check_data(self, episodes: Episodes, free: Sequence[str] = ()) -> None:
        """Raise if beta or delta is free, and the outcomes are all wins or all losses."""
        needing_both = [name for name in ("beta", "delta") if name in free]
        low, high = outcome_range(episodes) if needing_both else (np.inf, -np.inf)
        if low <= high and is_one_sided(low, high):
            raise AifgymError(
                f"{needing_both[0]} tells wins (above 0) from losses, and "
                f"{describe_one_sided(low, high)} in these data. Use models without beta and "
                f"delta, as in {option('models', 'm1,m2a')}, or recode the outcomes so that the "
                "better is above 0 and the worse is not."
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
