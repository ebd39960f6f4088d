"""The tables of a fit, from the arrays that a method found."""

import json
from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from aifgym.agents import Model
from aifgym.episodes import Episodes
from aifgym.errors import AifgymError
from aifgym.fitting.estimates import OPTIONS_COLUMN, READING_COLUMN
from aifgym.fitting.methods.group_prior import at_logits
from aifgym.fitting.methods.jobs import Arrays
from aifgym.fitting.optimising.coordinates import Coordinates
from aifgym.spaces import integer_range

_FLAGS = ("on_bound", "no_effect")
_BY_SUBJECT = (
    "log_evidence",
    "positive_definite",
    "effective_samples",
    "r_hat",
    "divergences",
    "elpd_loo",
    "high_pareto_k",
)


def fits_table(
    models: Sequence[Model], data: Episodes, results: Mapping[str, Arrays]
) -> pd.DataFrame:
    choices = data.choice_counts
    guessing = _chance_log_likelihood(data)
    frames = [_model_rows(model, data, results[model.name], choices, guessing) for model in models]
    table = pd.concat(frames).sort_index(kind="stable").reset_index(drop=True)
    parameters = (name for model in models for name in model.agent.declared_parameters())
    recorded = {model.name: _options_text(model) for model in models}
    if any(recorded.values()):
        table[OPTIONS_COLUMN] = table["model"].map(recorded)
    if "reading" in data.metadata:
        table[READING_COLUMN] = json.dumps(data.metadata["reading"])
    first = ["subject", "model", *dict.fromkeys(parameters)]
    return table[first + [name for name in table if name not in first]]


def _model_rows(
    model: Model, data: Episodes, found: Arrays, choices: np.ndarray, guessing: np.ndarray
) -> pd.DataFrame:
    log_likelihood, free = found["log_likelihood"], len(model.free)
    _require_finite(model, data, log_likelihood)
    bic = -2 * log_likelihood + free * np.log(choices)
    columns = {
        "subject": data.subjects,
        "model": model.name,
        **dict(zip(model.agent.declared_parameters(), found["values"].T, strict=True)),
        "log_likelihood": log_likelihood,
        "n_choices": choices,
        "aic": -2 * log_likelihood + 2 * free,
        "bic": bic,
        "converged": found["converged"],
        **{flag: _flagged(model, found[flag]) for flag in _FLAGS if flag in found},
        "at_chance": bic >= -2 * guessing - 1e-9,
        **{name: found[name] for name in _BY_SUBJECT if name in found},
    }
    if "effective_samples" in found:
        # Each subject bears an equal share of the penalty for the group's means and spreads.
        penalty = 2 * free * np.log(choices.sum()) / len(choices)
        columns["ibic"] = -2 * found["log_evidence"] + penalty
    return pd.DataFrame(columns | (_intervals(model, found) if "low" in found else {}))


def _options_text(model: Model) -> str:
    """As JSON, with null for an option that is an object, such as a generative model."""

    def plain(value: Any) -> Any:
        return value.tolist() if isinstance(value, np.ndarray | np.generic) else None

    options = {name: value for name, value in model.options.items() if value is not None}
    return json.dumps(options, default=plain) if options else ""


def _require_finite(model: Model, data: Episodes, log_likelihood: np.ndarray) -> None:
    if not (finite := np.isfinite(log_likelihood)).all():
        raise AifgymError(
            f"Under {model.name}, no parameters tried give subject "
            f"{data.subjects[finite.argmin()]} a finite likelihood: the agent diverges, or calls "
            "something in the data impossible. aifgym.replay shows the step."
        )


def _flagged(model: Model, flags: np.ndarray) -> list[str]:
    free = model.free
    return [" ".join(compress(free, row)) for row in flags]


def _intervals(model: Model, found: Arrays) -> Arrays:
    names = list(model.agent.declared_parameters())
    return {
        f"{name}_{end}": found[end][:, names.index(name)]
        for name in model.free
        for end in ("low", "high")
    }


def group_table(
    models: Sequence[Model], data: Episodes, results: Mapping[str, Arrays]
) -> pd.DataFrame:
    frames = [_group_rows(model, data, results[model.name]) for model in models]
    return pd.concat(frames, ignore_index=True)


def _group_rows(model: Model, data: Episodes, found: Arrays) -> pd.DataFrame:
    names = list(model.agent.declared_parameters())
    mean, spread = found["group_mean"], found["group_spread"]
    coordinates = Coordinates.of([model], data.task, with_priors=True)
    free = [names.index(name) for name in model.free]
    columns = {
        "model": model.name,
        "parameter": model.free,
        "median": at_logits(coordinates, mean)[free],
        "one_spread_below": at_logits(coordinates, mean - spread)[free],
        "one_spread_above": at_logits(coordinates, mean + spread)[free],
        "mean_logit": mean,
        "spread_logit": spread,
    }
    if "group_r_hat" in found:
        columns["r_hat"] = found["group_r_hat"]
    return pd.DataFrame(columns)


def _chance_log_likelihood(data: Episodes) -> np.ndarray:
    """Of choosing uniformly among the available actions."""
    space, steps = data.task.action_space, data.steps
    integers = integer_range(space)
    sizes = space.high.astype(float) - space.low if integers is None else integers[1]
    per_step = np.log(sizes).sum() if steps.available is None else np.log(steps.available.sum(1))
    return -data.sum_by_run(np.where(steps.scored, per_step, 0.0))
