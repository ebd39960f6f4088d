"""Recorded episodes as one table with a row for each decision."""

from typing import NamedTuple, TypeVar

import jax
import numpy as np

from aifgym.agents.agent import Step
from aifgym.episodes import Episodes
from aifgym.spaces import Numbers, Observation, map_arrays

Table = TypeVar("Table")
"""A tree of arrays that have the same number of rows."""


class Decision(NamedTuple):
    """One choice and what followed it, or many, with a row each in every array."""

    step: Step
    scored: Numbers  # whether the action counts toward the likelihood
    available: Numbers | None  # None if every action always is
    before: Observation
    starts: Numbers  # whether learning starts from nothing here
    resumes: Numbers  # whether a later episode of the run begins here


def decisions_of(episodes: Episodes) -> Decision:
    """Return every decision in `episodes`, run after run."""
    steps, before = episodes.steps, episodes.observation_rows
    first = episodes.step_in_episode == 0
    new_run = np.diff(episodes.run_of_step, prepend=-1) > 0
    starts = first if episodes.restarts else new_run
    after = map_arrays(lambda array: array[before + 1], steps.observations)
    return Decision(
        Step(steps.actions, after, steps.rewards, steps.terminated, steps.truncated),
        steps.scored,
        steps.available,
        map_arrays(lambda array: array[before], steps.observations),
        starts,
        first & ~starts,
    )


def padded(table: Table, count: int) -> Table:
    """Return the table with rows of zeros added, to make `count`."""

    def longer(array: np.ndarray) -> np.ndarray:
        rows = np.zeros((count, *array.shape[1:]), array.dtype)
        rows[: len(array)] = array
        return rows

    return jax.tree.map(longer, table)


def row_at(table: Table, index: Numbers) -> Table:
    """Return one row of the table, by an index that may be traced."""
    return jax.tree.map(lambda x: jax.lax.dynamic_index_in_dim(x, index, keepdims=False), table)
