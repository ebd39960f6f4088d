"""Plans, and the variations on one among which the agent chooses.

A plan has a row for each step: an action's vector, and then the share of the habit's action that
is added to it. The variations are drawn once, so that planning is a function of the state alone.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from aifgym.agents.continuous.encoding import ActionCode

_POOL = 2039  # variations; a prime, so that the turns do not fall into a short cycle
_ELITE = 5


class Variations:
    """A pool of changes to a plan of `horizon` steps, of which each step tries `count`.

    A change covers a stretch of any length, from one step to all. So a few of them correct the
    next action, and a few try something else for a long time.
    """

    def __init__(self, actions: ActionCode, horizon: int, count: int) -> None:
        self._actions, self._count = actions, count
        generator, steps = np.random.default_rng(0), np.arange(horizon)[:, None, None]

        def uniform() -> np.ndarray:
            return generator.random((_POOL, 1))

        first = np.where(uniform() < 0.35, 0, np.floor(horizon * uniform()))
        end = first + np.ceil(horizon ** uniform() * uniform())
        reach = uniform()
        stretch = (reach < 0.2) | ((steps >= first) & ((steps < end) | (reach > 0.85)))
        held = held_actions(actions, horizon, _POOL, generator)
        nudged = (uniform() < 0.5) & (not actions.discrete)
        added = with_no_habit(held * stretch * np.where(nudged, 20 ** -uniform(), 1))
        handed_over = (uniform() < 0.35) & (steps >= np.where(uniform() < 0.8, end, 1))
        self._habit = np.eye(actions.size + 1, dtype=np.float32)[-1]
        self._kept = ((nudged | ~stretch) & ~handed_over).astype(np.float32)
        self._added = np.where(handed_over, self._habit, added).astype(np.float32)

    def first_plans(self) -> Array:
        """Return a plan and its rival for a new episode, as (steps, 2, row): the habit, and any."""
        return jnp.asarray(np.stack(np.broadcast_arrays(self._habit, self._added[:, 0]), 1))

    def around(self, plans: Array, turn: Array) -> Array:
        """Return the two plans, the habit, and this turn's variations, as (steps, plans, row).

        With discrete actions, each is also tried as the first step of the first plan.
        """
        plan, size = plans[:, :1], self._actions.size
        chosen = (turn * self._count + jnp.arange(self._count)) % _POOL
        varied = plan * jnp.asarray(self._kept)[:, chosen] + jnp.asarray(self._added)[:, chosen]
        candidates = [plans, jnp.broadcast_to(self._habit, plan.shape), jnp.clip(varied, -1, 1)]
        if self._actions.discrete:
            candidates.append(plan.repeat(size, 1).at[0].set(np.eye(size, size + 1, dtype="f")))
        return jnp.concatenate(candidates, axis=1)

    def survivors(self, candidates: Array, G: Array) -> Array:
        """Return the best plan and a rival, both moved on by a step."""
        _, elite = jax.lax.top_k(-G, _ELITE)
        rival = candidates[:, elite[1]] if self._actions.discrete else candidates[:, elite].mean(1)
        plans = jnp.stack([candidates[:, elite[0]], rival], axis=1)
        return jnp.concatenate([plans[1:], plans[-1:]])


def held_actions(
    actions: ActionCode, steps: int, count: int, generator: np.random.Generator
) -> np.ndarray:
    """Return random sequences as (steps, count, action), each holding its actions its own time."""
    if actions.discrete:
        drawn = np.eye(actions.size)[generator.integers(actions.size, size=(steps + 1, count))]
    else:  # often at a bound, where the fastest way usually is
        drawn = generator.uniform(-1.6, 1.6, (steps + 1, count, actions.size)).clip(-1, 1)
    holds = 2 * (0.75 * steps) ** generator.random(count)
    turns = (np.arange(steps)[:, None] / holds + generator.random(count)).astype(int)
    return drawn[turns, np.arange(count)].astype(np.float32)


def with_no_habit(sequences: np.ndarray) -> np.ndarray:
    """Return sequences of actions as plans."""
    return np.concatenate([sequences, np.zeros_like(sequences[..., :1])], axis=-1)


def actions_of(rows: Array, habitual: Array) -> Array:
    """Return the actions that rows of plans call for, where the habit's would be `habitual`."""
    return jnp.clip(rows[:, :-1] + rows[:, -1:] * habitual, -1, 1)
