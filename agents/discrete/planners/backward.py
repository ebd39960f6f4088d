"""Backward planning, which treats later states as seen, so that its cost is linear in the horizon.

    G(u | b) = G_one_step(b') + sum_s b'(s) V(s)        V(s) = min_u G(u | s), by backward induction

The first step has its true state gain. Later steps have none, as their states are taken as known.
"""

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np

from aifgym.agents.agent import State
from aifgym.agents.discrete.arrays import is_traced, refuse_large
from aifgym.agents.discrete.inference.base import Terms
from aifgym.agents.discrete.inference.exact import ExactForecast, ExactInference
from aifgym.agents.discrete.planners.base import Outlook, Plan, Planner, Situation
from aifgym.agents.discrete.tables import grouped, product
from aifgym.agents.tabular.induction import Successors, back_up
from aifgym.errors import AifgymError, whole_number
from aifgym.spaces import Numbers

MAX_HORIZON = 100_000
_UTILITY_ALONE = Terms(1.0, 0.0, 0.0, 0.0)


class BackwardPlanner(Planner):
    """Where nothing is learned or fitted, V is found once for an episode."""

    def __init__(
        self, inferences: Sequence[ExactInference], actions: np.ndarray, depth: int, clock: bool
    ) -> None:
        super().__init__(actions[:, None], whole_number("depth", depth, most=MAX_HORIZON), clock)
        for inference in inferences:
            if inference.listed_moves is None:
                raise AifgymError(
                    f"The coupled factors {list(inference.group.factors)} have too many possible "
                    "transitions for the backward planner. Use fewer states, or another planner."
                )
            refuse_large("The table of steps by states", depth if clock else 1, inference.states)

    def prepare(self, outlooks: Callable[[], Sequence[Outlook]]) -> State:
        """Return V for a utility weight of 1, if nothing else can change it during the episode."""
        (outlook,) = outlooks()
        arrays = _exact(outlook).arrays
        is_learned = any(counts is not None for counts in (*arrays.a, *arrays.b))
        slides = not self.clock and any(C.shape[1] > 1 for C in arrays.C)
        if is_learned or slides or is_traced((arrays.A, arrays.B, arrays.C)):
            return {}
        return {f"_later_{outlook.group}": self._later(outlook, _UTILITY_ALONE, 0)}

    def plan(self, outlooks: Sequence[Outlook], situation: Situation) -> Plan:
        """Score the next step exactly, and add the G that follows each state that it may reach."""
        (outlook,), (time, weights, _, prepared) = outlooks, situation
        forecast, moved = outlook.forecast, outlook.forecast.move(outlook.belief)
        terms = forecast.terms(moved, time + 1, forecast.novelty_b(outlook.belief))
        found = prepared.get(f"_later_{outlook.group}")
        later = self._later(outlook, weights, time) if found is None else found
        if self.clock:
            later = later[jnp.maximum(self.horizon(time) - 1, 0)]
        return Plan(terms, product(later, moved[0]) * (1.0 if found is None else weights.utility))

    def _later(self, outlook: Outlook, weights: Terms, now: Numbers) -> Numbers:
        """Return the G that follows arriving in each state: with the clock, by the steps to go."""
        forecast = _exact(outlook)
        successors, (novelty_a, novelty_b) = _successors(forecast), forecast.novelty_by_state()
        ending = None if outlook.ending is None else outlook.ending[0][:, 0]
        end = self.depth + (0 if self.clock else now)

        def step_back(later: Numbers, to_go: Numbers) -> tuple[Numbers, Numbers]:
            time = end - to_go + 1
            arrival = (
                weights.utility * forecast.utility_by_state(time) + weights.novelty_a * novelty_a
            )
            G = back_up(successors, -weights.novelty_b * novelty_b.T, later - arrival, 1.0)
            values = G.min(-1)
            if ending is not None:
                held = -weights.utility * forecast.utility_by_state(time, to_go)
                values = ending * held + (1 - ending) * values
            return values, values if self.clock else None

        at_the_end = jnp.zeros(forecast.inference.states)
        last, every = jax.lax.scan(step_back, at_the_end, jnp.arange(1, self.depth))
        return jnp.concatenate([at_the_end[None], every]) if self.clock else last


def _exact(outlook: Outlook) -> ExactForecast:
    assert isinstance(outlook.forecast, ExactForecast)
    return outlook.forecast


def _successors(forecast: ExactForecast) -> Successors:
    moves = forecast.inference.listed_moves
    assert moves is not None
    entries = grouped(moves.state * moves.variants + moves.variant, moves.states * moves.variants)
    entries = entries.reshape(moves.states, moves.variants, -1)
    return Successors(moves.x[entries], moves.probabilities(forecast.transitions, entries))
