"""Empirical Bayes: the group's mean and spread that make everyone's data most probable.

Each subject's posterior is integrated by adaptive importance sampling, not by a Gaussian
approximation, because posteriors near a bound are far from Gaussian. A round draws samples, moves
the group to the maximum that those samples imply, and refits each subject's proposal.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize, special

from aifgym.fitting.coordinates import Coordinates, from_logits, logits
from aifgym.fitting.family import Family, grid
from aifgym.fitting.group_prior import at_logits, hyperprior
from aifgym.fitting.individual import logit_hessians
from aifgym.fitting.jobs import Arrays
from aifgym.fitting.objective import Objective
from aifgym.fitting.search import quasi_random, search
from aifgym.noise import Stream, generator

SAMPLES = 1024
MAX_ROUNDS = 60
_ROUNDS_BEFORE_MORE_SAMPLES = 15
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


@dataclass(frozen=True)
class HierarchicalChunk:
    family: Family  # of one model
    level: float
    seed: int

    @property
    def size(self) -> int:
        return self.family.run_count

    def identity(self) -> Any:
        return "hierarchical", self.family.identity(), self.level, self.seed

    def run(self) -> Arrays:
        objective, coordinates = self.family.objective(), self.family.coordinates
        pooled = pool(objective, self.family.run_count, self.seed)
        values = at_logits(coordinates, pooled.samples)
        weights = np.broadcast_to(pooled.weights[..., None], values.shape)
        tails = [(1 - self.level) / 2, (1 + self.level) / 2]
        low, high = np.quantile(values, tails, axis=1, weights=weights, method="inverted_cdf")
        estimates = np.where(
            coordinates.sets[0].any(1), (weights * values).sum(1), coordinates.constant
        )
        return {
            "values": estimates,
            "low": low,
            "high": high,
            "log_evidence": pooled.log_evidence,
            "effective_samples": pooled.effective_samples,
            "converged": pooled.settled & (pooled.effective_samples >= MIN_EFFECTIVE_SAMPLES),
            "group_mean": pooled.mean,
            "group_spread": np.exp(pooled.log_spread),
        }


def pool(objective: Objective, runs: int, seed: int) -> Pooled:
    coordinates = objective.coordinates
    points = search(objective, runs).points
    curvatures, directions = np.linalg.eigh(np.nan_to_num(logit_hessians(objective, points))[:, 0])
    # Only a first proposal, so a flat or negative curvature may be replaced by the prior's.
    variances = 1 / np.maximum(curvatures, coordinates.prior_precision.min())
    centre = logits(points[:, 0])
    covariance = (directions * variances[:, None]) @ directions.swapaxes(1, 2)
    mean = centre.mean(0)
    log_spread = np.log(centre.var(0) + np.diagonal(covariance, axis1=1, axis2=2).mean(0)) / 2
    # The same draws serve every round, so that the rounds have a fixed point to settle on.
    shifts = generator(Stream.POSTERIOR, seed).random((runs, 1, len(mean)))

    group, pace, last_move = np.append(mean, log_spread), np.ones(2 * len(mean)), 0.0
    for number in range(MAX_ROUNDS):
        # Rounds that do not settle are usually chasing sampling noise, which more samples reduce.
        stage, since = divmod(number, _ROUNDS_BEFORE_MORE_SAMPLES)
        if since == 0:
            count = max(SAMPLES, min(SAMPLES * 4**stage, _MOST_SAMPLES_IN_ALL // runs // 4 * 4))
            draws = special.ndtri(((quasi_random(count, len(mean)) + shifts) % 1).clip(1e-12))
        proposal = Normals(centre, _WIDENING * np.linalg.cholesky(covariance))
        pooled = _round(objective, proposal, draws, *np.split(group, 2))
        # Few effective samples give poor moments, so those lean on the old proposal.
        trust = pooled.effective_samples / (pooled.effective_samples + 5 * len(mean))
        new_centre, new_covariance = pooled.moments()
        centre = centre + np.sqrt(trust)[:, None] * (new_centre - centre)
        covariance = covariance + trust[:, None, None] * (new_covariance - covariance)
        # Where the evidence is flat the rounds overshoot, so a reversal halves the pace.
        move = np.append(pooled.mean, pooled.log_spread) - group
        pace = np.where(move * last_move < 0, pace / 2, 1.3 * pace).clip(0.25, 1.5)
        group, last_move = group + pace * move, move
        if pooled.settled and pooled.effective_samples.min() >= MIN_EFFECTIVE_SAMPLES:
            break
    return pooled


def _round(
    objective: Objective, own: Normals, draws: np.ndarray, mean: np.ndarray, log_spread: np.ndarray
) -> Pooled:
    runs, count, _ = draws.shape
    split, spread = int(_FROM_GROUP * count), np.exp(log_spread)
    group = Normals(mean[None], np.diag(spread)[None])
    samples = np.concatenate(
        [
            mean + spread * draws[:, :split],
            own.mean[:, None] + draws[:, split:] @ own.root.swapaxes(1, 2),
        ],
        1,
    )
    points = from_logits(samples).reshape(-1, len(mean))
    log_likelihood = objective.log_likelihood(*grid(runs, 1, count), points).reshape(runs, -1)
    log_proposal = np.logaddexp(
        np.log(_FROM_GROUP) + group.log_density(samples),
        np.log1p(-_FROM_GROUP) + own.log_density(samples),
    )
    evidence = _Evidence(
        objective.coordinates, samples, log_likelihood - log_proposal - np.log(count)
    )
    start, reach = np.append(mean, log_spread), _TRUST * np.append(spread, np.ones_like(spread))
    found = optimize.minimize(
        evidence.loss,
        start,
        jac=True,
        method="L-BFGS-B",
        bounds=optimize.Bounds(start - reach, start + reach),
    )
    settled = bool(found.success and evidence.loss(start)[0] - found.fun < SETTLED)
    mean, log_spread = np.split(found.x, 2)
    return Pooled(mean, log_spread, samples, *evidence.weigh(found.x), settled)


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
        log_weights = self.log_ratios + np.einsum(
            "rsk,k->rs", self.powers, np.append(precision * mean, -precision / 2)
        )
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
