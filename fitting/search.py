"""The search for each run's best point under each model of a family.

Real likelihoods have several optima, many of them on a bound. So the search descends from
quasi-random points, and then again from the related models' optima and from its own optimum
pushed to each bound, until nothing improves.
"""

from typing import NamedTuple

import jax
import numpy as np

from aifgym.fitting.coordinates import Coordinates
from aifgym.fitting.objective import Objective
from aifgym.fitting.optimiser import Descent

CONVERGED = 1e-4  # nats still to gain
_STARTS_PER_AXIS = 3
_CANDIDATES_PER_START = 4
_OVERSHOOT = 0.1  # puts some starts on the upper bounds, and some near the lower
_STEP_SCHEDULE = (5, 3, 3, 4, 8, *[12] * 24)  # between these, lanes that cannot win are dropped
_SAME_BASIN = 0.05
_HOPE = 30.0  # a lane goes on while this many times its predicted gain would put it ahead
_STALLED = 1e-6  # nats gained in eight or more steps
_MAX_ROUNDS = 8
_IMPROVEMENT = 1e-4


class Optima(NamedTuple):
    """Arrays are (runs, models, ...)."""

    points: np.ndarray
    loss: np.ndarray
    converged: np.ndarray


class Starts(NamedTuple):
    runs: np.ndarray
    models: np.ndarray
    points: np.ndarray


def search(objective: Objective, runs: int, given: Starts | None = None, effort: int = 1) -> Optima:
    """`effort` multiplies the number of quasi-random starts, and `given` adds to them."""
    shape = (runs, *objective.coordinates.used.shape)
    best = Optima(np.full(shape, 0.5), np.full(shape[:2], np.inf), np.zeros(shape[:2], bool))
    starts = _screened_starts(objective, runs, effort)
    if given is not None:
        starts = Starts(*map(np.concatenate, zip(starts, given, strict=True)))
    for _ in range(_MAX_ROUNDS):
        if not len(starts.runs):
            break
        before = best.loss.copy()
        _descend(objective, starts, best)
        starts = _neighbouring_starts(objective, best, best.loss < before - _IMPROVEMENT)
    if not objective.coordinates.prior_precision.any():
        _adopt_nested_optima(objective.coordinates, best)
    return best


def _descend(objective: Objective, starts: Starts, best: Optima) -> None:
    descent = jax.tree.map(np.array, Descent.starting_at(starts.points))
    going = np.arange(len(starts.runs))
    for steps in _STEP_SCHEDULE:
        part = Descent(*(array[going] for array in descent))
        moved = objective.descend(starts.runs[going], starts.models[going], part, steps)
        for array, new in zip(descent, moved, strict=True):
            array[going] = new
        _keep_winners(best, starts, descent, going)
        place = starts.runs[going], starts.models[going]
        behind = moved.loss - best.loss[place]
        repeats = np.abs(moved.point - best.points[place]).max(1) < _SAME_BASIN
        hopeless = behind > _HOPE * moved.left
        stalled = (steps >= 8) & (moved.loss > part.loss - _STALLED)
        going = going[~(moved.done | stalled | ((behind > 0) & (repeats | hopeless)))]
        if not len(going):
            break


def quasi_random(count: int, axes: int) -> np.ndarray:
    """Evenly spread points in the unit box, by multiples of the generalised golden ratio."""
    ratio = np.roots([1, *[0] * (axes - 1), -1, -1]).real.max()
    return (0.5 + np.arange(1, count + 1)[:, None] / ratio ** np.arange(1, axes + 1)) % 1


