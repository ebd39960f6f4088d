"""The likelihood of a dataset under a family of models, for any number of lanes.

A lane is one point of one model on one run. Lanes of a run are evaluated in bundles that share
its data, and no lane's result depends on which others are there.
"""

import copy
from contextlib import suppress

import numpy as np

from aifgym.fitting.optimising.bundling import Bundler
from aifgym.fitting.optimising.coordinates import Coordinates
from aifgym.fitting.optimising.likelihood import Likelihood, StepTable
from aifgym.fitting.optimising.optimiser import Descent

# Wide bundles spread the cost of a row. Where the agent's own work is more, idle lanes cost more.
_WIDE, _NARROW, _MOST_WORK_IN_WIDE = 32, 8, 400
_MOST_FORWARD_AXES = 8  # with more, gradients are quicker in reverse mode
_MOST_KEPT_NUMBERS = 2**21  # of the states that reverse mode keeps for one lane
_NUDGE = 1e-5  # of the unit box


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
        lanes = self.descent_width, runs, models, descent
        if self._in_reverse:
            # An agent need only work in forward mode. In reverse, JAX refuses a while_loop, and a
            # NaN in the unused branch of a jnp.where gets through.
            with suppress(ValueError, NotImplementedError):
                new, met_nan = self._bundler.run("in_reverse", *lanes, steps, self._like_longest)
                if not met_nan.any():
                    return new
            self._in_reverse = False
        return self._bundler.run("descend", *lanes, steps)

    def gradients(
        self, runs: np.ndarray, models: np.ndarray, points: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each lane's log-likelihood plus log-prior, and the gradient of that."""
        first = self.descend(runs, models, Descent.starting_at(points), 1)
        return -first.loss, -first.gradient

    def fisher(self, runs: np.ndarray, models: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Return each lane's Fisher information, from the gradients of its single steps."""
        if not self._in_reverse:
            bare = self.without_priors()
            return bare.descend(runs, models, Descent.starting_at(points), 1).curvature
        # Differences spare the compilation of forward mode, which is long for many axes.
        nudges = _NUDGE * np.eye(points.shape[1])
        found = []
        for run, model, point in zip(runs, models, points, strict=True):
            above, below = np.split(self.by_step(run, point + np.r_[nudges, -nudges], model), 2)
            with np.errstate(invalid="ignore"):  # where a choice is impossible
                scores = (above - below) / (2 * _NUDGE)
            found.append(scores @ scores.T)
        return np.array(found)

    def on_every_run(self, points: np.ndarray) -> np.ndarray:
        """Return the first model's log-likelihoods at (runs, lanes, axes) points."""
        return self._bundler.on_every_run(self.width, points)

    def by_step(self, run: int, points: np.ndarray, model: int = 0) -> np.ndarray:
        """Return the log-probability of each of a run's steps, as (points, steps)."""
        lanes = np.full(len(points), run), np.full(len(points), model), points
        found = self._bundler.run("by_step", self.width, *lanes, self._like_longest)
        return found[:, : self._lengths[run]]


def grid(runs: int, models: int, repeats: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """Return the run and the model of each lane, for points shaped (runs, models, repeats)."""
    run, model, _ = np.indices((runs, models, repeats)).reshape(3, -1)
    return run, model
