"""The Gaussian approximation to a posterior, on the logit scale."""

from statistics import NormalDist

import numpy as np

from aifgym.fitting.methods.jobs import Arrays
from aifgym.fitting.optimising.coordinates import LOGIT_RANGE, from_logits, logits
from aifgym.fitting.optimising.family import grid
from aifgym.fitting.optimising.objective import Objective
from aifgym.fitting.optimising.optimiser import Descent
from aifgym.fitting.optimising.search import Optima

_DIFFERENCE = 1e-4  # in logits


def logit_hessians(objective: Objective, points: np.ndarray) -> np.ndarray:
    """Of minus the log-posterior, by central differences of its exact gradient."""
    runs, models, axes = points.shape
    nudges = _DIFFERENCE / LOGIT_RANGE * np.stack([np.eye(axes), -np.eye(axes)])
    nudged = Descent.starting_at((points[:, :, None, None] + nudges).reshape(-1, axes))
    slopes = objective.descend(*grid(runs, models, 2 * axes), nudged, 1).gradient / LOGIT_RANGE
    above, below = np.moveaxis(slopes.reshape(runs, models, 2, axes, axes), 2, 0)
    hessians = (above - below) / (2 * _DIFFERENCE)
    # An unused axis gets the curvature that adds nothing to the evidence.
    spare = 2 * np.pi * np.eye(axes) * ~objective.coordinates.used[:, None]
    return (hessians + hessians.swapaxes(-1, -2)) / 2 + spare


def laplace(objective: Objective, best: Optima, level: float) -> Arrays:
    """Intervals and evidence on the logit scale. Blank unless the Hessian is positive definite."""
    curvatures, directions = np.linalg.eigh(np.nan_to_num(logit_hessians(objective, best.points)))
    definite = (curvatures > 0).all(-1) & best.converged
    curvatures[~definite] = np.nan
    variances = (directions**2 / curvatures[..., None, :]).sum(-1)
    reach = NormalDist().inv_cdf((1 + level) / 2) * np.sqrt(variances)
    ends = [from_logits(logits(best.points) + sign * reach).clip(0, 1) for sign in (-1, 1)]
    low, high = map(objective.coordinates.values, ends)
    evidence = -best.loss + np.log(2 * np.pi / curvatures).sum(-1) / 2
    return {"low": low, "high": high, "log_evidence": evidence, "positive_definite": definite}
