"""What a transition pays, whether it ends the episode, and how well its place is known.

Rewards here have no units: 0 is the least that a step has paid, and 1 the most.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from aifgym.agents.continuous.landmarks import Landmarks
from aifgym.agents.continuous.memory import Memory, Transition
from aifgym.agents.continuous.regression import linear_regression, logistic_step

_LOCAL_SCALE = 0.3  # of a landmark's feature, against those that hold everywhere
_PRIOR_VISITS = 0.1
_LOGIT_RIDGE = 0.01
_WALL_STEEPNESS = 30.0  # in logits a standard deviation
_NO_WALL = 1e3
_MOST_CROSSED = 8  # with more numbers than this, only their squares are features


class RewardScale(NamedTuple):
    """The least reward of a step, and the range of all. An ending's is spread over the future."""

    least: Array
    range: Array

    @classmethod
    def of(cls, rates: Array, held: Array) -> "RewardScale":
        """Return the scale of the rewards a step that are `held`. If all are equal, any will do."""
        least = rates.min(where=held, initial=jnp.inf)
        most = rates.max(where=held, initial=-jnp.inf)
        fallback = jnp.where(least == 0, 1.0, jnp.abs(least))
        return cls(least, jnp.where(most > least, most - least, fallback))

    def scaled(self, rates: Array) -> Array:
        """Return rewards a step without their units, in single precision."""
        return ((rates - self.least) / self.range).astype(jnp.float32)


class Rewards(NamedTuple):
    """The reward of a step that does not end the episode: a quadratic, and a bump a landmark."""

    overall: Array
    local: Array
    least: Array
    most: Array
    ridge: Array

    @classmethod
    def prior(cls, observation_size: int, action_size: int, landmarks: int) -> "Rewards":
        """Return the model before any data."""
        scaled, action = jnp.zeros((1, observation_size)), jnp.zeros((1, action_size))
        overall = _reward_features(scaled, action, scaled)[0]
        parts = jnp.zeros_like(overall), jnp.zeros(landmarks), 0, 0, 0.01
        return cls(*(jnp.asarray(part, jnp.float32) for part in parts))

    def refitted(self, rows: Transition, nearness: Array, weights: Array) -> "Rewards":
        """Return the model of scaled rows, which count by `weights`."""
        overall = _reward_features(rows.before, rows.action, rows.after)
        features = jnp.column_stack([overall, _LOCAL_SCALE * nearness])
        mean = weights @ rows.reward / jnp.maximum(weights.sum(), 1)
        fit = linear_regression(features, rows.reward[:, None] - mean, weights, self.ridge)
        overall, local = jnp.split(fit.mean[:, 0], [overall.shape[1]])
        least = rows.reward.min(where=weights > 0, initial=1)
        most = rows.reward.max(where=weights > 0, initial=0)
        return Rewards(overall.at[0].add(mean), _LOCAL_SCALE * local, least, most, fit.next_ridge)

    def predict(self, before: Array, action: Array, after: Array, local: Array) -> Array:
        """Return the mean reward of scaled rows. `local` is their nearness times `self.local`."""
        overall = _reward_features(before, action, after) @ self.overall
        return jnp.clip(overall + local, self.least, self.most)


class Endings(NamedTuple):
    """The chance that reaching an observation ends the episode.

    If every ending so far lay beyond all the survivors in some number, the model is a wall there,
    which is sharp after one example. Otherwise it is logistic: a quadratic, and a bump a landmark.
    """

    walled: Array
    walls: Array  # the limit on each scaled number, and then on its negative
    overall: Array
    local: Array
    logits: Array  # of the memory's rows, from which the next fit starts

    @classmethod
    def prior(cls, observation_size: int, landmarks: int, rows: int) -> "Endings":
        """Return the model before any ending, in which there is none."""
        overall = jnp.zeros_like(_quadratic(jnp.zeros((1, observation_size)))[0])
        parts = (
            jnp.full(2 * observation_size, _NO_WALL),
            overall,
            jnp.zeros(landmarks),
            jnp.zeros(rows),
        )
        return cls(jnp.array(True), *(jnp.asarray(part, jnp.float32) for part in parts))

    def refitted(self, rows: Transition, nearness: Array, memory: Memory) -> "Endings":
        """Return the model of the memory, whose scaled rows are given."""
        ended = rows.terminated
        walled, walls = _walls(rows.after, ended, (memory.used > 0) & ~ended)
        overall = _quadratic(rows.after)
        features = jnp.column_stack([overall, _LOCAL_SCALE * nearness])

        def newton(_: Array, fit: tuple[Array, Array]) -> tuple[Array, Array]:
            coefficients = logistic_step(features, ended, memory.counts, _LOGIT_RIDGE, fit[1])
            return coefficients, features @ coefficients

        unjudged = memory.fresh | self.walled
        logits = jnp.where(unjudged, jnp.where(ended, 0, -4), self.logits).astype(jnp.float32)
        steps = jnp.select([walled, self.walled, (unjudged & ended).any()], [0, 6, 3], 1)
        coefficients, logits = jax.lax.fori_loop(0, steps, newton, (0 * features[0], logits))
        overall, local = jnp.split(coefficients, [overall.shape[1]])
        return Endings(walled, walls, overall, _LOCAL_SCALE * local, logits)

    def predict(self, after: Array, local: Array) -> Array:
        """Return the chance for scaled rows. `local` is their nearness times `self.local`."""
        beyond = (jnp.column_stack([after, -after]) - self.walls).max(1)
        logistic = _quadratic(after) @ self.overall + local
        return jax.nn.sigmoid(jnp.where(self.walled, _WALL_STEEPNESS * beyond, logistic))


