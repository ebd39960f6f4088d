"""The form in which a bandit shows outcomes, which worlds, tables and agents all share.

An observation has each arm's `outcomes` on the last trial, and which of them were `shown`.
"""

import math

import numpy as np
from gymnasium import spaces

from aifgym.episodes import Episodes
from aifgym.errors import whole_number
from aifgym.task import Facts, Task

MAX_ARMS = 1000


def is_bandit(task: Task) -> bool:
    """Return whether observations are a bandit's: each arm's `outcomes`, and which were `shown`."""
    space = task.observation_space
    return isinstance(space, spaces.Dict) and {"outcomes", "shown"} <= set(space.spaces)


def bandit_spaces(arms: int, low: float, high: float) -> tuple[spaces.Dict, spaces.Discrete]:
    """Return a bandit's observation and action spaces, for outcomes from `low` to `high`.

    Outcomes that leave [0, 1] are unbounded, so that subjects with different extremes share a
    task, and with it their compiled code.
    """
    whole_number("The number of arms", arms, 2, MAX_ARMS)
    bounds = (0.0, 1.0) if low >= 0 and high <= 1 else (-math.inf, math.inf)
    outcomes = spaces.Box(*bounds, (arms,), np.float64)
    return spaces.Dict(outcomes=outcomes, shown=spaces.MultiBinary(arms)), spaces.Discrete(arms)


def reward_facts(outcomes: np.ndarray) -> Facts:
    """Return the size of a large outcome, outliers aside, which parameters' bounds follow."""
    sizes = np.abs(outcomes[outcomes != 0])
    return {"reward_scale": float(np.quantile(sizes, 0.95, method="higher")) if sizes.size else 1.0}


def trial_outcomes(data: Episodes) -> tuple[np.ndarray, np.ndarray]:
    """Return each step's (steps, arms) outcomes, and which of them were shown."""
    after, observations = data.observation_rows + 1, data.steps.observations
    return observations["outcomes"][after], observations["shown"][after] > 0


def shown_outcomes(data: Episodes) -> tuple[np.ndarray, np.ndarray]:
    """Return every outcome that was shown, and the index of each one's episode.

    Where the observations show none, these are the rewards of the choices.
    """
    if not is_bandit(data.task):
        return data.steps.rewards[~data.missed], data.episode_of_step[~data.missed]
    outcomes, shown = trial_outcomes(data)
    return outcomes[shown], data.episode_of_step.repeat(shown.sum(1))
