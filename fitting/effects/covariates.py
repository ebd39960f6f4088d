"""A study's columns as numbers for a formula, refusing those that would mislead it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from aifgym.episodes import Episodes, starts_of
from aifgym.errors import AifgymError, listing, refuse_unknown
from aifgym.fitting.data import cells
from aifgym.fitting.data.columns import (
    blank_error,
    column_values,
    declared_levels,
    has_column,
    in_level_order,
    step_error,
)
from aifgym.fitting.effects.formula import Factor

MAX_LEVELS = 20
_NINES = (-9, *(sign * (10**digits - 1) for digits in range(2, 7) for sign in (1, -1)))
# A value is astray past a gap of so many times the range of the rest.
_STRAY_GAP, _ZERO_GAP, _NINES_GAP = 2.0, 1.0, 0.5
_MOST_STRAYS = 0.125  # as a share of the values, at each end


class Covariate(NamedTuple):
    """A numeric column, or the indicator of one `level` of a column of labels."""

    column: str
    level: str | None = None
    is_mean: bool = False  # whether it is each subject's mean of that, less the study's

    @property
    def name(self) -> str:
        """As R and formulaic name it."""
        name = self.column if self.level is None else f"{self.column}[T.{self.level}]"
        return f"mean({name})" if self.is_mean else name

    def values(self, data: Episodes) -> np.ndarray:
        """Return a number a step."""
        if self.level is not None:
            folded = cells.each(cells.folded, column_labels(data, self.column))
            values = (folded == cells.folded(self.level)).astype(float)
        elif (values := filled_column(data, self.column)).dtype == object:
            raise AifgymError(f"The column {self.column} must hold numbers, as it did in the fit.")
        if self.is_mean:
            return (data.sum_by_run(values - values.mean()) / data.run_lengths)[data.run_of_step]
        return values


def term_name(covariates: Sequence[Covariate]) -> str:
    """Return the name of a covariate, or of a product of them."""
    return ":".join(covariate.name for covariate in covariates)


def filled_column(data: Episodes, name: str) -> np.ndarray:
    """Return a column's numbers or labels, a value a step. A blank is an error."""
    if name == "trial" and not has_column(data, name):
        return data.step_in_run + 1.0
    values = column_values(data, name)
    blank = values == "" if values.dtype == object else ~np.isfinite(values)
    if blank.any():
        raise blank_error(data, name, blank, "the formula")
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
    column, values = factor.column, filled_column(data, factor.column)
    if (values == values[0]).all():
        raise AifgymError(
            f"The column {column} is {column_labels(data, column)[0]} throughout, so its effect "
            "cannot be estimated. Leave it out."
        )
    if values.dtype != object and not factor.as_labels and not declared_levels(data, column):
        _refuse_strays(data, column, values)
        return None
    order = cells.natural_order if values.dtype == object else float
    levels = in_level_order(data, column, sorted(set(column_labels(data, column)), key=order))
    if len(levels) > MAX_LEVELS:
        raise AifgymError(
            f"The column {column} has {len(levels)} levels ({listing(levels, 4)}), past the "
            f"limit of {MAX_LEVELS}. Merge some, or give it as numbers."
        )
    reference = levels[0] if factor.reference is None else factor.reference
    refuse_unknown(f"level of {column}", [reference], levels)
    return [reference, *(level for level in levels if level != reference)]


def varies_within(data: Episodes, values: np.ndarray) -> np.ndarray:
    """Return, for each run, whether these values change from step to step."""
    firsts = values[starts_of(data.run_lengths)]
    return data.sum_by_run(values != firsts[data.run_of_step]) > 0


def _refuse_strays(data: Episodes, column: str, values: np.ndarray) -> None:
    """A few values far from the rest, such as an age of 999, would decide the effect alone."""
    is_nines, is_zero = np.isin(values, _NINES), np.isin(values, (0, -1))
    is_code = is_nines | (is_zero & (is_zero.mean() <= _MOST_STRAYS))
    if len(np.unique(values[~is_code])) < 2:
        return
    low, high = _usual_range(values[~is_code])
    gaps = np.maximum(low - values, values - high) / (high - low)
    if gaps.max() <= 0:
        return
    squares = (values - np.median(values[gaps <= 0])) ** 2
    is_decisive = squares[gaps > 0].sum() > squares[gaps <= 0].sum()
    # A value that many subjects have is likelier a part of the design, such as a high stake.
    having = pd.Series(data.run_of_step).groupby(values).transform("nunique").to_numpy()
    limits = np.where(is_code, _ZERO_GAP, _STRAY_GAP * np.where(having > 2, having, 0))
    if (astray := np.where(is_nines, gaps > _NINES_GAP, is_decisive & (gaps > limits))).any():
        step = int(astray.argmax())
        subjects = [data.subjects[run] for run in np.unique(data.run_of_step[astray])]
        raise step_error(
            data,
            column,
            step,
            f"{values[step]:g} is so far from the other values ({low:g} to {high:g}) that it would "
            f"decide the effect alone. If it is a slip or stands for a missing value, correct it, "
            f"or leave out the subjects {listing(subjects)}. If it is real, put the logarithm or "
            f"the rank of {column} in a column of its own.",
        )


def _usual_range(values: np.ndarray) -> tuple[float, float]:
    """The middle of the values, and all that can be reached from it without a long gap."""
    ends = np.quantile(values, [_MOST_STRAYS, 1 - _MOST_STRAYS], method="nearest")
    while True:
        distances = np.maximum(ends[0] - values, values - ends[1])
        reach = _STRAY_GAP * np.ptp(ends) or distances[distances > 0].min()
        near = values[distances <= reach]
        if np.ptp(near) == np.ptp(ends):
            return ends[0], ends[1]
        ends = np.array([near.min(), near.max()])
