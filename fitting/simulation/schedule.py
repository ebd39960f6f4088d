"""Simulating a table of choices from what it holds itself: every arm's outcome, or a schedule."""

from collections.abc import Iterator, Sequence
from types import ModuleType
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
import pandas as pd

from aifgym.agents import Model, Step
from aifgym.agents.engine.playback import Choosing, place_of, play_back
from aifgym.envs.outcomes import trial_outcomes
from aifgym.episodes import Episodes
from aifgym.errors import AifgymError, as_typed, listing
from aifgym.fitting.data.columns import column_values, has_column, trial_starts
from aifgym.fitting.data.layouts.bandit import arm_values
from aifgym.fitting.simulation.trials import (
    ANY_NUMBER,
    declared_by,
    repeats_the_reward,
    shown_after,
    with_space,
)
from aifgym.spaces import Numbers

SCHEDULE_COLUMNS = ("probability", "better_outcome", "worse_outcome", "mean", "sd", "spread")
"""Each is one column, or a column an arm with a suffix, as in probability_1."""


class _Wins(NamedTuple):
    """Each arm's chance of its better outcome, and the two outcomes, as (steps, arms)."""

    chances: np.ndarray
    better: np.ndarray
    worse: np.ndarray

    def draw(self, rows: np.ndarray, random: np.random.Generator) -> np.ndarray:
        chances = self.chances[rows]
        drawn = np.where(
            random.random(chances.shape) < chances, self.better[rows], self.worse[rows]
        )
        return np.where(np.isnan(chances), np.nan, drawn)


class _Gaussians(NamedTuple):
    """Each arm's mean and standard deviation, as (steps, arms)."""

    means: np.ndarray
    sds: np.ndarray

    def draw(self, rows: np.ndarray, random: np.random.Generator) -> np.ndarray:
        means = self.means[rows]
        return means + self.sds[rows] * random.standard_normal(means.shape)


class RewardSchedule:
    """Each arm's outcome on each trial: the recorded one, or else drawn as the columns say.

    Attributes:
        design: the data, with room in their observations for whatever is drawn.
        rewritten: the feedback, which follows the simulated choices.
    """

    def __init__(self, data: Episodes, models: Sequence[Model]) -> None:
        if not trial_starts(data).all():
            raise AifgymError(
                "These trials have several steps, so a choice decides what comes next. "
                f"{_ask_for_a_world('TwoStep-v0')}."
            )
        outcomes, shown = trial_outcomes(data)
        self._recorded = np.where(shown, outcomes, np.nan)
        self._hidden: _Wins | _Gaussians | None = None
        if (unseen := _may_be_shown(data, shown) & ~shown).any():
            self._hidden = _win_schedule(data, self._recorded) or _gaussian_schedule(data)
            _refuse_blanks(data, unseen & np.isnan(self._hidden).any(axis=0), "the schedule")
        self._feedback = {name: _feedback(data, name) for name in declared_by(models, "feedback")}
        for name, table in self._feedback.items():
            if not (self._has_whole_outcomes() if table is None else _is_whole(table)):
                data = with_space(data, name, ANY_NUMBER)
        self.design, self.rewritten = data, list(self._feedback)

    def play(
        self, model: Model, copies: Episodes, values: np.ndarray, random: np.random.Generator
    ) -> Episodes:
        """Let the model choose in `copies`, which is the design repeated some number of times."""
        uniforms = random.random((len(copies.steps.scored), 1))
        own_rows = np.arange(len(uniforms)) % len(self._recorded)
        hidden = {"outcomes": self._drawn(own_rows, random)}
        shows_none = np.isnan(self._recorded[own_rows]).all(1, keepdims=True)
        rewards = np.where(shows_none, copies.steps.rewards[:, None], hidden["outcomes"])
        for name, table in self._feedback.items():
            hidden[name] = rewards if table is None else table[own_rows]
        choosing = Choosing(_consequence, hidden, uniforms)
        found = play_back(model.runtime(copies.task), copies, values, choosing=choosing)

        steps, after = copies.steps, copies.observation_rows + 1
        recorded = {name: steps.observations[name][after] for name in ("shown", *hidden)}
        step = Step(steps.actions, recorded, steps.rewards, steps.terminated, steps.truncated)
        step = _consequence(step, found["actions"], hidden, np)
        observations = {name: array.copy() for name, array in steps.observations.items()}
        for name, array in step.observation.items():
            observations[name][after] = array
        played = {"actions": step.action, "rewards": step.reward, "log_probs": found["log_probs"]}
        return copies.with_steps(**played, observations=observations)

    def _drawn(self, rows: np.ndarray, random: np.random.Generator) -> np.ndarray:
        recorded = self._recorded[rows]
        drawn = recorded if self._hidden is None else self._hidden.draw(rows, random)
        return np.nan_to_num(np.where(np.isnan(drawn), recorded, drawn))

    def _has_whole_outcomes(self) -> bool:
        if isinstance(self._hidden, _Wins):
            return all(map(_is_whole, (self._recorded, self._hidden.better, self._hidden.worse)))
        return self._hidden is None and _is_whole(self._recorded)


