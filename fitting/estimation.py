"""Fitting models to behaviour."""

import logging
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np

from aifgym.agents import Model
from aifgym.agents.bandit.counterfactual import MODELS as STUDY_MODELS
from aifgym.agents.catalogue import MODELS, find_model
from aifgym.agents.checker import check_unless_built_in
from aifgym.agents.compiling.threads import cores
from aifgym.episodes import Episodes
from aifgym.errors import AifgymError, import_extra, listing, number, unknown_name, whole_number
from aifgym.files import PathLike
from aifgym.fitting.family import Family
from aifgym.fitting.individual import fit_individually
from aifgym.fitting.jobs import Arrays, Runner
from aifgym.fitting.reading.parameters import start_values
from aifgym.fitting.reading.sources import read_data
from aifgym.fitting.results import Fit, fits_table, group_table
from aifgym.fitting.walking import walk

METHODS = ("mle", "map", "hierarchical", "mcmc")
MAX_FREE_PARAMETERS = 30
logger = logging.getLogger("aifgym")


def fit(
    models: Any,
    data: Any,
    method: str = "mle",
    *,
    fix: Mapping[str, float] | None = None,
    bounds: Mapping[str, tuple[float, float]] | None = None,
    tie: Mapping[str, str] | None = None,
    free: Sequence[str] = (),
    starts: Any = (),
    effort: int = 1,
    level: float = 0.9,
    chains: int = 4,
    warmup: int = 300,
    draws: int = 500,
    seed: int = 0,
    executor: Executor | None = None,
    checkpoints: PathLike | None = None,
    chunk_size: int | None = None,
    progress: bool = False,
) -> Fit:
    """Fit each model to each subject.

    Args:
        models: one or a list of names, Agent classes or Models. None means the eight
            counterfactual models on bandit data, and otherwise the agent that was recorded.
        data: Episodes, or anything that `read_data` takes.
        method: "mle", "map", "hierarchical" or "mcmc".
        fix, bounds, tie, free: as for `aifgym.model`. Each goes to the models that leave that
            parameter open, or else to all that have it.
        starts: files or arrays of further start values, with a column a free parameter.
        effort: multiplies the number of starts.
        level: the coverage of intervals.
        chains, warmup, draws: for "mcmc".
        executor: runs the chunks, in place of this process.
        checkpoints: a folder that keeps finished chunks, from which an equal job resumes.
        chunk_size: subjects a chunk.
    """
    if method not in METHODS:
        raise unknown_name("method", method, METHODS)
    data, skipped = with_choices(read_data(data))
    models = prepare_models(models, data, free=free, bounds=bounds, tie=tie, fix=fix)
    runner, pooled = Runner(executor, checkpoints, progress), method in ("hierarchical", "mcmc")
    level = number("level", level, 0.01, 0.999)
    settings: dict[str, Any] = {} if method == "mle" else {"level": level}
    starts = list(starts) if isinstance(starts, list | tuple) else [starts]
    posteriors: dict[str, Any] = {}
    if pooled:
        settings["seed"] = whole_number("seed", seed, least=0)
        _check_poolable(models, data, starts)
    if method == "hierarchical":
        results = _hierarchical(models, data, runner, **settings)
    elif method == "mcmc":
        settings |= {
            "chains": whole_number("chains", chains, 2, 64),
            "warmup": whole_number("warmup", warmup, 10),
            "draws": whole_number("draws", draws, 20, 100_000),
        }
        results, posteriors = _mcmc(models, data, runner, **settings)
    else:
        settings["effort"] = whole_number("effort", effort, most=100)
        size = chunk_size if chunk_size is None else whole_number("chunk_size", chunk_size)
        given = start_values(starts, models, data)
        results = fit_individually(
            models, data, method == "map", runner, given, effort, level, size
        )
    for model in models if pooled else ():
        log_probs = walk(model.runtime(data.task), data, results[model.name]["values"])["log_probs"]
        results[model.name]["log_likelihood"] = data.sum_by_run(log_probs)
    group = group_table(models, data, results) if pooled else None
    return Fit(
        fits_table(models, data, results),
        models,
        data,
        method,
        settings,
        skipped,
        group,
        posteriors,
    )


