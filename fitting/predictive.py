"""Predictive checks: does a fitted model behave as the people did?"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from aifgym.episodes import Episodes
from aifgym.errors import whole_number
from aifgym.fitting.data.summary import trial_outcomes
from aifgym.fitting.estimates import subject_values
from aifgym.fitting.results import Fit
from aifgym.fitting.simulate import datasets
from aifgym.noise import Stream, checked_seed, generator

MAX_REPEATS = 100_000


class PredictiveCheck(NamedTuple):
    """Each table has the real value, and the mean and the 90% range over simulated datasets."""

    model: str
    learning_curve: pd.DataFrame  # mean reward by trial of the episode
    stay_rates: pd.DataFrame | None  # for bandits


def predictive_check(
    fit: Fit, model: Any = None, repeats: int = 20, world: Any = None, seed: int = 0
) -> PredictiveCheck:
    """Simulate the whole group `repeats` times from `model`, by default the best by this fit."""
    wanted = model or fit.comparison()["model"].iloc[0]
    chosen, data, values, _ = subject_values(fit, fit.data, wanted)
    statistics = [_mean_rewards, _stay_rates] if data.task.shows_arms else [_mean_rewards]
    count = whole_number("repeats", repeats, most=MAX_REPEATS)
    seeds = generator(Stream.SIMULATION, checked_seed(seed)).integers(2**62, size=count).tolist()
    # One dataset at a time, so that memory does not grow with the repeats.
    simulated = datasets(chosen, data, values, world, seeds)
    draws = [[statistic(dataset) for statistic in statistics] for dataset in simulated]
    by_statistic = zip(statistics, zip(*draws, strict=True), strict=True)
    curve, *rates = (_beside(statistic(data), own) for statistic, own in by_statistic)
    return PredictiveCheck(chosen.name, curve, rates[0] if rates else None)


def _beside(real: pd.Series, simulated: Sequence[pd.Series]) -> pd.DataFrame:
    draws = pd.concat(simulated, axis=1, sort=True)
    low, high = (draws.quantile(share, axis=1) for share in (0.05, 0.95))
    columns = {"real": real, "simulated": draws.mean(axis=1), "low": low, "high": high}
    return pd.concat(columns, axis=1, sort=True).reset_index()


def _mean_rewards(data: Episodes) -> pd.Series:
    steps = pd.DataFrame({"trial": data.step_in_episode + 1, "reward": data.steps.rewards})
    return steps[data.steps.scored].groupby("trial")["reward"].mean()


def _stay_rates(data: Episodes) -> pd.Series:
    """How often a choice is repeated next, by its outcome and by what the other arms showed.

    The forgone outcome is a win if at least half of the unchosen arms that were shown won.
    """
    steps, (outcomes, shown) = data.steps, trial_outcomes(data)
    chosen = steps.actions[:, None] == np.arange(outcomes.shape[1])
    others, others_won = (shown & ~chosen).sum(1), (shown & ~chosen & (outcomes > 0)).sum(1)
    forgone = np.where(others == 0, 0, np.where(2 * others_won >= others, 1, 2))
    trials = {
        "obtained": pd.Categorical.from_codes((steps.rewards <= 0).astype(int), ["win", "loss"]),
        "forgone": pd.Categorical.from_codes(forgone, ["not shown", "win", "loss"]),
        "stay": steps.actions == np.roll(steps.actions, -1),
    }
    # Only where the same episode goes on with a free choice, in which staying is possible.
    counts = (shown & chosen).any(1) & np.roll(steps.scored & (data.step_in_episode > 0), -1)
    if steps.available is not None:
        counts &= (chosen & np.roll(steps.available, -1, axis=0)).any(1)
    kinds = pd.DataFrame(trials)[counts].groupby(["obtained", "forgone"], observed=True)
    return kinds["stay"].mean()
