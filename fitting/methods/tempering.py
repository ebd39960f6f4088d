"""One subject's posterior and evidence by sequential Monte Carlo (Del Moral, Doucet & Jasra, 2006).

Draws from a first guess are carried to the posterior as the power of their ratio rises from 0 to 1.
From a good guess that takes one rise, and is importance sampling. A poor guess takes more rises,
with moves between them that assume nothing of the posterior's shape.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from aifgym.fitting.methods.importance import DEGREES, Normals

LogDensity = Callable[[np.ndarray], np.ndarray]
"""From (particles, axes) on the unbounded scale to a number for each particle."""

_KEPT_SHARE = 0.5  # of the possible particles, that stays effective at each rise of the power
_RISES = 0.8 ** np.arange(200)  # those that are tried, as shares of what is left to 1
_MIXED = 0.35  # the mean correlation of the particles with where they were before their moves
_MOST_STAGES, _MOST_MOVES = 200, 300
_LEAPS_TAKEN = 0.1  # below this share, the particles are too unlike a t, and go on by steps
_AXES_A_MOVE = 3


class Tempered(NamedTuple):
    """Weighted samples. The evidence is NaN if they did not reach the posterior."""

    unbounded: np.ndarray  # (particles, axes)
    weights: np.ndarray
    log_evidence: float


def temper(
    drawn: np.ndarray, log_guess: LogDensity, log_joint: LogDensity, random: np.random.Generator
) -> Tempered:
    """Return the posterior, starting from (particles, axes) draws from the guess.

    `log_joint` is the log-likelihood plus the log-prior.
    """
    particles, scores = drawn, log_joint(drawn) - log_guess(drawn)
    power, log_evidence, count = 0.0, 0.0, len(drawn)
    for _ in range(_MOST_STAGES if np.isfinite(scores).sum() > 1 else 0):
        rise = _largest_rise(scores, 1 - power)
        weights = special.softmax(rise * scores)
        log_evidence += special.logsumexp(rise * scores) - np.log(count)
        if rise == 1 - power and 1 / (weights**2).sum() >= _KEPT_SHARE * count:
            return Tempered(particles, weights, log_evidence)
        power = 1.0 if rise == 1 - power else power + rise
        evenly = (np.arange(count) + random.random()) / count
        kept = np.searchsorted(weights.cumsum(), evenly).clip(0, count - 1)
        particles, scores = particles[kept], scores[kept]
        if not _mix(particles, scores, power, log_guess, log_joint, random):
            break
    return Tempered(particles, np.full(count, 1 / count), np.nan)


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
    log_guess: LogDensity,
    log_joint: LogDensity,
    random: np.random.Generator,
) -> bool:
    """Move the particles in place, and return whether they have forgotten where they were."""
    before, guesses = _standardised(particles), log_guess(particles)
    move = _leaps
    for _ in range(_MOST_MOVES):
        trials, hastings = move(particles, random)
        new_guesses = log_guess(trials)
        new_scores = log_joint(trials) - new_guesses
        gain = power * (new_scores - scores) + new_guesses - guesses + hastings
        taken = -random.exponential(size=len(gain)) < gain
        for old, new in ((particles, trials), (scores, new_scores), (guesses, new_guesses)):
            old[taken] = new[taken]
        if (before * _standardised(particles)).mean() < _MIXED:
            return True
        if taken.mean() < _LEAPS_TAKEN:
            move = _steps
    return False


def _leaps(particles: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Fresh draws from a t like the particles, which mix at once if it fits; and their ratios."""
    count = len(particles)
    like = Normals.of_samples(particles[None], np.full((1, count), 1 / count))
    stretch = np.sqrt(DEGREES / random.chisquare(DEGREES, (1, count, 1)))
    trials = like.at(stretch * random.standard_normal(particles.shape))
    hastings = like.log_density(particles[None], DEGREES) - like.log_density(trials, DEGREES)
    return trials[0], hastings[0]


def _steps(particles: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Parts of the differences between particles, which follow any shape (ter Braak, 2006)."""
    count, axes = particles.shape
    differences = particles[random.permutation(count)] - particles[random.permutation(count)]
    # A few axes can go far, but only all of them together can follow a narrow ridge.
    few = random.random((count, axes)) < _AXES_A_MOVE / axes
    moving = few | (random.random((count, 1)) < 0.25)
    sizes = random.uniform(0.1, 2, (count, 1)) / np.sqrt(moving.sum(1, keepdims=True).clip(1))
    return particles + differences * moving * sizes, np.zeros(count)


def _standardised(particles: np.ndarray) -> np.ndarray:
    """Where all are in one place they count as unmoved, and so never as mixed."""
    offsets, spreads = particles - particles.mean(0), particles.std(0)
    return np.divide(offsets, spreads, out=np.ones_like(offsets), where=spreads > 0)
