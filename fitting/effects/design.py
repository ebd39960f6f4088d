"""The design of a model's effects, which every method of fitting shares.

Each subject has a number on each axis: the free parameters on their unbounded scales, and then a
slope for each covariate that varies within subjects. The group's mean of each axis is linear in
the covariates that do not. Methods estimate standardised coefficients, which priors suit whatever
the units, and the design turns those into the formula's own.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from aifgym.agents import Model
from aifgym.episodes import Episodes
from aifgym.errors import AifgymError, option, unknown_name
from aifgym.fitting.effects.covariates import filled_column, varies_within
from aifgym.fitting.effects.formula import Factor, Formula, Term
from aifgym.fitting.effects.regression import Contrast, Regression, regression_on
from aifgym.fitting.effects.slopes import Slope

MAX_AXES = 40


@dataclass(frozen=True)
class Design:
    """A model, with the effects on its parameters."""

    model: Model
    slopes: tuple[Slope, ...]
    axis_of: np.ndarray  # for each coefficient, the axis whose mean it is a part of
    is_mean: np.ndarray  # for each coefficient, whether it is that axis's mean over all subjects
    predictors: np.ndarray  # (runs, coefficients)
    effects: tuple[Contrast, ...]
    levels: tuple[Contrast, ...]  # each group or condition, with other covariates at their means
    traits: tuple[str, ...]  # the formulas' columns that are constant for each subject
    repeated: str | None  # the column across whose levels reliability is wanted

    @property
    def axes(self) -> list[str]:
        """The names of the numbers that each subject has."""
        return [*self.model.free, *(slope.name for slope in self.slopes)]

    @property
    def axis_sds(self) -> np.ndarray:
        """What to divide each axis by, so that a slope is per unit of its covariate."""
        return np.array([1.0] * len(self.model.free) + [slope.sd for slope in self.slopes])

    @property
    def parameter_of_axis(self) -> np.ndarray:
        """For each axis, the place among the free parameters of the one that it belongs to."""
        names = [*self.model.free, *(slope.parameter for slope in self.slopes)]
        return np.array([self.model.free.index(name) for name in names], int)


def designs_for(
    models: Sequence[Model], data: Episodes, formulas: Sequence[Formula], repeated: str | None
) -> list[Design]:
    """Return each model's design. A formula goes to the models in which its parameter is free."""
    free = dict.fromkeys(name for model in models for name in model.free)
    for name in (name for formula in formulas for name in formula.parameters):
        if name not in free and any(name in m.agent.declared_parameters() for m in models):
            raise AifgymError(
                f"{name} is held or tied in these models, so it can have no effect. Free it with "
                f"{option('free', name)}."
            )
        if name not in free:
            raise unknown_name("free parameter", name, free)
    if repeated is not None:
        _require_repeats(data, repeated)
        formulas = [*formulas, Formula(repeated, (), ((Factor(repeated, as_labels=True),),))]
    by_terms: dict[tuple[Term, ...], Regression] = {}
    regressions = {}
    for name in free:
        terms = _terms_of(name, formulas)
        if terms not in by_terms:
            by_terms[terms] = regression_on(data, terms, repeated)
        regressions[name] = by_terms[terms]
    return [_joined(model, regressions, data, repeated) for model in models]


def _require_repeats(data: Episodes, column: str) -> None:
    if not isinstance(column, str):
        raise AifgymError(
            f"Name the column of the visits, as in {option('reliability', 'session')}."
        )
    if varies_within(data, filled_column(data, column)).sum() < 3:
        raise AifgymError(
            f"Reliability needs at least three subjects with more than one {column}. Give a "
            "subject the same id in each."
        )


def _terms_of(parameter: str, formulas: Sequence[Formula]) -> tuple[Term, ...]:
    """The terms of all the parameter's formulas, with each column coded in one way."""
    own = [formula for formula in formulas if parameter in (formula.parameters or [parameter])]
    terms = [term for formula in own for term in formula.terms]
    coded: dict[str, Factor] = {}
    for factor in (factor for term in terms for factor in term):
        earlier = coded.get(factor.column, factor)
        reference = earlier.reference or factor.reference
        coded[factor.column] = Factor(
            factor.column, earlier.as_labels or factor.as_labels, reference
        )
    order = list(coded)
    sets = dict.fromkeys(frozenset(factor.column for factor in term) for term in terms)
    for columns in sets:
        if any(p and frozenset(p) not in sets for p in combinations(columns, len(columns) - 1)):
            names = sorted(columns, key=order.index)
            raise AifgymError(
                f"The interaction {':'.join(names)} needs its main effects too. "
                f"Write {' * '.join(names)}."
            )
    return tuple(
        tuple(coded[name] for name in order if name in columns) for columns in sorted(sets, key=len)
    )


def _joined(
    model: Model, regressions: Mapping[str, Regression], data: Episodes, repeated: str | None
) -> Design:
    parameters, parts = model.parameters(data.task), [regressions[name] for name in model.free]
    total, first = sum(len(part.axis_of) for part in parts), 0
    slopes: list[Slope] = []
    axis_of: list[int] = []
    effects: list[Contrast] = []
    levels: list[Contrast] = []
    for index, (name, part) in enumerate(zip(model.free, parts, strict=True)):
        before = len(model.free) + len(slopes) - 1
        axis_of += [before + axis if axis else index for axis in part.axis_of]
        bounds = (parameters[name].low, parameters[name].high)
        slopes += [slope._replace(parameter=name, bounds=bounds) for slope in part.slopes]
        padding = (first, total - first - len(part.axis_of))
        for joined, own in ((effects, part.effects), (levels, part.levels)):
            joined += [x._replace(parameter=name, weights=np.pad(x.weights, padding)) for x in own]
        first += len(part.axis_of)
    if len(model.free) + len(slopes) > MAX_AXES:
        raise AifgymError(
            f"{model.name} would have {len(model.free) + len(slopes)} parameters and slopes for "
            f"each subject, past the limit of {MAX_AXES}. Give effects to fewer parameters."
        )
    is_mean = np.array([axis not in axis_of[:i] for i, axis in enumerate(axis_of)], bool)
    predictors = np.hstack(
        [np.empty((len(data.subjects), 0)), *(part.predictors for part in parts)]
    )
    return Design(
        model=model,
        slopes=tuple(slopes),
        axis_of=np.array(axis_of, int),
        is_mean=is_mean,
        predictors=predictors,
        effects=tuple(effects),
        levels=tuple(levels),
        traits=tuple(column for part in parts for column in part.traits),
        repeated=repeated,
    )
