"""The world as the agent believes it to be, and the paths that it imagines there."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from aifgym.agents.continuous.dynamics import Dynamics
from aifgym.agents.continuous.encoding import ActionCode, ObservationCode, Scaling
from aifgym.agents.continuous.landmarks import Landmarks
from aifgym.agents.continuous.memory import Memory
from aifgym.agents.continuous.outcomes import Outcome, Outcomes, RewardScale

_GAIN_STRIDE = 4  # the gain about the dynamics costs most, so it is held for this many steps


@dataclass(frozen=True)
class Given:
    """What is not learned: the spaces, and any functions of rows of vectors from the user."""

    observations: ObservationCode
    actions: ActionCode
    preferences: Callable[[Array], Array] | None
    dynamics: Callable[[Array, Array], Array] | None


class Path(NamedTuple):
    """Where an imagined path has come to, and its discounted sums so far."""

    observation: Array
    weight: Array  # of what follows: the discount, times the chance that the episode goes on
    reward: Array
    information_gain: Array
    risk: Array  # the unfamiliarity of its places, where an ending is to be feared


class WorldModel(NamedTuple):
    """All that has been learned about the world. With known dynamics, `dynamics` is None."""

    dynamics: Dynamics | None
    outcomes: Outcomes
    reward_scale: RewardScale
    dread: Array  # how much less an ending pays than the mean step does, or 0

    @classmethod
    def prior(cls, given: Given, sines: int, landmarks: int, rows: int) -> "WorldModel":
        """Return the model before any data, with room for these numbers of things."""
        sizes = given.observations.size, given.actions.size
        return cls(
            None if given.dynamics else Dynamics.prior(*sizes, sines),
            Outcomes.prior(*sizes, landmarks, rows),
            RewardScale(jnp.zeros(()), jnp.ones(())),
            jnp.float32(0),
        )

    @property
    def scaling(self) -> Scaling:
        """The scaling of observations at the last fit."""
        return self.outcomes.landmarks.scaling

    def refitted(self, given: Given, memory: Memory, discount: Array, key: Array) -> "WorldModel":
        """Return the model of this memory.

        A last reward r is worth (1 - discount) r at every later step, and so it has a rate like
        any other. Under preferences, the last observation itself lasts.
        """
        rows, scaling = memory.rows, memory.scaling()
        spread_out = rows.terminated & (given.preferences is None)
        rates = jnp.where(spread_out, (1 - discount) * rows.reward, rows.reward)
        reward_scale = RewardScale.of(rates, memory.used > 0)
        rates = jnp.where(memory.used > 0, reward_scale.scaled(rates), 0)

        landmarks = Landmarks.covering(memory, scaling, rates, len(self.outcomes.visits), key)
        outcomes = self.outcomes.refitted(memory, landmarks, rates)
        shortfall = memory.counts @ rates / memory.counts.sum() - outcomes.mean_ending_rate
        dread = jnp.maximum(shortfall, 0) * rows.terminated.any()
        bounds = given.observations.low, given.observations.high
        dynamics = self.dynamics and self.dynamics.refitted(memory, scaling, *bounds)
        return WorldModel(dynamics, outcomes, reward_scale, dread)

    def imagine(
        self,
        given: Given,
        discount: Array,
        starts: Array,
        act: Callable[[Array, Array], Array],
        stops: Sequence[int],
    ) -> Path:
        """Return the path from each of `starts` after each number of steps, as (stops, starts).

        Args:
            act: from the step's index and the observations, returns the actions.
        """
        discount = discount.astype(jnp.float32)

        def advance(carried: tuple[Path, Array], step: Array) -> tuple[tuple[Path, Array], Path]:
            path, gain = carried
            action = act(step, path.observation)
            if given.dynamics:
                after = given.dynamics(path.observation, action)
            else:
                assert self.dynamics is not None
                after, features = self.dynamics.predict(path.observation, action)
                gain_of, due = self.dynamics.posterior.information_gain, step % _GAIN_STRIDE == 0
                gain = jax.lax.cond(due, gain_of, lambda _: gain, features)
            outcome = self._outcome(given, path.observation, action, after)
            going_on = 1 - outcome.ending
            at_the_end = outcome.ending * outcome.ending_rate / (1 - discount)
            reward = going_on * outcome.reward + at_the_end
            unknown = given.dynamics is None or given.preferences is None
            path = Path(
                after,
                path.weight * going_on * discount,
                path.reward + path.weight * reward,
                path.information_gain + path.weight * (gain + unknown * outcome.information_gain),
                path.risk + path.weight * self.dread * outcome.information_gain,
            )
            return (path, gain), path

        zeros = jnp.zeros(len(starts), jnp.float32)
        first = Path(starts, zeros + 1, zeros, zeros, zeros)
        _, paths = jax.lax.scan(advance, (first, zeros), jnp.arange(max(stops)))
        return jax.tree.map(lambda part: part[np.array(stops) - 1], paths)

    def _outcome(self, given: Given, before: Array, action: Array, after: Array) -> Outcome:
        outcome = self.outcomes.predict(before, action, after)
        if given.preferences is None:
            return outcome
        preference = self.reward_scale.scaled(given.preferences(after))
        return outcome._replace(reward=preference, ending_rate=preference)
