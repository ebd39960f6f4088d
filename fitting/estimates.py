"""Reading parameter values back: a table of fits, or a matrix of subjects by parameters."""

import json
import logging
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from aifgym.agents import Model
from aifgym.agents.catalogue import MODELS, ModelLike, find_model
from aifgym.agents.engine.playback import play_back
from aifgym.episodes import Episodes
from aifgym.errors import AifgymError, listing, option, refuse_unknown
from aifgym.fitting.data.cells import code
from aifgym.fitting.data.columns import with_agent_columns
from aifgym.fitting.data.files.formats import read_sheet
from aifgym.fitting.data.files.sheet import (
    MAX_TITLE_ROWS,
    Sheet,
    TableSource,
    read_matrix,
    with_header,
)
from aifgym.fitting.data.roles.keys import column_key
from aifgym.fitting.data.roles.table import Table
from aifgym.fitting.effects.slopes import Slope, values_by_step
from aifgym.fitting.results import Fit

Fits: TypeAlias = Fit | TableSource
"""A Fit, a table like fits.csv or its file, or a file with a matrix of subjects by parameters."""

OPTIONS_COLUMN, READING_COLUMN, SLOPES_COLUMN = "agent_options", "reading", "slopes"
DIGEST_COLUMN = "data_digest"
_MATRIX_MODELS = {2: "m1", 5: "m4"}  # by number of columns, in Counterfactual-RL's files
_ROUNDING = 1e-5  # of a log-likelihood
logger = logging.getLogger("aifgym")


@dataclass(frozen=True)
class Fitted:
    """One model's parameters for each subject that has a fit. Arrays have a row a run."""

    model: Model
    data: Episodes  # those subjects, with the model's columns observed
    estimates: np.ndarray  # the parameters, and then the slopes per standard deviation
    log_likelihood: np.ndarray  # as the table has it, or NaN
    n_choices: np.ndarray  # likewise
    reading: dict[str, Any] | None = None  # how the fit read its data, if the table says
    slopes: Sequence[Slope] = ()
    digests: np.ndarray | None = None  # of the fit's data, if the table has them

    @property
    def values(self) -> np.ndarray:
        """As (runs, parameters). One that has a slope is at its covariates' means."""
        return self.estimates[:, : self.estimates.shape[1] - len(self.slopes)]

    @cached_property
    def step_values(self) -> np.ndarray:
        """The parameters at each step, as (steps, parameters)."""
        return values_by_step(self.model, self.data, self.slopes, self.estimates)


def data_digests(data: Episodes) -> np.ndarray:
    """Return a short text for each run, by which its actions and rewards are known again."""
    steps, cuts = data.steps, data.run_lengths.cumsum()[:-1]
    rows = np.column_stack([steps.actions.reshape(len(steps.rewards), -1), steps.rewards])
    rows = rows.astype("<f4") + 0  # the sum turns -0 into 0
    # The letter keeps a spreadsheet from reading it as a number.
    return np.array([f"h{zlib.crc32(run.tobytes()):08x}" for run in np.split(rows, cuts)])


def reading_of(fits: Fits) -> dict[str, Any]:
    """Return the keywords of `read_data` with which the fitted data were read."""
    if isinstance(fits, Fit):
        return dict(fits.data.metadata.get("reading", {}))
    table = _as_table(read_sheet(fits))
    return {} if table is None else _reading(table, 0) or {}


def subject_values(
    fits: Fits,
    data: Episodes,
    wanted: ModelLike | None = None,
    settings: Mapping[str, object] | None = None,
) -> Fitted:
    """Return the parameters that `fits` has for the subjects of `data`.

    Of several models the default is the one with the lowest summed BIC. `settings` are options.
    Data that were read otherwise than the fit's are refused, unless that made no difference.
    """
    known = MODELS | {model.name: model for model in getattr(fits, "models", ())}
    model = known.get(wanted) if isinstance(wanted, str) else None
    model = model or (None if wanted is None else find_model(wanted))
    sheet = read_sheet(fits.table if isinstance(fits, Fit) else fits)
    if (table := _as_table(sheet)) is None:
        return _from_matrix(sheet, data, model, settings)
    model, table = _model_and_rows(table, model, known)
    fitted = _from_table(
        table, _with_recorded_options(_with_settings(model, settings), table), data
    )
    _require_same_reading(fitted, table.name)
    return fitted