def find_models(
    wanted: Any, data: Episodes, known: Mapping[str, Model] | None = None
) -> list[Model]:
    """From None, one model, a list, or names with commas between. `known` names come first."""
    if wanted is None:
        wanted = _default_models(data)
    if isinstance(wanted, str):
        wanted = [name.strip() for name in wanted.split(",")]
    wanted = wanted if isinstance(wanted, list | tuple) else [wanted]
    models = [
        find_model((known or {}).get(one, one) if isinstance(one, str) else one) for one in wanted
    ]
    names = [model.name for model in models]
    if not names or len(set(names)) < len(names):
        raise AifgymError(
            f"Give at least one model, each under its own name, not {listing(names)}. "
            "aifgym.model(base, name=...) sets a name."
        )
    return models


def prepare_models(wanted: Any, data: Episodes, **changes: Any) -> list[Model]:
    """Resolve and check the models, before any work is done."""
    models = find_models(wanted, data)
    for kind, by_parameter in changes.items():
        models = _changed(models, kind, by_parameter)
    for model in models:
        whole_number(
            f"The number of free parameters of {model.name}",
            len(model.free),
            0,
            MAX_FREE_PARAMETERS,
        )
        inside = {
            name: model.parameters(data.task)[name].prior_or_default[0] for name in model.free
        }
        model.runtime(data.task).require_likelihood(model.values(data.task, inside))
        check_unless_built_in(model, data)
    return models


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


def _default_models(data: Episodes) -> Any:
    if data.task.shows_arms:
        return list(STUDY_MODELS)
    if (recorded := data.metadata.get("agent")) not in MODELS:
        raise AifgymError(
            "Name the models to fit, as in --models gaussian. `aifgym list` shows them."
        )
    return replace(MODELS[recorded], options=data.metadata.get("options", {}))


def with_choices(data: Episodes) -> tuple[Episodes, tuple[str, ...]]:
    chose = data.sum_by_run(data.steps.scored) > 0
    skipped = tuple(name for name, kept in zip(data.subjects, chose, strict=True) if not kept)
    if not chose.any():
        raise AifgymError("No subject has a scored choice: every trial is missed or forced.")
    if skipped:
        logger.warning(f"Not fitted, for want of a scored choice: subjects {listing(skipped, 50)}.")
    return data.select(np.flatnonzero(chose)) if skipped else data, skipped


def _check_poolable(models: Sequence[Model], data: Episodes, starts: list[Any]) -> None:
    if len(data.subjects) < 2:
        raise AifgymError(
            "A hierarchical fit needs at least two subjects. For one, use method map."
        )
    if starts:
        raise AifgymError("Start values apply only to the methods mle and map.")
    for model in (model for model in models if not model.free):
        raise AifgymError(f"{model.name} has no free parameter to pool. Leave it out, or use mle.")


def _hierarchical(
    models: Sequence[Model], data: Episodes, runner: Runner, level: float, seed: int
) -> dict[str, Arrays]:
    from aifgym.fitting.hierarchical import HierarchicalChunk

    chunks = [HierarchicalChunk(Family([model], data, True), level, seed) for model in models]
    return {m.name: found for m, found in zip(models, runner.run(chunks, "Pooling"), strict=True)}


def _mcmc(
    models: Sequence[Model],
    data: Episodes,
    runner: Runner,
    level: float,
    seed: int,
    chains: int,
    warmup: int,
    draws: int,
) -> tuple[dict[str, Arrays], dict[str, Any]]:
    from aifgym.fitting.mcmc import Chain
    from aifgym.fitting.posterior import import_arviz, summarise_chains

    import_extra("numpyro", "bayes")
    import_arviz()
    families = [Family([model], data, True) for model in models]
    chunks = [Chain(family, warmup, draws, seed, n) for family in families for n in range(chains)]
    with ThreadPoolExecutor(cores()) as threads:
        sampled = replace(runner, executor=runner.executor or threads).run(
            chunks, "Sampling", "chain"
        )
    results, posteriors = {}, {}
    for index, (model, family) in enumerate(zip(models, families, strict=True)):
        own = sampled[index * chains : (index + 1) * chains]
        results[model.name], posteriors[model.name] = summarise_chains(family, own, level)
    return results, posteriors
