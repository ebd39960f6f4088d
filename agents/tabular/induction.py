"""One step of backward induction of expected free energy G over a sparse model (Bellman 1957).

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


def successors_of(transitions: np.ndarray) -> Successors:
    """Return the sparse form of `transitions`, which is B[next state][state][action]."""
    by_pair = np.moveaxis(transitions, 0, -1)
    slots = max(1, (by_pair != 0).sum(-1).max())
    states = np.argsort(by_pair == 0, axis=-1, kind="stable")[..., :slots]
    return Successors(states, np.take_along_axis(by_pair, states, -1))


def back_up(successors: Successors, costs: Numbers, later: Numbers, discount: Numbers) -> Array:
    """Return G(s, a) = cost(s, a) + discount sum_s' P(s' | s, a) later(s')."""
    return costs + discount * successors.expected(later)
