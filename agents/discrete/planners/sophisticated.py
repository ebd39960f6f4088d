"""Sophisticated planning, which allows for what will be seen (Friston et al. 2021).

With b' the belief moved by u, and b_o that after the outcome o:

    G(u | b) = G_one_step(b') + sum_o P(o) sum_u' softmax(-precision G(u' | b_o)) G(u' | b_o)
"""

from collections.abc import Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from aifgym.agents.discrete.inference.base import Terms
from aifgym.agents.discrete.inference.exact import ExactForecast, ExactInference
from aifgym.agents.discrete.planners.base import Outlook, Plan, Planner, Situation
from aifgym.agents.discrete.policies import MAX_DEPTH
from aifgym.agents.discrete.tables import Listing, grouped
from aifgym.errors import AifgymError, number, whole_number
from aifgym.spaces import Numbers

MAX_SEARCH = 10**11  # numbers computed, if every branch were possible
_AT_ONCE = 20_000  # A subtree of more numbers is walked branch by branch, skipping the impossible.


class SophisticatedPlanner(Planner):
    """Searches the tree of actions and outcomes.

    Args:
        prune: after the first step, drop outcomes, and actions by their G for one step, that are
            less probable than this. The most probable is always kept.
    """

    def __init__(
        self,
        inferences: Sequence[ExactInference],
        actions: np.ndarray,
        depth: int,
        clock: bool,
        prune: float,
    ) -> None:
        super().__init__(actions[:, None], whole_number("depth", depth, most=MAX_DEPTH), clock)
        self.prune, self._inferences = number("prune", prune, 0, 1), inferences
        self._most_kept = int(1 / max(self.prune, 1e-18))
        self._outcomes = [min(most_outcomes(one), self._most_kept) for one in inferences]
        if max(self._size(group, self.depth) for group in range(len(inferences))) > MAX_SEARCH:
            raise AifgymError(
                f"A sophisticated search to a depth of {depth} could go past the limit of "
                f"{MAX_SEARCH:,} numbers a step. Plan less deep, raise prune, or use the planner "
                "'backward'."
            )

    def plan(self, outlooks: Sequence[Outlook], situation: Situation) -> Plan:
        """Search from the present belief of the one group that holds all the choices."""
        (outlook,) = outlooks
        terms, _ = self._search(outlook, situation, 0, outlook.belief[0])
        return Plan(Terms(*terms))

    def _search(
        self, outlook: Outlook, situation: Situation, level: int, belief: Numbers
    ) -> tuple[Numbers, Numbers]:
        """Return the terms of each action, (terms, actions), and which actions are kept."""
        forecast, time = outlook.forecast, situation.time + level + 1
        remaining = self.horizon(situation.time) - level - 1
        (moved,) = forecast.move([belief])
        step = forecast.terms([moved], time, forecast.novelty_b([belief]))
        if outlook.ending is not None and level + 1 < self.depth:
            held = forecast.utility([moved * outlook.ending[0]], time + 1, remaining)
            step = step._replace(utility=step.utility + held)
            moved = moved * (1 - outlook.ending[0])
        terms = jnp.stack([jnp.broadcast_to(term, moved.shape[1:]) for term in step])
        terms, kept = terms * (remaining >= 0), jnp.ones(moved.shape[1], bool)
        if self.prune and level:
            kept = self._probable(_choice(terms, kept, situation))
        if level + 1 < self.depth:
            terms += self._later(outlook, situation, level + 1, moved * (kept & (remaining > 0)))
        return terms, kept

    def _later(self, outlook: Outlook, situation: Situation, level: int, moved: Numbers) -> Numbers:
        """Return the mean terms after each action's outcomes, from moved (states, actions)."""
        forecast = outlook.forecast
        assert isinstance(forecast, ExactForecast)
        inference, count = forecast.inference, self._outcomes[outlook.group]
        rows, chances = self._branches(forecast.predict_outcomes(moved), count)
        actions = np.tile(np.arange(moved.shape[1]), count)

        def follow(action: Numbers, row: Numbers, chance: Numbers) -> Numbers:
            likelihood = inference.likelihood(forecast.arrays, inference.sensing.values_of(row))
            joint = likelihood * moved[:, action]
            posterior = joint / jnp.where(chance > 0, joint.sum(), 1.0)
            terms, kept = self._search(outlook, situation, level, posterior[:, None])
            return chance * (terms * _choice(terms, kept, situation)).sum(1)

        branches = actions, rows.ravel(), chances.ravel()
        if self._size(outlook.group, self.depth - level + 1) <= _AT_ONCE:
            found = jax.vmap(follow)(*branches)
        else:
            found = jax.lax.map(partial(_if_possible, follow), branches)
        return found.reshape(count, moved.shape[1], -1).sum(0).T

    def _branches(self, chances: Numbers, count: int) -> tuple[Numbers, Numbers]:
        """Return each action's possible outcomes, as rows, and their chances: (count, actions)."""
        possible, total = chances > 1e-100, chances.sum(0)
        if self.prune:
            possible &= self._probable(chances / jnp.where(total > 0, total, 1.0))
            kept = jnp.where(possible, chances, 0.0).sum(0)
            chances = chances * total / jnp.where(kept > 0, kept, 1.0)
        chances = jnp.where(possible, chances, 0.0)
        if count == len(chances):
            return jnp.indices(chances.shape)[0], chances
        wanted = possible & (possible.cumsum(0) == np.arange(1, count + 1)[:, None, None])
        return wanted.argmax(1), jnp.where(wanted, chances, 0.0).sum(1)

    def _probable(self, chances: Numbers) -> Numbers:
        """Return which entries along the first axis survive pruning."""
        rank = jnp.indices(chances.shape)[0]
        return (chances >= self.prune) | (rank == chances.argmax(0))

    def _size(self, group: int, depth: int) -> int:
        """Return how many numbers a search of this depth computes at most."""
        inference = self._inferences[group]
        actions = len(inference.controls)
        followed = min(actions, self._most_kept)
        return (
            (followed * self._outcomes[group]) ** (depth - 1)
            * actions
            * inference.numbers_per_belief()
        )


def most_outcomes(inference: ExactInference) -> int:
    """Return how many joint outcomes can follow an action, at most, once any outcome is seen."""
    sensing, moves = inference.sensing, inference.listed_moves
    if not isinstance(sensing, Listing) or moves is None:
        return sensing.rows
    sensed, moved = grouped(sensing.state, inference.states), grouped(moves.state, inference.states)
    if len(sensing.state) * sensed.shape[1] * moved.shape[1] > 2**24:
        return sensing.rows
    # Follow each outcome's states through each move to each outcome that they allow.
    move = moved[sensing.state][..., None]
    seen = sensed[moves.x[move[..., 0]]]
    paths = (sensing.x[:, None, None] * moves.variants + moves.variant[move]) * sensing.rows
    distinct = np.unique((paths + sensing.x[seen])[(move >= 0) & (seen >= 0)])
    return int(np.bincount(distinct // sensing.rows).max())


def _choice(terms: Numbers, kept: Numbers, situation: Situation) -> Numbers:
    G = Terms(*terms).weighted(situation.weights).G
    return jax.nn.softmax(jnp.where(kept, -situation.precision * G, -jnp.inf))


def _if_possible(follow: Numbers, branch: tuple[Numbers, Numbers, Numbers]) -> Numbers:
    return jax.lax.cond(branch[2] > 0, follow, lambda *_: jnp.zeros(len(Terms._fields)), *branch)
