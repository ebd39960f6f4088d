"""Where the optimiser works: the unit box, with an axis for each of a model's free parameters.

Models of one agent differ only in these arrays, so they share one compilation.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from aifgym.agents import Model
from aifgym.task import Task

LOGIT_RANGE = 40.0
"""Under a prior, the unit interval stands for logits from -20 to 20."""

_LINEAR = 1e-9  # a curvature this small is a straight line


class Coordinates(NamedTuple):
    """Arrays have the model as their first axis, or, after `of_lanes`, the lane."""

    low: Any  # (models, axes), as are the next five
    high: Any
    curvature: Any
    used: Any  # false on the axes that a smaller model leaves over
    prior_mean: Any  # on the logit scale
    prior_precision: Any  # 0 for maximum likelihood
    sets: Any  # (models, parameters, axes): 1 where the axis sets the parameter
    constant: Any  # (models, parameters): the value of those that no axis sets, else 0

    @classmethod
    def of(cls, models: Sequence[Model], task: Task, with_priors: bool = False) -> "Coordinates":
        shape = (len(models), max(1, *(len(model.free) for model in models)))
        names = list(models[0].agent.declared_parameters())
        low, high, curvature = np.zeros(shape), np.ones(shape), np.full(shape, _LINEAR)
        used, mean, precision = np.zeros(shape, bool), np.zeros(shape), np.zeros(shape)
        sets = np.zeros((len(models), len(names), shape[1]))
        for index, model in enumerate(models):
            parameters = model.parameters(task)
            for axis, name in enumerate(model.free):
                parameter, cell = parameters[name], (index, axis)
                low[cell], high[cell], used[cell] = parameter.low, parameter.high, True
                curvature[cell] = parameter.curvature or _LINEAR
                sets[index, :, axis] = [model.tied.get(other, other) == name for other in names]
                if with_priors:
                    median, spread = parameter.prior_or_default
                    mean[cell] = np.log((median - low[cell]) / (high[cell] - median))
                    precision[cell] = spread**-2
        defaults = np.concatenate([model.values(task, {}) for model in models])
        constant = np.where(sets.any(-1), 0.0, defaults)
        return cls(low, high, curvature, used, mean, precision, sets, constant)

    @property
    def varying(self) -> tuple[int, ...]:
        """The parameters that are not one constant in every model."""
        varies = self.sets.any((0, 2)) | (self.constant != self.constant[0]).any(0)
        return tuple(np.flatnonzero(varies).tolist())

    def of_lanes(self, models: Any) -> "Coordinates":
        return Coordinates(*(array[models] for array in self))

    def values(self, points: Any, xp: Any = np) -> Any:
        """Return (..., parameters) for points (..., axes)."""
        warped = xp.expm1(self.curvature * points) / xp.expm1(self.curvature)
        share = xp.where(self.prior_precision > 0, 1 / (1 + xp.exp(-logits(points))), warped)
        free = self.low * (1 - share) + self.high * share  # exact at both bounds
        return self.constant + (self.sets * free[..., None, :]).sum(-1)

    def points(self, values: np.ndarray) -> np.ndarray:
        """The nearest points to (..., parameters). Tied parameters give their mean."""
        free = (self.sets * values[..., None]).sum(-2) / np.maximum(self.sets.sum(-2), 1)
        share = np.clip((free - self.low) / (self.high - self.low), 0, 1)
        warped = np.log1p(share * np.expm1(self.curvature)) / self.curvature
        warped = np.where(share == 1, 1.0, warped)  # exactly, whatever the rounding
        inside = np.clip(share, 1e-3, 1 - 1e-3)
        under_prior = from_logits(np.log(inside / (1 - inside)))
        points = np.where(self.prior_precision > 0, under_prior, warped)
        return np.where(self.used, points.clip(0, 1), 0.5)

    def log_prior(self, points: Any, xp: Any = np) -> Any:
        """The normal density of the logits; 0 without a prior."""
        scale = xp.log(xp.where(self.prior_precision > 0, self.prior_precision / (2 * np.pi), 1.0))
        squares = self.prior_precision * (logits(points) - self.prior_mean) ** 2
        return (scale - squares).sum(-1) / 2


def logits(points: Any) -> Any:
    return LOGIT_RANGE * (points - 0.5)


def from_logits(logits: Any) -> Any:
    return logits / LOGIT_RANGE + 0.5
