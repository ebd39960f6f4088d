"""One step of a damped quasi-Newton descent in the unit box, for each of many independent lanes.

A step costs exactly one evaluation, with no line search, so that lanes stay in lockstep. The
curvature is the Fisher estimate while progress is fast, and is refined by BFGS once it slows
(after Fletcher & Xu 1987). With no such estimate, it is BFGS alone. Damping follows the ratio of
actual to predicted progress.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from aifgym.spaces import Numbers

TOLERANCE = 1e-8  # nats still to gain, by the quadratic model
_LONGEST_STEP = 0.3
_FAST_PROGRESS = 0.5  # nats
_FIRST_CURVATURES = (1.0, 1e4)
_MIN_DAMPING, _FIRST_DAMPING, _MAX_DAMPING = 1e-6, 10.0, 1e14


class Descent(NamedTuple):
    """The state of one lane's descent, or of many, with a row each."""

    point: Numbers  # the best so far
    loss: Numbers
    gradient: Numbers
    curvature: Numbers
    trial: Numbers  # to be evaluated next
    damping: Numbers
    done: Numbers
    left: Numbers  # nats that an undamped step is predicted to gain
    held: Numbers  # the axes that must stay where they are

    @classmethod
    def starting_at(cls, points: np.ndarray, held: np.ndarray | bool = False) -> "Descent":
        """Return descents that have yet to evaluate these (lanes, axes) points."""
        lanes, axes = points.shape
        return cls(
            point=points,
            loss=np.full(lanes, np.inf),
            gradient=np.zeros((lanes, axes)),
            curvature=np.zeros((lanes, axes, axes)),
            trial=points,
            damping=np.full(lanes, _FIRST_DAMPING),
            done=np.zeros(lanes, bool),
            left=np.full(lanes, np.inf),
            held=np.zeros((lanes, axes), bool) | held,
        )

    def of_lanes(self, lanes: np.ndarray) -> "Descent":
        """Return the descents at these indices, or where this mask is true."""
        return Descent(*(array[lanes] for array in self))


def advance(old: Descent, loss: Array, gradient: Array, fisher: Array | None) -> Descent:
    """Take in one lane's evaluation at `old.trial`, and propose its next trial."""
    gradient = jnp.where(old.held, 0.0, gradient)
    if fisher is not None:
        fisher = jnp.where(old.held | old.held[:, None], 0.0, fisher)
    finite = jnp.isfinite(loss) & jnp.isfinite(gradient if fisher is None else fisher).all()
    gain = jnp.where(finite, old.loss - loss, -jnp.inf)
    curvature, damping = _next_curvature(old, gain, gradient, fisher), _next_damping(old, gain)
    share = 1.0 if fisher is None else _real_share(old, gain, gradient, fisher)
    tried, kept = (old.trial, loss, gradient), (old.point, old.loss, old.gradient)
    point, loss, gradient = _either(gain > 0, tried, kept)

    pressed = ((point <= 0) & (gradient >= 0)) | ((point >= 1) & (gradient <= 0))
    identity = jnp.eye(len(point))
    matrices = jnp.stack(
        [share * curvature + damping * identity, curvature + _MIN_DAMPING * identity]
    )
    newton, undamped = jax.vmap(lambda matrix: _solve(matrix, -gradient, pressed, 0.0))(matrices)
    trial = _within_box(point, gradient, matrices[0], newton, pressed)
    left = -(gradient * undamped).sum() / 2
    stuck = (damping > _MAX_DAMPING) | jnp.isinf(loss) | (trial == point).all()
    done = (left < TOLERANCE) | stuck
    new = Descent(point, loss, gradient, curvature, trial, damping, done, left, old.held)
    return _either(old.done, old, new)


def _next_curvature(old: Descent, gain: Array, gradient: Array, fisher: Array | None) -> Array:
    step, change = old.trial - old.point, gradient - old.gradient
    if fisher is None:
        # The first step's curvature stands for every direction's (Shanno & Phua 1978).
        first = jnp.clip((step * change).sum() / (step * step).sum(), *_FIRST_CURVATURES)
        identity = jnp.eye(len(step))
        refined = _bfgs(
            jnp.where(old.curvature.any(), old.curvature, first * identity), step, change
        )
        return jnp.where(jnp.isfinite(gain), refined, old.curvature)
    refined = jnp.where(gain > -_FAST_PROGRESS, _bfgs(old.curvature, step, change), old.curvature)
    return jnp.where(gain > _FAST_PROGRESS, fisher, refined)


