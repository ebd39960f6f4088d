"""The log-likelihood of one run, and its derivatives by forward-mode differentiation.

Forward mode needs no record of the past, so the loop can stop at each run's own length: one
compilation serves runs of any length, with no padding.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from aifgym.agents.agent import State
from aifgym.agents.engine.decisions import Decision, row_at
from aifgym.agents.engine.runtime import Runtime

_ROWS_A_TURN = 2


class Run(NamedTuple):
    """A stretch of the table."""

    rows: Decision
    first: Any
    length: Any
    longest: Any = None  # of the runs that go side by side, if any do


class Likelihood(NamedTuple):
    runtime: Runtime
    has_later_episodes: bool  # without them, no row has to ask whether one begins

    def value(self, run: Run, values: list[Array]) -> Array:
        def one_row(row: Decision, carried: tuple[State, Array]) -> tuple[State, Array]:
            state, log_prob = self._pass(row, values, carried[0])
            return state, carried[1] + log_prob

        return _loop(one_row, run, self._start(run, values, {}))[1]

    def derivatives(
        self, run: Run, values: list[Array], slopes: dict[int, Array], axes: int
    ) -> tuple[Array, Array, Array]:
        """Return the value, its gradient, and the sum over rows of the gradient's outer product.

        That sum estimates the Fisher information (Berndt et al. 1974). `slopes` has, by index,
        some parameters' derivatives along the `axes` of the search. The others are constant.
        """
        moving = {index: values[index] for index in slopes}

        def push(function: Callable, smooth: State, rest: State, state_slopes: State) -> Any:
            def of_moving(moving: dict[int, Array], smooth: State) -> Any:
                now = [moving.get(index, value) for index, value in enumerate(values)]
                state, log_prob = function(now, smooth | rest)
                smooth, others = _split(state)
                return (smooth, log_prob), others

            def along(*direction: Any) -> Any:
                return jax.jvp(of_moving, (moving, smooth), direction, has_aux=True)

            each_axis = jax.vmap(along, out_axes=(None, 0, None), axis_size=axes)
            (smooth, log_prob), (state_slopes, score), rest = each_axis(slopes, state_slopes)
            return (smooth, rest, state_slopes), (log_prob, score, score[:, None] * score)

        def one_row(row: Decision, carried: Any) -> Any:
            state, terms = push(partial(self._pass, row), *carried[0])
            return state, jax.tree.map(jnp.add, carried[1], terms)

        return _loop(one_row, run, push(partial(self._start, run), {}, {}, {}))[1]

    def _start(self, run: Run, values: list[Array], _: State) -> tuple[State, Array]:
        return self.runtime.start(values, row_at(run.rows.before, run.first)), jnp.zeros(())

    def _pass(self, row: Decision, values: list[Array], state: State) -> tuple[State, Array]:
        passage = self.runtime.pass_through(values, state, row, self.has_later_episodes)
        return passage.after, passage.log_prob


def _loop(one_row: Any, run: Run, carried: Any) -> Any:
    def advance(index: Array, carried: Any) -> Any:
        return one_row(row_at(run.rows, run.first + index), carried)

    # Runs side by side all go on to the longest, unscored past their own ends. That spares a
    # test for each run, and taking several rows a turn spares a GPU some launches.
    def advance_together(turn: Array, carried: Any) -> Any:
        for index in (_ROWS_A_TURN * turn + offset for offset in range(_ROWS_A_TURN)):
            row = row_at(run.rows, run.first + index)
            carried = one_row(row._replace(scored=row.scored & (index < run.length)), carried)
        return carried

    if run.longest is None:
        return jax.lax.fori_loop(0, run.length, advance, carried)
    return jax.lax.fori_loop(0, -(-run.longest // _ROWS_A_TURN), advance_together, carried)


def _split(state: State) -> tuple[State, State]:
    """The entries that have derivatives, and the others."""
    smooth = {name: x for name, x in state.items() if jnp.issubdtype(x.dtype, jnp.floating)}
    return smooth, {name: x for name, x in state.items() if name not in smooth}
