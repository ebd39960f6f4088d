"""What a paradigm is asked, and the answers that hold for any task."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from aifgym.agents import Model
from aifgym.episodes import Episodes, index_within
from aifgym.fitting.data.columns import trial_starts

Statistic = Callable[[Episodes], pd.Series]
"""A summary of behaviour, on which real and simulated subjects are compared."""


class Paradigm:
    """A kind of task, with the real data that are taken to be of that kind."""

    def __init__(self, real: Episodes) -> None:
        self.real = real

    def suits(self) -> bool:
        """Return whether the data are of this kind."""
        return True

    def usual_models(self) -> list[str]:
        """Return the names of the models that are fitted when none is named."""
        return []

    def observers(self) -> list[Model]:
        """Return models whose columns must be simulated too, because the statistics read them."""
        return []

    def statistics(self, model: Model) -> dict[str, Statistic]:
        """Return the summaries of a predictive check, by name. Each takes data of this design."""
        return {"learning_curve": mean_rewards}


def mean_rewards(data: Episodes) -> pd.Series:
    """Return the mean reward of each trial of an episode, over the trials with a free choice.

    Where each episode is a single trial, they are counted through the run.
    """
    firsts = np.flatnonzero(trial_starts(data))
    episode = data.episode_of_step[firsts]
    counted_in = data.runs if len(firsts) == len(data) else episode
    trials = {
        "trial": index_within(np.bincount(counted_in)) + 1,
        "reward": np.add.reduceat(data.steps.rewards, firsts),
    }
    free = np.logical_or.reduceat(data.steps.scored, firsts)
    return pd.DataFrame(trials)[free].groupby("trial")["reward"].mean()
