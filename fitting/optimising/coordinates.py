"""Where the optimiser works: the unit box, with an axis for each of a model's free parameters.

An axis either runs from one bound to the other, so that an optimum can lie on a bound, or is a
stretch of the parameter's unbounded scale. Models of one agent differ only in these arrays, so
they share one compilation.
"""

import math
from collections.abc import Collection, Sequence
from types import ModuleType
from typing import Literal, NamedTuple

import jax
import numpy as np

from aifgym.agents import Model, Parameter
from aifgym.agents.priors import Prior, log_density
from aifgym.fitting.effects.slopes import Slope, with_slopes
from aifgym.spaces import Numbers
from aifgym.task import Task

UNBOUNDED_RANGE = 40.0
"""On a logit or a log scale, the unit interval reaches 20 each way."""

Priors = Literal["none", "declared", "normal"]
"""No priors, those that are declared, or the nearest that are normal on the unbounded scale."""

_LINEAR = 1e-9  # a curvature this small is a straight line
_UNITS_A_SPREAD = 4  # so a linear axis reaches nearly 3,000 of its prior's spreads each way
_ON_BOUND = 1e-6
_NEAR_BOUND = 12.0  # on the unbounded scale


class MissingBounds(NamedTuple):
    """What is needed when some axis lacks a bound. Each array is (models, axes)."""

    no_low: Numbers
    no_high: Numbers
    centre: Numbers  # where the middle of the axis is on the unbounded scale
    unit: Numbers  # with neither bound, the distance from the centre past which steps widen


class Coordinates(NamedTuple):
    """Arrays have the model as their first axis, or, after `of_lanes`, the lane.

    Slopes count as parameters here, and come after the agent's own. A method that takes `xp`
    computes with that module, which is NumPy or `jax.numpy`.
    """

    low: Numbers  # (models, axes), as are the next six
    high: Numbers
    curvature: Numbers
    used: Numbers  # false on the axes that a smaller model leaves over
    is_unbounded: Numbers  # whether the axis is a stretch of the unbounded scale
    prior_mean: Numbers  # of a prior that is normal on that scale
    prior_precision: Numbers  # 0 where there is no such prior
    sets: Numbers  # (models, parameters, axes): 1 where the axis sets the parameter
    constant: Numbers  # (models, parameters): the value of those that no axis sets, else 0
    # Most models need neither of these, and None keeps them out of the compiled code.
    missing: MissingBounds | None
    stated: Numbers  # (models, axes, 6): the coefficients of priors on the parameter's own scale

    @classmethod
    def of(
        cls, models: Sequence[Model], task: Task, priors: Priors, slopes: Sequence[Slope] = ()
    ) -> "Coordinates":
        """Return the coordinates of models of one agent. Only the first has the `slopes`."""
        axes = max(1, len(models[0].free) + len(slopes), *(len(model.free) for model in models))
        rows = [
            _model_row(model, task, priors, slopes, index == 0, axes)
            for index, model in enumerate(models)
        ]
        table = jax.tree.map(lambda *parts: np.stack(parts), *rows)
        lacks_bound = table.missing.no_low.any() or table.missing.no_high.any()
        return table._replace(
            missing=table.missing if lacks_bound else None,
            stated=table.stated if table.stated.any() else None,
        )

    @property
    def varying(self) -> tuple[int, ...]:
        """The parameters that are not one constant in every model."""
        varies = self.sets.any((0, 2)) | (self.constant != self.constant[0]).any(0)
        return tuple(np.flatnonzero(varies).tolist())

    @property
    def has_priors(self) -> bool:
        """Whether any axis has a prior."""
        return bool(self.prior_precision.any()) or self.stated is not None

    def without_priors(self) -> "Coordinates":
        """Return the same axes, with a log-prior of 0."""
        stated = None if self.stated is None else 0 * self.stated
        return self._replace(prior_precision=0 * self.prior_precision, stated=stated)

    def of_lanes(self, models: Numbers) -> "Coordinates":
        """Return the coordinates of the model with this index, or of each in an array of them."""
        return jax.tree.map(lambda array: array[models], self)

    def values(self, points: Numbers, xp: ModuleType = np) -> Numbers:
        """Return (..., parameters) for points (..., axes)."""
        return self.constant + (self.sets * self._free(points, xp)[..., None, :]).sum(-1)

    def points(self, values: np.ndarray) -> np.ndarray:
        """Return the nearest points to (..., parameters). Tied parameters give their mean."""
        free = (self.sets * values[..., None]).sum(-2) / np.maximum(self.sets.sum(-2), 1)
        share = np.clip((free - self.low) / (self.high - self.low), 0, 1)
        warped = np.log1p(share * np.expm1(self.curvature)) / self.curvature
        warped = np.where(share == 1, 1.0, warped)  # exactly, whatever the rounding
        inside = np.clip(share, 1e-8, 1 - 1e-8)
        unbounded = np.log(inside / (1 - inside))
        if (missing := self.missing) is not None:
            above, below = (np.log(x.clip(1e-300)) for x in (free - self.low, self.high - free))
            unbounded = np.where(
                missing.no_high, above, np.where(missing.no_low, -below, unbounded)
            )
            unbounded = np.where(missing.no_low & missing.no_high, free, unbounded)
        points = np.where(self.is_unbounded, self.points_at(unbounded), warped)
        return np.where(self.used, points.clip(0, 1), 0.5)

    def unbounded(self, points: Numbers, xp: ModuleType = np) -> Numbers:
        """Return where points are on the unbounded scale, for the axes that are a stretch of it."""
        offset = UNBOUNDED_RANGE * (points - 0.5)
        if (missing := self.missing) is None:
            return offset
        widening = missing.unit * (xp.exp(offset / 2) - xp.exp(-offset / 2)) / 2
        return missing.centre + xp.where(missing.no_low & missing.no_high, widening, offset)

    def points_at(self, unbounded: np.ndarray) -> np.ndarray:
        """Return the points that `unbounded` takes there. They may lie outside the box."""
        offset = unbounded
        if (missing := self.missing) is not None:
            offset = unbounded - missing.centre
            narrowed = 2 * np.arcsinh(offset / missing.unit)
            offset = np.where(missing.no_low & missing.no_high, narrowed, offset)
        return offset / UNBOUNDED_RANGE + 0.5

    def stretch(self, points: np.ndarray) -> np.ndarray:
        """Return the derivative of `unbounded` along each axis."""
        if (missing := self.missing) is None:
            return np.full(points.shape, UNBOUNDED_RANGE)
        widening = missing.unit * np.cosh(UNBOUNDED_RANGE * (points - 0.5) / 2) / 2
        return UNBOUNDED_RANGE * np.where(missing.no_low & missing.no_high, widening, 1.0)

    def likely(self, shares: np.ndarray) -> np.ndarray:
        """Return points for shares in [0, 1], which span only the middle of an unbounded scale."""
        return np.where(self.is_unbounded, 0.5 + 0.25 * (shares - 0.5), shares)

    def on_bound(self, points: np.ndarray) -> np.ndarray:
        """Return whether each axis is at an end, or as good as on its parameter's bound."""
        offset = UNBOUNDED_RANGE * (points - 0.5)
        on_low, on_high = offset < -_NEAR_BOUND, offset > _NEAR_BOUND
        if (missing := self.missing) is not None:
            on_low, on_high = on_low & ~missing.no_low, on_high & ~missing.no_high
        at_end = np.abs(points - 0.5) > 0.5 - _ON_BOUND
        return self.used & (at_end | (self.is_unbounded & (on_low | on_high)))

    def log_prior(self, points: Numbers, xp: ModuleType = np) -> Numbers:
        """Return the log-density of the priors, each on the scale on which it was stated."""
        scale = xp.log(xp.where(self.prior_precision > 0, self.prior_precision / (2 * np.pi), 1.0))
        squares = self.prior_precision * (self.unbounded(points, xp) - self.prior_mean) ** 2
        densities = (scale - squares) / 2
        if self.stated is not None:
            densities += log_density(self.stated, self._free(points, xp), xp)
        return densities.sum(-1)

    def _free(self, points: Numbers, xp: ModuleType) -> Numbers:
        """Each axis's value on its parameter's own scale."""
        unbounded = self.unbounded(points, xp)
        decay = xp.exp(-xp.clip(unbounded, -200, 200))
        warped = xp.expm1(self.curvature * points) / xp.expm1(self.curvature)
        share = xp.where(self.is_unbounded, 1 / (1 + decay), warped)
        free = self.low * (1 - share) + self.high * share  # exact at both bounds
        if (missing := self.missing) is None:
            return free
        free = xp.where(missing.no_low, self.high - decay, free)
        free = xp.where(missing.no_high, self.low + 1 / decay, free)
        return xp.where(missing.no_low & missing.no_high, unbounded, free)