def _consequence(
    recorded: Step, action: Numbers, hidden: dict[str, Numbers], xp: ModuleType = jnp
) -> Step:
    """The recorded step, had `action` been taken. It serves one step in JAX, and all in NumPy."""
    arms = xp.arange(hidden["outcomes"].shape[-1])
    was_chosen, chosen = arms == recorded.action[..., None], arms == action[..., None]
    made, was_shown = chosen.any(-1), recorded.observation["shown"] > 0
    shown = shown_after(was_shown, was_chosen, chosen)
    outcomes = xp.where(shown, hidden["outcomes"], 0.0)
    seen = {"outcomes": outcomes, "shown": shown.astype(recorded.observation["shown"].dtype)}
    for name in hidden.keys() - {"outcomes"}:
        own = xp.where(chosen, hidden[name], 0.0).sum(-1)
        seen[name] = xp.where(made, own, recorded.observation[name])
    reward = xp.where((chosen & shown).any(-1), (chosen * outcomes).sum(-1), recorded.reward)
    return recorded._replace(action=action, observation=recorded.observation | seen, reward=reward)


def _may_be_shown(data: Episodes, shown: np.ndarray) -> np.ndarray:
    """The arms whose outcomes a simulated subject could be shown, on each trial."""
    return shown | ((data.steps.scored & shown.any(axis=1))[:, None] & data.steps.offered)


def _by_arm(data: Episodes, *names: str) -> np.ndarray | None:
    """(steps, arms), from a column an arm or one for all, under the first name that is there."""
    for name in names:
        if (values := arm_values(data, name)) is not None:
            return values
        if has_column(data, name) and (column := column_values(data, name)).dtype != object:
            return column[:, None].repeat(data.task.action_space.n, axis=1)
    return None


def _win_schedule(data: Episodes, recorded: np.ndarray) -> _Wins | None:
    if (chances := arm_values(data, "probability")) is None:
        return None
    if (outside := (chances < 0) | (chances > 1)).any():
        step, arm = np.argwhere(outside)[0]
        raise AifgymError(
            f"A probability is {chances[step, arm]:g} {place_of(data, step)}. "
            "Give probabilities from 0 to 1, not percentages."
        )
    better, worse = _by_arm(data, "better_outcome"), _by_arm(data, "worse_outcome")
    if better is None or worse is None:
        seen_better, seen_worse = _two_outcomes(data, recorded)
        better = seen_better if better is None else better
        worse = seen_worse if worse is None else worse
    return _Wins(chances, better, worse)