def _screened_starts(objective: Objective, runs: int, effort: int) -> Starts:
    """Every other start is the best of a few candidates. The rest are not, and stay varied."""
    coordinates = objective.coordinates
    sizes = coordinates.used.sum(1)
    counts = effort * _STARTS_PER_AXIS * np.maximum(sizes, 1)
    wanted = max(counts.sum(), 3 * effort * sizes.max() ** 2)
    counts = (
        counts * (-(-wanted // objective.width) * objective.width) // counts.sum()
    )  # spare lanes are free
    models = np.repeat(np.arange(len(sizes)), counts)
    candidates = np.full((len(models), _CANDIDATES_PER_START, coordinates.used.shape[1]), 0.5)
    for model, size in enumerate(sizes):
        if size:
            spread = quasi_random(counts[model] * _CANDIDATES_PER_START, size)
            spread = np.clip((1 + 2 * _OVERSHOOT) * spread - _OVERSHOOT, 0.02, 1)
            candidates[models == model, :, :size] = spread.reshape(counts[model], -1, size)
    per_lane = coordinates.of_lanes(models[:, None])
    candidates = np.where(per_lane.prior_precision > 0, 0.5 + 0.25 * (candidates - 0.5), candidates)
    flat = candidates.reshape(-1, candidates.shape[2])
    scores = objective.log_likelihood(
        np.repeat(np.arange(runs), len(flat)),
        np.tile(models.repeat(_CANDIDATES_PER_START), runs),
        np.tile(flat, (runs, 1)),
    )
    picks = (scores.reshape(runs, len(models), -1) + per_lane.log_prior(candidates)).argmax(-1)
    picks[:, ::2] = 0
    points = candidates[np.arange(len(models)), picks].reshape(-1, flat.shape[1])
    return Starts(np.repeat(np.arange(runs), len(models)), np.tile(models, runs), points)


def _neighbouring_starts(objective: Objective, best: Optima, improved: np.ndarray) -> Starts:
    coordinates = objective.coordinates
    count, axes = coordinates.used.shape
    runs, sources = np.nonzero(improved)
    own = best.points[runs, sources]
    values = coordinates.of_lanes(sources).values(own)
    borrowed = coordinates.points(values[:, None, :])
    pushed = np.stack(
        [np.where(np.eye(axes, dtype=bool), end, own[:, None]) for end in (0.0, 1.0)], 1
    ).reshape(len(own), 2 * axes, axes)
    pushed = np.where(
        (coordinates.used & (coordinates.prior_precision == 0))[sources][:, None],
        pushed,
        own[:, None],
    )
    points = np.concatenate([borrowed, pushed], 1)
    models = np.concatenate(
        [np.tile(np.arange(count), (len(own), 1)), np.tile(sources[:, None], 2 * axes)], 1
    )
    runs = np.broadcast_to(runs[:, None], models.shape)
    new = np.abs(points - best.points[runs, models]).max(-1) > 1e-3
    runs, models, points = runs[new], models[new], points[new]
    # Related models often share an optimum, and one start from it is enough.
    fingerprint = points.round(2) @ quasi_random(1, axes)[0]
    order = np.lexsort((fingerprint, models, runs))
    distinct = order[np.diff([runs[order], models[order], fingerprint[order]], prepend=-1).any(0)]
    return Starts(runs[distinct], models[distinct], points[distinct])


def _keep_winners(best: Optima, starts: Starts, descent: Descent, lanes: np.ndarray) -> None:
    lanes = lanes[descent.loss[lanes] <= best.loss[starts.runs[lanes], starts.models[lanes]]]
    cell = starts.runs[lanes] * best.loss.shape[1] + starts.models[lanes]
    order = np.lexsort((descent.loss[lanes], cell))
    winners = lanes[order[np.diff(cell[order], prepend=-1) > 0]]
    place = starts.runs[winners], starts.models[winners]
    best.points[place], best.loss[place] = descent.point[winners], descent.loss[winners]
    best.converged[place] = descent.left[winners] < CONVERGED


def _adopt_nested_optima(coordinates: Coordinates, best: Optima) -> None:
    """A model never reports less than one nested in it, not even by the optimiser's tolerance."""
    found = Optima(*map(np.copy, best))
    for source in range(found.loss.shape[1]):
        values = coordinates.of_lanes(source).values(found.points[:, source])[:, None]
        points = coordinates.points(values)
        allowed = np.isclose(coordinates.values(points), values, rtol=1e-12, atol=1e-15).all(-1)
        better = allowed & (found.loss[:, [source]] < best.loss)
        runs = np.nonzero(better)[0]
        best.points[better], best.loss[better] = points[better], found.loss[runs, source]
