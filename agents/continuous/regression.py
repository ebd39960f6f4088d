"""Bayesian linear and logistic regression (Bishop 2006, sections 3.3, 3.5 and 4.3.3).

Products over the data are in single precision, and the factorisations in double.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import cho_solve, solve_triangular

_ROUNDING = 4e-6  # of a sum in single precision, relative to its size
_LEAST_NOISE = 1e-5  # of targets whose size is about 1


class WeightPosterior(NamedTuple):
    """Each output's weights are normal, with covariance P = root' root in units of its noise."""

    mean: Array  # (features, outputs)
    root: Array  # (features, features)
    noise: Array  # the variance of each output
    next_ridge: Array  # a prior precision with higher evidence, for the next fit

    @classmethod
    def prior(cls, features: int, outputs: int) -> "WeightPosterior":
        """Return the belief before any data."""
        parts = jnp.zeros((features, outputs)), jnp.eye(features), jnp.ones(outputs), 0.01
        return cls(*(jnp.asarray(part, jnp.float32) for part in parts))

    def information_gain(self, features: Array) -> Array:
        """Return 1/2 ln(1 + f' P f) for each row f: the nats that an output there would teach."""
        return 0.5 * jnp.log1p(((features @ self.root.T) ** 2).sum(-1))

    def evidence_gradient(self, features: Array, targets: Array, weights: Array) -> Array:
        """Return the gradient of the log evidence in the `features` that were fitted."""
        better_fit = (targets - features @ self.mean) / self.noise @ self.mean.T
        complexity = len(self.noise) * features @ (self.root.T @ self.root)
        return weights[:, None] * (better_fit - complexity)


def linear_regression(
    features: Array, targets: Array, weights: Array, ridge: Array
) -> WeightPosterior:
    """Return the posterior after weighted rows, from the prior N(0, noise / ridge) on each weight.

    The noise is the one with the highest evidence, and `next_ridge` is one step of MacKay's rule.
    """
    weighted, identity = features * weights[:, None], jnp.eye(features.shape[1])
    factor = _factor(weighted.T @ features, ridge)
    root = solve_triangular(factor, identity, lower=True)
    mean = (root.T @ (root @ (weighted.T @ targets))).astype(features.dtype)
    squared_mean = (mean**2).sum(0)
    misfit = weights @ (targets - features @ mean) ** 2 + ridge * squared_mean
    noise = misfit / jnp.maximum((weights > 0).sum(), 1) + _LEAST_NOISE
    well_determined = len(identity) - ridge * (root**2).sum()
    next_ridge = jnp.clip(well_determined / ((squared_mean / noise).mean() + 1e-9), 1e-4, 10.0)
    return WeightPosterior(*(x.astype(features.dtype) for x in (mean, root, noise, next_ridge)))


def logistic_step(
    features: Array, labels: Array, weights: Array, ridge: float, logits: Array
) -> Array:
    """Return the coefficients after one Newton step, from a fit that gave the rows these `logits`.

    Starting from logits lets the features change between steps. Rows that were fitted badly are
    given more curvature than they have, so that the step cannot overshoot far.
    """
    chance = jax.nn.sigmoid(logits)
    error = labels - chance
    curvature = jnp.maximum(chance * (1 - chance), jnp.abs(error) / 4)
    factor = _factor((features * (weights * curvature)[:, None]).T @ features, ridge)
    pull = features.T @ (weights * (curvature * logits + error))
    return cho_solve((factor, True), pull.astype(float)).astype(features.dtype)


def _factor(gram: Array, ridge: Array | float) -> Array:
    """Cholesky's factor of the precision, which rounding in `gram` must not leave indefinite."""
    gram = gram.astype(float)
    precision = gram + jnp.diag(ridge + _ROUNDING * jnp.diag(gram))

    def widened(failed: tuple[Array, Array]) -> tuple[Array, Array]:
        extra = failed[1]
        return jnp.linalg.cholesky(precision + extra * jnp.diag(jnp.diag(gram))), 10 * extra + 1e-4

    def has_failed(attempt: tuple[Array, Array]) -> Array:
        return jnp.isnan(attempt[0][-1, -1]) & (attempt[1] < 10)

    return jax.lax.while_loop(has_failed, widened, (jnp.full_like(gram, jnp.nan), jnp.zeros(())))[0]
