"""What every simulation of a table of choices shares: what is shown, and the agents' columns."""

from collections.abc import Sequence
from dataclasses import replace

import gymnasium as gym
import numpy as np

from aifgym.agents import Model
from aifgym.episodes import Episodes
from aifgym.spaces import Numbers
from aifgym.task import Task

ANY_NUMBER = gym.spaces.Box(-np.inf, np.inf, (), np.float64)


def shown_after(recorded: Numbers, was_chosen: Numbers, chosen: Numbers) -> Numbers:
    """Return which arms are shown when `chosen` is taken, where the subject took `was_chosen`.

    The two arms trade places. So full feedback stays full, partial feedback follows the choice,
    and a trial without feedback has none. Each argument is a mask with a last axis of arms.
    """
    own, other = ((recorded & arm).any(-1, keepdims=True) for arm in (was_chosen, chosen))
    return (recorded & ~was_chosen & ~chosen) | (chosen & own) | (was_chosen & other)


def declared_by(models: Sequence[Model], kind: str) -> list[str]:
    """Return the names that any of the models' agents has as its "inputs", or its "feedback"."""
    return list(dict.fromkeys(name for model in models for name in getattr(model.agent, kind)))


def repeats_the_reward(data: Episodes, name: str) -> bool:
    """Return whether a feedback is the reward under another name."""
    recorded = data.steps.observations[name][data.observation_rows + 1]
    return np.array_equal(recorded, data.steps.rewards)


def with_space(
    data: Episodes, name: str, space: gym.Space, labels: Sequence[str] | None = None
) -> Episodes:
    """Return the data with one key of the observation ready to hold the values of `space`."""
    task, recorded = data.task, data.steps.observations[name]
    facts = task.facts | (
        {"labels": task.facts.get("labels", {}) | {name: labels}} if labels else {}
    )
    spaces = gym.spaces.Dict({**task.observation_space.spaces, name: space})
    dtype = float if np.dtype(space.dtype).kind == "f" else int
    observations = data.steps.observations | {name: recorded.astype(dtype)}
    widened = data.with_steps(observations=observations)
    return replace(widened, task=Task(spaces, task.action_space, facts))
