"""Discounted UCB and Thompson sampling."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from aifgym.agents.agent import State, Step, Values
from aifgym.agents.bandit.base import BanditAgent
from aifgym.agents.bandit.wins import WinCounter
from aifgym.agents.distributions import Softmax
from aifgym.agents.parameter import Parameter
from aifgym.spaces import Observation

DISCOUNT = Parameter(0.9, 0.01, 1.0)
_NEGLIGIBLE, _LEAST_CHANCE = 1e-150, 1e-130
_POINTS = 128
_GRID = (np.arange(_POINTS) + 0.5) / _POINTS
_LOG_CHANCES = np.stack([np.log(_GRID), np.log1p(-_GRID)], axis=1)


class UpperConfidenceBound(BanditAgent):
    """Discounted UCB: the index of an arm is mean + bonus sqrt(ln(1 + sum n) / (n + 0.01)).

    Counts n and sums of outcomes shrink by `discount` each trial. Choice is softmax(tau index),
    which is nearly greedy at the default tau.
    """

    parameters = {
        "discount": DISCOUNT,
        "bonus": Parameter(0.3, 0.0, 5.0, log=True, reward_power=1),
        "tau": Parameter(
            1e3, 0.0, 1e3, log=True, resolution=0.1, prior=(5.0, 2.0), reward_power=-1
        ),
    }

    def start(self, p: Values, observation: Observation) -> State:
        """Return counts and means of 0."""
        return {"count": jnp.zeros(self.arms), "mean": jnp.zeros(self.arms)}

    def policy(self, p: Values, state: State) -> Softmax:
        """Return the softmax of each arm's index."""
        total = state["count"].sum()
        # Before any outcome the root is 0 whatever the discount, and its gradient is infinite.
        squared = jnp.log1p(jnp.where(total > 0, total, 1.0)) / (state["count"] + 0.01)
        return Softmax(p.tau * (state["mean"] + p.bonus * jnp.sqrt(squared)))

    def update(self, p: Values, state: State, step: Step) -> State:
        """Discount the counts, and add the shown outcomes to the counts and the means."""
        trial = self.trial(step)
        count = p.discount * state["count"] + trial.shown
        rate = trial.shown / jnp.where(trial.shown, count, 1.0)
        return {"count": count, "mean": state["mean"] + rate * (trial.outcomes - state["mean"])}


class ThompsonSampling(WinCounter):
    """Discounted Thompson sampling, from Beta(1 + wins, 1 + losses) for each arm.

    An arm is chosen with the probability that its draw is the largest. That integral is taken on
    a grid of 128 win probabilities, which gives the agent a likelihood.
    """

    parameters = {"discount": DISCOUNT}

    def start(self, p: Values, observation: Observation) -> State:
        """Return counts of no wins and no losses."""
        return {"wins": jnp.zeros(self.arms), "losses": jnp.zeros(self.arms)} | self.watch()

    def policy(self, p: Values, state: State) -> Softmax:
        """Return each arm's chance of having the largest draw."""
        wins, losses = state["wins"], state["losses"]
        # Any constant for each arm cancels in the end. This one keeps the numbers in range.
        log_total = jax.lax.stop_gradient(_rough_log_total(wins, losses))

        def add_point(index: Array, sums: tuple[Array, Array]) -> tuple[Array, Array]:
            lower, largest = sums  # the chance of a draw below this point, and of winning with it
            log_win, log_loss = jnp.asarray(_LOG_CHANCES)[index]
            mass = jnp.exp(wins * log_win + losses * log_loss - log_total)
            below = lower + mass / 2
            return lower + mass, largest + mass / jnp.maximum(below, _NEGLIGIBLE) * below.prod()

        _, largest = jax.lax.fori_loop(0, _POINTS, add_point, (jnp.zeros(self.arms),) * 2)
        return Softmax(jnp.log(largest / largest.sum() + _LEAST_CHANCE))

    def update(self, p: Values, state: State, step: Step) -> State:
        """Discount the counts, and add the wins and losses that were shown."""
        trial = self.trial(step)
        return {
            "wins": p.discount * state["wins"] + trial.wins,
            "losses": p.discount * state["losses"] + trial.losses,
        } | self.watch(state, step)


def _rough_log_total(wins: Array, losses: Array) -> Array:
    """About ln sum x^wins (1 - x)^losses over the grid: the peak's height times its width."""
    count = wins + losses
    peak = (jnp.minimum(jnp.floor(_POINTS * wins / (count + 1e-9)), _POINTS - 1) + 0.5) / _POINTS
    variance = (wins + 1) * (losses + 1) / ((count + 2) ** 2 * (count + 3))
    width = jnp.maximum(_POINTS * jnp.sqrt(2 * np.pi * variance), 1.0)
    return wins * jnp.log(peak) + losses * jnp.log(1 - peak) + jnp.log(width)
