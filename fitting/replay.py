"""Replaying recorded behaviour through an agent."""

import logging
from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np
import pandas as pd

from aifgym.agents import Model
from aifgym.agents.catalogue import ModelLike, find_model
from aifgym.agents.check import check_on_data
from aifgym.agents.engine.playback import play_back
from aifgym.episodes import Episodes
from aifgym.files import PathLike, write_table
from aifgym.fitting.data.frames import flat_columns, in_subjects_order, step_columns, with_carried
from aifgym.fitting.data.sources import read_data
from aifgym.fitting.estimates import Fitted, subject_values

MAX_FRAME_COLUMNS_A_BELIEF = 256
_ROUNDING = 1e-3  # of a log-likelihood, after a spreadsheet has shortened the parameters
logger = logging.getLogger("aifgym")


class Replay:
    """`log_probs` has an entry a step, which is 0 where it is not scored."""

    def __init__(self, model: Model, data: Episodes, values: np.ndarray) -> None:
        self.model, self.data, self.values = model, data, values
        self._runtime = model.runtime(data.task)
        self._runtime.require_likelihood(values)
        self.log_probs = play_back(self._runtime, data, values)["log_probs"]

    @property
    def log_likelihood(self) -> np.ndarray:
        """One value a run."""
        return self.data.sum_by_run(self.log_probs)

    @cached_property
    def beliefs(self) -> dict[str, np.ndarray]:
        """What the agent believed at each choice; prediction errors are those of its outcome."""
        names = tuple(self._runtime.blank_beliefs)
        return play_back(self._runtime, self.data, self.values, names)["beliefs"]

    def to_frame(self) -> pd.DataFrame:
        """A row a step, in each subject's own order. Very large beliefs are only in `beliefs`."""
        data, blanks = self.data, self._runtime.blank_beliefs
        names = tuple(name for name, x in blanks.items() if x.size <= MAX_FRAME_COLUMNS_A_BELIEF)
        found = play_back(self._runtime, data, self.values, names, probabilities=True)
        discrete = isinstance(data.task.action_space, gym.spaces.Discrete)
        labels = data.arm_labels if discrete else None
        columns = step_columns(data) | {"reward": data.steps.rewards, "scored": data.steps.scored}
        columns |= {"log_likelihood": self.log_probs}
        if "probabilities" in found:
            columns |= flat_columns({"p": found["probabilities"]}, labels)
        beliefs = flat_columns(found["beliefs"], labels if data.task.shows_arms else None)
        columns |= {f"belief_{n}" if n in columns else n: x for n, x in beliefs.items()}
        return in_subjects_order(data, with_carried(data, columns))

    def to_csv(self, path: PathLike) -> None:
        write_table(self.to_frame(), path)


def replay(agent: ModelLike | None, data: Any, /, fits: Any = None, **settings: Any) -> Replay:
    """Feed recorded actions and observations to an agent, and score each action.

    Keywords set options and parameters, each to one value or one a run; the rest have their
    defaults. Or `fits` gives each subject's parameters: a Fit, its table, or its file.
    """
    data = read_data(data)
    if fits is not None:
        return replay_fitted(subject_values(fits, data, agent, settings))
    model, parameters = find_model(agent).split(settings)
    aligned = {name: _by_subject(value, data) for name, value in parameters.items()}
    values = model.values(data.task, aligned, len(data.subjects))
    check_on_data(model, data)
    return Replay(model, data, values)


def replay_fitted(fitted: Fitted) -> Replay:
    """Warn if the likelihoods are not the fit's own. That is only right for other data."""
    check_on_data(fitted.model, fitted.data)
    replayed = Replay(fitted.model, fitted.data, fitted.values)
    gaps = np.abs(replayed.log_likelihood - fitted.log_likelihood)
    if differing := (gaps > _ROUNDING * np.abs(fitted.log_likelihood).clip(100)).sum():
        logger.warning(
            f"For {differing} of {len(gaps)} subjects the log-likelihood is not the fit's. Unless "
            "these are other data, use the same model, and read them as the fit did, as with "
            "--carry-over."
        )
    return replayed


def _by_subject(value: Any, data: Episodes) -> Any:
    """A Series that is indexed by the subjects goes by that index, and not by position."""
    if isinstance(value, pd.Series) and not isinstance(value.index, pd.RangeIndex):
        named = value.rename(index=str)
        return named[list(data.subjects)] if set(named.index) >= set(data.subjects) else value
    return value
