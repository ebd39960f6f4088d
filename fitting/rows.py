"""Episodes as one table with a row a decision, and an agent's passage through a row."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from aifgym.agents.agent import State, Step
from aifgym.agents.runtime import Runtime
from aifgym.episodes import Episodes
from aifgym.spaces import map_arrays


class Rows(NamedTuple):
    step: Step
    scored: Any
    available: Any  # None if every arm always is
    before: Any  # the observation before the step
    starts: Any  # whether learning starts from nothing here
    resumes: Any  # whether a later episode of the run begins here


def rows_of(episodes: Episodes) -> Rows:
    steps, before = episodes.steps, episodes.observation_rows
    first = episodes.step_in_episode == 0
    new_run = np.diff(episodes.run_of_step, prepend=-1) > 0
    starts = first if episodes.restarts else new_run
    after = map_arrays(lambda array: array[before + 1], steps.observations)
    return Rows(
        Step(steps.actions, after, steps.rewards, steps.terminated, steps.truncated),
        steps.scored,
        steps.available,
        map_arrays(lambda array: array[before], steps.observations),
        starts,
        first & ~starts,
    )


def padded(rows: Any, count: int) -> Any:
    return jax.tree.map(lambda x: np.pad(x, [(0, count - len(x))] + [(0, 0)] * (x.ndim - 1)), rows)


def row_at(rows: Any, index: Any) -> Any:
    return jax.tree.map(lambda x: jax.lax.dynamic_index_in_dim(x, index, keepdims=False), rows)


def entering(runtime: Runtime, values: Any, state: State, row: Rows) -> State:
    """The state in which the row's action is chosen."""
    branches = [lambda: state, lambda: runtime.start(values, row.before)]
    if not runtime.agent.learns_across_episodes():
        return jax.lax.cond(row.starts | row.resumes, *branches[::-1])
    branches.append(lambda: runtime.resume(values, state, row.before))
    return jax.lax.switch(row.starts + 2 * row.resumes, branches)


def scored_log_prob(runtime: Runtime, policy: Any, row: Rows) -> Any:
    return jnp.where(row.scored, runtime.log_prob(policy, row.step.action), 0.0)
