"""Replaying recorded behaviour through an agent."""

import logging
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd

from aifgym.agents import Model
from aifgym.agents.catalogue import MODELS, ModelLike, find_model
from aifgym.agents.check import check_on_data
from aifgym.agents.engine.audit import audit
from aifgym.agents.engine.playback import play_back
from aifgym.episodes import Episodes
from aifgym.errors import AifgymError, listing, option
from aifgym.files import PathLike, write_table
from aifgym.fitting.data.columns import with_agent_columns
from aifgym.fitting.data.frames import flat_columns, in_subjects_order, step_columns, with_carried
from aifgym.fitting.data.sources import DataSource, as_episodes
from aifgym.fitting.estimates import Fits, Fitted, data_digests, reading_of, subject_values
from aifgym.fitting.replay_columns import belief_columns
from aifgym.fitting.results import Fit
from aifgym.users_code import code_read_once

MAX_FRAME_COLUMNS_A_BELIEF = 256
_ROUNDING = 1e-3  # of a log-likelihood, after a spreadsheet has shortened the parameters
logger = logging.getLogger("aifgym")


class Replay:
    """Recorded behaviour as an agent would have seen it.

    Attributes:
        values: the parameters, with a row for each run or a row for each step.
        log_probs: the log-probability of each step's action, or 0 where it is not scored.
    """

    def __init__(self, model: Model, data: Episodes, values: np.ndarray) -> None:
        self.model, self.data, self.values = model, data, values
        self._runtime = model.runtime(data.task)
        self._runtime.require_likelihood(values)
        audit(self._runtime, data, values)
        self.log_probs = play_back(self._runtime, data, values)["log_probs"]

    @property
    def log_likelihood(self) -> np.ndarray:
        """One value a run."""
        return self.data.sum_by_run(self.log_probs)

    @cached_property
    def beliefs(self) -> dict[str, np.ndarray]:
        """What the agent believed at each choice; prediction errors are those of its outcome."""
        self._runtime.require_unchanged()
        names = tuple(self._runtime.blank_beliefs)
        return play_back(self._runtime, self.data, self.values, names)["beliefs"]

    def to_frame(self) -> pd.DataFrame:
        """Return a row a step, in each subject's own order.

        It has each action's probability, the beliefs, and the chosen arm's value and prediction
        error as single columns. Very large beliefs are only in `beliefs`.
        """
        self._runtime.require_unchanged()
        data, blanks = self.data, self._runtime.blank_beliefs
        names = tuple(name for name, x in blanks.items() if x.size <= MAX_FRAME_COLUMNS_A_BELIEF)
        found = play_back(self._runtime, data, self.values, names, probabilities=True)
        discrete = isinstance(data.task.action_space, gym.spaces.Discrete)
        labels = data.arm_labels if discrete else None
        columns = step_columns(data) | {"reward": data.steps.rewards, "scored": data.steps.scored}
        columns |= {"log_likelihood": self.log_probs}
        if "probabilities" in found:
            columns |= flat_columns({"p": found["probabilities"]}, labels)
        reported = belief_columns(data, self._runtime.agent, found["beliefs"])
        columns |= {f"belief_{n}" if n in columns else n: x for n, x in reported.items()}
        return in_subjects_order(data, with_carried(data, columns))

    def to_csv(self, path: PathLike) -> None:
        """Write the table of `to_frame`."""
        write_table(self.to_frame(), path)