def start_values(
    sources: Sequence[TableSource | np.ndarray], models: Sequence[Model], data: Episodes
) -> dict[str, np.ndarray]:
    """Return (starts, parameters) by model, from matrices with a column for each free one."""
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


def _as_table(sheet: Sheet) -> Table | None:
    """None for a sheet with no header."""
    has_header = "subject" in map(column_key, sheet.cells[:MAX_TITLE_ROWS].ravel())
    return (
        Table.of(with_header(sheet, lambda x: column_key(x) == "subject")) if has_header else None
    )


def _model_and_rows(
    table: Table, model: Model | None, known: Mapping[str, Model]
) -> tuple[Model, Table]:
    if model is not None and "model" not in table:
        return model, table
    if "model" not in table:
        raise AifgymError(f"{table.name} has no column model. Add one, or name the model.")
    names = table.names("model")
    name = _best_model(table, names) if model is None else model.name
    refuse_unknown(f"model in {table.name}", [name], dict.fromkeys(names))
    # A name in a data file must never lead to running a Python file.
    if model is None and name not in known:
        raise AifgymError(
            f"{table.name} has fits of {name}, which is not built in. Say where it is, as in "
            f"my_models.py:{name}."
        )
    return model or known[name], table.take(names == name)


def _best_model(table: Table, names: np.ndarray) -> str:
    if len(set(names)) == 1:
        return names[0]
    if "bic" not in table:
        raise AifgymError(f"{table.name} has the models {listing(dict.fromkeys(names))}. Name one.")
    return str(pd.Series(table.numbers(["bic"])[:, 0]).groupby(names).mean().idxmin())


def _with_settings(model: Model, settings: Mapping[str, object] | None) -> Model:
    model, parameters = model.split(settings or {})
    if parameters:
        raise AifgymError(f"Give fits or parameters such as {next(iter(parameters))}, not both.")
    return model


def _with_recorded_options(model: Model, table: Table) -> Model:
    """The options of the fit, except those that the model sets itself."""
    recorded = _recorded(table, OPTIONS_COLUMN, 0, dict) or {}
    options = {name: value for name, value in recorded.items() if name not in model.options}
    if objects := [name for name, value in options.items() if value is None]:
        problem = f"the fit had a {objects[0]} of its own. Give it, with aifgym.model."
        raise table.error(OPTIONS_COLUMN, 0, problem)
    return replace(model, options=model.options | options)


def _recorded(table: Table, key: str, row: int, kind: type) -> Any:
    """What a cell holds as JSON, or None if it is blank or absent."""
    if key not in table or not code(text := table.text(key)[row]):
        return None
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        value = None
    if not isinstance(value, kind):
        raise _damaged(table, key, row)
    return value


def _damaged(table: Table, key: str, row: int) -> AifgymError:
    return table.error(key, row, "it is damaged. Empty it, or fit again.")


def _reading(table: Table, row: int) -> dict[str, Any] | None:
    reading = _recorded(table, READING_COLUMN, row, dict)
    # These would name other files to open.
    if reading and {"source", "outcomes", "subjects", "world"} & set(reading):
        raise _damaged(table, READING_COLUMN, row)
    return reading


def _from_table(table: Table, model: Model, data: Episodes) -> Fitted:
    subjects = table.names("subject")
    repeated = pd.Series(subjects).duplicated().to_numpy()
    table.refuse("subject", repeated, f"this subject already has a fit of {model.name}. Keep one.")
    data = with_agent_columns(data, [model])
    slopes = _slopes(table, subjects)
    own = [_filled(table, slope.name, model) * slope.sd for slope in slopes]
    estimates = np.column_stack([_parameter_values(table, model, data), *own])
    runs, rows = _matched(table.name, subjects.tolist(), data)
    log_likelihood, n_choices = (
        table.numbers([key])[rows, 0] if key in table else np.full(len(rows), np.nan)
        for key in ("log_likelihood", "n_choices")
    )
    reading = _reading(table, 0)
    digests = table.text(DIGEST_COLUMN)[rows] if DIGEST_COLUMN in table else None
    if digests is not None:
        _refuse_swapped(table, data, runs, rows)
    return Fitted(
        model,
        data.select(runs),
        estimates[rows],
        log_likelihood,
        n_choices,
        reading,
        slopes,
        digests,
    )


