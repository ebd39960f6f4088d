"""Empirical Bayes: the group's mean and spread that make everyone's data most probable.

Each subject's posterior is integrated by adaptive importance sampling, not by a Gaussian
approximation, because posteriors near a bound are far from Gaussian. A round draws samples, moves
the group to the maximum that those samples imply, and refits each subject's proposal.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from aifgym.fitting.methods.group_prior import hyperprior
from aifgym.fitting.methods.laplace import logit_hessians
from aifgym.fitting.optimising.coordinates import Coordinates, from_logits, logits
from aifgym.fitting.optimising.family import grid
from aifgym.fitting.optimising.objective import Objective
from aifgym.fitting.optimising.search import search
from aifgym.fitting.optimising.starts import quasi_random
from aifgym.noise import Stream, generator

SAMPLES = 1024
_STAGES, _ROUNDS_A_STAGE = 4, 15
_MOST_SAMPLES_IN_ALL = 2**21
MIN_EFFECTIVE_SAMPLES = 30
SETTLED = 0.02  # nats that a round could still gain, which is a move of 0.2 standard errors
_FROM_GROUP = 0.25  # the share of samples drawn from the group, which covers other optima
_WIDENING = 1.25
_TRUST = 0.7  # how far a round may move the mean, in spreads, and the log of the spread


class Normals(NamedTuple):
    """A Gaussian a subject."""

    mean: np.ndarray
    root: np.ndarray  # of the covariance, lower triangular

    def at(self, standard: np.ndarray) -> np.ndarray:
        return self.mean[:, None] + standard @ self.root.swapaxes(1, 2)

    def log_density(self, samples: np.ndarray) -> np.ndarray:
        whitened = (samples - self.mean[:, None]) @ np.linalg.inv(self.root).swapaxes(1, 2)
        scale = np.log(np.diagonal(self.root, axis1=1, axis2=2) * np.sqrt(2 * np.pi)).sum(1)
        return -np.einsum("rsa,rsa->rs", whitened, whitened) / 2 - scale[:, None]


class Pooled(NamedTuple):
    mean: np.ndarray
    log_spread: np.ndarray
    samples: np.ndarray  # (runs, samples, axes) logits
    weights: np.ndarray
    log_evidence: np.ndarray
    settled: bool

    @property
    def effective_samples(self) -> np.ndarray:
        return 1 / (self.weights**2).sum(1)

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        mean = (self.weights[:, None] @ self.samples)[:, 0]
        offsets = self.samples - mean[:, None]
        return mean, (offsets * self.weights[..., None]).swapaxes(1, 2) @ offsets


def pool(objective: Objective, runs: int, seed: int) -> Pooled:
    centre, covariance = _first_proposals(objective, runs)
    axes, within = centre.shape[1], np.diagonal(covariance, axis1=1, axis2=2).mean(0)
    group = np.append(centre.mean(0), np.log(centre.var(0) + within) / 2)
    pace, last_move = np.ones_like(group), 0.0
    for draws in _draws_by_round(runs, axes, seed):
        proposal = Normals(centre, _WIDENING * np.linalg.cholesky(covariance))
        pooled = _round(objective, proposal, draws, *np.split(group, 2))
        if pooled.settled and pooled.effective_samples.min() >= MIN_EFFECTIVE_SAMPLES:
            break
        centre, covariance = _adapted(centre, covariance, pooled)
        # Where the evidence is flat the rounds overshoot, so a reversal halves the pace.
        move = np.append(pooled.mean, pooled.log_spread) - group
        pace = np.where(move * last_move < 0, pace / 2, 1.3 * pace).clip(0.25, 1.5)
        group, last_move = group + pace * move, move
    return pooled


def _first_proposals(objective: Objective, runs: int) -> tuple[np.ndarray, np.ndarray]:
    """Each subject's mode and covariance, with the prior's curvature where its own is less."""
    points = search(objective, runs).points
    curvatures, directions = np.linalg.eigh(np.nan_to_num(logit_hessians(objective, points))[:, 0])
    variances = 1 / np.maximum(curvatures, objective.coordinates.prior_precision.min())
    return logits(points[:, 0]), (directions * variances[:, None]) @ directions.swapaxes(1, 2)


def _draws_by_round(runs: int, axes: int, seed: int) -> Iterator[np.ndarray]:
    """The same standard normals serve many rounds, so that those have a fixed point to settle on.

    Rounds that do not settle are usually chasing sampling noise, so later stages have more.
    """
    shifts = generator(Stream.POSTERIOR, seed).random((runs, 1, axes))
    for stage in range(_STAGES):
        count = max(SAMPLES, min(SAMPLES * 4**stage, _MOST_SAMPLES_IN_ALL // runs // 4 * 4))
        draws = special.ndtri(((quasi_random(count, axes) + shifts) % 1).clip(1e-12))
        yield from [draws] * _ROUNDS_A_STAGE


def _adapted(
    centre: np.ndarray, covariance: np.ndarray, pooled: Pooled
) -> tuple[np.ndarray, np.ndarray]:
    """Few effective samples give poor moments, so those lean on the old proposal."""
    trust = pooled.effective_samples / (pooled.effective_samples + 5 * centre.shape[1])
    new_centre, new_covariance = pooled.moments()
    return (
        centre + np.sqrt(trust)[:, None] * (new_centre - centre),
        covariance + trust[:, None, None] * (new_covariance - covariance),
    )


def _round(
    objective: Objective, own: Normals, draws: np.ndarray, mean: np.ndarray, log_spread: np.ndarray
) -> Pooled:
    (runs, count, axes), spread = draws.shape, np.exp(log_spread)
    samples, log_proposal = _sampled(own, mean, spread, draws)
    points = from_logits(samples).reshape(-1, axes)
    log_likelihood = objective.log_likelihood(*grid(runs, 1, count), points).reshape(runs, -1)
    log_ratios = log_likelihood - log_proposal - np.log(count)
    evidence = _Evidence(objective.coordinates, samples, log_ratios)
    start, reach = np.append(mean, log_spread), _TRUST * np.append(spread, np.ones(axes))
    bounds = optimize.Bounds(start - reach, start + reach)
    found = optimize.minimize(evidence.loss, start, jac=True, method="L-BFGS-B", bounds=bounds)
    settled = bool(found.success and evidence.loss(start)[0] - found.fun < SETTLED)
    mean, log_spread = np.split(found.x, 2)
    return Pooled(mean, log_spread, samples, *evidence.weigh(found.x), settled)


def _sampled(
    own: Normals, mean: np.ndarray, spread: np.ndarray, draws: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Samples from a mixture of the group and each subject's proposal, and their log-density."""
    split, group = int(_FROM_GROUP * draws.shape[1]), Normals(mean[None], np.diag(spread)[None])
    samples = np.concatenate([group.at(draws[:, :split]), own.at(draws[:, split:])], 1)
    return samples, np.logaddexp(
        np.log(_FROM_GROUP) + group.log_density(samples),
        np.log1p(-_FROM_GROUP) + own.log_density(samples),
    )


