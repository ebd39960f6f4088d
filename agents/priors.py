"""Priors as papers state them: a named density on a parameter's own scale."""

import ast
import math
from dataclasses import dataclass
from types import ModuleType
from typing import Any, Protocol

import numpy as np

from aifgym.errors import AifgymError, number, positive_number
from aifgym.spaces import Numbers

_ARGUMENTS = {
    "normal": ("mean", "sd"),
    "lognormal": ("mean", "sd"),
    "gamma": ("shape", "scale"),
    "beta": ("a", "b"),
    "uniform": ("low", "high"),
}
_SCIPY_NAMES = {"normal": "norm", "lognormal": "lognorm"}
_EXAMPLES = (
    '"normal(0, 1)", "gamma(shape=3, scale=1)", "beta(1.1, 1.1)", "lognormal(0, 1)" or "uniform"'
)


class ScipyDistribution(Protocol):
    """A frozen distribution, such as `scipy.stats.beta(2, 2)`."""

    def support(self) -> tuple[float, float]:
        """Return the least and the greatest possible value."""


@dataclass(frozen=True)
class Prior:
    """One of five densities, with its two arguments. It is cut off at a parameter's bounds."""

    family: str
    first: float
    second: float

    def __post_init__(self) -> None:
        first, second = (f"The {name} of a {self.family} prior" for name in _ARGUMENTS[self.family])
        if self.family == "uniform":
            if not self.first < self.second:
                raise AifgymError(f"{first} must be below its high, in {self}.")
            return
        (positive_number if self.family in ("gamma", "beta") else number)(first, self.first)
        positive_number(second, self.second)

    def __str__(self) -> str:
        if self.family == "uniform" and math.isinf(self.first):
            return "uniform"
        first, second = _ARGUMENTS[self.family]
        return f"{self.family}({first}={self.first:g}, {second}={self.second:g})"

    @property
    def support(self) -> tuple[float, float]:
        """The least and the greatest value that the density allows."""
        by_family = {"normal": (-math.inf, math.inf), "beta": (0.0, 1.0)}
        return (by_family | {"uniform": (self.first, self.second)}).get(self.family, (0, math.inf))

    @property
    def is_infinite_at_an_end(self) -> bool:
        """Whether the density grows without limit toward 0 or 1."""
        shapes = {"gamma": [self.first], "beta": [self.first, self.second]}
        return min(shapes.get(self.family, [1])) < 1

    def quantiles(self, shares: np.ndarray, low: float, high: float) -> np.ndarray:
        """Return the values below which these shares of the prior lie, within the bounds."""
        distribution = self._scipy(low, high)
        below, within = distribution.cdf(low), self._mass(low, high)
        return distribution.ppf(below + within * shares)

    def coefficients(self, low: float, high: float) -> np.ndarray:
        """Return the log-density within the bounds, as weights of the terms of `log_density`."""
        a, b = self.first, self.second
        if self.family == "uniform":
            return np.array([-math.log(high - low), 0, 0, 0, 0, 0])
        if self.family == "gamma":
            weights = [-math.lgamma(a) - a * math.log(b), -1 / b, 0, a - 1, 0, 0]
        elif self.family == "beta":
            weights = [math.lgamma(a + b) - math.lgamma(a) - math.lgamma(b), 0, 0, a - 1, 0, b - 1]
        else:
            constant = -((a / b) ** 2) / 2 - math.log(b * math.sqrt(2 * math.pi))
            linear, square = a / b**2, -0.5 / b**2
            in_logs = self.family == "lognormal"
            terms = [0, 0, linear - 1, square] if in_logs else [linear, square, 0, 0]
            weights = [constant, *terms, 0]
        weights[0] -= math.log(self._mass(low, high))
        return np.array(weights, float)

    def _mass(self, low: float, high: float) -> float:
        mass = float(np.diff(self._scipy(low, high).cdf([low, high]))[0])
        if mass < 1e-9:
            raise AifgymError(
                f"The prior {self} lies outside the bounds [{low:g}, {high:g}]. Change one of them."
            )
        return mass

    def _scipy(self, low: float, high: float) -> Any:
        from scipy import stats  # slow to import, and few fits need it

        if self.family == "uniform":
            return stats.uniform(low, high - low)
        if self.family == "gamma":
            return stats.gamma(self.first, scale=self.second)
        if self.family == "lognormal":
            return stats.lognorm(self.second, scale=math.exp(self.first))
        return (stats.norm if self.family == "normal" else stats.beta)(self.first, self.second)


