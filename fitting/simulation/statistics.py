"""Summaries of behaviour, on which a predictive check compares real and simulated subjects."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pandas as pd

from aifgym.agents import Model
from aifgym.agents.bandit.wins import is_one_sided
from aifgym.envs.outcomes import is_bandit, trial_outcomes
from aifgym.episodes import MISSED, Episodes, index_within, starts_of
from aifgym.errors import AifgymError
from aifgym.fitting.data.columns import column_values, has_column, trial_starts

Statistic = Callable[[Episodes], pd.Series]

PARTS = 5
"""Choice rates are counted in this many equal parts of an episode."""
_MOST_ARMS, _MOST_CONDITIONS = 12, 6  # whose choice rates can be told apart in a figure


def statistics_for(real: Episodes, model: Model) -> dict[str, Statistic]:
    """Return the summaries that suit these data, by name. Each takes data of the same design."""
    statistics: dict[str, Statistic] = {"learning_curve": mean_rewards}
    if is_two_step(real):
        statistics["stay_rates"] = partial(_mean_stay_probabilities, line=_win_line(real))
    elif is_bandit(real.task):
        if trial_starts(real).all() and real.steps.observations["shown"].any():
            line, stimuli = _win_line(real), _stimuli(real, model)
            statistics["stay_rates"] = partial(_stay_rates, line=line, stimuli=stimuli)
        if real.task.action_space.n <= _MOST_ARMS:
            statistics["choice_rates"] = partial(_choice_rates, inputs=_conditions(real, model))
    return statistics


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


def is_two_step(data: Episodes) -> bool:
    """Return whether trials are two choices between two actions, with one of two states between."""
    if not is_bandit(data.task) or data.task.action_space.n != 2:
        return False
    starts = trial_starts(data)
    if np.diff(np.flatnonzero(starts), append=len(starts)).max() != 2:
        return False
    if "state" not in data.steps.observations and not has_column(data, "state"):
        return False
    return len(pd.unique(_states(data)[~starts & (data.steps.actions != MISSED)])) <= 2


def _states(data: Episodes) -> np.ndarray:
    if "state" in data.steps.observations:
        return data.steps.observations["state"][data.observation_rows]
    return column_values(data, "state")


def stay_probabilities(data: Episodes) -> pd.DataFrame:
    """Return how often each subject of a two-step task repeats the first choice on the next trial.

    There is a row a subject, and a column for each outcome (win or loss) and transition (common or
    rare). The common transitions are those that the subject met more often.
    """
    if not is_two_step(data):
        raise AifgymError("Stay probabilities need a two-step task, with a state at each step.")
    return _stay_probabilities(data, _win_line(data))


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
        "obtained": _win_or_loss(steps.rewards[first + 1] > line[data.episode_of_step[first]]),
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


def _stay_rates(data: Episodes, line: np.ndarray, stimuli: Sequence[str]) -> pd.Series:
    """How often a choice is repeated when its stimulus next comes, by its outcome and the others'.

    The forgone outcome is a win if at least half of the unchosen arms that were shown won.
    """
    following, line = _next_alike(data, stimuli), line[data.episode_of_step]
    steps, (outcomes, shown) = data.steps, trial_outcomes(data)
    chosen = steps.actions[:, None] == np.arange(outcomes.shape[1])
    others = shown & ~chosen
    half_won = 2 * (others & (outcomes > line[:, None])).sum(1) >= others.sum(1)
    forgone = np.where(others.any(1), np.where(half_won, 1, 2), 0)
    trials = {
        "obtained": _win_or_loss(steps.rewards > line),
        "forgone": pd.Categorical.from_codes(forgone, ["not shown", "win", "loss"]),
        "stay": steps.actions == steps.actions[following],
    }
    # Only where the same episode goes on with a free choice, in which staying is possible.
    counts = (shown & chosen).any(1) & (following >= 0) & steps.scored[following]
    if steps.available is not None:
        counts &= (chosen & steps.available[following]).any(1)
    kinds = pd.DataFrame(trials)[counts].groupby(["obtained", "forgone"], observed=True)
    return kinds["stay"].mean()


def _stimuli(real: Episodes, model: Model) -> list[str]:
    """The model's inputs that name a stimulus: labels or whole numbers, which mostly come again."""
    inputs: list[str] = []
    for name in model.agent.inputs:
        values = real.steps.observations[name]
        is_a_name = values.ndim == 1 and values.dtype.kind != "f"
        if is_a_name and (_next_alike(real, [*inputs, name]) >= 0).mean() >= 0.5:
            inputs.append(name)
    return inputs


def _next_alike(data: Episodes, inputs: Sequence[str]) -> np.ndarray:
    """For each step, the next one of its episode with the same inputs, or -1 if there is none."""
    keys = [data.steps.observations[name][data.observation_rows] for name in inputs]
    episode = data.episode_of_step
    by_kind = pd.Series(np.arange(len(episode))).groupby([episode, *keys])
    return by_kind.shift(-1, fill_value=-1).to_numpy()


def _win_or_loss(won: np.ndarray) -> pd.Categorical:
    return pd.Categorical.from_codes(1 - won, ["win", "loss"])


def _win_line(real: Episodes) -> np.ndarray:
    """For each episode, the outcome above which it counts as a win.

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


def _conditions(real: Episodes, model: Model) -> list[str]:
    """The model's inputs that have few enough levels to split the choices by."""
    inputs: list[str] = []
    count = 1
    for name in model.agent.inputs:
        levels = len(np.unique(real.steps.observations[name][real.observation_rows]))
        is_one_number = real.steps.observations[name].ndim == 1
        if is_one_number and levels > 1 and count * levels <= _MOST_CONDITIONS:
            inputs, count = [*inputs, name], count * levels
    return inputs


def _choice_rates(data: Episodes, inputs: Sequence[str]) -> pd.Series:
    """Each arm's share of the free choices, in each condition and each part of an episode."""
    steps, groups = data.steps, {}
    for name in inputs:
        values = steps.observations[name][data.observation_rows]
        labels = data.task.facts.get("labels", {})
        groups[name] = np.array(labels[name])[values] if name in labels else values
    groups["part"] = 1 + PARTS * data.step_in_episode // data.lengths.repeat(data.lengths)
    arms = pd.Index(data.arm_labels, name="choice")
    chosen = steps.actions[:, None] - data.task.action_space.start == np.arange(len(arms))
    shares = pd.DataFrame(chosen, pd.MultiIndex.from_frame(pd.DataFrame(groups)), arms)
    return shares[steps.scored].groupby(list(groups)).mean().stack()
