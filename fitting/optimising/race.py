"""Many descents at once, of which those that cannot win are dropped along the way."""

from typing import NamedTuple

import numpy as np

from aifgym.fitting.optimising.objective import Objective
from aifgym.fitting.optimising.optimiser import Descent
from aifgym.fitting.optimising.starts import Starts

CONVERGED = 1e-4  # nats still to gain
_LAPS = (5, 3, 3, 4, 8, *[12] * 24)  # the steps in each, after which lanes are dropped
_SAME_BASIN = 0.05
_HOPE = 30.0  # a lane goes on while this many times its predicted gain would put it ahead
_STALLED, _STEPS_TO_STALL = 1e-6, 8  # nats gained, in at least so many steps


class Optima(NamedTuple):
    """The best point so far for each run and model. Arrays are (runs, models, ...)."""

    points: np.ndarray
    loss: np.ndarray
    converged: np.ndarray

    @classmethod
    def none_yet(cls, runs: int, models: int, axes: int) -> "Optima":
        """Return optima that any finite loss improves on."""
        shape = (runs, models)
        return cls(np.full((*shape, axes), 0.5), np.full(shape, np.inf), np.zeros(shape, bool))

    def improve(self, runs: np.ndarray, models: np.ndarray, descent: Descent) -> None:
        """Take, for each run and model, the best of its lanes, if that is as good or better."""
        lanes = np.flatnonzero(descent.loss <= self.loss[runs, models])
        lanes = lanes[np.argsort(descent.loss[lanes], kind="stable")]
        contests = np.ravel_multi_index((runs[lanes], models[lanes]), self.loss.shape)
        winners = lanes[np.unique(contests, return_index=True)[1]]
        place = runs[winners], models[winners]
        self.points[place], self.loss[place] = descent.point[winners], descent.loss[winners]
        self.converged[place] = descent.left[winners] < CONVERGED


def race(
    objective: Objective, starts: Starts, best: Optima, enough: float = 0.0
) -> tuple[np.ndarray, np.ndarray]:
    """Descend from every start, improve `best` in place, and return each lane's point and loss.

    A lane also stops once it has fewer nats left to gain than `enough`.
    """
    runs, models, descent = starts.runs, starts.models, Descent.starting_at(starts.points)
    lanes, points, loss = np.arange(len(runs)), starts.points.copy(), descent.loss.copy()
    for steps in _LAPS:
        before, descent = descent.loss, objective.descend(runs, models, descent, steps)
        best.improve(runs, models, descent)
        points[lanes], loss[lanes] = descent.point, descent.loss
        stalled = (steps >= _STEPS_TO_STALL) & (descent.loss > before - _STALLED)
        beaten = _is_beaten(descent, best.points[runs, models], best.loss[runs, models])
        going = ~(descent.done | (np.abs(descent.left) < enough) | stalled | beaten)
        if not going.any():
            break
        lanes, runs, models = lanes[going], runs[going], models[going]
        descent = descent.of_lanes(going)
    return points, loss


def _is_beaten(descent: Descent, best_points: np.ndarray, best_loss: np.ndarray) -> np.ndarray:
    """Whether each lane is behind, and either follows the leader or has too little to gain."""
    with np.errstate(invalid="ignore"):  # both losses are infinite where nothing is possible
        behind = descent.loss - best_loss
    follows = np.abs(descent.point - best_points).max(1) < _SAME_BASIN
    return (behind > 0) & (follows | (behind > _HOPE * descent.left))
