"""The table with a row for each subject and model, from the estimates that a method made."""

import json
from collections.abc import Collection, Sequence
from itertools import compress

import numpy as np
import pandas as pd

from aifgym.agents import Model
from aifgym.episodes import Episodes, starts_of
from aifgym.errors import AifgymError
from aifgym.fitting.data.frames import in_subjects_order
from aifgym.fitting.data.roles.keys import column_key
from aifgym.fitting.effects.covariates import varies_within
from aifgym.fitting.effects.design import Design
from aifgym.fitting.estimates import (
    DIGEST_COLUMN,
    OPTIONS_COLUMN,
    READING_COLUMN,
    SLOPES_COLUMN,
    data_digests,
)
from aifgym.fitting.methods.method import Estimates, require_finite
from aifgym.spaces import integer_range

_RECORDS = (DIGEST_COLUMN, OPTIONS_COLUMN, READING_COLUMN, SLOPES_COLUMN)
_EVERY_METHODS = (
    *("subject", "model", "log_likelihood", "n_choices", "aic", "bic", "converged", "at_chance"),
    *("on_bound", "no_effect", "no_gradient", "trades_off", *_RECORDS),
)


def require_free_names(designs: Sequence[Design], methods_columns: Collection[str]) -> None:
    """Raise if a parameter or a slope would share a column of the table with something else."""
    owners = {name: name for name in (*_EVERY_METHODS, *methods_columns)}
    for design in designs:
        for name in _value_names(design):
            key = column_key(name)
            if key in (*_EVERY_METHODS, *methods_columns) or owners.setdefault(key, name) != name:
                raise AifgymError(
                    f"{name} of {design.model.name} would share its column of the table of fits "
                    f"with the table's {owners[key]}. Give it another name."
                )


def fits_table(
    designs: Sequence[Design], data: Episodes, estimates: Sequence[Estimates]
) -> pd.DataFrame:
    """Return the table, with each subject's rows together and in the order of the designs."""
    names = list(dict.fromkeys(name for design in designs for name in _value_names(design)))
    taken, guessing = set(map(column_key, names)), _chance_log_likelihood(data)
    frames = [
        _model_rows(design, data, found, guessing, taken)
        for design, found in zip(designs, estimates, strict=True)
    ]
    table = pd.concat(frames).sort_index(kind="stable")
    first = ["subject", "model", *names]
    table = table[first + [name for name in table if name not in first]]
    taken |= {*map(column_key, table), *_EVERY_METHODS}
    for name, column in subject_columns(data).items():
        table[_untaken(name, f"data_{name}", taken)] = column
    table[DIGEST_COLUMN] = pd.Series(data_digests(data))
    for name, cells in _records(designs, data).items():
        if any(cells):
            table[name] = cells
    return table.reset_index(drop=True)


def subject_columns(data: Episodes) -> dict[str, pd.Series]:
    """Return the carried columns that have one value for each subject, with a row a run."""
    constant = {
        name: column
        for name, column in data.steps.columns.items()
        if name not in ("block", "context", "trial", "step")
        and not varies_within(data, pd.factorize(column)[0]).any()
    }
    if not constant:
        return {}
    frame = in_subjects_order(data, {"subject": data.run_of_step} | constant)
    return dict(frame.iloc[starts_of(data.run_lengths), 1:].reset_index(drop=True).items())


def interval_columns(name: str, parameters: Collection[str]) -> tuple[str, ...]:
    """Return the headers of a parameter's interval, which give way to other parameters' names."""
    taken = set(map(column_key, parameters))
    return tuple(
        _untaken(f"{name}_{end}", f"{name}_interval_{end}", taken) for end in ("low", "high")
    )


def _untaken(name: str, other: str, taken: Collection[str]) -> str:
    return name if column_key(name) not in taken else _untaken(other, f"{other}_x", taken)


def _value_names(design: Design) -> list[str]:
    return [*design.model.agent.declared_parameters(), *(slope.name for slope in design.slopes)]


def _model_rows(
    design: Design, data: Episodes, found: Estimates, guessing: np.ndarray, taken: Collection[str]
) -> pd.DataFrame:
    require_finite(design.model, data, found.log_likelihood)
    names, axes, choices = _value_names(design), design.axes, data.choice_counts
    sds = np.array([1.0] * (len(names) - len(design.slopes)) + [x.sd for x in design.slopes])
    bic = -2 * found.log_likelihood + len(axes) * np.log(choices)
    columns = {
        "subject": data.subjects,
        "model": design.model.name,
        **dict(zip(names, (found.values / sds).T, strict=True)),
        "log_likelihood": found.log_likelihood,
        "n_choices": choices,
        "aic": -2 * found.log_likelihood + 2 * len(axes),
        "bic": bic,
        "converged": found.converged,
        **{flag: [" ".join(compress(axes, row)) for row in x] for flag, x in found.flags.items()},
        "at_chance": bic >= -2 * guessing - 1e-9,
        **found.columns,
    }
    for name in axes if found.intervals else ():
        for header, end in zip(interval_columns(name, taken), found.intervals or (), strict=True):
            columns[header] = (end / sds)[:, names.index(name)]
    return pd.DataFrame(columns)


def _records(designs: Sequence[Design], data: Episodes) -> dict[str, list[str]]:
    """By column, the JSON of each row from which a replay does as the fit did."""
    reading = json.dumps(data.metadata["reading"]) if "reading" in data.metadata else ""
    slopes = ([x.record(name) for x in one.slopes] for name in data.subjects for one in designs)
    return {
        OPTIONS_COLUMN: [_options_text(x.model) for x in designs] * len(data.subjects),
        SLOPES_COLUMN: [json.dumps(records) if records else "" for records in slopes],
        READING_COLUMN: [reading] * len(designs) * len(data.subjects),
    }


def _options_text(model: Model) -> str:
    """With null for an option that is an object, such as a generative model."""

    def plain(value: object) -> object:
        return value.tolist() if isinstance(value, np.ndarray | np.generic) else None

    options = {name: value for name, value in model.options.items() if value is not None}
    return json.dumps(options, default=plain) if options else ""


def _chance_log_likelihood(data: Episodes) -> np.ndarray:
    """Of choosing uniformly among the available actions."""
    space, steps = data.task.action_space, data.steps
    integers = integer_range(space)
    sizes = space.high.astype(float) - space.low if integers is None else integers[1]
    per_step = np.log(sizes).sum() if steps.available is None else np.log(steps.available.sum(1))
    return -data.sum_by_run(np.where(steps.scored, per_step, 0.0))
