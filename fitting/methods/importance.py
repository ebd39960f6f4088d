"""Integrating over each subject's parameters by importance sampling, on the unbounded scale.

Posteriors near a bound are far from Gaussian, and a Gaussian approximation misjudges their mass.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from aifgym.fitting.optimising.objective import Objective, grid

LEAST_EFFECTIVE_SAMPLES = 30
"""With fewer, an estimate of the evidence is not to be trusted."""
_FROM_PRIOR = 0.125  # the share of samples, which covers other optima and bounds the weights
_DEGREES = 8  # of freedom, of the t distribution that the other samples come from


class Normals(NamedTuple):
    """A Gaussian for each run, or one for all."""

    mean: np.ndarray  # (runs, axes)
    root: np.ndarray  # of the covariance, lower triangular

    @classmethod
    def around(cls, objective: Objective, points: np.ndarray) -> "Normals":
        """Return those that the Fisher information and the prior imply at (runs, axes) points."""
        coordinates = objective.coordinates.of_lanes(0)
        fisher = objective.fisher(*grid(len(points), 1), points)
        stretch = coordinates.stretch(points)
        precision = np.nan_to_num(fisher) / stretch[:, None] / stretch[..., None]
        covariance = np.linalg.inv(precision + np.diag(coordinates.prior_precision))
        return cls(coordinates.unbounded(points), _root(covariance))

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

    def of_runs(self, runs: np.ndarray) -> "Normals":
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
    def weights(self) -> np.ndarray:
        """They sum to 1 in each run."""
        return special.softmax(self.log_ratios, axis=1)

    @property
    def effective_samples(self) -> np.ndarray:
        """For each run."""
        return 1 / (self.weights**2).sum(1)

    @property
    def log_evidence(self) -> np.ndarray:
        """For each run."""
        return special.logsumexp(self.log_ratios, axis=1) - np.log(self.log_ratios.shape[1])

    def adapted(self, old: Normals) -> Normals:
        """Return a better proposal. Few effective samples give poor moments, so `old` has a say."""
        new, effective = Normals.of_samples(self.unbounded, self.weights), self.effective_samples
        trust = effective / (effective + 3 * old.mean.shape[1])
        mean = old.mean + np.sqrt(trust)[:, None] * (new.mean - old.mean)
        change = trust[:, None, None] * (new.covariance - old.covariance)
        return Normals(mean, _root(old.covariance + change))


def importance_sample(
    objective: Objective,
    runs: np.ndarray,
    proposal: Normals,
    prior: Normals,
    log_prior: Callable[[np.ndarray], np.ndarray] | None,
    shape: tuple[int, int],
    random: np.random.Generator,
) -> Weighted:
    """Draw from a mixture of each run's `proposal`, given heavier tails, and its `prior`.

    Args:
        log_prior: the exact prior, if `prior` only comes near it.
        shape: (runs, samples), or (1, samples) to give each run the same random numbers.
    """
    split, axes = int(_FROM_PRIOR * shape[1]), proposal.mean.shape[1]
    standard = random.standard_normal((*shape, axes))
    standard[:, split:] /= np.sqrt(random.chisquare(_DEGREES, (*shape, 1)) / _DEGREES)[:, split:]
    unbounded = np.empty((len(runs), shape[1], axes))
    unbounded[:, :split] = prior.at(standard[:, :split])
    unbounded[:, split:] = proposal.at(standard[:, split:])
    under_prior = prior.log_density(unbounded)
    under_mixture = np.logaddexp(
        np.log(_FROM_PRIOR) + under_prior,
        np.log1p(-_FROM_PRIOR) + proposal.log_density(unbounded, _DEGREES),
    )
    points = objective.coordinates.of_lanes(0).points_at(unbounded).reshape(-1, axes)
    found = objective.log_likelihood(runs.repeat(shape[1]), np.zeros(len(points), int), points)
    exact_prior = under_prior if log_prior is None else log_prior(unbounded)
    # The floor keeps a run's weights defined where no sample is possible.
    log_ratios = np.maximum(found.reshape(len(runs), -1) + exact_prior - under_mixture, -1e300)
    return Weighted(unbounded, log_ratios)


def _root(covariance: np.ndarray) -> np.ndarray:
    variances = np.diagonal(covariance, axis1=1, axis2=2)[:, None]
    return np.linalg.cholesky(covariance + (1e-9 * variances + 1e-30) * np.eye(variances.shape[2]))
