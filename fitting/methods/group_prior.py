"""The group level that `hierarchical` and `mcmc` share.

Each subject's logits are normal around a group `mean` with a group `spread`. The mean has the
parameter's own prior. The spread has a Gamma(2, 1) prior, which is weak but keeps it from
collapsing to 0 (Chung et al. 2013).
"""

from typing import Any

import numpy as np

from aifgym.fitting.optimising.coordinates import Coordinates, from_logits


def hyperprior(coordinates: Coordinates, mean: Any, log_spread: Any, xp: Any = np) -> Any:
    """The log-density of the group's mean and spread, up to a constant."""
    of_mean = -coordinates.prior_precision[0] * (mean - coordinates.prior_mean[0]) ** 2 / 2
    return (of_mean + log_spread - xp.exp(log_spread)).sum()


def at_logits(coordinates: Coordinates, logits: np.ndarray) -> np.ndarray:
    """The parameters' values for (..., axes) logits of a single model."""
    return coordinates.of_lanes(0).values(from_logits(logits))
