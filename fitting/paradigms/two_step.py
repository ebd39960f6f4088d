"""The two-step task of Daw et al. (2011)."""

from functools import partial

import numpy as np
import pandas as pd

from aifgym.agents import Model
from aifgym.agents.catalogue import MODELS
from aifgym.envs.outcomes import is_bandit
from aifgym.episodes import MISSED, Episodes
from aifgym.errors import AifgymError
from aifgym.fitting.data.columns import column_values, has_column, trial_starts
from aifgym.fitting.paradigms.paradigm import Paradigm, Statistic
from aifgym.fitting.paradigms.wins import win_line, win_or_loss


class TwoStep(Paradigm):
    """Each trial is two choices between two actions, with one of two states between."""

    def suits(self) -> bool:
        """Return whether the trials have that form."""
        data = self.real
        if not is_bandit(data.task) or data.task.action_space.n != 2:
            return False
        starts = trial_starts(data)
        if np.diff(np.flatnonzero(starts), append=len(starts)).max() != 2:
            return False
        if "state" not in data.steps.observations and not has_column(data, "state"):
            return False
        return len(pd.unique(_states(data)[~starts & (data.steps.actions != MISSED)])) <= 2

    def usual_models(self) -> list[str]:
        """Return the hybrid of model-based and model-free learning."""
        return ["hybrid"]

    def observers(self) -> list[Model]:
        """Return one that reads the states, as a transition is known only by them."""
        return [] if "state" in self.real.steps.observations else [MODELS["hybrid"]]

    def statistics(self, model: Model) -> dict[str, Statistic]:
        """Add the stay probabilities, by outcome and transition."""
        stays = partial(_mean_stay_probabilities, line=win_line(self.real))
        return super().statistics(model) | {"stay_rates": stays}


def stay_probabilities(data: Episodes) -> pd.DataFrame:
    """Return how often each subject of a two-step task repeats the first choice on the next trial.

    There is a row a subject, and a column for each outcome (win or loss) and transition (common or
    rare). The common transitions are those that the subject met more often.
    """
    if not TwoStep(data).suits():
        raise AifgymError("Stay probabilities need a two-step task, with a state at each step.")
    return _stay_probabilities(data, win_line(data))


def _stay_probabilities(data: Episodes, line: np.ndarray) -> pd.DataFrame:
    steps, starts = data.steps, trial_starts(data)
    made = steps.actions != MISSED
    first = np.flatnonzero(starts[:-1] & ~starts[1:] & made[:-1] & made[1:])
    reached, run = pd.factorize(_states(data)[first + 1])[0], data.run_of_step[first]
    paired = reached == steps.actions[first] - data.task.action_space.start
    usually_paired = np.bincount(run, 2.0 * paired - 1) >= 0
    following = np.minimum(first + 2, len(made) - 1)
    trials = {
        "subject": pd.Categorical.from_codes(run, data.subjects),
        "obtained": win_or_loss(steps.rewards[first + 1] > line[data.episode_of_step[first]]),
        "transition": pd.Categorical.from_codes(
            1 * (paired != usually_paired[run]), ["common", "rare"]
        ),
        "stay": steps.actions[first] == steps.actions[following],
    }
    goes_on = (following == first + 2) & (data.step_in_episode[following] > 0)
    counted = pd.DataFrame(trials)[goes_on & steps.scored[following]]
    by_kind = counted.groupby(["subject", "obtained", "transition"], observed=False)["stay"].mean()
    return by_kind.unstack(["obtained", "transition"])


def _mean_stay_probabilities(data: Episodes, line: np.ndarray) -> pd.Series:
    return _stay_probabilities(data, line).mean()


def _states(data: Episodes) -> np.ndarray:
    if "state" in data.steps.observations:
        return data.steps.observations["state"][data.observation_rows]
    return column_values(data, "state")