class _Evidence:
    """The evidence for any group mean and spread, by reweighting one set of samples."""

    def __init__(
        self, coordinates: Coordinates, samples: np.ndarray, log_ratios: np.ndarray
    ) -> None:
        self.coordinates, self.log_ratios = coordinates, log_ratios
        self.powers = np.concatenate([samples, samples**2], axis=-1)

    def weigh(self, group: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mean, log_spread = np.split(group, 2)
        precision = np.exp(-2 * log_spread)
        constant = -(precision * mean**2 / 2 + log_spread + np.log(2 * np.pi) / 2).sum()
        natural = np.append(precision * mean, -precision / 2)
        log_weights = self.log_ratios + np.einsum("rsk,k->rs", self.powers, natural)
        largest = log_weights.max(1, keepdims=True)
        weights = np.exp(log_weights - largest)
        totals = weights.sum(1, keepdims=True)
        return weights / totals, (np.log(totals) + largest)[:, 0] + constant

    def loss(self, group: np.ndarray) -> tuple[float, np.ndarray]:
        """Minus the log-evidence and hyperprior. Its gradient is the expectation step of EM."""
        (mean, log_spread), (weights, log_evidence) = np.split(group, 2), self.weigh(group)
        first, second = np.split(np.einsum("rs,rsk->k", weights, self.powers), 2)
        runs, precision = len(weights), np.exp(-2 * log_spread)
        slope = np.append(
            precision * (first - runs * mean),
            precision * (second - 2 * mean * first + runs * mean**2) - runs,
        )

        def prior(group: np.ndarray) -> float:
            return hyperprior(self.coordinates, *np.split(group, 2))

        return -(log_evidence.sum() + prior(group)), -(slope + optimize.approx_fprime(group, prior))
