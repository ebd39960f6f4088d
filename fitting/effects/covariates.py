"""A study's columns as numbers, and the slopes by which they move a parameter from step to step."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from aifgym.agents import Model, Parameter
from aifgym.agents.parameter import DEFAULT_PRIOR_SPREAD
from aifgym.episodes import Episodes, starts_of
from aifgym.errors import AifgymError, listing, option, refuse_unknown
from aifgym.fitting.data import cells
from aifgym.fitting.data.columns import STRUCTURE, column_values, has_column
from aifgym.fitting.effects.formula import Factor
from aifgym.task import Task

MAX_LEVELS = 20
SLOPE_PRIOR = "normal(mean=0, sd=1.5) for each standard deviation of the covariate"


class Covariate(NamedTuple):
    """A numeric column, or the indicator of one `level` of a column of labels."""

    column: str
    level: str | None = None

    @property
    def name(self) -> str:
        """As R and formulaic name it."""
        return self.column if self.level is None else f"{self.column}[T.{self.level}]"

    def values(self, data: Episodes) -> np.ndarray:
        """Return a number a step."""
        if self.level is not None:
            folded = cells.each(cells.folded, column_labels(data, self.column))
            return (folded == cells.folded(self.level)).astype(float)
        if (values := filled_column(data, self.column)).dtype == object:
            raise AifgymError(f"The column {self.column} must hold numbers, as it did in the fit.")
        return values


class Slope(NamedTuple):
    """How much one parameter of each subject moves, on its unbounded scale, with a covariate."""

    parameter: str
    covariates: tuple[Covariate, ...]  # several for an interaction, which is their product
    centre: float  # the covariate's mean, at which the parameter has the subject's own value
    sd: float  # slopes are estimated per standard deviation, and reported per unit
    bounds: tuple[float, float] = (-np.inf, np.inf)  # the parameter's, which define that scale

    @classmethod
    def from_json(cls, fields: Sequence[Any]) -> "Slope":
        """Return the slope that `json.dumps` wrote as this list."""
        parameter, covariates, centre, sd, (low, high) = fields
        named = tuple(Covariate(str(column), level and str(level)) for column, level in covariates)
        return cls(str(parameter), named, float(centre), float(sd), (float(low), float(high)))

    @property
    def term(self) -> str:
        """The covariate's name."""
        return term_name(self.covariates)

    @property
    def name(self) -> str:
        """The header of its column in a table of fits."""
        return f"{self.parameter}:{self.term}"

    def standardised(self, data: Episodes) -> np.ndarray:
        """Return the covariate at each step, in standard deviations from its centre."""
        return (product_of(data, self.covariates) - self.centre) / self.sd


def term_name(covariates: Sequence[Covariate]) -> str:
    """Return the name of a covariate, or of a product of them."""
    return ":".join(covariate.name for covariate in covariates)


def product_of(data: Episodes, covariates: Sequence[Covariate]) -> np.ndarray:
    """Return the covariates' product at each step, which is 1 if there are none."""
    return np.prod([np.ones(len(data.steps.scored)), *(x.values(data) for x in covariates)], axis=0)


def effect_size(parameter: Parameter) -> float:
    """Return the size of a large difference on the parameter's unbounded scale."""
    if parameter.scale != "linear":
        return 1.0
    return max(1.0, parameter.prior_or_default[1] / DEFAULT_PRIOR_SPREAD)


def with_slopes(model: Model, task: Task, slopes: Sequence[Slope]) -> dict[str, Parameter]:
    """Return the model's parameters, and then each slope as a parameter with no bounds."""
    parameters = model.parameters(task)
    for slope in slopes:
        spread = DEFAULT_PRIOR_SPREAD * effect_size(parameters[slope.parameter])
        parameters[slope.name] = Parameter(0.0, prior=(0.0, spread))
    return parameters


class Shift(NamedTuple):
    """A parameter that moves from step to step, by the sum of some slopes times covariates."""

    position: int  # among the agent's parameters
    scale: Parameter  # only its bounds matter
    slopes: tuple[int, ...]


def shifts_of(model: Model, slopes: Sequence[Slope]) -> tuple[Shift, ...]:
    """Return one for each parameter that has a slope, or is tied to one that has."""
    shifts = []
    for position, name in enumerate(model.agent.declared_parameters()):
        leader = model.tied.get(name, name)
        if own := tuple(i for i, slope in enumerate(slopes) if slope.parameter == leader):
            shifts.append(Shift(position, Parameter(0.0).within(*slopes[own[0]].bounds), own))
    return tuple(shifts)


def values_by_step(
    model: Model, data: Episodes, slopes: Sequence[Slope], values: np.ndarray
) -> np.ndarray:
    """Return (steps, parameters), from (runs, parameters and then slopes)."""
    count, at_steps = values.shape[1] - len(slopes), values[data.run_of_step]
    for position, scale, own in shifts_of(model, slopes):
        shift = sum(at_steps[:, count + i] * slopes[i].standardised(data) for i in own)
        moved = scale.shifted(at_steps[:, position], shift)
        at_steps[:, position] = moved.clip(scale.low, scale.high)
    return at_steps[:, :count]


def filled_column(data: Episodes, name: str) -> np.ndarray:
    """Return a column's numbers or labels, a value a step. A blank is an error."""
    if name == "trial" and not has_column(data, name):
        return data.step_in_run + 1.0
    values = column_values(data, name)
    blank = values == "" if values.dtype == object else ~np.isfinite(values)
    if blank.any():
        subjects = [data.subjects[run] for run in np.unique(data.run_of_step[blank])]
        step = blank.argmax()
        where = ", ".join(f"{k} {x[step]}" for k, x in data.steps.columns.items() if k in STRUCTURE)
        raise AifgymError(
            f"The column {name} is blank for subjects {listing(subjects)}"
            f"{f', first at {where}' if where else ''}. Fill it in, leave those subjects out, or "
            f"say what a blank means, as with {option('recode', {name: {'': 0}})}."
        )
    return values


def column_labels(data: Episodes, name: str) -> np.ndarray:
    """Return a column as text, a label a step."""
    values = filled_column(data, name)
    if values.dtype == object:
        return values
    indices, distinct = pd.factorize(values)
    return np.array([f"{x:.15g}" for x in distinct], object)[indices]


def levels_of(data: Episodes, factor: Factor) -> list[str] | None:
    """Return a factor's levels with the reference first, or None for a numeric column."""
    values = filled_column(data, factor.column)
    if (values == values[0]).all():
        raise AifgymError(
            f"The column {factor.column} is {column_labels(data, factor.column)[0]} throughout, so "
            "its effect cannot be estimated. Leave it out."
        )
    if values.dtype != object and not factor.as_labels:
        return None
    order = cells.natural_order if values.dtype == object else float
    levels = sorted(set(column_labels(data, factor.column)), key=order)
    if len(levels) > MAX_LEVELS:
        raise AifgymError(
            f"The column {factor.column} has {len(levels)} levels ({listing(levels, 4)}), past the "
            f"limit of {MAX_LEVELS}. Merge some, or give it as numbers."
        )
    reference = levels[0] if factor.reference is None else factor.reference
    refuse_unknown(f"level of {factor.column}", [reference], levels)
    return [reference, *(level for level in levels if level != reference)]


def varies_within(data: Episodes, values: np.ndarray) -> np.ndarray:
    """Return, for each run, whether these values change from step to step."""
    firsts = values[starts_of(data.run_lengths)]
    return data.sum_by_run(values != firsts[data.run_of_step]) > 0