def _model_row(
    model: Model, task: Task, priors: Priors, slopes: Sequence[Slope], has_slopes: bool, axes: int
) -> Coordinates:
    parameters = with_slopes(model, task, slopes)
    own = slopes if has_slopes else ()
    free = [*model.free, *(slope.name for slope in own)]
    sloping = {slope.parameter for slope in own}
    columns = [_axis(parameters[name], priors, name in sloping) for name in free]
    spare = _axis(Parameter(0.5, 0.0, 1.0), "none", False)._replace(used=False)
    row = jax.tree.map(lambda *x: np.array(x), *columns, *[spare] * (axes - len(free)))
    sets = _sets(model, parameters, free, axes)
    defaults = np.pad(model.values(task, {})[0], (0, len(slopes)))
    return row._replace(sets=sets, constant=np.where(sets.any(-1), 0.0, defaults))


def _sets(model: Model, names: Collection[str], free: Sequence[str], axes: int) -> np.ndarray:
    sets = np.zeros((len(names), axes))
    for axis, leader in enumerate(free):
        sets[:, axis] = [model.tied.get(name, name) == leader for name in names]
    return sets


def _axis(parameter: Parameter, priors: Priors, has_slope: bool) -> Coordinates:
    """One axis's entry in each array."""
    no_low, no_high = math.isinf(parameter.low), math.isinf(parameter.high)
    stated = parameter.prior if priors == "declared" else None
    is_normal = priors != "none" and not isinstance(stated, Prior)
    median, spread = parameter.prior_or_default if is_normal or no_low or no_high else (None, 1.0)
    centre = 0.0 if median is None else float(parameter.unbounded(median))
    # In place of a missing bound, any finite number keeps unused branches finite.
    low = min(0.0, parameter.high - 1) if no_low else parameter.low
    is_unbounded = is_normal or has_slope or no_low or no_high
    coefficients = np.zeros(6)
    if isinstance(stated, Prior):
        coefficients = stated.coefficients(parameter.low, parameter.high)
    return Coordinates(
        low=float(low),
        high=float(low + 1 if no_high else parameter.high),
        curvature=_LINEAR if is_unbounded else parameter.curvature or _LINEAR,
        used=True,
        is_unbounded=is_unbounded,
        prior_mean=centre,
        prior_precision=spread**-2 if is_normal else 0.0,
        sets=None,
        constant=None,
        missing=MissingBounds(
            no_low, no_high, centre * (no_low or no_high), spread / _UNITS_A_SPREAD
        ),
        stated=coefficients,
    )
