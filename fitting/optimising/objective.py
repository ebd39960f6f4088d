"""The likelihood of a dataset under a family of models, for any number of lanes.

A lane is one point of one model on one run. Lanes of a run are evaluated in bundles that share
its data, and no lane's result depends on which others are there.
"""

import copy
from contextlib import suppress

import numpy as np

from aifgym.fitting.optimising.bundling import Bundler
from aifgym.fitting.optimising.coordinates import Coordinates
from aifgym.fitting.optimising.likelihood import Derivatives, Likelihood, StepTable
from aifgym.fitting.optimising.optimiser import Descent

# Wide bundles spread the cost of a row. Where the agent's own work is more, idle lanes cost more.
_WIDE, _NARROW, _MOST_WORK_IN_WIDE = 32, 8, 400
_MOST_FORWARD_AXES = 8  # with more, gradients are quicker in reverse mode
_MOST_KEPT_NUMBERS = 2**21  # of the states that reverse mode keeps for one lane
_NUDGE = 1e-6  # of the unit box


class Objective:
    """Lanes are given as three arrays with a row each: their runs, models and points."""

    def __init__(
        self,
        likelihood: Likelihood,
        steps: StepTable,
        lengths: np.ndarray,
        coordinates: Coordinates,
    ) -> None:
        self.width = _WIDE if likelihood.runtime.work < _MOST_WORK_IN_WIDE else _NARROW
        self.descent_width = self.width
        self.run_count, self.coordinates, self._lengths = len(lengths), coordinates, lengths
        self._bundler = Bundler(likelihood, steps, lengths, coordinates)
        self._like_longest = np.empty(1 << int(lengths.max() - 1).bit_length(), bool)
        state_size = sum(array.size for array in likelihood.runtime.blank_state.values())
        fits = state_size * len(self._like_longest) <= _MOST_KEPT_NUMBERS
        self._in_reverse = fits and coordinates.used.shape[1] > _MOST_FORWARD_AXES
        self._is_differentiable = True

    def without_priors(self) -> "Objective":
        """Return the objective of the likelihood alone, on the same axes."""
        bare = copy.copy(self)
        bare.coordinates = self.coordinates.without_priors()
        bare._bundler = self._bundler.with_coordinates(bare.coordinates)
        return bare

    def narrowed(self) -> "Objective":
        """Return the same objective in narrow bundles, for work that has few lanes a run."""
        narrow = copy.copy(self)
        narrow.descent_width = _NARROW
        return narrow

    def log_likelihood(
        self, runs: np.ndarray, models: np.ndarray, points: np.ndarray
    ) -> np.ndarray:
        """Return each lane's log-likelihood, which is minus infinity where it is undefined."""
        return self._bundler.run("evaluate", self.width, runs, models, points)

    def descend(
        self, runs: np.ndarray, models: np.ndarray, descent: Descent, steps: int
    ) -> Descent:
        """Take up to `steps` steps down minus the log-likelihood and log-prior."""
        new, undefined = self._descend_exactly(runs, models, descent, steps)
        if undefined.any():
            lanes = runs[undefined], models[undefined], descent.of_lanes(undefined)
            for whole, part in zip(new, self._descend_by_differences(*lanes, steps), strict=True):
                whole[undefined] = part
        return new

    def gradients(
        self, runs: np.ndarray, models: np.ndarray, points: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each lane's log-likelihood plus log-prior, and the gradient of that."""
        first = self.descend(runs, models, Descent.starting_at(points), 1)
        return -first.loss, -first.gradient

    def fisher(self, runs: np.ndarray, models: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Return each lane's Fisher information, from the gradients of its single steps."""
        first, undefined = Descent.starting_at(points), np.ones(len(runs), bool)
        # With many axes, differences spare the long compilation of forward mode.
        if not self._in_reverse:
            first, undefined = self.without_priors()._descend_exactly(runs, models, first, 1)
        nudges = _NUDGE * np.eye(points.shape[1])
        for lane in np.flatnonzero(undefined):
            nudged = points[lane] + np.r_[nudges, -nudges]
            above, below = np.split(self.by_step(runs[lane], nudged, models[lane]), 2)
            with np.errstate(invalid="ignore"):  # where a choice is impossible
                scores = (above - below) / (2 * _NUDGE)
                first.curvature[lane] = scores @ scores.T
        return first.curvature

    def on_every_run(self, points: np.ndarray) -> np.ndarray:
        """Return the first model's log-likelihoods at (runs, lanes, axes) points."""
        return self._bundler.on_every_run(self.width, points)

    def by_step(self, run: int, points: np.ndarray, model: int = 0) -> np.ndarray:
        """Return the log-probability of each of a run's steps, as (points, steps)."""
        lanes = np.full(len(points), run), np.full(len(points), model), points
        found = self._bundler.run("by_step", self.width, *lanes, self._like_longest)
        return found[:, : self._lengths[run]]

    def _descend_exactly(
        self, runs: np.ndarray, models: np.ndarray, descent: Descent, steps: int
    ) -> tuple[Descent, np.ndarray]:
        """The descents by automatic differentiation, and the lanes for which that failed.

        A finite likelihood can have a NaN gradient, as from a root of 0 or an overflow of exp.
        """
        lanes = self.descent_width, runs, models, descent, steps
        if self._is_differentiable:
            # JAX has no derivative for some functions. Any other error recurs without one.
            with suppress(ValueError, TypeError, NotImplementedError):
                if self._in_reverse:
                    return self._bundler.run("in_reverse", *lanes, self._like_longest)
                return self._bundler.run("descend", *lanes)
            self._is_differentiable = False
        return Descent(*map(np.copy, descent)), np.ones(len(runs), bool)

    def _descend_by_differences(
        self, runs: np.ndarray, models: np.ndarray, descent: Descent, steps: int
    ) -> Descent:
        for _ in range(steps):
            lanes = descent, self._differences(runs, models, descent.trial)
            descent = self._bundler.run("advance", _NARROW, runs, models, lanes)
            if descent.done.all():
                break
        return descent

    def _differences(self, runs: np.ndarray, models: np.ndarray, points: np.ndarray) -> Derivatives:
        """Central differences, which are one-sided at a bound or beside an impossible point."""
        count, axes = points.shape
        nudges = _NUDGE * np.r_[np.zeros((1, axes)), np.eye(axes), -np.eye(axes)]
        nudged = np.clip(points[:, None] + nudges, 0, 1)
        lanes = runs.repeat(len(nudges)), models.repeat(len(nudges)), nudged.reshape(-1, axes)
        value, beside = np.split(self.log_likelihood(*lanes).reshape(count, -1), [1], axis=1)
        is_possible = np.isfinite(beside) & np.isfinite(value)
        changes = np.subtract(beside, value, out=np.zeros_like(beside), where=is_possible)
        distances = np.abs(nudged[:, 1:] - points[:, None]).sum(2) * is_possible
        width = distances[:, :axes] + distances[:, axes:]
        gradient = (changes[:, :axes] - changes[:, axes:]) / np.maximum(width, _NUDGE / 2)
        return Derivatives(value[:, 0], gradient, None)


def grid(runs: int, models: int, repeats: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """Return the run and the model of each lane, for points shaped (runs, models, repeats)."""
    run, model, _ = np.indices((runs, models, repeats)).reshape(3, -1)
    return run, model
