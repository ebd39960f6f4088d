"""Reading parameter values: a fits table, or the original study's matrices."""

import json
import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from aifgym.agents import Model
from aifgym.agents.catalogue import MODELS, find_model
from aifgym.episodes import Episodes
from aifgym.errors import AifgymError, listing, refuse_unknown
from aifgym.fitting.data.cells import code
from aifgym.fitting.data.headers import MAX_TITLE_ROWS, column_key
from aifgym.fitting.data.sheets import Sheet, read_sheet
from aifgym.fitting.data.study import read_matrix
from aifgym.fitting.data.table import Table

OPTIONS_COLUMN, READING_COLUMN = "agent_options", "reading"
logger = logging.getLogger("aifgym")


class Fitted(NamedTuple):
    model: Model
    data: Episodes  # the subjects that have a fit
    values: np.ndarray  # (subjects, parameters)
    log_likelihood: np.ndarray  # as the table has it, or NaN

    @property
    def step_values(self) -> np.ndarray:
        """The parameters at each step, as (steps, parameters)."""
        return self.values[self.data.run_of_step]


def reading_of(fits: Any) -> dict[str, Any]:
    """Return the keywords of `read_data` with which the fitted data were read."""
    sheet = read_sheet(fits.table if hasattr(fits, "models") else fits)
    if "subject" not in map(column_key, sheet.cells[:MAX_TITLE_ROWS].ravel()):
        return {}
    table = Table.of([sheet], ["subject"], {})
    return (
        json.loads(code(table.text(READING_COLUMN)[0]) or "{}") if READING_COLUMN in table else {}
    )


def subject_values(
    fits: Any, data: Episodes, wanted: Any = None, settings: Mapping[str, Any] | None = None
) -> Fitted:
    """`fits` is a Fit, a table like fits.csv, or a matrix of subjects by free parameters.

    Of several models the default is the one with the lowest summed BIC. `settings` are options.
    """
    known = MODELS | {model.name: model for model in getattr(fits, "models", ())}
    model = None if wanted is None else known.get(wanted) or find_model(wanted)
    sheet = read_sheet(fits.table if hasattr(fits, "models") else fits)
    if "subject" in map(column_key, sheet.cells[:MAX_TITLE_ROWS].ravel()):
        table = Table.of([sheet], ["subject"], {})
        model, rows = _model_and_rows(table, model, known)
        model = _with_recorded_options(_with_settings(model, settings), table, rows)
        subjects, values = _from_table(table, rows, model, data)
        log_likelihood = _column(table, "log_likelihood", rows)
    else:
        model, subjects, values = _from_matrix(sheet, data, model)
        model, log_likelihood = _with_settings(model, settings), np.full(len(values), np.nan)
    runs, own_rows = _matched(sheet.name, subjects, data)
    return Fitted(model, data.select(runs), values[own_rows], log_likelihood[own_rows])


def _matched(name: str, subjects: Sequence[str], data: Episodes) -> tuple[list[int], list[int]]:
    """The runs that have a fit, and the row of each."""
    row_of = {subject: row for row, subject in enumerate(subjects)}
    runs = [run for run, subject in enumerate(data.subjects) if subject in row_of]
    if not runs:
        raise AifgymError(
            f"{name} has the subjects {listing(subjects, 3)}, and none is among the data's: "
            f"{listing(data.subjects, 3)}."
        )
    if without := [subject for subject in data.subjects if subject not in row_of]:
        logger.warning(
            f"{name} has no parameters for subjects {listing(without)}; they are left out."
        )
    return runs, [row_of[data.subjects[run]] for run in runs]


def _with_settings(model: Model, settings: Mapping[str, Any] | None) -> Model:
    model, parameters = model.split(settings or {})
    if parameters:
        raise AifgymError(f"Give fits or parameters such as {next(iter(parameters))}, not both.")
    return model


def _with_recorded_options(model: Model, table: Table, rows: np.ndarray) -> Model:
    """The options of the fit, except those that the model sets itself."""
    row = int(rows.argmax())
    text = table.text(OPTIONS_COLUMN)[row] if OPTIONS_COLUMN in table else ""
    try:
        recorded = json.loads(code(text) or "{}")
        options = {name: value for name, value in recorded.items() if name not in model.options}
    except (ValueError, AttributeError, RecursionError):
        raise table.error(OPTIONS_COLUMN, row, "it is damaged. Empty it, or fit again.") from None
    if objects := [name for name, value in options.items() if value is None]:
        problem = f"the fit had a {objects[0]} of its own. Give it, with aifgym.model."
        raise table.error(OPTIONS_COLUMN, row, problem)
    return replace(model, options=model.options | options)


