"""Predictive checks: does a fitted model behave as the people did?"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from aifgym.episodes import MISSED, Episodes
from aifgym.fitting.results import Fit
from aifgym.fitting.simulation import simulate
from aifgym.fitting.summary import trial_outcomes


class PredictiveCheck(NamedTuple):
    """Each table has the real value, and the mean and the 90% range over simulated datasets."""

    model: str
    learning_curve: pd.DataFrame  # mean reward by trial of the episode
    stay_rates: pd.DataFrame | None  # for bandits


def predictive_check(
    fit: Fit, model: Any = None, repeats: int = 20, world: Any = None, seed: int = 0
) -> PredictiveCheck:
    """Simulate the whole group `repeats` times from `model`, by default the best by this fit."""
    name = model or fit.comparison()["model"].iloc[0]
    simulated = simulate(fit, repeats=repeats, model=name, world=world, seed=seed)
    repeat = simulated.run_of_step // len(fit.data.subjects)

    def beside(statistic: Any) -> pd.DataFrame:
        real = statistic(fit.data, np.zeros(fit.data.lengths.sum(), int))[0].rename("real")
        draws = statistic(simulated, repeat)
        spread = {
            "simulated": draws.mean(axis=1),
            "low": draws.quantile(0.05, axis=1),
            "high": draws.quantile(0.95, axis=1),
        }
        return pd.concat([real, pd.DataFrame(spread)], axis=1).sort_index().reset_index()

    stay_rates = beside(_stay_rates) if fit.data.task.shows_arms else None
    return PredictiveCheck(simulated.metadata["agent"], beside(_mean_rewards), stay_rates)


def _mean_rewards(data: Episodes, repeat: np.ndarray) -> pd.DataFrame:
    steps = pd.DataFrame(
        {"trial": data.step_in_episode + 1, "repeat": repeat, "reward": data.steps.rewards}
    )
    return steps[data.steps.scored].groupby(["trial", "repeat"])["reward"].mean().unstack()


def _stay_rates(data: Episodes, repeat: np.ndarray) -> pd.DataFrame:
    """How often a choice is repeated next, by its outcome and by what the other arms showed.

    The forgone outcome is a win if at least half of the unchosen arms that were shown won.
    """
    steps, (outcomes, shown) = data.steps, trial_outcomes(data)
    chosen = steps.actions[:, None] == np.arange(outcomes.shape[1])
    others, others_won = (shown & ~chosen).sum(1), (shown & ~chosen & (outcomes > 0)).sum(1)
    forgone = np.where(others == 0, 0, np.where(2 * others_won >= others, 1, 2))
    trials = pd.DataFrame(
        {
            "obtained": pd.Categorical.from_codes(
                (steps.rewards <= 0).astype(int), ["win", "loss"]
            ),
            "forgone": pd.Categorical.from_codes(forgone, ["not shown", "win", "loss"]),
            "repeat": repeat,
            "stay": steps.actions == np.roll(steps.actions, -1),
        }
    )
    # Only where the same episode goes on with a free choice, in which staying is possible.
    counts = (
        (steps.actions != MISSED)
        & (shown & chosen).any(1)
        & np.roll(steps.scored & (data.step_in_episode > 0), -1)
    )
    if steps.available is not None:
        counts &= (chosen & np.roll(steps.available, -1, axis=0)).any(1)
    return (
        trials[counts]
        .groupby(["obtained", "forgone", "repeat"], observed=True)["stay"]
        .mean()
        .unstack()
    )