class Outcome(NamedTuple):
    """What is expected of transitions, one in each row."""

    reward: Array  # if the episode goes on
    ending: Array  # the chance that it does not
    ending_rate: Array  # the reward then, spread over all later steps
    information_gain: Array  # about what happens in that place


class Outcomes(NamedTuple):
    """The models of reward and of endings, and the counts around each landmark."""

    landmarks: Landmarks
    rewards: Rewards
    endings: Endings
    visits: Array
    ended: Array
    ending_rates: Array  # their sum

    @classmethod
    def prior(
        cls, observation_size: int, action_size: int, landmarks: int, rows: int
    ) -> "Outcomes":
        """Return the models before any data."""
        zeros = jnp.zeros(landmarks, jnp.float32)
        rewards = Rewards.prior(observation_size, action_size, landmarks)
        endings = Endings.prior(observation_size, landmarks, rows)
        return cls(Landmarks.none(landmarks, observation_size), rewards, endings, *[zeros] * 3)

    def refitted(self, memory: Memory, landmarks: Landmarks, rates: Array) -> "Outcomes":
        """Return the models of a memory, whose rows paid these scaled `rates`."""
        rows, scaled = memory.rows, landmarks.scaling.scaled
        nearness = landmarks.nearness(rows.after)
        rows = rows._replace(before=scaled(rows.before), after=scaled(rows.after), reward=rates)
        ended = memory.counts * rows.terminated
        rewards = self.rewards.refitted(rows, nearness, memory.counts - ended)
        endings = self.endings.refitted(rows, nearness, memory)
        counted = jnp.column_stack([memory.counts, ended, ended * rates])
        totals = jax.ops.segment_sum(counted, nearness.argmax(1), len(self.visits))
        return Outcomes(landmarks, rewards, endings, *totals.T)

    @property
    def mean_ending_rate(self) -> Array:
        """The mean scaled rate of the endings so far."""
        return self.ending_rates.sum() / jnp.maximum(self.ended.sum(), 1)

    def predict(self, before: Array, action: Array, after: Array) -> Outcome:
        """Return what is expected of these transitions.

        A place that has had n visits knows its own mean outcome with a precision of n, in units
        of the noise, and so one more visit teaches 1/2 ln(1 + 1 / n) nats.
        """
        columns = self.rewards.local, self.endings.local, self.visits, self.ended, self.ending_rates
        local = self.landmarks.nearness(after) @ jnp.column_stack(columns)
        local_reward, local_logit, visits, ended, ending_rates = jnp.unstack(local, axis=1)
        before, after = map(self.landmarks.scaling.scaled, (before, after))
        return Outcome(
            self.rewards.predict(before, action, after, local_reward),
            self.endings.predict(after, local_logit),
            (ending_rates + 1e-3 * self.mean_ending_rate) / (ended + 1e-3),
            0.5 * jnp.log1p(1 / (_PRIOR_VISITS + visits)),
        )


def _quadratic(scaled: Array) -> Array:
    size = scaled.shape[1]
    left, right = np.triu_indices(size) if size <= _MOST_CROSSED else np.diag_indices(size)
    products = scaled[:, left] * scaled[:, right] / 2
    return jnp.column_stack([jnp.ones_like(scaled[:, 0]), scaled, products])


def _reward_features(before: Array, action: Array, after: Array) -> Array:
    return jnp.column_stack([_quadratic(after), before, before**2 / 2, action, action**2])


def _walls(scaled: Array, ended: Array, survived: Array) -> tuple[Array, Array]:
    """Whether limits on single numbers explain every ending, and the fewest limits that do.

    An ending may be a record in several numbers by chance. It is put down to a limit that other
    endings need, or else to the number that explains the most on its two sides.
    """
    signed = jnp.column_stack([scaled, -scaled])
    last_safe = signed.max(0, where=survived[:, None], initial=-_NO_WALL)
    beyond = (signed > last_safe) & ended[:, None]
    explained = jnp.tile(beyond.sum(0).reshape(2, -1).sum(0), 2)
    blamed = beyond & (explained == (beyond * explained).max(1, keepdims=True))
    needed = (blamed & (blamed.sum(1, keepdims=True) == 1)).any(0)
    kept = needed | (blamed & ~(beyond & needed).any(1, keepdims=True)).any(0)
    first_fatal = signed.min(0, where=beyond, initial=_NO_WALL)
    return (beyond.any(1) == ended).all(), jnp.where(kept, (last_safe + first_fatal) / 2, _NO_WALL)
