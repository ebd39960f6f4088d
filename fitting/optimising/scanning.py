"""The search along axes on which the likelihood jumps, such as a threshold's.

It keeps a few of each run's best points. A round scans each such axis from end to end through
them, tries random steps of every size around them, and then descends along the other axes.
"""

import numpy as np

from aifgym.fitting.optimising.objective import Objective
from aifgym.fitting.optimising.optimiser import Descent
from aifgym.fitting.optimising.race import CONVERGED, Optima
from aifgym.fitting.optimising.starts import quasi_random
from aifgym.noise import Stream, generator

_KEPT = 16
_FIRST_POINTS, _POINTS_A_ROUND = 2048, 512  # for each axis that jumps
# The jumps of a few axes cut their space into far more pieces than one axis has, so more points are
# tried and kept. With many such axes, no number of points would cover them.
_FEW_AXES, _BREADTH_FOR_FEW = (2, 3, 4), 16
_SMALLEST_STEP, _LARGEST_STEP = 1e-4, 0.3
_QUIET_ROUNDS, _MAX_ROUNDS = 4, 60
_POLISHING_STEPS = 15
_LANES_AT_ONCE = 2**19


def scan(objective: Objective, best: Optima, model: int, jumps: np.ndarray, effort: int) -> None:
    """Improve one model's optima in place. `jumps` is true for the axes that need it.

    An optimum has converged when several rounds in turn have not improved it, and no other axis
    has anything left to gain.
    """
    breadth = _BREADTH_FOR_FEW if jumps.sum() in _FEW_AXES else 1
    scale = effort * breadth * int(jumps.sum())
    size = max(1, _LANES_AT_ONCE // (_FIRST_POINTS * scale))
    for first in range(0, objective.run_count, size):
        runs = np.arange(first, min(first + size, objective.run_count))
        _Scan(objective, model, jumps, scale, _KEPT * breadth).improve(best, runs)


class _Scan:
    """Points are (runs, points, axes). Every run gets the same random numbers."""

    def __init__(
        self, objective: Objective, model: int, jumps: np.ndarray, size: int, kept: int
    ) -> None:
        self.objective, self.model, self.jumps = objective, model, jumps
        self.coordinates = objective.coordinates.of_lanes(model)
        self.size, self.kept = size, kept
        self.random = generator(Stream.POSTERIOR, 0)

    def improve(self, best: Optima, runs: np.ndarray) -> None:
        kept = self._best_of(runs, self._first_points(best.points[runs, self.model]))
        quiet, models = np.zeros(len(runs), int), np.full(len(runs), self.model)
        for _ in range(_MAX_ROUNDS):
            before = best.loss[runs, self.model]
            tried = [kept, self._along_axes(kept), self._nearby(kept)]
            kept = self._polished(runs, self._best_of(runs, np.concatenate(tried, axis=1)))
            leader = self._descended(runs, kept[:, :1], self.jumps)
            best.improve(runs, models[: len(runs)], leader)
            quiet = np.where(leader.loss < before - CONVERGED, 0, quiet + 1)
            settled = quiet >= _QUIET_ROUNDS
            best.converged[runs, self.model] = settled & (leader.left < CONVERGED)
            runs, kept, quiet = runs[~settled], kept[~settled], quiet[~settled]
            if not len(runs):
                return

    def _first_points(self, leaders: np.ndarray) -> np.ndarray:
        """The leader's smooth axes may hide the others, as a lapse rate of 1 does, so half vary."""
        count, used = _FIRST_POINTS * self.size // 2, self.coordinates.used
        spread = np.full((count, len(used)), 0.5)
        spread[:, used] = quasi_random(count, used.sum())
        spread = self.coordinates.likely(spread)
        anywhere = np.broadcast_to(spread, (len(leaders), *spread.shape))
        beside = np.where(self.jumps, spread, leaders[:, None])
        return np.concatenate([leaders[:, None], beside, anywhere], axis=1)

    def _along_axes(self, kept: np.ndarray) -> np.ndarray:
        """Evenly along each axis that jumps, through the leader and one of the other points."""
        count, scans = _POINTS_A_ROUND * self.size // (2 * int(self.jumps.sum())), []
        for axis in np.flatnonzero(self.jumps):
            for source in (0, int(self.random.integers(1, self.kept))):
                shares = (np.arange(count) + self.random.random()) / count
                shares[[0, -1]] = 0, 1
                line = self.coordinates.likely(shares[:, None])
                scans.append(np.where(np.arange(kept.shape[2]) == axis, line, kept[:, [source]]))
        return np.concatenate(scans, axis=1)

    def _nearby(self, kept: np.ndarray) -> np.ndarray:
        count, axes = _POINTS_A_ROUND * self.size, kept.shape[2]
        sizes = _LARGEST_STEP * (_SMALLEST_STEP / _LARGEST_STEP) ** self.random.random(
            (count, axes)
        )
        moves = self.random.random((count, axes)) < np.where(self.jumps, 0.8, 0.3)
        steps = sizes * self.random.normal(size=(count, axes)) * moves * self.coordinates.used
        sources = (self.kept * self.random.random(count) ** 2).astype(int)
        return np.clip(kept[:, sources] + steps, 0, 1)

    def _best_of(self, runs: np.ndarray, points: np.ndarray) -> np.ndarray:
        """The best few in order, with those last that share a plateau with a better one."""
        lanes = runs.repeat(points.shape[1]), np.full(points[..., 0].size, self.model)
        found = self.objective.log_likelihood(*lanes, points.reshape(-1, points.shape[2]))
        found = found.reshape(points.shape[:2])
        order = np.argsort(-found - self.coordinates.log_prior(points), axis=1, kind="stable")
        found = np.take_along_axis(found, order, axis=1)
        repeats = np.pad(found[:, 1:] == found[:, :-1], ((0, 0), (1, 0)))
        distinct = np.argsort(repeats, axis=1, kind="stable")[:, : self.kept]
        return np.take_along_axis(points, np.take_along_axis(order, distinct, 1)[..., None], 1)

    def _polished(self, runs: np.ndarray, kept: np.ndarray) -> np.ndarray:
        """Between its jumps an axis may have a useful gradient, so descend with and without it."""
        held = np.repeat([self.jumps, np.zeros_like(self.jumps)], self.kept, axis=0)
        descent = self._descended(runs, np.concatenate([kept, kept], axis=1), held)
        loss = descent.loss.reshape(len(runs), 2, self.kept)
        points = descent.point.reshape(len(runs), 2, self.kept, -1)
        points = np.where((loss[:, 1] < loss[:, 0])[..., None], points[:, 1], points[:, 0])
        return np.take_along_axis(points, loss.min(1).argsort(1, kind="stable")[..., None], 1)

    def _descended(self, runs: np.ndarray, points: np.ndarray, held: np.ndarray) -> Descent:
        lanes = runs.repeat(points.shape[1]), np.full(points[..., 0].size, self.model)
        flat, held = (x.reshape(-1, points.shape[2]) for x in np.broadcast_arrays(points, held))
        return self.objective.descend(*lanes, Descent.starting_at(flat, held), _POLISHING_STEPS)
