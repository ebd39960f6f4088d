"""Taking an agent through recorded rows, to read off its beliefs or to let it choose anew."""

from functools import lru_cache, partial
from operator import itemgetter
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from aifgym.agents.agent import State, Step
from aifgym.agents.distributions import Distribution, Softmax
from aifgym.agents.engine.compiling.devices import compiled, to_numpy
from aifgym.agents.engine.compiling.fusion import loop_body, one_kernel
from aifgym.agents.engine.decisions import Decision, decisions_of, padded
from aifgym.agents.engine.runtime import Runtime
from aifgym.episodes import Episodes
from aifgym.errors import AifgymError

MAX_BELIEF_BYTES = 2**32
# A piece is padded to its size, so it is shorter where rows take more work or more memory.
_PIECE_ROWS, _PIECE_WORK = 8192, 2**23


def play_back(
    runtime: Runtime,
    data: Episodes,
    values: np.ndarray,
    beliefs: tuple[str, ...] = (),
    probabilities: bool = False,
    uniforms: np.ndarray | None = None,
) -> dict[str, Any]:
    """Return each step's `log_probs`, `actions` and `rewards`, and on request more.

    With `uniforms`, one a step, the agent makes each scored choice itself. Decision go through in
    pieces of one size, so any data share one compilation.
    """
    row_bytes = sum(runtime.blank_beliefs[name].nbytes for name in beliefs)
    total = len(data.steps.scored)
    if row_bytes * total > MAX_BELIEF_BYTES:
        raise AifgymError(
            f"These beliefs would take {row_bytes * total / 2**30:.0f} GiB, past the limit of "
            f"{MAX_BELIEF_BYTES // 2**30}. Replay fewer runs at a time, with Episodes.select."
        )
    size = int(np.clip(_PIECE_WORK // max(runtime.work, row_bytes, 1), 1, _PIECE_ROWS))
    kernel, rows, runs = (
        _kernel(runtime, beliefs, probabilities),
        decisions_of(data),
        data.run_of_step,
    )
    state, pieces = runtime.blank_state, []
    for first in range(0, total, size):
        inputs = jax.tree.map(itemgetter(slice(first, first + size)), (rows, runs, uniforms))
        piece_rows, piece_runs, piece_uniforms = padded(inputs, size)
        state, found = to_numpy(kernel(state, piece_rows, values[piece_runs], piece_uniforms))
        pieces.append(found)
    found = jax.tree.map(lambda *parts: np.concatenate(parts)[:total], *pieces)
    entered_sound = found.pop("sound") & ~np.isnan(found["log_probs"])
    if not (sound := entered_sound & found.pop("sound_after")).all():
        step = sound.argmin()
        raise _divergence(runtime, data, values, rows, step, entered_sound[step])
    return found


@lru_cache(maxsize=64)
def _kernel(runtime: Runtime, names: tuple[str, ...], probabilities: bool) -> Any:
    def one_row(state: Any, inputs: tuple[Decision, Array, Array | None]) -> tuple[Any, dict]:
        row, values, uniform = inputs
        respond = None if uniform is None else partial(_choosing, runtime, uniform, row)
        state, policy, step, log_prob, after = runtime.pass_through(
            values, state, row, respond=respond
        )
        found = {
            "log_probs": log_prob,
            "actions": step.action,
            "rewards": step.reward,
            "beliefs": _beliefs(runtime, names, values, state, after),
            "sound": runtime.is_sound(state, policy),
            "sound_after": runtime.is_sound(after),
        }
        if probabilities and isinstance(policy, Softmax):
            found["probabilities"] = jnp.exp(policy.log_probs)
        return after, found

    body = loop_body(one_row)
    return compiled(one_kernel(lambda state, *inputs: jax.lax.scan(body, state, inputs)))


def _choosing(runtime: Runtime, uniform: Array, row: Decision, policy: Distribution) -> Step:
    """The row's step, with the agent's own arm in place of the subject's free choice."""
    arm = runtime.sample(policy, uniform[None])
    action = jnp.where(row.scored, arm, row.step.action)
    reward = jnp.where(row.scored, row.step.observation["outcomes"][action], row.step.reward)
    return row.step._replace(action=action, reward=reward)


def _beliefs(runtime: Runtime, names: tuple[str, ...], values: Array, *states: State) -> State:
    if not names:
        return {}
    before, after = (runtime.beliefs(values, state) for state in states)
    late = runtime.agent.outcome_beliefs
    return {name: (after if name in late else before)[name] for name in names}


def _divergence(
    runtime: Runtime, data: Episodes, values: np.ndarray, rows: Decision, step: Any, in_update: bool
) -> AifgymError:
    """Go through the failing run again, as far as the failure, to ask the agent why."""
    run, first = data.run_of_step[step], np.flatnonzero(rows.starts[: step + 1])[-1]
    where = f"at step {data.step_in_run[step] + 1} of subject {data.subjects[run]}"
    row = jax.tree.map(lambda array: array[step], rows)
    if not in_update:
        return runtime.divergence(where, values[run], None, row.before, None)

    def state_before(values: Array, rows: Decision) -> Any:
        def one_row(state: Any, row: Decision) -> tuple[Any, Any]:
            passage = runtime.pass_through(values, state[1], row)
            return (passage.state, passage.after), None

        return jax.lax.scan(one_row, (runtime.blank_state,) * 2, rows)[0][0]

    state = compiled(state_before)(values[run], jax.tree.map(lambda a: a[first : step + 1], rows))
    transition = row.step.observation, row.step.action
    return runtime.divergence(where, values[run], to_numpy(state), *transition)
