"""The tables of effects, from draws of a group's posterior."""

from itertools import combinations, groupby

import numpy as np
import pandas as pd

from aifgym.fitting.effects.design import Design
from aifgym.task import Task


def interval(draws: np.ndarray, level: float, prefix: str = "") -> dict[str, np.ndarray]:
    """Return the ends of the central interval of draws, which lie along the first axis."""
    low, high = np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], axis=0)
    return {f"{prefix}low": low, f"{prefix}high": high}


def effect_tables(
    design: Design, task: Task, coefficients: np.ndarray, level: float
) -> dict[str, pd.DataFrame]:
    """Return `effects`, `by_group` and `contrasts`, from (draws, coefficients)."""

    def summary(draws: np.ndarray) -> dict:
        return {"estimate": draws.mean(), **interval(draws, level)}

    effects = [
        {"parameter": x.parameter, "term": x.name, **summary(coefficients @ x.weights)}
        for x in design.effects
    ]
    parameters, by_group, contrasts = design.model.parameters(task), [], []
    for (parameter, column), own in groupby(design.levels, lambda x: (x.parameter, x.column)):
        draws = {x.name: coefficients @ x.weights for x in own}
        for name, unbounded in draws.items():
            values = parameters[parameter].bounded(unbounded)
            row = {"parameter": parameter, "column": column, "level": name}
            by_group.append(row | {"median": np.median(values)} | interval(values, level))
        # With two levels, the one contrast is among the effects.
        for first, second in combinations(draws, 2) if len(draws) > 2 else ():
            row = {"parameter": parameter, "column": column, "level": second, "minus": first}
            contrasts.append(row | summary(draws[second] - draws[first]))
    tables = {"effects": effects, "by_group": by_group, "contrasts": contrasts}
    return {name: pd.DataFrame(rows) for name, rows in tables.items()}


def reliability_table(design: Design, covariances: np.ndarray, level: float) -> pd.DataFrame:
    """Return each parameter's correlation between visits, from (draws, axes, axes)."""
    rows, free = [], design.model.free
    for axis, parameter in enumerate(free):
        visits = [x.name for x in design.levels if x[:2] == (parameter, design.repeated)]
        # A subject's value at a visit is its own, plus its slopes times that visit's covariates.
        loadings = np.zeros((len(visits), len(design.axes)))
        loadings[:, axis] = 1
        for index, slope in enumerate(design.slopes, len(free)):
            columns = [covariate.column for covariate in slope.covariates]
            if slope.parameter == parameter and columns == [design.repeated]:
                is_visit = np.array(visits, object) == slope.covariates[0].level
                loadings[:, index] = (is_visit - slope.centre) / slope.sd
        between = loadings @ covariances @ loadings.T
        for i, j in combinations(range(len(visits)), 2):
            draws = between[:, i, j] / np.sqrt(between[:, i, i] * between[:, j, j])
            row = {"parameter": parameter, "first": visits[i], "second": visits[j]}
            rows.append(row | {"correlation": np.median(draws)} | interval(draws, level))
    return pd.DataFrame(rows)
