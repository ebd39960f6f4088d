"""Turning the memory into knowledge: a model, habits that do well in it, and values."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from aifgym.agents.continuous.encoding import ActionCode
from aifgym.agents.continuous.habits import Habits
from aifgym.agents.continuous.memory import Memory
from aifgym.agents.continuous.model import Given, Path, WorldModel
from aifgym.agents.continuous.plans import held_actions
from aifgym.agents.continuous.values import EXPLOITING, Motives, ValueFunction

_TRIAL_STARTS, _TRIAL_STEPS = 8, 100  # on which a habit is judged
_SEQUENCES, _SEQUENCE_STOPS = 6, (6, 18)  # from each landmark, with no feedback
_HABIT_STOPS = (12, 48)
_SEQUENCE_POOL = 509


class Knowledge(NamedTuple):
    """What the agent made of its memory at the last fit."""

    model: WorldModel
    habits: Habits
    values: ValueFunction

    @classmethod
    def prior(cls, given: Given, sines: int, landmarks: int, rows: int) -> "Knowledge":
        """Return the knowledge before any data, with room for these numbers of things."""
        model = WorldModel.prior(given, sines, landmarks, rows)
        habits = Habits.prior(given.observations.size, given.actions.size)
        return cls(model, habits, ValueFunction.zero(model.outcomes.landmarks))

    def refitted(
        self, given: Given, memory: Memory, discount: Array, motives: Motives
    ) -> "Knowledge":
        """Return the knowledge in this memory. What is random follows from its count of steps."""
        keys = jax.random.split(jax.random.key(memory.steps, impl="rbg"), 3)
        model = self.model.refitted(given, memory, discount, keys[0])
        imagine = partial(model.imagine, given, discount)

        def worth(habits: Habits, key: Array) -> Array:
            starts = jnp.tile(_typical(memory, key), (len(habits.gains), 1))
            path = imagine(starts, lambda _, o: habits.act(given.actions, o), [_TRIAL_STEPS])
            pragmatic = self.values.after(path, motives)[..., EXPLOITING, 0]
            return pragmatic.reshape(-1, _TRIAL_STARTS).mean(1)

        habits = self.habits.rescaled(model.scaling).evolved(given.actions, worth, keys[1])

        landmarks = model.outcomes.landmarks
        starts = landmarks.observations
        sequences = _sequences(given.actions, keys[2]).repeat(len(starts), axis=1)
        fixed = imagine(
            jnp.tile(starts, (_SEQUENCES, 1)), lambda t, _: sequences[t], _SEQUENCE_STOPS
        )
        habitual = imagine(starts, lambda _, o: habits.best.act(given.actions, o), _HABIT_STOPS)
        paths = Path(*map(_alternatives, fixed, habitual))
        values = ValueFunction.backed_up(landmarks, paths, motives, self.values.at(starts))
        return Knowledge(model, habits, values)


def _typical(memory: Memory, key: Array) -> Array:
    """Observations drawn in proportion to how often their like was met."""
    totals = memory.counts.cumsum()
    shares = (jnp.arange(_TRIAL_STARTS) + jax.random.uniform(key)) / _TRIAL_STARTS
    return memory.rows.before[(totals < shares[:, None] * totals[-1]).sum(1)]


def _sequences(actions: ActionCode, key: Array) -> Array:
    """Sequences as (steps, sequences, action): some of one extreme action, and some random."""
    steps, generator = max(_SEQUENCE_STOPS), np.random.default_rng(1)
    pool = jnp.asarray(held_actions(actions, steps, _SEQUENCE_POOL, generator))
    first = (jax.random.uniform(key) * _SEQUENCE_POOL).astype(int)
    sequences = pool[:, (first + jnp.arange(_SEQUENCES)) % _SEQUENCE_POOL]
    if actions.discrete:
        count = min(actions.size, _SEQUENCES // 2)
        steady = jax.nn.one_hot((first + jnp.arange(count)) % actions.size, actions.size)
    else:
        steady = jnp.sign(sequences[0, :1]) * jnp.array([[1], [-1]])
    return sequences.at[:, : len(steady)].set(steady.astype(jnp.float32))


def _alternatives(fixed: Array, habitual: Array) -> Array:
    return jnp.concatenate([fixed.reshape(-1, *habitual.shape[1:]), habitual])
