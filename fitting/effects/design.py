"""The design of a model's effects, which every method of fitting shares.

Each subject has a number on each axis: the free parameters on their unbounded scales, and then a
slope for each covariate that varies within subjects. The group's mean of each axis is linear in
the covariates that do not. Methods estimate standardised coefficients, which priors suit whatever
the units, and the design turns those into the formula's own.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, product
from typing import NamedTuple

import numpy as np

from aifgym.agents import Model
from aifgym.episodes import Episodes, starts_of
from aifgym.errors import AifgymError, listing, option, unknown_name
from aifgym.fitting.effects.covariates import (
    Covariate,
    Slope,
    column_labels,
    filled_column,
    levels_of,
    term_name,
    varies_within,
)
from aifgym.fitting.effects.formula import Factor, Formula, Term

MAX_AXES = 40
_MOST_COEFFICIENTS = 100  # of one parameter
_COLLINEAR = 1e-7


class Contrast(NamedTuple):
    """A named linear function of a design's coefficients, on a parameter's unbounded scale."""

    parameter: str
    column: str  # empty for a term of the formula
    name: str  # the term, or the column's level
    weights: np.ndarray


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


class _Regression(NamedTuple):
    """One parameter's part of a design. Its axis 0 is the parameter, and the rest are slopes."""

    slopes: list[Slope]
    axis_of: list[int]
    predictors: np.ndarray
    effects: list[Contrast]
    levels: list[Contrast]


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
    by_terms: dict[tuple[Term, ...], _Regression] = {}
    regressions = {}
    for name in free:
        terms = _terms_of(name, formulas)
        if terms not in by_terms:
            by_terms[terms] = _regression(data, terms)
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


def _regression(data: Episodes, terms: Sequence[Term]) -> _Regression:
    if not terms:
        return _Regression([], [0], np.ones((len(data.subjects), 1)), [], [])
    levels = {factor.column: levels_of(data, factor) for term in terms for factor in term}
    coded = {
        column: [Covariate(column, level) for level in own[1:]] if own else [Covariate(column)]
        for column, own in levels.items()
    }
    if sum(np.prod([len(coded[f.column]) for f in term]) for term in terms) > _MOST_COEFFICIENTS:
        raise AifgymError(
            f"{listing(levels)} make more than {_MOST_COEFFICIENTS} effects. Use fewer terms."
        )
    columns = [(), *(x for term in terms for x in product(*(coded[f.column] for f in term)))]
    values = {covariate: covariate.values(data) for own in coded.values() for covariate in own}
    within = {column for column in levels if _is_within(data, column)}
    firsts, ones = starts_of(data.run_lengths), np.ones(len(data.steps.scored))

    # A column of the formula is the product of a part that varies within subjects, which picks
    # its axis, and a part that does not, which is its predictor.
    by_axis: dict[tuple[Covariate, ...], np.ndarray] = {(): ones}
    axis_of, predictors, slopes = [], [], []
    for covariates in columns:
        varying = tuple(x for x in covariates if x.column in within)
        if varying not in by_axis:
            raw = np.prod([values[x] for x in varying], axis=0)
            by_axis[varying] = _standardised(raw)
            slopes.append(Slope("", varying, float(raw.mean()), float(raw.std())))
        constant = [_standardised(values[x][firsts]) for x in covariates if x not in varying]
        axis_of.append(list(by_axis).index(varying))
        predictors.append(np.prod([ones[firsts], *constant], axis=0))
    matrix = np.stack(predictors, axis=1)
    at_steps = matrix[data.run_of_step] * np.stack(list(by_axis.values()), axis=1)[:, axis_of]
    _require_estimable(data, columns, at_steps, matrix, np.array(axis_of))

    as_written = np.stack(
        [np.prod([ones, *(values[c] for c in x)], axis=0) for x in columns], axis=1
    )
    sizes = np.abs(as_written).max(axis=0)
    to_written = np.linalg.lstsq(as_written / sizes, at_steps)[0] / sizes[:, None]
    effects = [
        Contrast("", "", term_name(covariates), weights)
        for covariates, weights in zip(columns[1:], to_written[1:], strict=True)
    ]
    means = {x: (own if x.column in within else own[firsts]).mean() for x, own in values.items()}
    at_levels = [
        Contrast("", column, level, _at_level(columns, means, column, level) @ to_written)
        for column, own in levels.items()
        for level in own or _two_values(data, column)
    ]
    return _Regression(slopes, axis_of, matrix, effects, at_levels)


def _is_within(data: Episodes, column: str) -> bool:
    changes = varies_within(data, filled_column(data, column))
    if changes.sum() == 1 and len(changes) > 2:
        raise AifgymError(
            f"The column {column} changes within subject {data.subjects[changes.argmax()]}, and "
            "within no other, so it is neither a trait nor a condition. Give it one value there."
        )
    return bool(changes.any())


def _standardised(values: np.ndarray) -> np.ndarray:
    return (values - values.mean()) / (values.std() or 1.0)


def _two_values(data: Episodes, column: str) -> list[str]:
    """A numeric column with two values, such as 0 and 1, names two groups."""
    labels = set(column_labels(data, column))
    return sorted(labels, key=float) if len(labels) == 2 else []


def _at_level(
    columns: Sequence[Sequence[Covariate]],
    means: Mapping[Covariate, float],
    column: str,
    level: str,
) -> np.ndarray:
    """The formula's row for one level of a column, with the other covariates at their means."""

    def value(covariate: Covariate) -> float:
        if covariate.column != column:
            return means[covariate]
        return float(level) if covariate.level is None else float(covariate.level == level)

    return np.array([np.prod([value(x) for x in covariates]) for covariates in columns])


def _require_estimable(
    data: Episodes,
    columns: Sequence[Sequence[Covariate]],
    at_steps: np.ndarray,
    predictors: np.ndarray,
    axis_of: np.ndarray,
) -> None:
    names = [term_name(covariates) or "the intercept" for covariates in columns]
    if (most := np.bincount(axis_of).max()) > 1 and len(predictors) < most + 2:
        raise AifgymError(
            f"{len(predictors)} subjects are too few for the effects of {listing(names[1:])}. "
            f"Use fewer terms, or at least {most + 2} subjects."
        )
    scored = at_steps[data.steps.scored]
    # The triangle's diagonal is how much of each column the earlier ones leave unexplained.
    triangle = np.zeros((len(names), len(names)))
    triangle[: len(scored)] = np.linalg.qr(scored / np.sqrt(len(scored)), mode="r")
    if (aliased := np.abs(np.diag(triangle)) < _COLLINEAR).any():
        last = int(aliased.argmax())
        weights = np.linalg.solve(triangle[:last, :last], triangle[:last, last])
        others = [names[index] for index in np.flatnonzero(np.abs(weights) > 1e-6)] or names[:1]
        raise AifgymError(
            f"The effect of {names[last]} cannot be told apart from {listing(others)}, because "
            "these columns fix it exactly, or a combination of levels has no choices. Leave one "
            "of them out."
        )


def _joined(
    model: Model, regressions: Mapping[str, _Regression], data: Episodes, repeated: str | None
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
        repeated=repeated,
    )
