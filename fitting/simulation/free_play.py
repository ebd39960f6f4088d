"""Simulating episodes that have no design to keep, and so last as long as the world lets them."""

from dataclasses import replace

import gymnasium as gym
import numpy as np
from gymnasium.wrappers import TimeLimit

from aifgym.agents import Model
from aifgym.envs.single import WorldEnv
from aifgym.episodes import Episodes, index_within, last_steps
from aifgym.errors import AifgymError, whole_number
from aifgym.rollouts.rollout import rollout
from aifgym.task import Task

MAX_SIMULATED_STEPS = 50_000_000


def play_freely(
    model: Model, copies: Episodes, values: np.ndarray, env: gym.Env, seed: int
) -> Episodes:
    """Return as many episodes for each run as `copies` has, played with that run's `values`.

    An episode that was cut off in the data, and did not end by itself, is cut off at the same step.
    """
    learner = np.arange(len(copies)) if copies.restarts else copies.runs
    counts, owner = np.bincount(learner), copies.runs[np.flatnonzero(np.diff(learner, prepend=-1))]
    cut_off = ~copies.steps.terminated[last_steps(copies.lengths)]
    limits = np.where(cut_off, copies.lengths, MAX_SIMULATED_STEPS)
    most_steps = len(counts) * int(counts.max()) * int(copies.lengths.max())
    whole_number("The number of steps to simulate", most_steps, most=MAX_SIMULATED_STEPS)

    limited = TimeLimit(env, int(copies.lengths.max())) if cut_off.all() else env
    loose = _allowing(values, model, Task.of(env))
    swept = dict(zip(model.agent.declared_parameters(), values[owner].T, strict=True))
    played = rollout(
        limited, loose, len(counts), int(counts.max()), seed, steps=True, details=False, **swept
    )
    wanted = learner * counts.max() + index_within(counts)
    lengths = np.minimum(played.lengths[wanted], limits)
    steps = played.first_steps(wanted, lengths)
    steps = replace(steps, truncated=last_steps(lengths) & ~steps.terminated)
    fixed_length = isinstance(env.unwrapped, WorldEnv)
    _refuse_short_world(copies, lengths, steps.truncated[last_steps(lengths)] | fixed_length)
    names = copies.runs, copies.subjects
    return Episodes.from_steps(
        played.task, steps, lengths, *names, restarts=copies.restarts, metadata=copies.metadata
    )


def _refuse_short_world(data: Episodes, lengths: np.ndarray, by_the_clock: np.ndarray) -> None:
    """An episode may end early by the agent's doing, but not by the world's clock."""
    if (short := by_the_clock & (lengths < data.lengths)).any():
        raise AifgymError(
            f"The world's episode ends after {lengths[short][0]} steps, but the data's go on for "
            f"up to {data.lengths.max()}. Give it at least that many, as with max_episode_steps."
        )


def _allowing(values: np.ndarray, model: Model, task: Task) -> Model:
    """The values come from a fit, so they stand, whatever was fixed or bounded in it."""
    loose = Model(model.name, model.agent, options=model.options)
    bounds = {
        name: (min(parameter.low, column.min()), max(parameter.high, column.max()))
        for (name, parameter), column in zip(loose.parameters(task).items(), values.T, strict=True)
    }
    return loose.changed(bounds=bounds)
