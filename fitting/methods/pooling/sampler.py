"""Markov chains for the group model, which need no gradient and run side by side.

A sweep makes three moves, each of which leaves the exact posterior as it is:

1. The group is drawn given the subjects. That mixes well where the data pin each subject down.
2. Each subject moves given the group, and is accepted or not by itself.
3. One parameter's group moves, and carries every subject along, each keeping its place within
   the Gaussian near its posterior. That mixes well where the data say little, and the spread and
   the subjects would otherwise hold each other still (after Yu & Meng 2011 and Kleppe 2019).

The last two are Crank-Nicolson steps around a t distribution, which is tuned between stretches.
"""

from typing import NamedTuple

import numpy as np

from aifgym.fitting.methods.importance import Normals
from aifgym.fitting.methods.pooling.group import GroupModel, accepts
from aifgym.fitting.methods.pooling.quadratics import Conditionals, Quadratics
from aifgym.fitting.optimising.objective import Objective

_DEGREES = 8  # of freedom, of the t distributions
_FROM_GROUP = 0.1  # the share of subjects' proposals that are drawn afresh, to reach other optima
_HOPS = 0.1  # the share that go by the difference between two places where chains have been
_ACCEPTANCE = 0.35  # what the sizes of steps are tuned to
_TUNING_SAMPLES = 1024  # for each subject


class Draws(NamedTuple):
    """States of the chains, each array with the draw first."""

    positions: np.ndarray  # (draws, chains, entries)
    subjects: np.ndarray  # (draws, axes, runs, chains), on the unbounded scale
    log_likelihood: np.ndarray  # (draws, runs, chains)

    def of_draws(self, draws: np.ndarray | slice) -> "Draws":
        """Return some of the draws."""
        return Draws(*(array[draws] for array in self))

    def joined(self, later: "Draws") -> "Draws":
        """Return these draws, and then the later ones."""
        return Draws(*map(np.concatenate, zip(self, later, strict=True)))

    def evenly(self, count: int) -> "Draws":
        """Return at most `count` of them, evenly spaced and with the last."""
        total = len(self.positions)
        return self.of_draws(np.linspace(total - 1, 0, min(count, total)).round().astype(int)[::-1])

    def by_run(self, runs: slice = slice(None)) -> np.ndarray:
        """Return subjects' values as (runs, draws and chains, axes)."""
        own = self.subjects[:, :, runs].transpose(2, 0, 3, 1)
        return own.reshape(len(own), -1, own.shape[3])


