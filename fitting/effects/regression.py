"""One parameter's regression on the terms of its formulas.

A column that varies both within and between subjects is parted into each subject's mean and the
deviations from it (Mundlak, 1978). Otherwise a difference between people would pass for a change
within them.
"""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from aifgym.episodes import Episodes, starts_of
from aifgym.errors import AifgymError, listing
from aifgym.fitting.effects.covariates import (
    Covariate,
    column_labels,
    filled_column,
    levels_of,
    term_name,
    varies_within,
)
from aifgym.fitting.effects.formula import Term
from aifgym.fitting.effects.slopes import Slope

_MOST_COEFFICIENTS = 100
_COLLINEAR = 1e-7
_NEGLIGIBLE = 0.05  # a spread of subjects' means, as a share of the spread within subjects

_Product = tuple[Covariate, ...]  # a column of the regression; the empty one is the intercept
_Values = Mapping[Covariate, np.ndarray]  # a number a step


class Contrast(NamedTuple):
    """A named linear function of a design's coefficients, on a parameter's unbounded scale."""

    parameter: str
    column: str  # empty for a term of the formula
    name: str  # the term, or the column's level
    weights: np.ndarray


class Regression(NamedTuple):
    """One parameter's part of a design. Its axis 0 is the parameter, and the rest are slopes."""

    slopes: list[Slope]
    axis_of: list[int]
    predictors: np.ndarray
    effects: list[Contrast]
    levels: list[Contrast]
    traits: list[str]  # the formula's columns that are constant for each subject


def regression_on(data: Episodes, terms: Sequence[Term], repeated: str | None) -> Regression:
    """Return the regression on these terms. `repeated` is the column of a reliability's visits."""
    if not terms:
        return Regression([], [0], np.ones((len(data.subjects), 1)), [], [], [])
    levels = {factor.column: levels_of(data, factor) for term in terms for factor in term}
    coded = {
        column: [Covariate(column, level) for level in own[1:]] if own else [Covariate(column)]
        for column, own in levels.items()
    }
    if sum(np.prod([len(coded[f.column]) for f in term]) for term in terms) > _MOST_COEFFICIENTS:
        raise AifgymError(
            f"{listing(levels)} make more than {_MOST_COEFFICIENTS} effects. Use fewer terms."
        )
    written = [(), *(x for term in terms for x in product(*(coded[f.column] for f in term)))]
    traits = [column for column in levels if not _is_within(data, column)]
    values = {covariate: covariate.values(data) for own in coded.values() for covariate in own}
    within = [covariate for covariate in values if covariate.column not in traits]
    # A reliability's model has each subject's value at every visit, even one that was missed.
    offsets = _offsets(data, written, values, [x for x in within if x.column != repeated], traits)
    # A column that differs mostly between people is 0, or at a level, where their means are.
    of_people = [x for x, own in offsets.items() if own.std() > (values[x] - own).std()]
    offsets |= {x: offsets[x] + values[x].mean() for x in of_people}
    for covariate, offset in offsets.items():
        values |= {covariate: values[covariate] - offset, covariate._replace(is_mean=True): offset}
    columns = [*written, *(x for one in written for x in _with_means(one, offsets))]
    idle = _following(data, values, of_people, [x for x in within if x not in of_people])
    written, columns = ([x for x in own if idle.isdisjoint(x)] for own in (written, columns))

    # A column is the product of a part that varies within subjects, which picks its axis, and a
    # part that does not, which is its predictor.
    varying = [tuple(x for x in column if x in within) for column in columns]
    axes, firsts = list(dict.fromkeys(varying)), starts_of(data.run_lengths)
    axis_of = np.array([axes.index(part) for part in varying])
    by_run = {x: _standardised(own[firsts]) for x, own in values.items() if x not in within}
    predictors = _products(
        by_run, [tuple(x for x in one if x in by_run) for one in columns], firsts
    )
    raw = _products(values, axes, data.run_of_step)
    on_axes = np.column_stack([raw[:, 0], *map(_standardised, raw.T[1:])])
    at_steps = predictors[data.run_of_step] * on_axes[:, axis_of]
    kept = _estimable(data, columns, len(written), at_steps, axis_of)
    columns, at_steps = [columns[index] for index in kept], at_steps[:, kept]

    as_written = _products(values, columns, data.run_of_step)
    sizes = np.abs(as_written).max(axis=0)
    to_written = np.linalg.lstsq(as_written / sizes, at_steps)[0] / sizes[:, None]
    effects = [
        Contrast("", "", term_name(covariates), weights)
        for covariates, weights in zip(columns[1:], to_written[1:], strict=True)
    ]
    means = {x: (own if x in within else own[firsts]).mean() for x, own in values.items()}
    at_levels = [
        Contrast(
            "", column, level, _at_level(columns, means, of_people, column, level) @ to_written
        )
        for column, own in levels.items()
        for level in own or _two_values(data, column)
    ]
    slopes = [_slope(data, x, offsets, own) for x, own in zip(axes[1:], raw.T[1:], strict=True)]
    return Regression(
        slopes, axis_of[kept].tolist(), predictors[:, kept], effects, at_levels, traits
    )


