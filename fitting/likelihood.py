"""The log-likelihood of one run, and its derivatives by forward-mode differentiation.

Forward mode needs no record of the past, so the loop can stop at each run's own length: one
compilation serves runs of any length, with no padding.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from aifgym.agents.agent import State
from aifgym.agents.runtime import Runtime
from aifgym.fitting.rows import Rows, entering, row_at, scored_log_prob


class Run(NamedTuple):
    """A stretch of the table."""

    rows: Rows
    first: Any
    length: Any


class Likelihood(NamedTuple):
    """Both methods try many points on one run at once: each of `values` has an entry a lane."""

    runtime: Runtime
    has_later_episodes: bool  # without them, no row has to ask whether one begins

    def value(self, values: list[Array], run: Run) -> Array:
        def one_row(row: Rows, carried: Any) -> Any:
            state, log_prob = self._pass(values, carried[0], row)
            return state, carried[1] + log_prob

        return _loop(one_row, run, self._start(values, run))[1]

    def derivatives(self, values: list[Array], slopes: dict[int, Array], run: Run) -> Any:
        """The value (lanes), its gradient (coordinates, lanes), and the sum over rows of the
        gradient's outer product, which estimates the Fisher information (Berndt et al. 1974).

        `slopes` has d value / d coordinates for each parameter that is free in some model.
        """

        def push(function: Any, smooth: State, state_slopes: State) -> Any:
            def of_moving(moving: dict[int, Array], smooth: State) -> Any:
                state, log_prob = function([moving.get(i, x) for i, x in enumerate(values)], smooth)
                smooth, rest = _split(state)
                return (smooth, log_prob), rest

            def along(*direction: Any) -> Any:
                point = ({i: values[i] for i in slopes}, smooth)
                return jax.jvp(of_moving, point, direction, has_aux=True)

            return jax.vmap(along, out_axes=(None, 0, None))(slopes, state_slopes)

        def one_row(row: Rows, carried: Any) -> Any:
            smooth, state_slopes, rest, total, gradient, outer = carried
            (smooth, log_prob), (state_slopes, score), rest = push(
                lambda values, smooth: self._pass(values, smooth | rest, row), smooth, state_slopes
            )
            sums = total + log_prob, gradient + score, outer + score[:, None] * score
            return smooth, state_slopes, rest, *sums

        (smooth, total), (state_slopes, gradient), rest = push(
            lambda values, _: self._start(values, run), {}, {}
        )
        first = smooth, state_slopes, rest, total, gradient, gradient[:, None] * gradient
        return _loop(one_row, run, first)[3:]

    def _start(self, values: list[Array], run: Run) -> tuple[State, Array]:
        observation = row_at(run.rows.before, run.first)
        return jax.vmap(lambda lane: (self.runtime.start(lane, observation), jnp.zeros(())))(values)

    def _pass(self, values: list[Array], state: State, row: Rows) -> tuple[State, Array]:
        def lane(values: list[Array], state: State) -> tuple[State, Array]:
            if self.has_later_episodes:
                state = entering(self.runtime, values, state, row)
            policy = self.runtime.policy(values, state, row.available)
            return self.runtime.update(values, state, row.step), scored_log_prob(
                self.runtime, policy, row
            )

        return jax.vmap(lane)(values, state)


def _loop(one_row: Any, run: Run, carried: Any) -> Any:
    return jax.lax.fori_loop(
        run.first, run.first + run.length, lambda i, c: one_row(row_at(run.rows, i), c), carried
    )


def _split(state: State) -> tuple[State, State]:
    """The entries that have derivatives, and the others."""
    smooth = {name: x for name, x in state.items() if jnp.issubdtype(x.dtype, jnp.floating)}
    return smooth, {name: x for name, x in state.items() if name not in smooth}
