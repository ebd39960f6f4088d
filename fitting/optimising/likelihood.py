"""The log-likelihood of one run, and its derivatives.

Every loop stops at the run's own length, so one compilation serves runs of any length. Forward-mode
differentiation needs no record of the past, and gives the Fisher information too, but its cost
grows with the number of parameters. Reverse mode keeps every state, and its cost does not.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array

from aifgym.agents.agent import State
from aifgym.agents.engine.decisions import Decision, row_at
from aifgym.agents.engine.runtime import Runtime
from aifgym.fitting.effects.slopes import Shift
from aifgym.spaces import Numbers

Carried = TypeVar("Carried")
Move = Callable[[list[Array], State], tuple[State, Array]]
"""From the values and a state, to the next state and a log-probability."""
_ROWS_A_TURN = 2


class StepTable(NamedTuple):
    """Every run's steps end to end, or one row of them."""

    decision: Decision
    left: Numbers  # the steps from this one to the end of its episode
    covariates: tuple[Numbers, ...]  # one for each slope


class Run(NamedTuple):
    """A stretch of the table."""

    steps: StepTable
    first: Numbers
    length: Numbers
    longest: Numbers = None  # of the runs that go side by side, if any do


class Derivatives(NamedTuple):
    """A log-likelihood, with its derivatives along the axes of the search."""

    value: Numbers
    gradient: Numbers
    fisher: Numbers  # the sum of each step's gradient's outer product (Berndt et al. 1974), or None