def _is_within(data: Episodes, column: str) -> bool:
    changes = varies_within(data, filled_column(data, column))
    if changes.sum() == 1 and len(changes) > 2:
        raise AifgymError(
            f"The column {column} changes within subject {data.subjects[changes.argmax()]}, and "
            "within no other, so it is neither a trait nor a condition. Give it one value there."
        )
    return bool(changes.any())


def _offsets(
    data: Episodes,
    written: Sequence[_Product],
    values: _Values,
    within: Sequence[Covariate],
    traits: Sequence[str],
) -> dict[Covariate, np.ndarray]:
    """The subjects' means of each covariate, where they differ by more than the traits explain."""
    firsts = starts_of(data.run_lengths)
    of_traits = [column for column in written if all(x.column in traits for x in column)]
    explaining = _products({x: own[firsts] for x, own in values.items()}, of_traits, firsts)
    found = {}
    for covariate in within:
        offsets = covariate._replace(is_mean=True).values(data)
        left = offsets[firsts] - explaining @ np.linalg.lstsq(explaining, offsets[firsts])[0]
        if left.std() > _NEGLIGIBLE * (values[covariate] - offsets).std():
            found[covariate] = offsets
    return found


def _following(
    data: Episodes, values: _Values, candidates: Sequence[Covariate], others: Sequence[Covariate]
) -> set[Covariate]:
    """Those whose changes the others' explain, as the visit explains a year's rise in age."""
    if not candidates or not others:
        return set()
    changes = np.transpose([values[x] for x in others])
    changes -= (data.sum_by_run(changes) / data.run_lengths[:, None])[data.run_of_step]
    left = {x: values[x] - changes @ np.linalg.lstsq(changes, values[x])[0] for x in candidates}
    return {x for x in candidates if left[x].std() < _COLLINEAR * values[x].std()}


def _with_means(column: _Product, parted: _Values) -> list[_Product]:
    """The column with the subjects' mean in place of one or more of its parted covariates."""
    choices = ([x, x._replace(is_mean=True)] if x in parted else [x] for x in column)
    return list(product(*choices))[1:]


def _products(values: _Values, columns: Sequence[_Product], rows: np.ndarray) -> np.ndarray:
    """As (rows, columns)."""
    ones = np.ones(len(rows))
    return np.stack([np.prod([ones, *map(values.__getitem__, x)], axis=0) for x in columns], axis=1)


def _standardised(values: np.ndarray) -> np.ndarray:
    return (values - values.mean()) / (values.std() or 1.0)


def _slope(data: Episodes, covariates: _Product, offsets: _Values, values: np.ndarray) -> Slope:
    firsts = starts_of(data.run_lengths)
    own = np.transpose([offsets[x][firsts] if x in offsets else 0.0 * firsts for x in covariates])
    by_subject = dict(zip(data.subjects, own.tolist(), strict=True))
    return Slope("", covariates, by_subject, float(values.mean()), float(values.std()))


def _two_values(data: Episodes, column: str) -> list[str]:
    """A numeric column with two values, such as 0 and 1, names two groups."""
    labels = set(column_labels(data, column))
    return sorted(labels, key=float) if len(labels) == 2 else []


def _at_level(
    columns: Sequence[_Product],
    means: Mapping[Covariate, float],
    of_people: Sequence[Covariate],
    column: str,
    level: str,
) -> np.ndarray:
    """The formula's row for one level of a column, with the other covariates at their means."""

    def value(covariate: Covariate) -> float:
        has_level = covariate.is_mean == (covariate._replace(is_mean=False) in of_people)
        if covariate.column != column or not has_level:
            return means[covariate]
        return float(level) if covariate.level is None else float(covariate.level == level)

    return np.array([np.prod([value(x) for x in covariates]) for covariates in columns])


def _estimable(
    data: Episodes,
    columns: Sequence[_Product],
    written: int,
    at_steps: np.ndarray,
    axis_of: np.ndarray,
) -> list[int]:
    """The first `written` columns, which must all be estimable, and those of the rest that are."""
    names = [term_name(covariates) or "the intercept" for covariates in columns]
    room = max(1, len(data.subjects) - 2)  # for coefficients on one axis
    if (most := np.bincount(axis_of[:written]).max()) > room:
        raise AifgymError(
            f"{len(data.subjects)} subjects are too few for the effects of "
            f"{listing(names[1:written])}. Use fewer terms, or at least {most + 2} subjects."
        )
    scored = at_steps[data.steps.scored]
    compact = np.asarray(np.linalg.qr(scored / np.sqrt(len(scored)), mode="r"))
    kept = [0]
    for index, column in enumerate(compact.T[1:], 1):
        weights = np.linalg.lstsq(compact[:, kept], column)[0]
        is_aliased = np.linalg.norm(column - compact[:, kept] @ weights) < _COLLINEAR
        if not is_aliased and (axis_of[kept] == axis_of[index]).sum() < room:
            kept.append(index)
        elif index < written:
            others = [names[i] for i in np.flatnonzero(np.abs(weights) > 1e-6)] or names[:1]
            raise AifgymError(
                f"The effect of {names[index]} cannot be told apart from {listing(others)}, "
                "because these columns fix it exactly, or a combination of levels has no choices. "
                "Leave one of them out."
            )
    return kept
