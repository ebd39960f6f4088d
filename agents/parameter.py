"""The declaration of one scalar parameter."""

import math
from dataclasses import dataclass, replace

import numpy as np

from aifgym.errors import AifgymError, number, positive_number

DEFAULT_PRIOR_SPREAD = 1.5  # a normal of this width on the logit scale is nearly uniform


@dataclass(frozen=True)
class Parameter:
    """A default, and the bounds within which the parameter can be set and fitted.

    Args:
        log: search on a log scale, for a parameter whose order of magnitude is unknown.
        resolution: on that scale, the distance from `low` below which the search is linear.
        free: whether `fit` estimates it, unless told otherwise.
        prior: the median, and the standard deviation of logit((x - low) / (high - low)).
        reward_power: -1 if it multiplies rewards, as an inverse temperature does, or 1 if it is
            in their units. Its bounds then widen to suit the size of the rewards in the data.
    """

    default: float
    low: float
    high: float
    log: bool = False
    resolution: float | None = None
    free: bool = True
    prior: tuple[float, float] | None = None
    reward_power: int = 0

    def __post_init__(self) -> None:
        if number("A lower bound", self.low) >= number("An upper bound", self.high):
            raise AifgymError(
                f"The bounds ({self.low}, {self.high}) are not in increasing order. "
                "To hold a parameter at one value, fix it."
            )
        number("A parameter's default", self.default, self.low, self.high)
        if self.prior is not None:
            positive_number("A prior's spread", self.prior[1])
            if not self.low < self.prior[0] < self.high:
                raise AifgymError(f"A prior's median must be strictly inside the bounds: {self}.")

    @property
    def prior_or_default(self) -> tuple[float, float]:
        inside = self.low < self.default < self.high
        median = self.default if inside else (self.low + self.high) / 2
        return self.prior or (median, DEFAULT_PRIOR_SPREAD)

    @property
    def curvature(self) -> float:
        """k in x = low + (high - low) expm1(k u) / expm1(k), which maps [0, 1] to the bounds."""
        return math.log1p((self.high - self.low) / self._resolution) if self.log else 0.0

    @property
    def _resolution(self) -> float:
        return self.resolution or (self.low if self.low > 0 else (self.high - self.low) / 200)

    def check(self, name: str, values: np.ndarray) -> None:
        outside = values[(values < self.low) | (values > self.high)]
        if len(outside):
            raise AifgymError(
                f"{name}={outside[0]:g} is outside its bounds [{self.low:g}, {self.high:g}]. "
                "Choose a value within them, or change them with "
                f"aifgym.model(..., bounds={{{name!r}: (low, high)}})."
            )

    def within(self, low: float, high: float) -> "Parameter":
        keeps_prior = self.prior is not None and low < self.prior[0] < high
        default = min(max(self.default, low), high)
        prior = self.prior if keeps_prior else None
        return replace(self, default=default, low=low, high=high, prior=prior)

    def for_rewards(self, scale: float) -> "Parameter":
        """Return the parameter with room for rewards of this size, as well as for those of 1."""
        factor = scale**self.reward_power
        if factor == 1:
            return self
        median, spread = self.prior_or_default
        return replace(
            self,
            low=min(self.low, self.low * factor),
            high=max(self.high, self.high * factor),
            resolution=self._resolution * factor,
            prior=(median * factor, spread),
        )