def _column(table: Table, key: str, rows: np.ndarray) -> np.ndarray:
    if key not in table:
        return np.full(rows.sum(), np.nan)
    return table.numbers([key], skip=~rows)[rows, 0]


def _model_and_rows(
    table: Table, model: Model | None, known: dict[str, Model]
) -> tuple[Model, np.ndarray]:
    if model is not None and "model" not in table:
        return model, np.ones(len(table), bool)
    names = table.names("model")
    name = _best_model(table, names) if model is None else model.name
    refuse_unknown(f"model in {table.name}", [name], dict.fromkeys(names))
    # A name in a data file must never lead to running a Python file.
    if model is None and name not in known:
        raise AifgymError(
            f"{table.name} has fits of {name}, which is not built in. Say where it is, as in "
            f"my_models.py:{name}."
        )
    return model or known[name], names == name


def _from_table(table: Table, rows: np.ndarray, model: Model, data: Episodes) -> Any:
    subjects = table.names("subject")
    repeated = rows & pd.Series(subjects).where(rows).duplicated().to_numpy()
    table.refuse("subject", repeated, f"this subject already has a fit of {model.name}. Keep one.")
    parameters = list(model.parameters(data.task))
    values = model.values(data.task, {}, len(table)).copy()
    for name in [name for name in parameters if name in model.free or column_key(name) in table]:
        key = column_key(name)
        values[:, parameters.index(name)] = column = table.numbers([key], skip=~rows)[:, 0]
        table.refuse(key, rows & np.isnan(column), f"{model.name} needs a value here.")
        # Under a built-in name, the table is the record of what was fixed.
        if name in model.fixed and model is not MODELS.get(model.name):
            differs = rows & ~np.isclose(column, model.fixed[name])
            problem = f"{model.name} fixes it at {model.fixed[name]:g}. Fit again."
            table.refuse(key, differs, problem)
    return subjects[rows], _tied(model, parameters, values[rows])


def _best_model(table: Table, names: np.ndarray) -> str:
    if len(set(names)) == 1:
        return names[0]
    if "bic" not in table:
        raise AifgymError(f"{table.name} has the models {listing(dict.fromkeys(names))}. Name one.")
    return str(pd.Series(table.numbers(["bic"])[:, 0]).groupby(names).mean().idxmin())


def _from_matrix(sheet: Sheet, data: Episodes, model: Model | None) -> Any:
    matrix, _ = read_matrix(sheet)
    model = model or {2: MODELS["m1"], 5: MODELS["m4"]}.get(matrix.shape[1])
    if model is None or len(model.free) != matrix.shape[1]:
        raise AifgymError(
            f"{sheet.name} has {matrix.shape[1]} columns and no header. Name a model with that "
            "many free parameters, or add a header with a subject column."
        )
    if len(matrix) > len(data.subjects):
        raise AifgymError(
            f"{sheet.name} has {len(matrix)} rows, for only {len(data.subjects)} subjects."
        )
    return model, data.subjects[: len(matrix)], _matrix_values(sheet.name, matrix, model, data)


def _matrix_values(name: str, matrix: np.ndarray, model: Model, data: Episodes) -> np.ndarray:
    """A value on a bound may have been rounded to just past it, as 21.4876 is to 21.488."""
    parameters, columns = model.parameters(data.task), {}
    for key, column in zip(model.free, matrix.T, strict=True):
        inside = column.clip(parameters[key].low, parameters[key].high)
        columns[key] = np.where(np.isclose(column, inside, rtol=1e-3), inside, column)
    try:
        return model.values(data.task, columns, len(matrix))
    except AifgymError as error:
        raise AifgymError(f"{name}: {error}") from error


def _tied(model: Model, names: list[str], values: np.ndarray) -> np.ndarray:
    return values[:, [names.index(model.tied.get(name, name)) for name in names]]


def start_values(
    sources: Sequence[Any], models: Sequence[Model], data: Episodes
) -> dict[str, np.ndarray]:
    """A matrix has a start a row, for each model with a free parameter for each column."""
    starts: dict[str, list[np.ndarray]] = {}
    for source in sources:
        if isinstance(source, np.ndarray):
            matrix, name = np.atleast_2d(source), "An array of starts"
        else:
            matrix, name = read_matrix(read_sheet(source))[0], str(source)
        suited = [model for model in models if len(model.free) == matrix.shape[1]]
        if not suited:
            logger.warning(f"{name} is not used: no model has {matrix.shape[1]} free parameters.")
        for model in suited:
            starts.setdefault(model.name, []).append(_matrix_values(name, matrix, model, data))
    return {name: np.concatenate(parts) for name, parts in starts.items()}
