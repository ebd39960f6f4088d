"""Taking an agent through recorded decisions, to read off its beliefs or to let it choose anew."""

from collections.abc import Callable
from functools import lru_cache, partial
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from aifgym.agents.agent import State, Step
from aifgym.agents.distributions import Distribution, Softmax
from aifgym.agents.engine.compiling import compiled, loop_body, one_kernel, to_numpy
from aifgym.agents.engine.decisions import Decision, decisions_of, padded
from aifgym.agents.engine.failures import DivergenceError, divergence, is_sound
from aifgym.agents.engine.runtime import Passage, Runtime
from aifgym.episodes import Episodes
from aifgym.errors import AifgymError
from aifgym.spaces import Numbers

MAX_BELIEF_BYTES = 2**32
# A piece is padded to its size, so it is shorter where rows take more work or more memory.
_PIECE_ROWS, _PIECE_WORK = 8192, 2**23

Consequence = Callable[[Step, Numbers, dict[str, Numbers]], Step]
"""From a recorded step, another action and that row's `hidden` arrays, the step that follows."""


class Choosing(NamedTuple):
    """What an agent needs in order to make each scored choice itself."""

    consequence: Consequence  # a module's function, so that its compilation is shared
    hidden: dict[str, np.ndarray]  # arrays with a row a step
    uniforms: np.ndarray  # (steps, the runtime's noise width)


def play_back(
    runtime: Runtime,
    data: Episodes,
    values: np.ndarray,
    beliefs: tuple[str, ...] = (),
    probabilities: bool = False,
    choosing: Choosing | None = None,
) -> dict[str, Any]:
    """Return each step's `log_probs` and the named `beliefs`, or raise where the agent diverges.

    Decisions go through in pieces of one size, so any data share one compilation.

    Args:
        values: the parameters, with a row for each run or a row for each step.
        probabilities: also return every action's `probabilities`, for a choice among several.
        choosing: let the agent make the scored choices, and also return its `actions`.
    """
    total = len(data.steps.scored)
    size = piece_size(runtime, beliefs, total)
    consequence, *extras = choosing or (None, None, None)
    kernel = _kernel(runtime, beliefs, probabilities, consequence)
    rows, value_rows = decisions_of(data), rows_of_values(data, values)
    state, pieces = runtime.blank_state, []
    for first in range(0, total, size):
        piece = jax.tree.map(itemgetter(slice(first, first + size)), (value_rows, rows, extras))
        piece_value_rows, *inputs = padded(piece, size)
        state, found = to_numpy(kernel(state, values[piece_value_rows], *inputs))
        pieces.append(found)
    found = jax.tree.map(lambda *parts: np.concatenate(parts)[:total], *pieces)
    sound_before, sound_after = found.pop("sound")
    if not (sound := sound_before & sound_after).all():
        step = int(sound.argmin())
        if sound_before[step] and np.isnan(rows.step.action[step]).any():
            raise AifgymError(
                f"{runtime.name} learns from its action, which is blank {place_of(data, step)}. "
                "Fill in the action that the world applied, with 1 in a column forced. An agent "
                "of your own may instead test for jnp.isnan(step.action)."
            )
        if choosing is None and sound_before[step]:
            error = _failed_update(runtime, data, values[value_rows], rows, step)
        else:
            error = divergence_at(runtime, data, values[value_rows[step]], step)
        error.values = values[np.unique(value_rows[~sound])]
        raise error
    return found


def rows_of_values(data: Episodes, values: np.ndarray) -> np.ndarray:
    """Return each step's row of `values`, which has a row for each run or a row for each step."""
    return data.run_of_step if len(values) == len(data.subjects) else np.arange(len(values))


def soundness(runtime: Runtime, passage: Passage) -> tuple[Array, Array]:
    """Return whether the agent's numbers were usable as it chose, and after it had learned."""
    as_it_chose = is_sound(passage.state, passage.policy) & (passage.log_prob < jnp.inf)
    return as_it_chose, is_sound(passage.after)


