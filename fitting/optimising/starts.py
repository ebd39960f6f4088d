"""Where descents begin."""

from typing import NamedTuple

import numpy as np

from aifgym.fitting.optimising.bundling import round_up
from aifgym.fitting.optimising.coordinates import Coordinates
from aifgym.fitting.optimising.objective import Objective

_STARTS_PER_AXIS = 3
_MOST_SQUARED = 8  # axes, up to which a family's starts grow with the square of their number
_CANDIDATES_PER_START = 16
_OVERSHOOT = 0.1  # puts some starts on the upper bounds, and some near the lower


class Starts(NamedTuple):
    """A row for each lane that is to descend."""

    runs: np.ndarray
    models: np.ndarray
    points: np.ndarray

    @classmethod
    def on_every_run(cls, runs: int, models: np.ndarray, points: np.ndarray) -> "Starts":
        """Return these models on each run. `points` is (starts, axes), or has the runs first."""
        points = np.broadcast_to(points, (runs, *points.shape[-2:])).reshape(-1, points.shape[-1])
        return cls(np.arange(runs).repeat(len(models)), np.tile(models, runs), points)

    def joined(self, others: "Starts") -> "Starts":
        """Return these starts, and then the others."""
        return Starts(*map(np.concatenate, zip(self, others, strict=True)))


def quasi_random(count: int, axes: int) -> np.ndarray:
    """Return evenly spread points in the unit box, by the generalised golden ratio."""
    # SciPy has such sequences, but in scipy.stats, whose import would slow every fit.
    ratio = np.roots([1, *[0] * (axes - 1), -1, -1]).real.max()
    return (0.5 + np.arange(1, count + 1)[:, None] / ratio ** np.arange(1, axes + 1)) % 1


def first_starts(objective: Objective, effort: int) -> Starts:
    """Return starts that are spread evenly over each model's axes, the same for every run."""
    coordinates = objective.coordinates
    counts = _start_counts(coordinates.used.sum(1), effort, objective.width)
    points = [_spread(coordinates.of_lanes(model), count) for model, count in enumerate(counts)]
    models = np.repeat(np.arange(len(counts)), counts)
    return Starts.on_every_run(objective.run_count, models, np.concatenate(points))


def best_candidates(objective: Objective, count: int) -> Starts:
    """Return `count` starts of the first model for each run, each the best of many points."""
    model, runs = objective.coordinates.of_lanes(0), objective.run_count
    candidates = _spread(model, _CANDIDATES_PER_START * count).reshape(count, -1, len(model.used))
    flat = candidates.reshape(-1, len(model.used))
    scores = objective.log_likelihood(*Starts.on_every_run(runs, np.zeros(len(flat), int), flat))
    picks = (scores.reshape(runs, count, -1) + model.log_prior(candidates)).argmax(-1)
    return Starts.on_every_run(runs, np.zeros(count, int), candidates[np.arange(count), picks])


def neighbouring_starts(coordinates: Coordinates, best: np.ndarray, improved: np.ndarray) -> Starts:
    """Return each improved optimum in every related model, and pushed to each of its bounds."""
    count, axes = coordinates.used.shape
    runs, sources = np.nonzero(improved)
    own, lanes = best[runs, sources], coordinates.of_lanes(sources)
    borrowed = coordinates.points(lanes.values(own)[:, None, :])
    points = np.concatenate([borrowed, _pushed_to_bounds(lanes, own)], 1)
    models = np.hstack(
        [np.tile(np.arange(count), (len(own), 1)), np.tile(sources[:, None], 2 * axes)]
    )
    runs = np.broadcast_to(runs[:, None], models.shape)
    new = np.abs(points - best[runs, models]).max(-1) > 1e-3
    return _distinct(Starts(runs[new], models[new], points[new]))


def _start_counts(sizes: np.ndarray, effort: int, width: int) -> np.ndarray:
    """For models of these sizes. A bundle's spare lanes are free, so they are filled."""
    counts = effort * _STARTS_PER_AXIS * np.maximum(sizes, 1)
    wanted = max(counts.sum(), effort * _STARTS_PER_AXIS * min(sizes.max(), _MOST_SQUARED) ** 2)
    return counts * round_up(wanted, width) // counts.sum()


def _spread(model: Coordinates, count: int) -> np.ndarray:
    """Return (count, axes)."""
    points = np.full((count, len(model.used)), 0.5)
    if size := model.used.sum():
        spread = quasi_random(count, size)
        points[:, :size] = np.clip((1 + 2 * _OVERSHOOT) * spread - _OVERSHOOT, 0.02, 1)
    if size == 1:  # each end is tried here, once and for all
        points[[0, -1], 0] = 0, 1
    return model.likely(points)


def _pushed_to_bounds(lanes: Coordinates, points: np.ndarray) -> np.ndarray:
    """Return (lanes, 2 axes, axes): each of several axes in turn at 0, and then at 1."""
    has_bounds = lanes.used & ~lanes.is_unbounded & (lanes.used.sum(1, keepdims=True) > 1)
    moves = np.eye(points.shape[1], dtype=bool) & has_bounds[:, None]
    return np.concatenate([np.where(moves, end, points[:, None]) for end in (0.0, 1.0)], 1)


def _distinct(starts: Starts) -> Starts:
    """Related models often share an optimum, and one start from it is enough."""
    fingerprint = starts.points.round(2) @ quasi_random(1, starts.points.shape[1])[0]
    keys = np.stack([fingerprint, starts.models, starts.runs])
    order = np.lexsort(keys)
    kept = order[np.diff(keys[:, order], prepend=-1).any(0)]
    return Starts(*(array[kept] for array in starts))