PriorLike = tuple[float, float] | str | Prior | ScipyDistribution
"""Text such as "beta(2, 2)", a SciPy distribution, or a median and a spread."""


def log_density(coefficients: Numbers, x: Numbers, xp: ModuleType = np) -> Numbers:
    """Return the log-density at `x` of priors with these (..., 6) `Prior.coefficients`."""
    constant, linear, square, log, log_square, log_rest = xp.moveaxis(coefficients, -1, 0)
    # A logarithm with no weight is not taken, so that it cannot be infinite.
    log_x = xp.log(xp.where((log != 0) | (log_square != 0), xp.maximum(x, 1e-100), 1.0))
    log_one_less = xp.log(xp.where(log_rest != 0, xp.maximum(1 - x, 1e-100), 1.0))
    in_logs = (log + log_square * log_x) * log_x + log_rest * log_one_less
    return constant + (linear + square * x) * x + in_logs


def as_prior(given: PriorLike) -> tuple[float, float] | Prior:
    """Return a `Prior`, or a checked median and spread, from any way of writing one."""
    if isinstance(given, Prior):
        return given
    if isinstance(given, str):
        return _from_text(given)
    if hasattr(given, "dist"):
        return _from_scipy(given)
    pair: Any = given
    if np.shape(pair) != (2,):
        raise AifgymError(
            f"A prior must be two numbers, a median and a spread, or else {_EXAMPLES}, "
            f"not {given!r}."
        )
    return number("A prior's median", pair[0]), positive_number("A prior's spread", pair[1])


def _from_text(text: str) -> Prior:
    if text.strip().lower() in ("uniform", "uniform()", "flat"):
        return Prior("uniform", -math.inf, math.inf)
    try:
        call: Any = ast.parse(text.strip().lower(), mode="eval").body  # parsed, and never run
        family, listed = call.func.id, [float(ast.literal_eval(x)) for x in call.args]
        named = {word.arg: float(ast.literal_eval(word.value)) for word in call.keywords}
        if family == "gamma" and "rate" in named and "scale" not in named:
            named["scale"] = 1 / named.pop("rate")
        arguments = dict(zip(_ARGUMENTS[family], listed, strict=False), **named)
        pair = [arguments[name] for name in _ARGUMENTS[family]]
        if len(listed) + len(named) != 2:
            raise ValueError(text)
    except (SyntaxError, AttributeError, LookupError, TypeError, ValueError, ArithmeticError):
        raise AifgymError(f"Cannot read the prior {text!r}. Write it as {_EXAMPLES}.") from None
    if family == "gamma" and len(listed) == 2:
        raise AifgymError(
            f"Papers give a gamma's second number as a scale or as a rate, so say which: "
            f'"gamma({pair[0]:g}, scale={pair[1]:g})" or "gamma({pair[0]:g}, rate={pair[1]:g})".'
        )
    return Prior(family, *pair)


def _from_scipy(frozen: Any) -> Prior:
    family = next((f for f in _ARGUMENTS if _SCIPY_NAMES.get(f, f) == frozen.dist.name), None)
    mean, variance = map(float, frozen.stats())
    if family == "normal":
        return Prior(family, mean, math.sqrt(variance))
    if family == "uniform":
        return Prior(family, *map(float, frozen.support()))
    if family == "gamma" and frozen.support()[0] == 0:
        return Prior(family, mean**2 / variance, variance / mean)
    if family == "lognormal" and frozen.support()[0] == 0:
        return Prior(family, math.log(frozen.median()), math.sqrt(math.log1p(variance / mean**2)))
    if family == "beta" and tuple(frozen.support()) == (0, 1):
        total = mean * (1 - mean) / variance - 1
        return Prior(family, round(mean * total, 10), round((1 - mean) * total, 10))
    raise AifgymError(f"This {frozen.dist.name} distribution cannot be a prior. Use {_EXAMPLES}.")