@code_read_once()
def replay(
    agent: ModelLike | None,
    data: DataSource,
    /,
    fits: Fits | None = None,
    *,
    bounds: Mapping[str, tuple[float, float]] | None = None,
    world: gym.Env | str | None = None,
    **settings: object,
) -> Replay:
    """Feed recorded actions and observations to an agent, and score each action.

    Args:
        agent: the model. With `fits` it may be None, for the one with the lowest summed BIC.
        fits: each subject's parameters: a Fit, its table, or its file. A file of data is then read
            as it was for the fit.
        bounds: (low, high) for parameters, as for `fit`, to allow values beyond the usual ones.
        world: the environment, or its id, if `data` is a table of its steps.
        settings: options, and parameters, each as one value or one a run. The rest have their
            defaults.
    """
    if bounds and agent is not None:
        agent = find_model(agent).changed(bounds=bounds)
    if fits is not None:
        fitted = checked_values(fits, read_as_fitted(data, fits, world), agent, settings)
        return Replay(
            fitted.model, fitted.data, fitted.step_values if fitted.slopes else fitted.values
        )
    model, parameters = find_model(agent).split(settings)
    episodes = with_agent_columns(read_as_fitted(data, None, world), [model])
    aligned = {name: _by_subject(value, episodes) for name, value in parameters.items()}
    values = model.values(episodes.task, aligned, len(episodes.subjects))
    check_on_data(model, episodes)
    return Replay(model, episodes, values)


def read_as_fitted(
    data: DataSource, fits: Fits | None, world: gym.Env | str | None = None
) -> Episodes:
    """Return the data as Episodes, reading a table with the options that any fit was given.

    `world` is used only by a table that holds the steps of one.
    """
    is_read = isinstance(data, Episodes) or (
        isinstance(data, str | Path) and Path(data).suffix.lower() == ".npz"
    )
    return as_episodes(data, world=world, **({} if is_read or fits is None else reading_of(fits)))


def checked_values(
    fits: Fits,
    data: Episodes,
    wanted: ModelLike | None,
    settings: Mapping[str, object] | None = None,
) -> Fitted:
    """Return each subject's parameters, having checked that they belong with these data."""
    fitted = subject_values(fits, data, wanted, settings)
    check_on_data(fitted.model, fitted.data)
    may_be_edited = _is_the_users(fitted.model, fitted.data)
    is_unchanged = isinstance(fits, Fit) and data is fits.data and not may_be_edited
    if not (settings or is_unchanged) and np.isfinite(fitted.log_likelihood).any():
        _compare_likelihoods(fitted, may_be_edited)
    return fitted


def _is_the_users(model: Model, data: Episodes) -> bool:
    """Whether the user wrote its code, its ties or an option, such as a generative model."""
    has_users_code = model.runtime(data.task).code is not None
    return has_users_code or model.name not in MODELS or bool(model.options)


def _compare_likelihoods(fitted: Fitted, may_be_edited: bool) -> None:
    """On the fit's own data, another likelihood means another agent, reading or values."""
    same_data = ~(np.abs(fitted.n_choices - fitted.data.choice_counts) > 0)
    if fitted.digests is not None:
        same_data &= fitted.digests == data_digests(fitted.data)
    if not same_data.any():
        return
    replayed = Replay(fitted.model, fitted.data, fitted.step_values).log_likelihood
    tolerance = _ROUNDING * np.abs(fitted.log_likelihood).clip(100)
    if not (differing := same_data & (np.abs(replayed - fitted.log_likelihood) > tolerance)).any():
        return
    subjects = listing(np.array(fitted.data.subjects)[differing], 3)
    problem = f"For subjects {subjects}, the log-likelihood is not the one in the table of fits."
    waiver = "delete the table's log_likelihood column."
    if fitted.reading is None and (fitted.digests is None or "reading" in fitted.data.metadata):
        raise AifgymError(
            f"{problem} Use the fit's model, and read the data as it did, such as with "
            f"{option('carry_over', True)}. If the difference is meant, {waiver}"
        )
    if may_be_edited:
        raise AifgymError(
            f"{problem} {fitted.model.name} or its columns have changed since the fit, so fit it "
            f"again. If you mean to use these values all the same, {waiver}"
        )
    # A built-in agent is as it was, so the user has set other values, as to simulate a lesion.
    logger.warning(f"{problem} Its values, or the design, have been changed since the fit.")


def _by_subject(value: object, data: Episodes) -> object:
    """A Series that is indexed by the subjects goes by that index, and not by position."""
    if isinstance(value, pd.Series) and not isinstance(value.index, pd.RangeIndex):
        named = value.rename(index=str)
        return named[list(data.subjects)] if set(named.index) >= set(data.subjects) else value
    return value
