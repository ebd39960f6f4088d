"""Integrating over each subject's parameters by importance sampling, on the unbounded scale.

Posteriors near a bound are far from Gaussian, and a Gaussian approximation misjudges their mass.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from aifgym.fitting.optimising.objective import Objective, grid

LEAST_EFFECTIVE_SAMPLES = 30
"""With fewer, an estimate of the evidence is not to be trusted."""
_FROM_PRIOR = 0.125  # the share of samples, which covers other optima and bounds the weights
DEGREES = 8
"""Of freedom, of the t distributions that stand in for a posterior."""


class Normals(NamedTuple):
    """A Gaussian for each run, or one for all."""

    mean: np.ndarray  # (runs, axes)
    root: np.ndarray  # of the covariance, lower triangular

    @classmethod
    def around(cls, objective: Objective, points: np.ndarray) -> "Normals":
        """Return those that the Fisher information and the prior imply, with a row for each point.

        `points` is (runs, points, axes).
        """
        coordinates, lanes = (
            objective.coordinates.of_lanes(0),
            grid(len(points), 1, points.shape[1]),
        )
        points = points.reshape(-1, points.shape[2])
        fisher = objective.fisher(*lanes, points)
        stretch = coordinates.stretch(points)
        precision = np.nan_to_num(fisher) / stretch[:, None] / stretch[..., None]
        used = coordinates.used
        precision = (precision + np.diag(coordinates.prior_precision))[:, used][:, :, used]
        return cls(coordinates.unbounded(points)[:, used], _root(np.linalg.inv(precision)))

    @classmethod
    def of_samples(cls, samples: np.ndarray, weights: np.ndarray) -> "Normals":
        """Return those with the moments of (runs, samples, axes), whose weights sum to 1."""
        mean = (weights[:, None] @ samples)[:, 0]
        offsets = samples - mean[:, None]
        return cls(mean, _root((offsets * weights[..., None]).swapaxes(1, 2) @ offsets))

    @property
    def covariance(self) -> np.ndarray:
        """As (runs, axes, axes)."""
        return self.root @ self.root.swapaxes(1, 2)

    def of_runs(self, runs: np.ndarray | slice) -> "Normals":
        """Return those of some runs."""
        return Normals(self.mean[runs], self.root[runs])

    def at(self, standard: np.ndarray) -> np.ndarray:
        """Return samples, from (runs, samples, axes) standard ones."""
        return self.mean[:, None] + standard @ self.root.swapaxes(1, 2)

    def log_density(self, samples: np.ndarray, degrees: float | None = None) -> np.ndarray:
        """Return (runs, samples). With `degrees`, it is that of a t with this centre and scale."""
        whitened = (samples - self.mean[:, None]) @ np.linalg.inv(self.root).swapaxes(1, 2)
        squares, axes = np.einsum("rsa,rsa->rs", whitened, whitened), samples.shape[2]
        log_volume = np.log(np.diagonal(self.root, axis1=1, axis2=2)).sum(1, keepdims=True)
        if degrees is None:
            return -(squares + axes * np.log(2 * np.pi)) / 2 - log_volume
        power = (degrees + axes) / 2
        constant = special.gammaln(power) - special.gammaln(degrees / 2)
        constant -= axes * np.log(degrees * np.pi) / 2
        return constant - log_volume - power * np.log1p(squares / degrees)


class Weighted(NamedTuple):
    """Samples of each run's posterior."""

    unbounded: np.ndarray  # (runs, samples, axes)
    log_ratios: np.ndarray  # of the likelihood times the prior, to the density they were drawn from

    @property
    def log_evidence(self) -> np.ndarray:
        """For each run."""
        return special.logsumexp(self.log_ratios, axis=1) - np.log(self.log_ratios.shape[1])


def importance_sample(
    objective: Objective,
    runs: np.ndarray,
    proposal: Normals,
    prior: Normals,
    count: int,
    random: np.random.Generator,
) -> Weighted:
    """Draw from a mixture of each run's `proposal`, given heavier tails, and its `prior`."""
    shape = (len(runs), count)
    split, axes = int(_FROM_PRIOR * count), proposal.mean.shape[1]
    standard = random.standard_normal((*shape, axes))
    standard[:, split:] /= np.sqrt(random.chisquare(DEGREES, (*shape, 1)) / DEGREES)[:, split:]
    unbounded = np.empty((len(runs), count, axes))
    unbounded[:, :split] = prior.at(standard[:, :split])
    unbounded[:, split:] = proposal.at(standard[:, split:])
    under_prior = prior.log_density(unbounded)
    under_mixture = np.logaddexp(
        np.log(_FROM_PRIOR) + under_prior,
        np.log1p(-_FROM_PRIOR) + proposal.log_density(unbounded, DEGREES),
    )
    points = objective.coordinates.of_lanes(0).points_at(unbounded).reshape(-1, axes)
    found = objective.log_likelihood(runs.repeat(count), np.zeros(len(points), int), points)
    # The floor keeps a run's weights defined where no sample is possible.
    log_ratios = np.maximum(found.reshape(len(runs), -1) + under_prior - under_mixture, -1e300)
    return Weighted(unbounded, log_ratios)


def _root(covariance: np.ndarray) -> np.ndarray:
    variances = np.diagonal(covariance, axis1=1, axis2=2)[:, None]
    return np.linalg.cholesky(covariance + (1e-9 * variances + 1e-30) * np.eye(variances.shape[2]))