def _slopes(table: Table, subjects: np.ndarray) -> list[Slope]:
    records = [_recorded(table, SLOPES_COLUMN, row, list) or () for row in range(len(table))]
    try:
        by_slope = zip(*records, strict=True)
        return [Slope.from_records(dict(zip(subjects, own, strict=True))) for own in by_slope]
    except (TypeError, ValueError, LookupError):
        raise _damaged(table, SLOPES_COLUMN, 0) from None


def _refuse_swapped(table: Table, data: Episodes, runs: list[int], rows: list[int]) -> None:
    """Other data of a subject are welcome, but not data that the fit knew under another name."""
    fitted, given = table.text(DIGEST_COLUMN), data_digests(data)
    fitted_as = dict(zip(fitted, table.names("subject"), strict=True))
    given_as = dict(zip(given, data.subjects, strict=True))
    for run, row in zip(runs, rows, strict=True):
        if fitted[row] == given[run]:
            continue
        if fitted[row] in given_as:
            in_table, in_data = data.subjects[run], given_as[fitted[row]]
        elif given[run] in fitted_as:
            in_table, in_data = fitted_as[given[run]], data.subjects[run]
        else:
            continue
        raise AifgymError(
            f"In {table.name}, the row of subject {in_table} was fitted to the choices that the "
            f"data give to subject {in_data}. Correct the subjects' names, or fit again. To give "
            f"subjects one another's parameters on purpose, delete the columns {DIGEST_COLUMN} "
            "and log_likelihood."
        )


def _parameter_values(table: Table, model: Model, data: Episodes) -> np.ndarray:
    names = list(model.parameters(data.task))
    values = model.values(data.task, {}, len(table)).copy()
    for name in [name for name in names if name in model.free or column_key(name) in table]:
        values[:, names.index(name)] = column = _filled(table, name, model)
        # Under a built-in name, the table is the record of what was fixed.
        if name in model.fixed and model is not MODELS.get(model.name):
            problem = f"{model.name} fixes it at {model.fixed[name]:g}. Fit again."
            table.refuse(column_key(name), ~np.isclose(column, model.fixed[name]), problem)
    # A follower takes its leader's value.
    return values[:, [names.index(model.tied.get(name, name)) for name in names]]


def _filled(table: Table, name: str, model: Model) -> np.ndarray:
    if (key := column_key(name)) not in table:
        raise AifgymError(f"{table.name} has no column {name}, which {model.name} needs.")
    column = table.numbers([key])[:, 0]
    table.refuse(key, np.isnan(column), f"{model.name} needs a value here.")
    return column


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


def _require_same_reading(fitted: Fitted, name: str) -> None:
    theirs, ours = fitted.reading, json.loads(json.dumps(fitted.data.metadata.get("reading")))
    if theirs is None or ours is None or theirs == ours:
        return
    runtime = fitted.model.runtime(fitted.data.task)
    log_probs = play_back(runtime, fitted.data, fitted.step_values)["log_probs"]
    if np.allclose(fitted.data.sum_by_run(log_probs), fitted.log_likelihood, rtol=_ROUNDING):
        return
    changes = [
        f"with {option(key, theirs[key])}" if key in theirs else f"without {option(key, ours[key])}"
        for key in theirs | ours
        if theirs.get(key) != ours.get(key)
    ]
    raise AifgymError(
        f"The data of {name} were read {' and '.join(changes)}, and these were not. Read them so. "
        f"If they are other data, which need other options, delete its column {READING_COLUMN}."
    )


def _from_matrix(
    sheet: Sheet, data: Episodes, model: Model | None, settings: Mapping[str, object] | None
) -> Fitted:
    matrix, _ = read_matrix(sheet)
    model = model or MODELS.get(_MATRIX_MODELS.get(matrix.shape[1], ""))
    if model is None or len(model.free) != matrix.shape[1]:
        raise AifgymError(
            f"{sheet.name} has {matrix.shape[1]} columns and no header. Name a model with that "
            "many free parameters, or add a header with a subject column."
        )
    if len(matrix) > len(data.subjects):
        raise AifgymError(
            f"{sheet.name} has {len(matrix)} rows, for only {len(data.subjects)} subjects."
        )
    model = _with_settings(model, settings)
    data, unknown = with_agent_columns(data, [model]), np.full(len(matrix), np.nan)
    values = _matrix_values(sheet.name, matrix, model, data)
    runs, _ = _matched(sheet.name, data.subjects[: len(matrix)], data)
    return Fitted(model, data.select(runs), values, unknown, unknown)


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
