"""Finding where, on given data, a user's agent indexes past an end or overflows an integer."""

from collections.abc import Callable
from functools import lru_cache
from operator import itemgetter

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from aifgym.agents.agent import State
from aifgym.agents.engine.compiling import compiled, to_numpy
from aifgym.agents.engine.compiling.faults import GRAVE, MEANT, Follower, no_faults, worst
from aifgym.agents.engine.compiling.hazards import Hazard
from aifgym.agents.engine.decisions import Decision, decisions_of, padded
from aifgym.agents.engine.playback import piece_size, place_of, reported, rows_of_values
from aifgym.agents.engine.runtime import Runtime
from aifgym.episodes import Episodes
from aifgym.errors import AifgymError

_INDICES = (
    "Indices count from 0, so subtract 1 from a column that counts from 1, or size the array by "
    "len(self.levels[name])."
)
_PROBLEMS = {
    "read": "reads outside an array of shape {}",
    "write": "writes outside an array of shape {}",
    "branch": "switches to a branch that is not there",
    "overflow": "computes a whole number that overflows {}",
    "power": "raises a whole number to a negative power, or to one that overflows {}",
    "division": "divides a whole number by 0",
}
_REMEDIES = {
    "read": f"{_INDICES} If it is meant, write x.at[i].get(mode='clip').",
    "write": f"{_INDICES} If it is meant to be skipped, write x.at[i].set(value, mode='drop').",
    "branch": "Branches count from 0.",
    "overflow": "Write x.astype(float) for x there.",
    "power": "Write x.astype(float) for x there, or 2.0 for 2.",
    "division": "Give that case its own value, with jnp.where.",
}
_ON_A_MISS = (
    "That index comes from a missed trial, whose action is one past the last. Use a mask such as "
    "self.trial(step).chosen in place of indexing by step.action."
)


def audit(runtime: Runtime, data: Episodes, values: np.ndarray) -> None:
    """Raise if such a mistake reaches a likelihood or a belief, anywhere in the data.

    `values` has a row for each run or a row for each step. Our own agents are not audited.
    """
    if runtime.code is None:
        return
    follower, has_hazards, kernel = _auditor(runtime)
    total, size = len(data.steps.scored), piece_size(runtime)
    table = rows_of_values(data, values), decisions_of(data), data.missed, np.arange(total)
    carried = (
        runtime.blank_state,
        {n: np.zeros(x.shape, int) for n, x in runtime.blank_state.items()},
    )
    for first in range(0, total, size):
        piece = jax.tree.map(itemgetter(slice(first, first + size)), table)
        value_rows, *rows = padded(piece, size)
        arguments = carried, values[value_rows], *rows
        if first == 0 and not has_hazards(*arguments):
            return
        carried, faults = to_numpy(kernel(*arguments))
        if len(found := faults[np.flatnonzero(faults[: total - first])]):
            raise _error(runtime, data, *follower.cause(found[0]), on_a_miss=found[0] < GRAVE)


@lru_cache(maxsize=32)
def _auditor(runtime: Runtime) -> tuple[Follower, Callable[..., bool], Callable[..., tuple]]:
    follower, names = Follower(), tuple(runtime.blank_beliefs)

    def passing(values: Array, state: State, row: Decision) -> tuple[State, Array, State]:
        passage = runtime.pass_through(values, state, row)
        return passage.after, passage.log_prob, reported(runtime, names, values, passage)

    def one_row(carried: tuple[State, State], inputs: tuple) -> tuple[tuple, Array]:
        values, row, missed, number = inputs
        marks = no_faults(row)
        marks = marks._replace(step=marks.step._replace(action=marks.step.action + MEANT * missed))
        given = (values, carried[0], row), (no_faults(values), carried[1], marks)
        (after, _, _), (faults, of_likelihood, of_beliefs) = follower.apply(passing, *given, number)
        # What is read at the action of a miss may mean nothing, as long as no choice rests on it.
        reaching = jnp.where(worst(of_beliefs) < GRAVE, 0, worst(of_beliefs))
        return (after, faults), jnp.maximum(of_likelihood, reaching)

    def all_rows(carried: tuple[State, State], *inputs: object) -> tuple:
        return jax.lax.scan(one_row, carried, inputs)

    def has_hazards(*arguments: object) -> bool:
        """Tracing lists them. An agent that has none is spared the compilation."""
        with jax.enable_x64(True):
            jax.eval_shape(all_rows, *arguments)
        return bool(follower.hazards)

    return follower, has_hazards, compiled(all_rows)


def _error(
    runtime: Runtime, data: Episodes, hazard: Hazard, step: int, on_a_miss: bool
) -> AifgymError:
    seen, row = data.steps.observations, data.observation_rows[step]
    columns = [
        f"{name} is {seen[name][row + (name not in runtime.agent.inputs)]}"
        for name in runtime.agent.declared_columns()
        if name not in data.task.facts.get("labels", {})
    ]
    where = place_of(data, step) + (f", where {' and '.join(columns)}" if columns else "")
    problem = _PROBLEMS[hazard.kind].format(hazard.about)
    remedy = _ON_A_MISS if on_a_miss else _REMEDIES[hazard.kind]
    return AifgymError(f"{runtime.name} {problem} {where}. Look at {hazard.origin}. {remedy}")
