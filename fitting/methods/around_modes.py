"""The intervals and the evidence of each subject's own posterior, once its mode is known."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from statistics import NormalDist

import numpy as np

from aifgym.fitting.methods.importance import Normals, Weighted, importance_sample
from aifgym.fitting.methods.jobs import NamedArrays
from aifgym.fitting.methods.tempering import Tempered, temper
from aifgym.fitting.optimising.family import Family
from aifgym.fitting.optimising.objective import Objective, grid
from aifgym.fitting.optimising.race import Optima
from aifgym.noise import Stream, generator

_NUDGE = 2.5e-6  # of the unit box
_KINK = 0.02  # of the curvature, by which its two sides may differ
_SAMPLES_BY_ROUND = (512, 512, 512, 1024, 1024, 8192)
_RUNS_AT_ONCE = 64
# With fewer effective samples in the last round, the proposal has missed the posterior's shape.
_ENOUGH_EFFECTIVE = 1000
_PARTICLES = 2048
_FAR = 30.0  # on the unbounded scale


def hessians(objective: Objective, points: np.ndarray) -> np.ndarray:
    """Return the Hessian of minus the log-posterior, on the unbounded scale, at each mode.

    It is NaN for a mode on a kink, as where a prediction error changes its sign and its rate.
    """
    # Central differences of the exact gradient reuse the search's kernel. Differentiating twice
    # would compile a larger one.
    runs, models, axes = points.shape
    nudged = points[:, :, None] + _NUDGE * np.r_[np.eye(axes), -np.eye(axes), np.zeros((1, axes))]
    _, gradients = objective.gradients(*grid(runs, models, 2 * axes + 1), nudged.reshape(-1, axes))
    above, below, at_mode = np.split(gradients.reshape(nudged.shape), [axes, 2 * axes], axis=2)
    sizes = np.sqrt(np.abs(np.diagonal(below - above, axis1=2, axis2=3)))
    lopsided = np.abs(above + below - 2 * at_mode) > _KINK * sizes[..., None] * sizes[..., None, :]
    stretch = objective.coordinates.stretch(points)
    found = (below - above) / (2 * _NUDGE) / stretch[..., None] / stretch[..., None, :]
    found[lopsided.any((2, 3))] = np.nan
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


def sampled_posterior(
    family: Family, model: int, modes: np.ndarray, level: float, effort: int
) -> NamedArrays:
    """Return those of one model from samples of its posterior, given its (runs, parameters)."""
    slopes = family.slopes if model == 0 else ()
    alone = replace(family, models=[family.models[model]], slopes=slopes, priors="normal")
    objective, tails = alone.objective(), [(1 - level) / 2, (1 + level) / 2]
    ends, evidence = np.zeros((2, *modes.shape)), np.empty(len(modes))
    for run, drawn in enumerate(_importance_samples(alone, objective, modes, effort)):
        if drawn.effective_samples[0] >= _ENOUGH_EFFECTIVE * effort:
            samples, evidence[run] = drawn.unbounded[0], drawn.log_evidence[0]
            weights = drawn.weights[0]
        else:
            samples, evidence[run] = _tempered(alone, objective, run, effort)
            weights = None
        values = alone.values_at(samples)
        quantiles = np.quantile(values, tails, axis=0, weights=weights, method="inverted_cdf")
        ends[:, run, : values.shape[1]] = quantiles if np.isfinite(evidence[run]) else np.nan
    found = {"low": ends[0], "high": ends[1], "log_evidence": evidence}
    return found | {"positive_definite": np.isfinite(evidence)}


def _importance_samples(
    family: Family, objective: Objective, modes: np.ndarray, effort: int
) -> Iterator[Weighted]:
    """Each run's samples, from a proposal that has adapted to its posterior."""
    coordinates = family.coordinates.of_lanes(0)
    points = coordinates.points(modes[:, : len(coordinates.constant)])
    prior = Normals(coordinates.prior_mean[None], np.diag(coordinates.prior_precision**-0.5)[None])
    first = Normals.around(objective, _off_the_bounds(objective, points, family.log_prior))
    at_once = max(1, _RUNS_AT_ONCE // effort)
    for runs in np.split(np.arange(len(modes)), range(at_once, len(modes), at_once)):
        # Each run gets the same random numbers, so that no fit depends on the others.
        proposal, random = first.of_runs(runs), generator(Stream.POSTERIOR, 0)
        for count in _SAMPLES_BY_ROUND:
            drawn = importance_sample(
                objective, runs, proposal, prior, family.log_prior, (1, effort * count), random
            )
            proposal = drawn.adapted(proposal)
        yield from (Weighted(*(x[[index]] for x in drawn)) for index in range(len(runs)))


def _tempered(family: Family, objective: Objective, run: int, effort: int) -> Tempered:
    random, count = generator(Stream.POSTERIOR, 0), effort * _PARTICLES
    coordinates, lanes = (
        objective.coordinates.of_lanes(0),
        (np.full(count, run), np.zeros(count, int)),
    )

    def log_likelihood(unbounded: np.ndarray) -> np.ndarray:
        return objective.log_likelihood(*lanes, coordinates.points_at(unbounded))

    drawn = [axis.unbounded(axis.draw_from_prior(count, random)) for axis in family.axes]
    # A draw can round to a bound, which is infinitely far away.
    from_prior = np.nan_to_num(np.transpose(drawn), posinf=_FAR, neginf=-_FAR)
    return temper(from_prior, log_likelihood, family.log_prior, random)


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