def _two_outcomes(data: Episodes, recorded: np.ndarray) -> np.ndarray:
    """Each cell's better and worse outcome, as (2, steps, arms).

    They are the data's two outcomes, or the two that go with each value of some column, as a
    go/no-go task pays 10 or 1 in one valence and -1 or -10 in the other.
    """
    kinds = np.unique(recorded[~np.isnan(recorded)])
    if set(kinds) <= {0, 1} or len(kinds) == 2:
        pair = kinds[::-1] if len(kinds) == 2 else np.array([1.0, 0.0])
        return np.broadcast_to(pair[:, None, None], (2, *recorded.shape))
    found = [
        pairs for groups in _groupings(data) if (pairs := _pairs(recorded, groups)) is not None
    ]
    if not found or any(not np.array_equal(pairs, found[0], equal_nan=True) for pairs in found):
        raise AifgymError(
            f"The outcomes are {listing((f'{kind:g}' for kind in kinds), 6)}, so it is not clear "
            "which two the probabilities choose between. Add the columns better_outcome and "
            "worse_outcome, or a column of each for every arm, as in better_outcome_1."
        )
    return found[0]


def _groupings(data: Episodes) -> Iterator[np.ndarray]:
    """Ways to number the (steps, arms) cells: by arm, by subject, by episode, or by a column."""
    yield np.arange(data.task.action_space.n)
    yield data.run_of_step[:, None]
    yield data.episode_of_step[:, None]
    for column in data.steps.columns.values():
        yield pd.factorize(column, use_na_sentinel=False)[0][:, None]


def _pairs(recorded: np.ndarray, groups: np.ndarray) -> np.ndarray | None:
    """Each cell's better and worse outcome, if every group has exactly two."""
    groups = np.broadcast_to(groups, recorded.shape)
    by_group = pd.Series(recorded.ravel()).groupby(groups.ravel())
    if not by_group.nunique().isin([0, 2]).all():
        return None
    return np.array([by_group.max().to_numpy()[groups], by_group.min().to_numpy()[groups]])


def _gaussian_schedule(data: Episodes) -> _Gaussians:
    if (means := arm_values(data, "mean")) is None:
        raise AifgymError(
            "These data do not say what the unchosen arms would have paid. Add the hidden schedule "
            "as the columns probability_1, probability_2 and so on, or as mean_1, mean_2 and so "
            f"on with sd. {_ask_for_a_world('CounterfactualBandit-v0')}, if you have no schedule."
        )
    if (sds := _by_arm(data, "sd", "spread")) is None or (sds < 0).any():
        raise AifgymError(
            "The arms' means need standard deviations of 0 or more. Add a column sd, or one for "
            "each arm, as in sd_1."
        )
    return _Gaussians(means, sds)


def _feedback(data: Episodes, name: str) -> np.ndarray | None:
    """What a feedback would have been for each arm, or None if it is just the reward."""
    if (table := arm_values(data, name)) is not None:
        free = np.broadcast_to(data.steps.scored[:, None], table.shape)
        blank = free & data.steps.offered & np.isnan(table)
        _refuse_blanks(data, blank, f"{name}_1, {name}_2 or the like")
        recorded = data.steps.observations[name][data.observation_rows + 1]
        return np.where(np.isnan(table), recorded[:, None], table)
    if not repeats_the_reward(data, name):
        raise AifgymError(
            f"The agent's feedback {name} may depend on the choice, and the data have it only for "
            f"the choices that were made. {_ask_for_a_world('my_world.py:World')} that shows it, "
            f"or add what it would have been for each arm, as {name}_1, {name}_2 and so on."
        )
    return None


def _refuse_blanks(data: Episodes, blank: np.ndarray, what: str) -> None:
    if blank.any():
        step, arm = np.argwhere(blank)[0]
        raise AifgymError(
            f"There is a blank in {what} for arm {data.arm_labels[arm]} {place_of(data, step)}, "
            "where that arm could be chosen. Fill it in."
        )


def _is_whole(values: np.ndarray) -> bool:
    return np.array_equal(values, values.round(), equal_nan=True)


def _ask_for_a_world(example: str) -> str:
    in_python = "world=env" if ".py:" in example else f"world={example!r}"
    return f"Give a world to draw from ({as_typed(in_python, f'--world {example}')})"
