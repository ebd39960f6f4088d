"""Sorting a bandit's outcomes into wins and losses, for its statistics."""

import numpy as np
import pandas as pd

from aifgym.agents.bandit.wins import is_one_sided
from aifgym.envs.outcomes import trial_outcomes
from aifgym.episodes import Episodes, starts_of


def win_or_loss(won: np.ndarray) -> pd.Categorical:
    """Return the label of each outcome."""
    return pd.Categorical.from_codes(1 - won, ["win", "loss"])


def win_line(real: Episodes) -> np.ndarray:
    """Return, for each episode, the outcome above which it counts as a win.

    That is 0, or the middle of an episode's outcomes where they differ on one side of 0.
    """
    outcomes, shown = trial_outcomes(real)
    starts = starts_of(real.lengths)
    lows = np.minimum.reduceat(np.where(shown, outcomes, np.inf).min(1), starts)
    highs = np.maximum.reduceat(np.where(shown, outcomes, -np.inf).max(1), starts)
    if is_one_sided(lows.min(), highs.max()):
        # An episode with one outcome throughout is judged by the range of all of them.
        lows, highs = (
            np.where(lows < highs, *pair) for pair in ((lows, lows.min()), (highs, highs.max()))
        )
    one_sided, lines = is_one_sided(lows, highs), np.zeros(len(real))
    lines[one_sided] = (lows[one_sided] + highs[one_sided]) / 2
    return lines
