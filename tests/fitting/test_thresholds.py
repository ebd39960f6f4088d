"""A likelihood that jumps along two axes, against a fine grid that is worked out in NumPy."""

import jax.numpy as jnp
import numpy as np
import pandas as pd

import aifgym
from aifgym.agents import BanditAgent, Parameter, Softmax


class Satisficing(BanditAgent):
    parameters = {
        "alpha": Parameter(0.3, 0, 1),
        "tau": Parameter(3, 0, 30),
        "threshold": Parameter(0, -1, 1),
    }

    def start(self, p, observation):
        return {"q": jnp.zeros(2)}

    def policy(self, p, state):
        return Softmax(p.tau * (state["q"] > p.threshold))

    def update(self, p, state, step):
        return {"q": state["q"] + p.alpha * (self.trial(step).outcomes - state["q"])}


def best_on_a_grid(choices, outcomes):
    """Where just one arm passes, the best tau gives it the share of the choices that it got."""
    alphas, thresholds = np.linspace(0, 1, 500)[:, None], np.linspace(-1, 1, 1000)
    q, (decided, agreed) = np.zeros((500, 2)), np.zeros((2, 500, 1000), np.int16)
    for choice, paid in zip(choices, outcomes, strict=True):
        chosen, other = q[:, [choice]] > thresholds, q[:, [1 - choice]] > thresholds
        decided += chosen != other
        agreed += chosen & ~other
        q += alphas * (paid - q)
    share = np.clip(agreed / np.maximum(decided, 1), 0.5, 1 - 1e-12)
    fitted = agreed * np.log(share) + (decided - agreed) * np.log(1 - share)
    return (fitted + (len(choices) - decided) * np.log(0.5)).max()


def test_a_fit_is_as_good_as_the_best_point_of_the_grid():
    random, subjects, trials = np.random.default_rng(0), 8, 200
    outcomes = random.uniform(-1, 1, (subjects, trials, 2))
    last = np.roll(outcomes, 1, axis=1) + np.roll(outcomes, 2, axis=1)
    choices = (last + random.gumbel(size=last.shape)).argmax(-1)
    table = {"subject": np.arange(subjects).repeat(trials), "choice": choices.ravel() + 1}
    table |= {f"outcome_{arm + 1}": outcomes[..., arm].ravel() for arm in range(2)}
    found = aifgym.fit(Satisficing, pd.DataFrame(table)).table["log_likelihood"]
    np.testing.assert_array_less(list(map(best_on_a_grid, choices, outcomes)), found + 1e-3)
