"""The group level: each subject's axes are normal around the mean that the design gives them.

A parameter and its slopes are correlated, and different parameters are independent.

The prior of a parameter's spread vanishes at 0, which keeps the spread from collapsing (Chung et
al. 2013). That of a slope's does not, as subjects may well not differ in an effect. A reliability's
slopes have the parameter's, which makes the prior of the correlation between two visits symmetric.
"""

from collections.abc import Sequence

import numpy as np

from aifgym.agents import Parameter
from aifgym.agents.priors import Prior
from aifgym.fitting.effects.design import Design
from aifgym.fitting.effects.slopes import SLOPE_PRIOR, effect_size

GROUP_PRIORS = {
    "a parameter's median over subjects": "the parameter's own",
    "an effect": SLOPE_PRIOR,
    "the spread of a parameter, or of its change between visits": "gamma(shape=2, scale=1)",
    "the spread of another slope, per standard deviation": "gamma(shape=1, scale=1)",
    "correlations among a parameter and its slopes": "LKJ(2)",
    "with no bounds": "scales are multiplied by the sd of the parameter's prior over 1.5, if more",
}
"""In words, for a report."""
_LKJ_SHAPE = 2


class GroupModel:
    """Its methods take `positions`, with a row for each chain or draw.

    A position is the design's coefficients, the logarithm of each axis's spread, and then an
    unconstrained number for each correlation. Subjects' values are (axes, runs, chains).
    """

    def __init__(self, design: Design, axes: Sequence[Parameter]) -> None:
        self.design, self.axis_count = design, len(axes)
        self.coefficient_count = len(design.axis_of)
        owner = design.parameter_of_axis
        self._together = owner[:, None] == owner
        self._correlated = np.nonzero(np.tril(self._together, -1))
        self.axis_of_entry = np.array([*design.axis_of, *range(len(axes)), *self._correlated[0]])
        self.parameter_of_entry = owner[self.axis_of_entry]
        self.spread_entries = slice(self.coefficient_count, self.coefficient_count + len(axes))
        self._by_axis = np.arange(len(axes))[:, None] == design.axis_of  # (axes, coefficients)
        self._predictors = self._by_axis[:, None] * design.predictors
        self._gram = design.predictors.T @ design.predictors

        self._units = np.array([effect_size(axes[parameter]) for parameter in owner])
        is_visit = [all(x.column == design.repeated for x in s.covariates) for s in design.slopes]
        self._spread_shapes = 1.0 + np.array([True] * len(design.model.free) + is_visit)
        self._prior_mean = np.zeros(self.coefficient_count)
        self._prior_sd = 1.5 * self._units[design.axis_of]
        self._stated: dict[int, Parameter] = {}  # by coefficient, where that normal is a stand-in
        for index in np.flatnonzero(design.is_mean):
            axis = axes[design.axis_of[index]]
            median, self._prior_sd[index] = axis.prior_or_default
            self._prior_mean[index] = axis.unbounded(median)
            if isinstance(axis.prior, Prior):
                self._stated[int(index)] = axis

    def start(self, chains: int) -> np.ndarray:
        """Return positions at the middle of the priors."""
        position = [*self._prior_mean, *np.log(self._units), *0.0 * self._correlated[0]]
        return np.tile(position, (chains, 1))

    def coefficients(self, positions: np.ndarray) -> np.ndarray:
        """Return the design's standardised coefficients."""
        return positions[..., : self.coefficient_count]

    def spreads(self, positions: np.ndarray) -> np.ndarray:
        """Return each axis's standard deviation over subjects."""
        return np.exp(positions[..., self.spread_entries])

    def means(self, positions: np.ndarray) -> np.ndarray:
        """Return the mean of each subject's axes, as (axes, runs, chains)."""
        return self._predictors @ self.coefficients(positions).T

    def roots(self, positions: np.ndarray) -> np.ndarray:
        """Return the Cholesky factor of the axes' covariance, as (chains, axes, axes)."""
        return self.spreads(positions)[..., None] * self._correlation_roots(positions)

    def is_sane(self, positions: np.ndarray) -> np.ndarray:
        """Return which positions have a covariance that can be inverted."""
        return (np.abs(positions[:, self.coefficient_count :]) < 100).all(1)

    def log_prior(self, positions: np.ndarray) -> np.ndarray:
        """Return each position's log-density, up to a constant."""
        coefficients = self.coefficients(positions)
        normal = -(((coefficients - self._prior_mean) / self._prior_sd) ** 2).sum(1) / 2
        return normal + self._stated_less_normal(coefficients) + self._scale_prior(positions).sum(1)

    def update(
        self, positions: np.ndarray, subjects: np.ndarray, random: np.random.Generator
    ) -> np.ndarray:
        """Return new positions, drawn given the subjects' values. No likelihood is needed."""
        positions = self._with_new_coefficients(positions, subjects, random)
        return self._with_new_covariance(positions, subjects, random)

    def _with_new_coefficients(
        self, positions: np.ndarray, subjects: np.ndarray, random: np.random.Generator
    ) -> np.ndarray:
        """A draw from the regression's normal posterior, corrected for priors that are not."""
        inverse_root, axis_of = np.linalg.inv(self.roots(positions)), self.design.axis_of
        precision = (inverse_root.swapaxes(1, 2) @ inverse_root)[:, axis_of]
        information = precision[:, :, axis_of] * self._gram + np.diag(self._prior_sd**-2)
        sums = self.design.predictors.T @ subjects  # (axes, coefficients, chains)
        pull = np.einsum("cpa,apc->cp", precision, sums) + self._prior_mean / self._prior_sd**2
        noise = np.linalg.cholesky(information) @ random.standard_normal((*pull.shape, 1))
        new = np.linalg.solve(information, pull[..., None] + noise)[..., 0]
        old = self.coefficients(positions)
        taken = accepts(self._stated_less_normal(new) - self._stated_less_normal(old), random)
        return np.hstack([np.where(taken[:, None], new, old), positions[:, new.shape[1] :]])

    def _with_new_covariance(
        self, positions: np.ndarray, subjects: np.ndarray, random: np.random.Generator
    ) -> np.ndarray:
        """An inverse-Wishart draw, which is exact under Jeffreys's prior, corrected to ours."""
        axes, runs, chains = subjects.shape
        offsets = (subjects - self.means(positions)).transpose(2, 0, 1)
        scatter_root = np.linalg.cholesky(offsets @ offsets.swapaxes(1, 2) * self._together)
        # Bartlett's decomposition, for each parameter's block of axes.
        earlier = np.tril(self._together, -1)
        bartlett = random.standard_normal((chains, axes, axes)) * earlier.T
        later = earlier.sum(0)
        bartlett += np.sqrt(random.chisquare(runs - later, (chains, axes)))[:, None] * np.eye(axes)
        root = scatter_root @ np.linalg.inv(bartlett).swapaxes(1, 2)
        rows, columns = self._correlated
        log_spreads = np.log((root**2).sum(2)) / 2
        correlations = root[:, rows, columns] / root[:, rows, rows]
        new = np.hstack([self.coefficients(positions), log_spreads, correlations])
        gains = self._scale_prior(new) - self._scale_prior(positions)
        owner = self.design.parameter_of_axis
        taken = accepts(gains @ (owner[:, None] == np.arange(owner.max() + 1)), random)
        return np.where(taken[:, self.parameter_of_entry], new, positions)

    def _correlation_roots(self, positions: np.ndarray) -> np.ndarray:
        """Each row is its numbers and then a 1, scaled to unit length."""
        roots = np.tile(np.eye(self.axis_count), (len(positions), 1, 1))
        rows, columns = self._correlated
        roots[:, rows, columns] = positions[:, self.spread_entries.stop :]
        return roots / np.sqrt((roots**2).sum(2, keepdims=True))

    def _scale_prior(self, positions: np.ndarray) -> np.ndarray:
        """By axis, the log-density of its log-spread and its row of correlations.

        This is also the ratio of our prior to Jeffreys's.
        """
        spreads = self.spreads(positions) / self._units
        diagonal = np.diagonal(self._correlation_roots(positions), axis1=1, axis2=2)
        power = self._together.sum(1) + 2 * _LKJ_SHAPE - 1
        return self._spread_shapes * np.log(spreads) - spreads + power * np.log(diagonal)

    def _stated_less_normal(self, coefficients: np.ndarray) -> np.ndarray:
        total = np.zeros(len(coefficients))
        for index, parameter in self._stated.items():
            standard = (coefficients[:, index] - self._prior_mean[index]) / self._prior_sd[index]
            total += parameter.log_prior(coefficients[:, index]) + standard**2 / 2
        return total


def accepts(log_ratios: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Return which proposals Metropolis's rule takes. It takes none whose ratio is NaN."""
    return log_ratios > -random.standard_exponential(log_ratios.shape)
