"""Agents that know outcomes only as wins and losses, and the outcomes that they cannot learn from.

With outcomes of -1 and 0, or of 1 and 2, such an agent would see no difference between arms.
"""

from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np

from aifgym.agents.agent import State, Step, Values
from aifgym.agents.bandit.base import BanditAgent, Trial
from aifgym.envs.outcomes import is_bandit, shown_outcomes
from aifgym.episodes import Episodes
from aifgym.errors import AifgymError, as_typed, number, option
from aifgym.spaces import Numbers, Observation
from aifgym.task import Task

# With a few kinds of outcome, an episode with two kinds on one side of the line is a condition of
# the design, such as a loss context. With many kinds, it is often chance.
_FEW_KINDS = 6
_MOST_BLIND_EPISODES = {"few kinds": 0.1, "many kinds": 0.5}
_REWARDS_TO_JUDGE = 40


class WinCounter(BanditAgent):
    """A bandit agent that tells only wins from losses. A win is an outcome above `win_above`."""

    def __init__(self, task: Task, win_above: float = 0.0) -> None:
        super().__init__(task)
        self.win_above = number("win_above", win_above)
        if is_bandit(task):
            box = task.observation_space["outcomes"]
            low, high = task.facts.get("outcome_range", (box.low.min(), box.high.max()))
            self._refuse_one_sided(low, high, "in this world")

    def watch(self, state: State | None = None, step: Step | None = None) -> State:
        """Return the entries of the state that keep watch on a world that gives only rewards.

        Such a world does not say what it pays, so the agent stops once its rewards prove to be all
        wins or all losses. Call this with no arguments in `start`, and with both in `update`.
        """
        if is_bandit(self.task):
            return {}
        if state is None or step is None:
            return {"_rewards_seen": 0, "_reward_range": jnp.array([jnp.inf, -jnp.inf])}
        low = jnp.minimum(state["_reward_range"][0], step.reward)
        high = jnp.maximum(state["_reward_range"][1], step.reward)
        seen = state["_rewards_seen"] + 1
        is_blind = (seen >= _REWARDS_TO_JUDGE) & is_one_sided(low, high, self.win_above)
        reward_range = jnp.where(is_blind, jnp.nan, jnp.stack([low, high]))
        return {"_rewards_seen": seen, "_reward_range": reward_range}

    def why_invalid(
        self, p: Values, state: State | None, observation: Observation, action: Numbers
    ) -> str:
        """Say that the rewards are all wins or all losses, if `watch` may have found that."""
        if is_bandit(self.task):
            return super().why_invalid(p, state, observation, action)
        return (
            f"It tells only wins (above {self.win_above:g}) from losses, and the rewards differ "
            "on one side of that line. Set its option win_above to a value between them."
        )

    def trial(self, step: Step) -> Trial:
        """Return the trial with outcomes counted from `win_above`, so that wins are above 0."""
        trial = super().trial(step)
        return trial._replace(outcomes=trial.outcomes - trial.shown * self.win_above)

    def check_data(self, episodes: Episodes, free: Sequence[str] = ()) -> None:
        """Raise if the outcomes never cross from loss to win, throughout or in part."""
        outcomes, episode = shown_outcomes(episodes)
        if not len(outcomes):
            return
        self._refuse_one_sided(outcomes.min(), outcomes.max(), "in these data")
        if len(outcomes) >= _REWARDS_TO_JUDGE and outcomes.min() == outcomes.max():
            raise AifgymError(
                f"{type(self).__name__} learns from wins and losses, but every outcome in these "
                f"data is {outcomes[0]:g}. Name the column that holds the outcomes, as with "
                f"{option('columns', {'reward': 'NAME'})}."
            )
        starts = np.flatnonzero(np.diff(episode, prepend=-1))
        lows, highs = np.minimum.reduceat(outcomes, starts), np.maximum.reduceat(outcomes, starts)
        blind = is_one_sided(lows, highs, self.win_above)
        kinds = "few kinds" if len(np.unique(outcomes)) <= _FEW_KINDS else "many kinds"
        if blind.sum() > _MOST_BLIND_EPISODES[kinds] * (lows < highs).sum():
            first = blind.argmax()
            subject = episodes.subjects[episodes.runs[episode[starts[first]]]]
            raise AifgymError(
                f"{type(self).__name__} tells only wins (above {self.win_above:g}) from losses, "
                f"so it would learn nothing in {blind.sum()} of {len(episodes)} episodes, such as "
                f"one of subject {subject} with outcomes from {lows[first]:g} to {highs[first]:g}. "
                "Give it a reward column that is 1 for the better outcome and 0 for the worse, "
                "or use an agent that learns the outcomes' values, such as m1 or kalman."
            )

    def _refuse_one_sided(self, low: float, high: float, where: str) -> None:
        if is_one_sided(low, high, self.win_above):
            middle = f"{(low + high) / 2:.3g}"
            setting = as_typed(
                f"aifgym.model(..., win_above={middle})", f"--set win_above={middle}"
            )
            raise AifgymError(
                f"{type(self).__name__} tells only wins (above {self.win_above:g}) from losses, "
                f"and {describe_one_sided(low, high, self.win_above)} {where}. Say where wins "
                f"begin, as in {setting}, or use an agent that learns the "
                "outcomes' values, such as m1 or kalman."
            )


def is_one_sided(low: Numbers, high: Numbers, win_above: float = 0.0) -> Numbers:
    """Return whether outcomes from `low` to `high` differ, yet are all wins or all losses."""
    return (low < high) & ((low > win_above) | (high <= win_above))


def describe_one_sided(low: float, high: float, win_above: float = 0.0) -> str:
    """Return a clause that says which of the two the outcomes all are."""
    which = "every" if low > win_above else "no"
    return f"{which} outcome from {low:g} to {high:g} is a win"


def outcome_range(episodes: Episodes) -> tuple[float, float]:
    """Return the least and the greatest outcome that is shown, or (inf, -inf) if none is."""
    outcomes = shown_outcomes(episodes)[0]
    return outcomes.min(initial=np.inf), outcomes.max(initial=-np.inf)
