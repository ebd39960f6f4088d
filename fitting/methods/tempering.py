"""One subject's posterior and evidence by sequential Monte Carlo (Del Moral, Doucet & Jasra, 2006).

Draws from the prior are carried to the posterior as the likelihood's power rises from 0 to 1. That
takes many more likelihoods than importance sampling, but assumes nothing of the posterior's shape.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

LogDensity = Callable[[np.ndarray], np.ndarray]
"""From (particles, axes) on the unbounded scale to a number for each particle."""

_KEPT_SHARE = 0.6  # of the possible particles, that stays effective at each rise of the power
_RISES = 0.8 ** np.arange(200)  # those that are tried, as shares of what is left to 1
_MIXED = 0.35  # the mean correlation of the particles with where they were before their moves
_MOST_STAGES, _MOST_MOVES = 200, 300
_AXES_A_MOVE = 3


class Tempered(NamedTuple):
    """Samples of equal weight. The evidence is NaN if they did not reach the posterior."""

    unbounded: np.ndarray  # (particles, axes)
    log_evidence: float


def temper(
    from_prior: np.ndarray,
    log_likelihood: LogDensity,
    log_prior: LogDensity,
    random: np.random.Generator,
) -> Tempered:
    """Return the posterior, starting from (particles, axes) draws from the prior."""
    particles, scores = from_prior, log_likelihood(from_prior)
    if not np.isfinite(scores).any():
        return Tempered(particles, np.nan)
    power, log_evidence, count = 0.0, 0.0, len(from_prior)
    for _ in range(_MOST_STAGES):
        rise = _largest_rise(scores, 1 - power)
        power = 1.0 if rise == 1 - power else power + rise
        log_evidence += special.logsumexp(rise * scores) - np.log(count)
        evenly = (np.arange(count) + random.random()) / count
        kept = np.searchsorted(special.softmax(rise * scores).cumsum(), evenly).clip(0, count - 1)
        particles, scores = particles[kept], scores[kept]
        if not _mix(particles, scores, power, log_likelihood, log_prior, random):
            break
        if power == 1:
            return Tempered(particles, log_evidence)
    return Tempered(particles, np.nan)


def _largest_rise(scores: np.ndarray, left: float) -> float:
    wanted = _KEPT_SHARE * np.isfinite(scores).sum()
    for rise in left * _RISES:
        if 1 / (special.softmax(rise * scores) ** 2).sum() >= wanted:
            break
    return rise


def _mix(
    particles: np.ndarray,
    scores: np.ndarray,
    power: float,
    log_likelihood: LogDensity,
    log_prior: LogDensity,
    random: np.random.Generator,
) -> bool:
    """Move the particles in place, and return whether they have forgotten where they were."""
    before, priors = _standardised(particles), log_prior(particles)
    for _ in range(_MOST_MOVES):
        trials = particles + _steps(particles, random)
        new_scores, new_priors = log_likelihood(trials), log_prior(trials)
        gain = power * (new_scores - scores) + new_priors - priors
        taken = -random.exponential(size=len(gain)) < gain
        for old, new in ((particles, trials), (scores, new_scores), (priors, new_priors)):
            old[taken] = new[taken]
        if (before * _standardised(particles)).mean() < _MIXED:
            return True
    return False


def _steps(particles: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Parts of the differences between particles, which follow any shape (ter Braak, 2006)."""
    count, axes = particles.shape
    differences = particles[random.permutation(count)] - particles[random.permutation(count)]
    # A few axes can go far, but only all of them together can follow a narrow ridge.
    few = random.random((count, axes)) < _AXES_A_MOVE / axes
    moving = few | (random.random((count, 1)) < 0.25)
    sizes = random.uniform(0.1, 2, (count, 1)) / np.sqrt(moving.sum(1, keepdims=True).clip(1))
    return differences * moving * sizes


def _standardised(particles: np.ndarray) -> np.ndarray:
    """Where all are in one place they count as unmoved, and so never as mixed."""
    offsets, spreads = particles - particles.mean(0), particles.std(0)
    return np.divide(offsets, spreads, out=np.ones_like(offsets), where=spreads > 0)
