"""The slopes by which covariates move a subject's parameters from step to step."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from aifgym.agents import Model, Parameter
from aifgym.agents.parameter import DEFAULT_PRIOR_SPREAD
from aifgym.episodes import Episodes
from aifgym.fitting.effects.covariates import Covariate, term_name
from aifgym.task import Task

SLOPE_PRIOR = "normal(mean=0, sd=1.5) for each standard deviation of the covariate"


class Slope(NamedTuple):
    """How much one parameter of each subject moves, on its unbounded scale, with a covariate."""

    parameter: str
    covariates: tuple[Covariate, ...]  # several for an interaction, which is their product
    offsets: Mapping[str, Sequence[float]]  # by subject, what is taken from each covariate first
    centre: float  # the product's mean, at which the parameter has the subject's own value
    sd: float  # slopes are estimated per standard deviation, and reported per unit
    bounds: tuple[float, float] = (-np.inf, np.inf)  # the parameter's, which define that scale

    def record(self, subject: str) -> list:
        """Return what a table of fits keeps of it in one subject's row, as JSON."""
        covariates = [[x.column, x.level] for x in self.covariates]
        shared = [self.parameter, covariates, self.centre, self.sd, self.bounds]
        return [*shared, self.offsets[subject]]

    @classmethod
    def from_records(cls, records: Mapping[str, Sequence[Any]]) -> "Slope":
        """Return the slope that has these records, by subject. Version 0.3.0 wrote no offsets."""
        parameter, covariates, centre, sd, (low, high) = next(iter(records.values()))[:5]
        named = tuple(Covariate(str(column), level and str(level)) for column, level in covariates)
        offsets = {
            subject: [float(record[5][i]) if len(record) > 5 else 0.0 for i in range(len(named))]
            for subject, record in records.items()
        }
        bounds = float(low), float(high)
        return cls(str(parameter), named, offsets, float(centre), float(sd), bounds)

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
        offsets = np.array([self.offsets[subject] for subject in data.subjects])[data.run_of_step]
        values = np.stack([covariate.values(data) for covariate in self.covariates], axis=1)
        return ((values - offsets).prod(axis=1) - self.centre) / self.sd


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
