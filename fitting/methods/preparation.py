"""Resolving and checking the models and the data of a fit, before any work is done."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from aifgym.agents import Model
from aifgym.agents.catalogue import MODELS, ModelLike, find_model
from aifgym.agents.check import check_on_data
from aifgym.episodes import Episodes
from aifgym.errors import (
    AifgymError,
    listing,
    option,
    refuse_unknown,
    unknown_name,
    whole_number,
)
from aifgym.fitting.data.columns import with_agent_columns
from aifgym.fitting.paradigms import paradigm_of

Models: TypeAlias = ModelLike | Sequence[ModelLike] | None
"""One model, a list, names with commas between, or None for the usual ones of the data."""

MAX_FREE_PARAMETERS = 30
logger = logging.getLogger("aifgym")


def find_models(
    wanted: Models, data: Episodes, known: Mapping[str, Model] | None = None
) -> list[Model]:
    """Return the models that are wanted. Names are first looked up among the `known`."""
    if wanted is None:
        wanted = _default_models(data)
    if isinstance(wanted, str):
        wanted = [name.strip() for name in wanted.split(",")]
    listed, known = wanted if isinstance(wanted, Sequence) else [wanted], known or {}
    models = [find_model(known.get(one, one) if isinstance(one, str) else one) for one in listed]
    names = [model.name for model in models]
    if not names or len(set(names)) < len(names):
        raise AifgymError(
            f"Give at least one model, each under its own name, not {listing(names)}. "
            "aifgym.model(base, name=...) sets a name."
        )
    return models


def prepare_models(
    wanted: Models, data: Episodes, options: Mapping[str, object] | None = None, **changes: object
) -> list[Model]:
    """Return the models, changed and checked on the data.

    `changes` are `free`, `bounds`, `priors`, `tie` and `fix`, which apply in the order given.
    """
    models = _with_options(find_models(wanted, data), options or {})
    for kind, by_parameter in changes.items():
        models = _changed(models, kind, by_parameter)
    data = with_agent_columns(data, models)
    for model in models:
        _check(model, data)
    return models


def _check(model: Model, data: Episodes) -> None:
    what = f"The number of free parameters of {model.name}"
    whole_number(what, len(model.free), 0, MAX_FREE_PARAMETERS)
    parameters = model.parameters(data.task)
    inside = {name: parameters[name].prior_or_default[0] for name in model.free}
    model.runtime(data.task).require_likelihood(model.values(data.task, inside))
    check_on_data(model, data)


def _with_options(models: Sequence[Model], options: Mapping[str, Any]) -> list[Model]:
    for model in models:
        model.refuse_parameters_among(options)
    known = dict.fromkeys(name for model in models for name in model.option_names)
    refuse_unknown("option of these models", options, known)
    return [
        model.changed(**{name: x for name, x in options.items() if name in model.option_names})
        for model in models
    ]


def _changed(models: Sequence[Model], kind: str, changes: Any) -> list[Model]:
    models = list(models)
    by_name = dict.fromkeys(np.ravel(changes).tolist()) if kind == "free" else changes or {}
    for name, value in by_name.items():
        having = [i for i, model in enumerate(models) if name in model.agent.declared_parameters()]
        if not having:
            known = dict.fromkeys(n for model in models for n in model.agent.declared_parameters())
            raise unknown_name("parameter", name, known)
        change: dict[str, Any] = {kind: {name: value}}
        for index in [i for i in having if name not in models[i].fixed | models[i].tied] or having:
            models[index] = models[index].changed(**change)
    return models


def _default_models(data: Episodes) -> Models:
    """The paradigm's usual ones, or else the agent that was recorded."""
    if usual := paradigm_of(data).usual_models():
        return usual
    if (recorded := data.metadata.get("agent")) not in MODELS:
        raise AifgymError(
            f"Name the models to fit, as in {option('models', 'gaussian')}. "
            "`aifgym list` shows them."
        )
    return replace(MODELS[recorded], options=data.metadata.get("options", {}))


def with_choices(data: Episodes) -> tuple[Episodes, tuple[str, ...]]:
    """Return the data of the subjects that have a scored choice, and the others' names."""
    chose = data.choice_counts > 0
    skipped = tuple(name for name, kept in zip(data.subjects, chose, strict=True) if not kept)
    if not chose.any():
        raise AifgymError("No subject has a scored choice: every trial is missed or forced.")
    if skipped:
        logger.warning(f"Not fitted, for want of a scored choice: subjects {listing(skipped, 50)}.")
    return data.select(np.flatnonzero(chose)) if skipped else data, skipped
