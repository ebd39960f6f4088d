"""The intervals and the evidence of each subject's own posterior."""

import zlib
from functools import partial

import numpy as np
from scipy import special

from aifgym.fitting.methods.importance import DEGREES, Normals
from aifgym.fitting.methods.jobs import NamedArrays
from aifgym.fitting.methods.peaks import find_peaks
from aifgym.fitting.methods.tempering import temper
from aifgym.fitting.optimising.family import Family
from aifgym.fitting.optimising.starts import quasi_random
from aifgym.noise import Stream, generator

_PARTICLES = 2048
_FROM_PRIOR = 0.125  # the share of them, which reaches what no peak does


def own_posteriors(
    family: Family, jumps: np.ndarray, level: float, effort: int, seed: int
) -> NamedArrays:
    """Return the first model's (runs, parameters) ends of intervals, and its evidence."""
    objective, coordinates = family.objective(), family.coordinates.of_lanes(0)
    axes, spare = len(family.axes), len(coordinates.used) - len(family.axes)
    ends = np.full((2, family.run_count, len(coordinates.constant)), np.nan)
    if not axes:
        evidence = objective.on_every_run(np.full((family.run_count, objective.width, spare), 0.5))
        return {"low": ends[0], "high": ends[1], "log_evidence": evidence[:, 0]}

    def log_joint(run: int, unbounded: np.ndarray) -> np.ndarray:
        points = coordinates.points_at(np.pad(unbounded, ((0, 0), (0, spare))))
        lanes = np.full(len(points), run), np.zeros(len(points), int)
        return objective.log_likelihood(*lanes, points) + family.log_prior(unbounded)

    peaks = find_peaks(objective, jumps)[0]
    around, count = Normals.around(objective, peaks), peaks.shape[1]
    spreads = coordinates.prior_precision[:axes] ** -0.5
    prior = Normals(coordinates.prior_mean[None, :axes], np.diag(spreads)[None])
    evenly, evidence = quasi_random(effort * _PARTICLES, axes + 1), np.empty(family.run_count)
    for run, subject in enumerate(family.data.subjects[run] for run in family.own_runs):
        # A subject's numbers are its own, so errors cancel in a sum and no fit depends on another.
        random = generator(Stream.POSTERIOR, seed, zlib.crc32(subject.encode()))
        guess = _Guess(prior, _distinct(around.of_runs(slice(run * count, (run + 1) * count))))
        drawn = guess.at((evenly + random.random(axes + 1)) % 1)
        samples, weights, evidence[run] = temper(
            drawn, guess.log_density, partial(log_joint, run), random
        )
        if np.isfinite(evidence[run]):
            tails, values = [(1 - level) / 2, (1 + level) / 2], family.values_at(samples)
            ends[:, run] = np.quantile(values, tails, 0, weights=weights, method="inverted_cdf")
    return {"low": ends[0], "high": ends[1], "log_evidence": evidence}


class _Guess:
    """A first guess at a posterior: a mixture of t distributions, for the prior and each peak."""

    def __init__(self, prior: Normals, peaks: Normals) -> None:
        self._parts = Normals(*map(np.concatenate, zip(prior, peaks, strict=True)))
        count = len(peaks.mean)
        self._shares = np.array([_FROM_PRIOR, *[(1 - _FROM_PRIOR) / count] * count])

    def at(self, uniform: np.ndarray) -> np.ndarray:
        """Return (particles, axes) draws, from uniform numbers with one column more."""
        uniform = uniform.clip(1e-12, 1 - 1e-12)
        stretch = np.sqrt(DEGREES / special.chdtri(DEGREES, uniform[:, :1]))
        standard = stretch * special.ndtri(uniform[:, 1:])
        part = np.searchsorted(
            self._shares.cumsum(), (np.arange(len(uniform)) + 0.5) / len(uniform)
        )
        return self._parts.at(standard[None])[part, np.arange(len(part))]

    def log_density(self, particles: np.ndarray) -> np.ndarray:
        """Return a number for each of (particles, axes)."""
        by_part = self._parts.log_density(particles[None], DEGREES) + np.log(self._shares)[:, None]
        return np.logaddexp.reduce(by_part, axis=0)


def _distinct(peaks: Normals) -> Normals:
    """Those that are not well within an earlier one."""
    densities = peaks.log_density(peaks.mean[None])
    is_within = np.diag(densities)[:, None] - densities < 2
    kept: list[int] = []
    for index in range(len(peaks.mean)):
        if not is_within[kept, index].any():
            kept.append(index)
    return peaks.of_runs(np.array(kept))
