"""The declaration of one scalar parameter, and the unbounded scale on which it is pooled."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from types import ModuleType

import numpy as np

from aifgym.agents.priors import Prior, PriorLike, as_prior, log_density
from aifgym.errors import AifgymError, as_typed, number, option
from aifgym.spaces import Numbers

DEFAULT_PRIOR_SPREAD = 1.5  # a normal of this width on the logit scale is nearly uniform
_UNBOUNDED_PRIOR_SPREAD = 5.0  # times the default's size, if that is above 1
_ONE_SPREAD = np.array([0.158655, 0.5, 0.841345])  # the shares of a normal below -1, 0 and 1


@dataclass(frozen=True)
class Parameter:
    """A default, and the bounds within which the parameter can be set and fitted.

    Groups and effects are modelled on its unbounded scale. That is logit((x - low) / (high - low))
    with two bounds, the logarithm of the distance from the bound with one, and x itself with none.

    Args:
        log: search on a log scale, for a parameter whose order of magnitude is unknown.
        resolution: on that scale, the distance from `low` below which the search is linear.
        free: whether `fit` estimates it, unless told otherwise.
        prior: a density on the parameter's own scale, as in "beta(2, 2)", "normal(0, 1)",
            "gamma(shape=3, scale=1)", "lognormal(0, 1)" or "uniform". Or two numbers: the median,
            and the standard deviation of a normal on the unbounded scale.
        reward_power: -1 if it multiplies rewards, as an inverse temperature does, or 1 if it is
            in their units. Its bounds then widen to suit the size of the rewards in the data.
    """

    default: float
    low: float = -math.inf
    high: float = math.inf
    log: bool = False
    resolution: float | None = None
    free: bool = True
    prior: PriorLike | None = None
    reward_power: int = 0

    def __post_init__(self) -> None:
        low, high = checked_bounds(self.low, self.high)
        number("A parameter's default", self.default, low, high)
        prior = None if self.prior is None else as_prior(self.prior)
        if isinstance(prior, Prior):
            low, high = _supported(prior, low, high)
        elif prior is not None and not low < prior[0] < high:
            raise AifgymError(f"A prior's median must be strictly inside the bounds: {self}.")
        if self.log and math.isinf(low):
            raise AifgymError("A search on a log scale needs a lower bound. Give one, such as 0.")
        settled = {"low": low, "high": high, "default": min(max(self.default, low), high)}
        for name, value in (settled | {"prior": prior}).items():
            object.__setattr__(self, name, value)

    @property
    def scale(self) -> str:
        """The name of the unbounded scale: "logit", "log" or "linear"."""
        return ("logit", "log", "linear")[math.isinf(self.low) + math.isinf(self.high)]

    @cached_property
    def prior_or_default(self) -> tuple[float, float]:
        """The prior's median, and its spread on the unbounded scale."""
        if isinstance(self.prior, Prior):
            below, median, above = self.prior.quantiles(_ONE_SPREAD, self.low, self.high)
            return float(median), float(abs(self.unbounded(above) - self.unbounded(below)) / 2)
        if isinstance(self.prior, tuple):
            return self.prior
        if self.scale == "linear":
            return self.default, _UNBOUNDED_PRIOR_SPREAD * max(1.0, abs(self.default))
        inside = self.low < self.default < self.high
        middle = (self.low + self.high) / 2 if self.scale == "logit" else float(self.bounded(0.0))
        return self.default if inside else middle, DEFAULT_PRIOR_SPREAD

    @property
    def prior_text(self) -> str:
        """The prior in words, for a report."""
        if isinstance(self.prior, Prior):
            return str(self.prior)
        median, spread = self.prior_or_default
        return f"normal on the {self.scale} scale, with median {median:g} and sd {spread:g}"

    @property
    def finite_bounds(self) -> tuple[float, float]:
        """The bounds, with a value two spreads from the prior's median for one that is missing."""
        median, spread = self.prior_or_default
        below, above = self.bounded(self.unbounded(median) + spread * np.array([-2, 2]))
        return (
            below if math.isinf(self.low) else self.low,
            above if math.isinf(self.high) else self.high,
        )

    def unbounded(self, values: Numbers) -> Numbers:
        """Return values on the unbounded scale. A bound is infinitely far away there."""
        with np.errstate(divide="ignore"):
            above = 0.0 if math.isinf(self.low) else np.log(values - self.low)
            below = 0.0 if math.isinf(self.high) else np.log(self.high - values)
        return values if self.scale == "linear" else above - below

    def bounded(self, unbounded: Numbers, xp: ModuleType = np) -> Numbers:
        """Return values on the parameter's own scale, from the unbounded one."""
        if self.scale == "linear":
            return unbounded
        growth = xp.exp(xp.clip(unbounded, -200, 200))
        if self.scale == "logit":
            return xp.minimum(self.low + (self.high - self.low) / (1 + 1 / growth), self.high)
        return self.low + growth if math.isinf(self.high) else self.high - 1 / growth

    def shifted(self, values: Numbers, shift: Numbers, xp: ModuleType = np) -> Numbers:
        """Return values that are moved by `shift` on the unbounded scale. A bound stays put."""
        if self.scale == "linear":
            return values + shift
        growth = xp.exp(xp.clip(shift, -50, 50))
        if self.scale == "logit":
            above, below = (values - self.low) * growth, self.high - values
            return self.low + (self.high - self.low) * (above / (above + below))
        if math.isinf(self.high):
            return self.low + (values - self.low) * growth
        return self.high - (self.high - values) / growth

    def log_prior(self, unbounded: np.ndarray) -> np.ndarray:
        """Return the prior's log-density on the unbounded scale."""
        if not isinstance(self.prior, Prior):
            median, spread = self.prior_or_default
            standard = (unbounded - self.unbounded(median)) / spread
            return -(standard**2 + math.log(2 * math.pi)) / 2 - math.log(spread)
        if self.scale == "logit":
            stretch = unbounded - 2 * np.logaddexp(0, unbounded) + math.log(self.high - self.low)
        else:
            stretch = unbounded * (math.isfinite(self.low) - math.isfinite(self.high))
        # Past 30 a value rounds to its bound, where the density may be infinite.
        inside = unbounded if self.scale == "linear" else np.clip(unbounded, -200, 30)
        return log_density(self._prior_coefficients, self.bounded(inside)) + stretch

    @cached_property
    def _prior_coefficients(self) -> np.ndarray | None:
        return (
            self.prior.coefficients(self.low, self.high) if isinstance(self.prior, Prior) else None
        )

    def draw_from_prior(self, count: int, random: np.random.Generator) -> np.ndarray:
        """Return `count` independent values."""
        if isinstance(self.prior, Prior):
            return self.prior.quantiles(random.random(count), self.low, self.high)
        median, spread = self.prior_or_default
        return self.bounded(random.normal(self.unbounded(median), spread, count))

    @property
    def curvature(self) -> float:
        """k in x = low + (high - low) expm1(k u) / expm1(k), which maps [0, 1] to the bounds."""
        return math.log1p((self.high - self.low) / self._resolution) if self.log else 0.0

    @property
    def _resolution(self) -> float:
        return self.resolution or (self.low if self.low > 0 else (self.high - self.low) / 200)

    def check(self, name: str, values: np.ndarray) -> None:
        """Raise if any of the values is outside the bounds."""
        outside = values[(values < self.low) | (values > self.high)]
        if len(outside):
            wider = (min(self.low, float(outside.min())), max(self.high, float(outside.max())))
            remedy = option("bounds", {name: wider})
            raise AifgymError(
                f"{name}={outside[0]:g} is outside its bounds [{self.low:g}, {self.high:g}]. "
                "Choose a value within them, or change them with "
                f"{as_typed(f'aifgym.model(..., {remedy})', remedy)}."
            )

    def within(self, low: float, high: float) -> "Parameter":
        """Return the parameter with other bounds. A median outside them is forgotten."""
        low, high = checked_bounds(low, high)
        loses_prior = isinstance(self.prior, tuple) and not low < self.prior[0] < high
        return replace(
            self,
            default=min(max(self.default, low), high),
            low=low,
            high=high,
            log=self.log and math.isfinite(low),
            prior=None if loses_prior else self.prior,
        )

    def for_rewards(self, scale: float) -> "Parameter":
        """Return the parameter with room for rewards of this size, as well as for those of 1."""
        factor = scale**self.reward_power
        if factor == 1:
            return self
        median, spread = self.prior_or_default
        scaled = (median * factor, spread * factor if self.scale == "linear" else spread)
        return replace(
            self,
            low=min(self.low, self.low * factor),
            high=max(self.high, self.high * factor),
            resolution=self._resolution * factor if self.scale == "logit" else None,
            prior=self.prior if isinstance(self.prior, Prior) else scaled,
        )


def checked_bounds(low: float, high: float) -> tuple[float, float]:
    """Return the bounds, if they are numbers in increasing order. Either may be infinite."""
    low = low if low == -math.inf else number("A lower bound", low)
    high = high if high == math.inf else number("An upper bound", high)
    if low >= high:
        raise AifgymError(
            f"The bounds ({low:g}, {high:g}) are not in increasing order. "
            "To hold a parameter at one value, fix it."
        )
    return low, high


def _supported(prior: Prior, low: float, high: float) -> tuple[float, float]:
    """The part of the bounds that the prior allows."""
    least, most = max(low, prior.support[0]), min(high, prior.support[1])
    is_stretched = math.isfinite(high - low) and (least, most) != (low, high)
    if least >= most or (prior.family == "beta" and is_stretched):
        raise AifgymError(
            f"The prior {prior} does not suit the bounds [{low:g}, {high:g}]. Change one of them."
        )
    if prior.family == "uniform" and math.isinf(most - least):
        raise AifgymError('A uniform prior needs two bounds. Give them, as in "uniform(0, 10)".')
    return least, most