def divergence_at(
    runtime: Runtime, data: Episodes, values: np.ndarray, step: int
) -> DivergenceError:
    """Return the error for an agent whose numbers failed at this step of the data."""
    before = jax.tree.map(itemgetter(data.observation_rows[step]), data.steps.observations)
    return divergence(runtime, place_of(data, step), values, None, before, None)


def place_of(data: Episodes, step: int) -> str:
    """Return the words that lead a user to this step of the data."""
    subject, rows = data.subjects[data.run_of_step[step]], data.steps.file_rows
    if rows is not None:
        return f"in row {rows[step]} of the table (subject {subject})"
    return f"at step {data.step_in_run[step] + 1} of subject {subject}"


def piece_size(runtime: Runtime, beliefs: tuple[str, ...] = (), total: int = 0) -> int:
    """Return how many rows go through at once, of a `total` whose `beliefs` are to be kept."""
    row_bytes = sum(runtime.blank_beliefs[name].nbytes for name in beliefs)
    if row_bytes * total > MAX_BELIEF_BYTES:
        raise AifgymError(
            f"These beliefs would take {row_bytes * total / 2**30:.0f} GiB, past the limit of "
            f"{MAX_BELIEF_BYTES // 2**30}. Replay fewer runs at a time, with Episodes.select."
        )
    return int(np.clip(_PIECE_WORK // max(runtime.work, row_bytes, 1), 1, _PIECE_ROWS))


@lru_cache(maxsize=64)
def _kernel(
    runtime: Runtime, names: tuple[str, ...], probabilities: bool, consequence: Consequence | None
) -> Callable[..., tuple[State, dict]]:
    def one_row(state: State, inputs: tuple[Array, Decision, list]) -> tuple[State, dict]:
        values, row, extras = inputs
        respond = partial(_own_step, runtime, consequence, row, *extras) if consequence else None
        passage = runtime.pass_through(values, state, row, respond=respond)
        found = {
            "log_probs": passage.log_prob,
            "beliefs": reported(runtime, names, values, passage),
            "sound": soundness(runtime, passage),
        }
        if consequence:
            found["actions"] = passage.step.action
        if probabilities and isinstance(passage.policy, Softmax):
            found["probabilities"] = jnp.exp(passage.policy.log_probs)
        return passage.after, found

    body = loop_body(one_row)
    return compiled(one_kernel(lambda state, *inputs: jax.lax.scan(body, state, inputs)))


def _own_step(
    runtime: Runtime,
    consequence: Consequence,
    row: Decision,
    hidden: dict[str, Array],
    uniforms: Array,
    policy: Distribution,
) -> Step:
    """The step that follows the agent's own choice, or the subject's where that was not free."""
    action = jnp.where(row.scored, runtime.sample(policy, uniforms), row.step.action)
    return consequence(row.step, action, hidden)


def reported(runtime: Runtime, names: tuple[str, ...], values: Array, passage: Passage) -> State:
    """Return the named beliefs as a replay shows them for this passage."""
    if not names:
        return {}
    before, after = (runtime.beliefs(values, state) for state in (passage.state, passage.after))
    late = runtime.agent.outcome_beliefs
    return {name: (after if name in late else before)[name] for name in names}


def _failed_update(
    runtime: Runtime, data: Episodes, step_values: np.ndarray, rows: Decision, step: int
) -> DivergenceError:
    """Go through the failing run again, as far as the failure, to ask the agent why."""

    def one_row(states: tuple[State, State], inputs: tuple[Array, Decision]) -> tuple:
        passage = runtime.pass_through(inputs[0], states[1], inputs[1])
        return (passage.state, passage.after), None

    def last_state(inputs: tuple[Array, Decision]) -> State:
        (before, _), _ = jax.lax.scan(one_row, (runtime.blank_state,) * 2, inputs)
        return before

    first = np.flatnonzero(rows.starts[: step + 1])[-1]
    history = jax.tree.map(itemgetter(slice(first, step + 1)), (step_values, rows))
    state = to_numpy(compiled(last_state)(history))
    failed = jax.tree.map(itemgetter(step), rows.step)
    where = place_of(data, step)
    return divergence(runtime, where, step_values[step], state, failed.observation, failed.action)