class Likelihood(NamedTuple):
    """Its methods take `values`, which are the agent's parameters and then the slopes."""

    runtime: Runtime
    has_later_episodes: bool  # without them, no row has to ask whether one begins
    shifts: tuple[Shift, ...] = ()
    shifts_by_episode: bool = False  # whether no covariate changes within an episode

    def value(self, run: Run, values: list[Array]) -> Array:
        """Return the run's log-likelihood."""

        def apply(move: Move, _: Array, carried: tuple[State, Array]) -> tuple[State, Array]:
            state, log_prob = move(values, carried[0])
            return state, carried[1] + log_prob

        return self._loop(apply, run, self._start(run, values, {}), values)[1]

    def by_step(self, run: Run, values: list[Array], size: int) -> Array:
        """Return each step's log-probability, with zeros after the run's end to make `size`."""

        def apply(move: Move, index: Array, carried: tuple[State, Array]) -> tuple[State, Array]:
            state, log_prob = move(values, carried[0])
            return state, _written(carried[1], index, log_prob)

        return self._loop(apply, run, (self._start(run, values, {})[0], jnp.zeros(size)))[1]

    def derivatives(
        self, run: Run, values: list[Array], tangents: dict[int, Array], axes: int
    ) -> Derivatives:
        """Return the log-likelihood and its derivatives, in forward mode.

        `tangents` has, by index, some values' derivatives along the `axes` of the search. The other
        values are constant.
        """
        moving = {index: values[index] for index in tangents}

        def push(move: Move, smooth: State, rest: State, state_tangents: State) -> tuple:
            """Make the move, and carry the state's tangents through it."""

            of_moving = partial(_differentiable, move, values, rest)

            def along(*direction: object) -> tuple:
                return jax.jvp(of_moving, (moving, smooth), direction, has_aux=True)

            each_axis = jax.vmap(along, out_axes=(None, 0, None), axis_size=axes)
            (smooth, log_prob), (state_tangents, score), rest = each_axis(tangents, state_tangents)
            terms = Derivatives(log_prob, score, score[:, None] * score)
            return (smooth, rest, state_tangents), terms

        def apply(move: Move, _: Array, carried: tuple) -> tuple:
            state, terms = push(move, *carried[0])
            return state, jax.tree.map(jnp.add, carried[1], terms)

        return self._loop(apply, run, push(partial(self._start, run), {}, {}, {}))[1]

    def gradient(
        self, run: Run, values: list[Array], varying: Sequence[int], size: int
    ) -> tuple[Array, dict[int, Array]]:
        """Return the log-likelihood and, by index, its derivative in each `varying` value.

        This is reverse mode, with room for the states of `size` steps.
        """
        moving = {index: values[index] for index in varying}

        def move_at(index: Array) -> Move:
            return partial(
                self._pass, row_at(run.steps, run.first + index), self.has_later_episodes
            )

        def pull(move: Move, state: State, later: State) -> tuple[dict[int, Array], State]:
            """From the derivatives in the state after a move, to those in what it was given."""
            smooth, rest = _split(state)
            of_moving = partial(_differentiable, move, values, rest)
            return jax.vjp(of_moving, moving, smooth, has_aux=True)[1]((later, jnp.ones(())))

        def forward(index: Array, carried: tuple[State, Array, State]) -> tuple:
            state, total, kept = carried
            kept = {name: _written(kept[name], index, state[name]) for name in state}
            state, log_prob = move_at(index)(values, state)
            return state, total + log_prob, kept

        def backward(turn: Array, carried: tuple[dict[int, Array], State]) -> tuple:
            index = run.length - 1 - turn
            own, earlier = pull(move_at(index), row_at(kept, index), carried[1])
            return jax.tree.map(jnp.add, carried[0], own), earlier

        first, nothing = self._start(run, values, {})
        room = {name: jnp.zeros((size, *x.shape), x.dtype) for name, x in first.items()}
        last, total, kept = jax.lax.fori_loop(0, run.length, forward, (first, nothing, room))
        zeros = jax.tree.map(jnp.zeros_like, (moving, _split(last)[0]))
        from_steps, of_first = jax.lax.fori_loop(0, run.length, backward, zeros)
        from_start, _ = pull(partial(self._start, run), {}, of_first)
        return total, jax.tree.map(jnp.add, from_steps, from_start)

    def _loop(
        self,
        apply: Callable[[Move, Array, Carried], Carried],
        run: Run,
        carried: Carried,
        values: list[Array] | None = None,
    ) -> Carried:
        """Apply each move of the agent in turn, with the index of its step.

        If the moves will all be given these `values`, they may be shifted just once an episode.
        """

        def one_step(index: Array, carried: Carried, now: list[Array] | None = None) -> Carried:
            row = row_at(run.steps, run.first + index)
            if now is not None:
                return apply(lambda _, state: self._pass_at(row, False, now, state), index, carried)
            return apply(partial(self._pass, row, False), index, carried)

        # Asking at every step whether an episode begins would copy the state each time.
        def one_episode(counted: tuple[Array, Carried]) -> tuple[Array, Carried]:
            index, row = counted[0], row_at(run.steps, run.first + counted[0])
            carried, end = apply(partial(self._begin, row), index, counted[1]), index + row.left
            now = self._at(row, values) if values and self.shifts_by_episode else None
            return end, jax.lax.fori_loop(index, end, partial(one_step, now=now), carried)

        # Runs side by side all go on to the longest, unscored past their own ends. That spares a
        # test for each run, and taking several rows a turn spares a GPU some launches.
        def one_turn(turn: Array, carried: Carried) -> Carried:
            for index in (_ROWS_A_TURN * turn + offset for offset in range(_ROWS_A_TURN)):
                row = row_at(run.steps, run.first + index)
                scored = row.decision.scored & (index < run.length)
                row = row._replace(decision=row.decision._replace(scored=scored))
                carried = apply(partial(self._pass, row, self.has_later_episodes), index, carried)
            return carried

        if run.longest is not None:
            return jax.lax.fori_loop(0, -(-run.longest // _ROWS_A_TURN), one_turn, carried)
        if not self.has_later_episodes:
            return jax.lax.fori_loop(0, run.length, one_step, carried)
        return jax.lax.while_loop(
            lambda x: x[0] < run.length, one_episode, (0 * run.length, carried)
        )[1]

    def _start(self, run: Run, values: list[Array], _: State) -> tuple[State, Array]:
        row = row_at(run.steps, run.first)
        return self.runtime.start(self._at(row, values), row.decision.before), jnp.zeros(())

    def _begin(self, row: StepTable, values: list[Array], state: State) -> tuple[State, Array]:
        before, is_first = row.decision.before, row.decision.starts
        return self.runtime.begin(self._at(row, values), state, before, is_first), jnp.zeros(())

    def _pass(
        self, row: StepTable, may_begin: bool, values: list[Array], state: State
    ) -> tuple[State, Array]:
        return self._pass_at(row, may_begin, self._at(row, values), state)

    def _pass_at(
        self, row: StepTable, may_begin: bool, now: list[Array], state: State
    ) -> tuple[State, Array]:
        passage = self.runtime.pass_through(now, state, row.decision, may_begin)
        return passage.after, passage.log_prob

    def _at(self, row: StepTable, values: list[Array]) -> list[Array]:
        """The agent's parameters at one step."""
        count = len(self.runtime.names)
        now = values[:count]
        for position, scale, slopes in self.shifts:
            shift = sum(values[count + slope] * row.covariates[slope] for slope in slopes)
            now[position] = scale.shifted(now[position], shift, jnp)
        return now


def _differentiable(
    move: Move, values: list[Array], rest: State, moving: dict[int, Array], smooth: State
) -> tuple[tuple[State, Array], State]:
    """A move as a function of what has derivatives, with the rest of the new state set apart."""
    now = [moving.get(index, value) for index, value in enumerate(values)]
    state, log_prob = move(now, smooth | rest)
    smooth, rest = _split(state)
    return (smooth, log_prob), rest


def _written(rows: Array, index: Array, row: Array) -> Array:
    return jax.lax.dynamic_update_index_in_dim(rows, row, index, 0)


def _split(state: State) -> tuple[State, State]:
    """The entries that have derivatives, and the others."""
    smooth = {name: x for name, x in state.items() if jnp.issubdtype(x.dtype, jnp.floating)}
    return smooth, {name: x for name, x in state.items() if name not in smooth}
