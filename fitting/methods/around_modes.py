"""The intervals and the evidence of each subject's own posterior, once its mode is known."""

from collections.abc import Callable
from dataclasses import replace
from statistics import NormalDist

import numpy as np

from aifgym.fitting.methods.importance import LEAST_EFFECTIVE_SAMPLES, Normals, importance_sample
from aifgym.fitting.methods.jobs import NamedArrays
from aifgym.fitting.optimising.family import Family
from aifgym.fitting.optimising.objective import Objective, grid
from aifgym.fitting.optimising.race import Optima
from aifgym.noise import Stream, generator

_NUDGE = 2.5e-6  # of the unit box
_SAMPLES_BY_ROUND = (512, 512, 512, 1024, 1024, 8192)
_RUNS_AT_ONCE = 64


def hessians(objective: Objective, points: np.ndarray) -> np.ndarray:
    """Return the Hessian of minus the log-posterior, on the unbounded scale, at each mode."""
    # Central differences of the exact gradient reuse the search's kernel. Differentiating twice
    # would compile a larger one.
    runs, models, axes = points.shape
    nudged = points[:, :, None, None] + _NUDGE * np.stack([np.eye(axes), -np.eye(axes)])
    _, gradients = objective.gradients(*grid(runs, models, 2 * axes), nudged.reshape(-1, axes))
    above, below = np.moveaxis(gradients.reshape(nudged.shape), 2, 0)
    stretch = objective.coordinates.stretch(points)
    found = (below - above) / (2 * _NUDGE) / stretch[..., None] / stretch[..., None, :]
    # An unused axis gets the curvature that adds nothing to the evidence.
    spare = 2 * np.pi * np.eye(axes) * ~objective.coordinates.used[:, None]
    return (found + found.swapaxes(-1, -2)) / 2 + spare


def laplace(objective: Objective, best: Optima, level: float) -> NamedArrays:
    """Return those of a Gaussian on the unbounded scale, or NaN where the Hessian is not one's."""
    coordinates = objective.coordinates
    curvatures, directions = np.linalg.eigh(np.nan_to_num(hessians(objective, best.points)))
    definite = (curvatures > 0).all(-1) & best.converged
    curvatures[~definite] = np.nan
    variances = (directions**2 / curvatures[..., None, :]).sum(-1)
    reach = NormalDist().inv_cdf((1 + level) / 2) * np.sqrt(variances)
    mode = coordinates.unbounded(best.points)
    low, high = (coordinates.points_at(mode + sign * reach).clip(0, 1) for sign in (-1, 1))
    return {
        "low": coordinates.values(low),
        "high": coordinates.values(high),
        "log_evidence": -best.loss + np.log(2 * np.pi / curvatures).sum(-1) / 2,
        "positive_definite": definite,
    }


def sampled_posterior(family: Family, model: int, modes: np.ndarray, level: float) -> NamedArrays:
    """Return those of one model by adaptive importance sampling, from its (runs, parameters)."""
    slopes = family.slopes if model == 0 else ()
    alone = replace(family, models=[family.models[model]], slopes=slopes, priors="normal")
    objective, coordinates = alone.objective(), alone.coordinates.of_lanes(0)
    points = coordinates.points(modes[:, : len(coordinates.constant)])
    prior = Normals(coordinates.prior_mean[None], np.diag(coordinates.prior_precision**-0.5)[None])

    def log_prior(unbounded: np.ndarray) -> np.ndarray:
        return np.sum([x.log_prior(unbounded[..., i]) for i, x in enumerate(alone.axes)], axis=0)

    first = Normals.around(objective, _off_the_bounds(objective, points, log_prior))
    ends, evidence = np.zeros((2, *modes.shape)), np.empty(len(modes))
    for runs in np.array_split(np.arange(len(modes)), len(modes) // _RUNS_AT_ONCE + 1):
        # Each run gets the same random numbers, so that no fit depends on the others.
        proposal, random = first.of_runs(runs), generator(Stream.POSTERIOR, 0)
        for count in _SAMPLES_BY_ROUND:
            drawn = importance_sample(
                objective, runs, proposal, prior, log_prior, (1, count), random
            )
            proposal = drawn.adapted(proposal)
        values = alone.values_at(drawn.unbounded)
        weights = np.broadcast_to(drawn.weights[..., None], values.shape)
        tails = [(1 - level) / 2, (1 + level) / 2]
        quantiles = np.quantile(values, tails, axis=1, weights=weights, method="inverted_cdf")
        is_sound = drawn.effective_samples >= LEAST_EFFECTIVE_SAMPLES
        ends[:, runs, : values.shape[2]] = np.where(is_sound[:, None], quantiles, np.nan)
        evidence[runs] = np.where(is_sound, drawn.log_evidence, np.nan)
    found = {"low": ends[0], "high": ends[1], "log_evidence": evidence}
    return found | {"positive_definite": np.isfinite(evidence)}


def _off_the_bounds(
    objective: Objective, points: np.ndarray, log_prior: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """On the unbounded scale a bound is infinitely far from the mass, so move to the densest."""
    coordinates, points = objective.coordinates.of_lanes(0), points.copy()
    on_bound = coordinates.on_bound(points)
    for axis in np.flatnonzero(on_bound.any(0)):
        line = np.repeat(points[:, None], objective.width, axis=1)
        line[..., axis] = np.linspace(0.2, 0.8, objective.width)
        densities = objective.on_every_run(line) + log_prior(coordinates.unbounded(line))
        densest = line[0, densities.argmax(1), axis]
        points[:, axis] = np.where(on_bound[:, axis], densest, points[:, axis])
    return points
