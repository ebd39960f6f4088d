"""Backward induction of expected free energy G over a sparse model (Bellman 1957).

Later states are treated as seen, so the cost is linear in the horizon and in the number of
transitions that are possible. G is a cost: lower is better. An episode's end costs nothing more.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from aifgym.spaces import Numbers

_SUMMED_AT_ONCE = 4000


class Successors(NamedTuple):
    """Where each action leads from each state. Both arrays are (states, actions, slots).

    What a pair's probabilities lack of 1 is the chance that the episode ends there.
    """

    states: Numbers
    probabilities: Numbers

    def expected(self, values: Numbers) -> Array:
        """Return the mean of `values` (states,) over what follows each pair; an end counts as 0."""
        values = jnp.asarray(values)
        if self.states.size <= _SUMMED_AT_ONCE:
            return (self.probabilities * values[self.states]).sum(-1)

        def add_slot(total: Array, slot: Successors) -> tuple[Array, None]:
            return total + slot.probabilities * values[slot.states], None

        # XLA hands a large sum to a library, which is slow over so short an axis.
        by_slot = Successors(*(jnp.moveaxis(array, -1, 0) for array in self))
        total = jnp.zeros(self.states.shape[:-1], jnp.result_type(self.probabilities, values))
        return jax.lax.scan(add_slot, total, by_slot)[0]


def successors_of(
    transitions: Numbers, terminal: Numbers | None = None, possible: Numbers | None = None
) -> Successors:
    """Return the sparse form of `transitions`, which is B[next state][state][action].

    Args:
        terminal: for each state, the chance (or whether) arriving there ends the episode.
        possible: a NumPy array that is nonzero wherever B may be. It is needed only when
            `transitions` is traced, as when it is learned or fitted.
    """
    allowed = np.moveaxis(np.asarray(transitions if possible is None else possible) != 0, 0, -1)
    slots = max(1, allowed.sum(-1).max())
    states = np.argsort(~allowed, axis=-1, kind="stable")[..., :slots]
    here, action = np.indices(states.shape[:2])[..., None]
    probabilities = transitions[states, here, action]
    if terminal is not None:
        probabilities = probabilities * (1.0 - terminal[states])
    return Successors(states, probabilities)


def back_up(successors: Successors, costs: Numbers, later: Numbers, discount: Numbers) -> Array:
    """Return G(s, a) = cost(s, a) + discount sum_s' P(s' | s, a) later(s')."""
    return costs + discount * successors.expected(later)


def state_values(free_energy: Array, precision: Numbers | None = None) -> Array:
    """Return each state's G: that of its best action, or the mean under softmax(-precision G)."""
    if precision is None:
        return free_energy.min(-1)
    return (jax.nn.softmax(-precision * free_energy) * free_energy).sum(-1)


def backward_induction(
    successors: Successors,
    costs: Numbers,
    horizon: int,
    discount: Numbers = 1.0,
    precision: Numbers | None = None,
) -> Array:
    """Return each state's G with 0, 1, ..., `horizon` steps to go: (horizon + 1, states).

    `back_up` on row n gives each action's G with n + 1 steps to go.

    Args:
        costs: G of one step, (states, actions). With a first axis of length `horizon` it varies
            in time, and its last row is the last step's.
        precision: later choices are softmax(-precision G). By default they are the best.
    """

    def step_back(later: Array, cost: Array | None) -> tuple[Array, Array]:
        cost = costs if cost is None else cost
        values = state_values(back_up(successors, cost, later, discount), precision)
        return values, values

    by_time = jnp.asarray(costs)[::-1] if jnp.ndim(costs) == 3 else None
    at_the_end = jnp.zeros(len(successors.states))
    values = jax.lax.scan(step_back, at_the_end, by_time, length=horizon)[1]
    return jnp.concatenate([at_the_end[None], values])
