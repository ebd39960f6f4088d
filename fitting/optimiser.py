"""One step of a damped quasi-Newton descent in the unit box, for each of many independent lanes.

A step costs exactly one evaluation, with no line search, so that lanes stay in lockstep. The
curvature is the Fisher estimate while progress is fast, and is refined by BFGS once it slows
(after Fletcher & Xu 1987). Damping follows the ratio of actual to predicted progress.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

TOLERANCE = 1e-8  # nats still to gain, by the quadratic model
_LONGEST_STEP = 0.3
_FAST_PROGRESS = 0.5  # nats
_MIN_DAMPING, _FIRST_DAMPING, _MAX_DAMPING = 1e-6, 10.0, 1e14


class Descent(NamedTuple):
    point: Any  # the best so far
    loss: Any
    gradient: Any
    curvature: Any
    trial: Any  # to be evaluated next
    damping: Any
    done: Any
    left: Any  # nats that an undamped step is predicted to gain

    @classmethod
    def starting_at(cls, points: np.ndarray) -> "Descent":
        lanes, axes = points.shape
        infinite = np.full(lanes, np.inf)
        zeros = np.zeros((lanes, axes)), np.zeros((lanes, axes, axes))
        return cls(
            points,
            infinite,
            *zeros,
            points,
            np.full(lanes, _FIRST_DAMPING),
            np.zeros(lanes, bool),
            infinite,
        )


def advance(old: Descent, loss: Array, gradient: Array, fisher: Array) -> Descent:
    """Take in one lane's evaluation at `old.trial`, and propose its next trial."""
    step, first = old.trial - old.point, jnp.isinf(old.loss)
    finite = jnp.isfinite(loss) & jnp.isfinite(fisher).all()
    gain, predicted = old.loss - loss, _predicted_gain(old.gradient, old.curvature, step)
    accept = finite & (gain > 0)

    refined = _bfgs(old.curvature, step, gradient - old.gradient)
    fresh = accept & (gain > _FAST_PROGRESS)
    curvature = jnp.where(
        fresh,
        fisher,
        jnp.where(accept | (finite & (gain > -_FAST_PROGRESS)), refined, old.curvature),
    )
    along = (step * _times(old.curvature, step)).sum() / jnp.maximum((step * step).sum(), 1e-300)
    eased = old.damping * jnp.where(
        gain > 0.6 * predicted, 0.2, jnp.where(gain > 0.2 * predicted, 1.0, 2.0)
    )
    damping = jnp.where(accept, eased, jnp.maximum(4 * old.damping, along / 2))
    damping = jnp.maximum(damping, _MIN_DAMPING)

    point, loss = jnp.where(accept, old.trial, old.point), jnp.where(accept, loss, old.loss)
    gradient = jnp.where(accept, gradient, old.gradient)
    steps = jax.vmap(_bounded_step, (None, None, None, 0))(
        point, gradient, curvature, jnp.stack([damping, _MIN_DAMPING])
    )
    left = -(gradient * steps[1][1]).sum() / 2
    stuck = (damping > _MAX_DAMPING) | (first & ~finite) | (steps[0][0] == point).all()
    new = Descent(
        point, loss, gradient, curvature, steps[0][0], damping, (left < TOLERANCE) | stuck, left
    )
    return jax.tree.map(lambda kept, changed: jnp.where(old.done, kept, changed), old, new)


def _bounded_step(point: Array, gradient: Array, curvature: Array, damping: Array) -> Any:
    matrix = curvature + damping * jnp.eye(len(point))
    held = ((point <= 0) & (gradient >= 0)) | ((point >= 1) & (gradient <= 0))
    newton = _solve(matrix, -gradient, held, 0.0)
    step = newton / jnp.maximum(1.0, jnp.abs(newton).max() / _LONGEST_STEP)
    inside = jnp.clip(point + step, 0.0, 1.0)
    # Axes that ran into a bound stop on it, and the others adjust to that.
    blocked = held | (inside != point + step)
    again = _solve(matrix, -gradient, blocked, inside - point)
    again = jnp.where(
        blocked, inside, jnp.clip(point + jnp.clip(again, -_LONGEST_STEP, _LONGEST_STEP), 0.0, 1.0)
    )
    better = _predicted_gain(gradient, matrix, again - point) > _predicted_gain(
        gradient, matrix, inside - point
    )
    return jnp.where(better, again, inside), newton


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