class Sampler:
    """The chains' state.

    Args:
        around: a Gaussian near each subject's posterior under its prior.
        starts: (runs, chains, axes) points, about which the chains start.
    """

    def __init__(
        self,
        objective: Objective,
        group: GroupModel,
        around: Normals,
        starts: np.ndarray,
        random: np.random.Generator,
    ) -> None:
        self._objective, self._group, self._random = objective, group, random
        self._coordinates = coordinates = objective.coordinates.of_lanes(0)
        runs, chains, _ = starts.shape
        precision = np.diag(coordinates.prior_precision)
        self._quadratics = Quadratics.implied_by(around, coordinates.prior_mean, precision)

        noise = random.standard_normal(starts.shape) @ around.root.swapaxes(1, 2)
        scattered = (starts + noise).transpose(2, 0, 1)
        is_possible = np.isfinite(self._evaluate(scattered))
        self._subjects = np.where(is_possible, scattered, starts.transpose(2, 0, 1))
        self._log_likelihood = self._evaluate(self._subjects)
        self._positions, self._places = group.start(chains), self._subjects
        for _ in range(5):
            self._positions = group.update(self._positions, scattered, random)

        parameters = np.arange(group.parameter_of_entry.max() + 1)
        self._blocks = [np.flatnonzero(group.parameter_of_entry == one) for one in parameters]
        self._turns = np.full(len(parameters), 1 / len(parameters))
        self._group_centre, self._group_covariance = _moments(self._positions)
        self._subject_steps = np.full((runs, 1), 0.7)
        self._group_steps = np.full(len(parameters), 0.5)

    def warm_up(self, sweeps: int) -> None:
        """Move toward the posterior, and tune the moves after ever longer stretches."""
        for share in (1, 1, 2, 4, 8):
            length = max(2, sweeps * share // 16)
            stride = max(1, length * len(self._positions) // _TUNING_SAMPLES)
            self.tune(self.draw(length // stride, stride, tuning_steps=True))

    def draw(self, count: int, stride: int, tuning_steps: bool = False) -> Draws:
        """Return `count` states, `stride` sweeps apart."""
        state = self._positions, self._subjects, self._log_likelihood
        draws = Draws(*(np.empty((count, *array.shape)) for array in state))
        # An extreme proposal may overflow. Its ratio is then not a number, and it is rejected.
        with np.errstate(all="ignore"):
            for index in range(count):
                for _ in range(stride):
                    self._sweep(0.5 * tuning_steps)
                state = self._positions, self._subjects, self._log_likelihood
                for kept, array in zip(draws, state, strict=True):
                    kept[index] = array
        return draws

    def tune(self, draws: Draws) -> None:
        """Shape the proposals after these draws, and give more turns to what mixes worst."""
        self._group_centre, self._group_covariance = _moments(draws.positions)
        travel = (np.diff(draws.positions, axis=0) ** 2).mean((0, 1))
        slowness = np.diag(self._group_covariance) / travel.clip(1e-300)
        by_block = np.array([slowness[block].max() for block in self._blocks]).clip(0, 1e6) ** 2
        self._turns = 0.9 * by_block / by_block.sum() + 0.1 / len(by_block)

        self._places = np.concatenate(draws.evenly(2).subjects, axis=2)
        few = draws.evenly(max(2, _TUNING_SAMPLES // len(self._positions)))
        log_likelihood = few.log_likelihood.swapaxes(0, 1).reshape(len(self._log_likelihood), -1)
        typical = self._conditionals(self._group_centre[None])
        whitener = typical.group_whitener[0]
        self._quadratics = self._quadratics.refitted(
            few.by_run(), log_likelihood, typical.group_mean[..., 0].T, whitener.T @ whitener
        )

    def _sweep(self, tuning_rate: float) -> None:
        self._positions = self._group.update(self._positions, self._subjects, self._random)
        given = self._conditionals(self._positions)
        accepted = self._move_subjects(given)
        self._subject_steps = _tuned(self._subject_steps, accepted, tuning_rate)
        block = self._random.choice(len(self._blocks), p=self._turns)
        share = self._move_group(given, block)
        self._group_steps[block] = _tuned(self._group_steps[block], share, tuning_rate)

    def _move_subjects(self, given: Conditionals) -> np.ndarray:
        """Return the share of each run's chains that took the proposal."""
        random, old = self._random, self._subjects
        standard, correction = _crank_nicolson(given.standardised(old), self._subject_steps, random)
        kind, pairs = (
            random.random(correction.shape),
            random.integers(self._places.shape[2], size=(2, old.shape[2])),
        )
        afresh, hops = kind < _FROM_GROUP, kind > 1 - _HOPS
        hopped = old + self._places[..., pairs[0]] - self._places[..., pairs[1]]
        new = np.where(hops, hopped, given.at(standard))
        correction = (
            np.where(hops, 0, correction)
            + given.group_log_density(new)
            - given.group_log_density(old)
        )
        new = np.where(afresh, given.from_group(random.standard_normal(old.shape)), new)
        log_likelihood = self._evaluate(new)
        taken = accepts(
            log_likelihood - self._log_likelihood + np.where(afresh, 0, correction), random
        )
        self._subjects = np.where(taken, new, old)
        self._log_likelihood = np.where(taken, log_likelihood, self._log_likelihood)
        return taken.mean(1, keepdims=True)

    def _move_group(self, given: Conditionals, block: int) -> float:
        """Return the share of chains that took the proposal."""
        entries, covariance = self._blocks[block], self._group_covariance
        whitener = np.linalg.inv(np.linalg.cholesky(covariance[np.ix_(entries, entries)]))
        old = whitener @ (self._positions - self._group_centre).T[entries]
        new, correction = _crank_nicolson(old, self._group_steps[block], self._random)
        # The other entries follow by their regression on these.
        positions = self._positions + (covariance[:, entries] @ whitener.T @ (new - old)).T
        positions = np.where(self._group.is_sane(positions)[:, None], positions, self._positions)
        moved = self._conditionals(positions)
        subjects = moved.at(given.standardised(self._subjects))
        log_likelihood = self._evaluate(subjects)
        after = log_likelihood + moved.group_log_density(subjects) + moved.log_volume()
        before = self._log_likelihood + given.group_log_density(self._subjects) + given.log_volume()
        correction += self._group.log_prior(positions) - self._group.log_prior(self._positions)
        taken = accepts((after - before).sum(0) + correction, self._random)
        self._positions = np.where(taken[:, None], positions, self._positions)
        self._subjects = np.where(taken, subjects, self._subjects)
        self._log_likelihood = np.where(taken, log_likelihood, self._log_likelihood)
        return taken.mean()

    def _conditionals(self, positions: np.ndarray) -> Conditionals:
        group = self._group
        return Conditionals.of(self._quadratics, group.means(positions), group.roots(positions))

    def _evaluate(self, subjects: np.ndarray) -> np.ndarray:
        return self._objective.on_every_run(
            self._coordinates.points_at(subjects.transpose(1, 2, 0))
        )


def _crank_nicolson(
    old: np.ndarray, size: np.ndarray, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return a step that leaves a standard t along the first axis as it is, and Hastings's ratio.

    A `size` of 1 forgets the old point. Each step's own size varies about it.
    """
    size = np.minimum(1.0, size * np.exp(0.5 * random.standard_normal(old.shape[1:])))
    before, degrees = _DEGREES + (old**2).sum(0), _DEGREES + len(old)
    scale = np.sqrt(before / random.chisquare(degrees, before.shape))
    new = np.sqrt(1 - size**2) * old + size * scale * random.standard_normal(old.shape)
    return new, degrees / 2 * np.log((_DEGREES + (new**2).sum(0)) / before)


def _tuned(steps: np.ndarray, accepted: np.ndarray | float, rate: float) -> np.ndarray:
    return np.minimum(steps * np.exp(rate * (accepted - _ACCEPTANCE)), 3.0)


def _moments(positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and covariance, with correlations shrunk as there are fewer positions."""
    flat = positions.reshape(-1, positions.shape[-1])
    covariance, shrinkage = np.cov(flat.T), flat.shape[1] / (flat.shape[1] + len(flat))
    variances = np.diag(np.diag(covariance) + 1e-12)
    return flat.mean(0), (1 - shrinkage) * covariance + shrinkage * variances
