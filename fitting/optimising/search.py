"""The search for each run's best point under each model of a family.

Real likelihoods have several optima, many of them on a bound. So the search descends from
quasi-random points, and then again from the related models' optima and from its own optimum
pushed to each bound, until nothing improves.
"""

from typing import NamedTuple

import jax
import numpy as np

from aifgym.fitting.optimising.coordinates import Coordinates
from aifgym.fitting.optimising.objective import Objective
from aifgym.fitting.optimising.optimiser import Descent
from aifgym.fitting.optimising.starts import Starts, neighbouring_starts, screened_starts

CONVERGED = 1e-4  # nats still to gain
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


def search(objective: Objective, runs: int, given: Starts | None = None, effort: int = 1) -> Optima:
    """`effort` multiplies the number of quasi-random starts, and `given` adds to them."""
    shape = (runs, *objective.coordinates.used.shape)
    best = Optima(np.full(shape, 0.5), np.full(shape[:2], np.inf), np.zeros(shape[:2], bool))
    starts = screened_starts(objective, runs, effort)
    if given is not None:
        starts = Starts(*map(np.concatenate, zip(starts, given, strict=True)))
    for _ in range(_MAX_ROUNDS):
        if not len(starts.runs):
            break
        before = best.loss.copy()
        _descend(objective, starts, best)
        improved = best.loss < before - _IMPROVEMENT
        starts = neighbouring_starts(objective.coordinates, best.points, improved)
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
