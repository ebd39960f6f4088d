"""A quadratic stand-in for each subject's log-likelihood, which only guides the sampler.

With the group's normal, it gives a Gaussian near each subject's posterior for any group. Arrays
here have the axes first, so that NumPy works along the long stretch of runs and chains.
"""

from typing import NamedTuple

import numpy as np

from aifgym.fitting.methods.importance import Normals

_RUNS_TIMES_TERMS = 2**23  # bounds the memory of the regression
_RIDGE = 1.0  # the old quadratic counts as this many samples


class Quadratics(NamedTuple):
    """The log-likelihood is near `pull` . x - x' `precision` x / 2, plus a constant."""

    precision: np.ndarray  # (runs, axes, axes)
    pull: np.ndarray  # (runs, axes)

    @classmethod
    def implied_by(
        cls, posterior: Normals, mean: np.ndarray, precision: np.ndarray
    ) -> "Quadratics":
        """Return those that give each `posterior`, under a prior with this mean and precision."""
        total = np.linalg.inv(posterior.covariance)
        own = _without_negative_curvature(total - precision, posterior.root)
        return cls(own, _pull_to(posterior.mean, own, mean, precision))

    def refitted(
        self,
        samples: np.ndarray,
        log_likelihood: np.ndarray,
        mean: np.ndarray,
        precision: np.ndarray,
    ) -> "Quadratics":
        """Return those that best match the log-likelihoods of (runs, samples, axes).

        The curvature comes from least squares. The pull then centres each posterior on its
        samples, under a prior with this (runs, axes) mean and this precision.
        """
        runs, count, axes = samples.shape
        moments = Normals.of_samples(samples, np.full((runs, count), 1 / count))
        curvature = np.empty_like(self.precision)
        pieces = 1 + runs * count * axes**2 // _RUNS_TIMES_TERMS
        for part in np.array_split(np.arange(runs), min(pieces, runs)):
            own = Normals(moments.mean[part], moments.root[part])
            curvature[part] = _curvature(
                self.precision[part], own, samples[part], log_likelihood[part]
            )
        curvature = _without_negative_curvature(curvature, moments.root)
        return Quadratics(curvature, _pull_to(moments.mean, curvature, mean, precision))


class Conditionals(NamedTuple):
    """For each run and chain, the group's normal, and its product with the run's quadratic."""

    group_mean: np.ndarray  # (axes, runs, chains)
    group_root: np.ndarray  # (chains, axes, axes), of the covariance
    group_whitener: np.ndarray  # that root's inverse
    factor: np.ndarray  # (axes, axes, runs, chains): the Cholesky factor of the product's precision
    centre: np.ndarray  # (axes, runs, chains): its mean, times the factor's transpose

    @classmethod
    def of(cls, quadratics: Quadratics, mean: np.ndarray, root: np.ndarray) -> "Conditionals":
        """Return those for the group's `GroupModel.means` and `GroupModel.roots`."""
        whitener = np.linalg.inv(root)
        precision = whitener.swapaxes(1, 2) @ whitener
        centre = quadratics.pull.T[..., None] + _times(precision, mean)
        own, shared = (x.transpose(1, 2, 0) for x in (quadratics.precision, precision))
        factor = np.zeros((len(mean), *mean.shape))
        for axis in range(len(mean)):
            before = factor[axis, :axis]
            column = own[axis:, axis, :, None] + shared[axis:, axis, None, :]
            column -= np.einsum("akrc,krc->arc", factor[axis:, :axis], before)
            factor[axis:, axis] = column / np.sqrt(column[0])
            centre[axis] -= np.einsum("krc,krc->rc", before, centre[:axis])
            centre[axis] /= factor[axis, axis]
        return cls(mean, root, whitener, factor, centre)

    def standardised(self, subjects: np.ndarray) -> np.ndarray:
        """Return subjects' values as standard normals of the product."""
        return np.einsum("karc,krc->arc", self.factor, subjects) - self.centre

    def at(self, standard: np.ndarray) -> np.ndarray:
        """Return the values that `standardised` takes to these."""
        values = standard + self.centre
        for axis in reversed(range(len(values))):
            values[axis] -= np.einsum(
                "krc,krc->rc", self.factor[axis + 1 :, axis], values[axis + 1 :]
            )
            values[axis] /= self.factor[axis, axis]
        return values

    def log_volume(self) -> np.ndarray:
        """Return the logarithm of the Jacobian of `at`, for each run and chain."""
        return -np.log(np.diagonal(self.factor)).sum(-1)

    def from_group(self, standard: np.ndarray) -> np.ndarray:
        """Return values that follow the group's normal, from standard normals."""
        return self.group_mean + _times(self.group_root, standard)

    def group_log_density(self, subjects: np.ndarray) -> np.ndarray:
        """Return that of the group's normal, for each run and chain, up to a constant."""
        whitened = _times(self.group_whitener, subjects - self.group_mean)
        log_volume = np.log(np.diagonal(self.group_root, axis1=1, axis2=2)).sum(1)
        return -np.einsum("arc,arc->rc", whitened, whitened) / 2 - log_volume


def _times(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Each chain's matrix times each of its (axes, runs, chains) vectors."""
    by_chain = matrices @ np.ascontiguousarray(vectors.transpose(2, 0, 1))
    return np.ascontiguousarray(by_chain.transpose(1, 2, 0))


def _curvature(
    old: np.ndarray, moments: Normals, samples: np.ndarray, log_likelihood: np.ndarray
) -> np.ndarray:
    """Regress what the old curvature leaves unexplained on the whitened samples' products."""
    offsets, whitener = samples - moments.mean[:, None], np.linalg.inv(moments.root)
    whitened = offsets @ whitener.swapaxes(1, 2)
    left = log_likelihood + ((offsets @ old) * offsets).sum(2) / 2
    rows, columns = np.tril_indices(samples.shape[2])
    terms = np.concatenate([whitened, whitened[..., rows] * whitened[..., columns]], axis=2)
    terms -= terms.mean(1, keepdims=True)
    gram = terms.swapaxes(1, 2) @ terms + _RIDGE * terms.shape[2] * np.eye(terms.shape[2])
    weights = np.linalg.solve(gram, terms.swapaxes(1, 2) @ left[..., None])[..., 0]
    half = np.zeros_like(old)
    half[:, rows, columns] = weights[:, samples.shape[2] :]
    return old - whitener.swapaxes(1, 2) @ (half + half.swapaxes(1, 2)) @ whitener


def _without_negative_curvature(precision: np.ndarray, root: np.ndarray) -> np.ndarray:
    """Directions are judged in the units of `root`, so that no axis's scale matters."""
    curvatures, directions = np.linalg.eigh(root.swapaxes(1, 2) @ precision @ root)
    directions = np.linalg.inv(root).swapaxes(1, 2) @ directions
    return (directions * curvatures.clip(0)[:, None]) @ directions.swapaxes(1, 2)


def _pull_to(
    centre: np.ndarray, own: np.ndarray, prior_mean: np.ndarray, prior_precision: np.ndarray
) -> np.ndarray:
    return (own @ centre[..., None])[..., 0] + (centre - prior_mean) @ prior_precision