def _real_share(old: Descent, gain: Array, gradient: Array, fisher: Array) -> Array:
    """The share of Fisher's curvature to step by. For a wrong model it can be far too steep."""
    step = old.trial - old.point
    share = (step * (gradient - old.gradient)).sum() / (step * _times(fisher, step)).sum()
    predicted = _predicted_gain(old.gradient, old.curvature, step)
    was_timid = (gain > _FAST_PROGRESS) & (gain > 1.2 * predicted)
    return jnp.where(was_timid & (share > 0) & (share < 0.5), jnp.maximum(share, 0.1), 1.0)


def _next_damping(old: Descent, gain: Array) -> Array:
    step = old.trial - old.point
    predicted = _predicted_gain(old.gradient, old.curvature, step)
    factor = jnp.where(gain > 0.6 * predicted, 0.2, jnp.where(gain > 0.2 * predicted, 1.0, 2.0))
    along = (step * _times(old.curvature, step)).sum() / jnp.maximum((step * step).sum(), 1e-300)
    damping = jnp.where(gain > 0, factor * old.damping, jnp.maximum(4 * old.damping, along / 2))
    return jnp.maximum(damping, _MIN_DAMPING)


def _either(condition: Array, if_true: Any, if_false: Any) -> Any:
    return jax.tree.map(partial(jnp.where, condition), if_true, if_false)


def _within_box(
    point: Array, gradient: Array, matrix: Array, newton: Array, pressed: Array
) -> Array:
    """Return where a Newton step leads, with the axes that are `pressed` against a bound held."""
    step = newton / jnp.maximum(1.0, jnp.abs(newton).max() / _LONGEST_STEP)
    inside = jnp.clip(point + step, 0.0, 1.0)
    # Axes that ran into a bound stop on it, and the others adjust to that.
    blocked = pressed | (inside != point + step)
    adjusted = _solve(matrix, -gradient, blocked, inside - point)
    adjusted = jnp.clip(adjusted, -_LONGEST_STEP, _LONGEST_STEP)
    again = jnp.where(blocked, inside, jnp.clip(point + adjusted, 0.0, 1.0))
    gain_of = partial(_predicted_gain, gradient, matrix)
    better = gain_of(again - point) > gain_of(inside - point)
    return jnp.where(better, again, inside)


def _predicted_gain(gradient: Array, curvature: Array, step: Array) -> Array:
    return -(step * (gradient + _times(curvature, step) / 2)).sum()


def _bfgs(curvature: Array, step: Array, change: Array) -> Array:
    """With Powell's damping, which keeps the matrix positive definite."""
    expected = _times(curvature, step)
    modelled, measured = (step * expected).sum(), (step * change).sum()
    weight = jnp.where(measured < 0.2 * modelled, 0.8 * modelled / (modelled - measured), 1.0)
    change = weight * change + (1 - weight) * expected
    updated = (
        curvature
        + jnp.outer(change, change) / (step * change).sum()
        - jnp.outer(expected, expected) / modelled
    )
    return jnp.where((modelled > 0) & jnp.isfinite(updated).all(), updated, curvature)


def _solve(matrix: Array, right: Array, held: Array, at: Any) -> Array:
    """Solve with the `held` unknowns at `at`, by elimination that XLA fuses across lanes."""
    axes = jnp.arange(len(right))
    system = jnp.where(held[:, None], jnp.eye(len(right)), matrix)
    system = jnp.concatenate([system, jnp.where(held, at, right)[:, None]], axis=1)

    def eliminate(pivot: Array, system: Array) -> Array:
        row = system[pivot] / system[pivot, pivot]
        return jnp.where((axes == pivot)[:, None], row, system - system[:, pivot, None] * row)

    return jax.lax.fori_loop(0, len(right), eliminate, system)[:, -1]


def _times(matrix: Array, vector: Array) -> Array:
    return (matrix * vector).sum(-1)
