"""Choices among arms that have outcomes."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from aifgym.agents import Model
from aifgym.agents.bandit import counterfactual
from aifgym.envs.outcomes import is_bandit, trial_outcomes
from aifgym.episodes import Episodes
from aifgym.fitting.data.columns import trial_starts
from aifgym.fitting.paradigms.paradigm import Paradigm, Statistic
from aifgym.fitting.paradigms.wins import win_line, win_or_loss

PARTS = 5
"""Choice rates are counted in this many equal parts of an episode."""
_MOST_ARMS, _MOST_CONDITIONS = 12, 6  # whose choice rates can be told apart in a figure


class Bandit(Paradigm):
    """Any task that shows its arms' outcomes, with one choice a trial or several."""

    def suits(self) -> bool:
        """Return whether the observations are a bandit's."""
        return is_bandit(self.real.task)

    def usual_models(self) -> list[str]:
        """Return the counterfactual learners, if each trial is one choice."""
        return list(counterfactual.MODELS) if trial_starts(self.real).all() else []

    def statistics(self, model: Model) -> dict[str, Statistic]:
        """Add the stay rates and the choice rates, where the design allows them."""
        real, statistics = self.real, super().statistics(model)
        if trial_starts(real).all() and real.steps.observations["shown"].any():
            line, stimuli = win_line(real), _stimuli(real, model)
            statistics["stay_rates"] = partial(_stay_rates, line=line, stimuli=stimuli)
        if real.task.action_space.n <= _MOST_ARMS:
            statistics["choice_rates"] = partial(_choice_rates, inputs=_conditions(real, model))
        return statistics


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
        "obtained": win_or_loss(steps.rewards > line),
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
