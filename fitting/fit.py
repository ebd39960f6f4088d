"""Fitting models to behaviour."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from typing import Any

import numpy as np

from aifgym.agents import Model
from aifgym.episodes import Episodes
from aifgym.errors import (
    AifgymError,
    number,
    refuse_unknown,
    whole_number,
)
from aifgym.files import PathLike
from aifgym.fitting.data.columns import with_agent_columns
from aifgym.fitting.data.sources import as_episodes
from aifgym.fitting.estimates import start_values
from aifgym.fitting.methods.individual import fit_individually, has_no_effect
from aifgym.fitting.methods.jobs import Arrays, Runner
from aifgym.fitting.methods.preparation import prepare_models, with_choices
from aifgym.fitting.methods.result_tables import fits_table, group_table
from aifgym.fitting.optimising.family import Family, grid
from aifgym.fitting.results import Fit

METHODS = ("mle", "map", "hierarchical", "mcmc")


def fit(
    models: Any,
    data: Any,
    method: str = "mle",
    *,
    fix: Mapping[str, float] | None = None,
    bounds: Mapping[str, tuple[float, float]] | None = None,
    tie: Mapping[str, str] | None = None,
    free: Sequence[str] = (),
    options: Mapping[str, Any] | None = None,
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
        options: structural settings, such as a depth, for the models that have them.
        starts: files or arrays of further start values, with a column a free parameter.
        effort: multiplies the number of starts.
        level: the coverage of intervals.
        chains, warmup, draws: for "mcmc".
        executor: runs the chunks, in place of this process.
        checkpoints: a folder that keeps finished chunks, from which an equal job resumes.
        chunk_size: subjects a chunk.
    """
    refuse_unknown("method", [method], METHODS)
    data, skipped = with_choices(as_episodes(data))
    models = prepare_models(models, data, options, free=free, bounds=bounds, tie=tie, fix=fix)
    data = with_agent_columns(data, models)
    runner, level = Runner(executor, checkpoints, progress), number("level", level, 0.01, 0.999)
    starts = list(starts) if isinstance(starts, list | tuple) else [starts]
    if method in ("hierarchical", "mcmc"):
        _check_poolable(models, data, starts)
        settings = {"level": level, "seed": whole_number("seed", seed, least=0)}
        settings |= _sampling(chains, warmup, draws) if method == "mcmc" else {}
        return replace(_pooled(models, data, method, runner, settings), skipped=skipped)
    settings = {"level": level} if method == "map" else {}
    settings["effort"] = whole_number("effort", effort, most=100)
    size = chunk_size if chunk_size is None else whole_number("chunk_size", chunk_size)
    given = start_values(starts, models, data)
    results = fit_individually(models, data, method == "map", runner, given, effort, level, size)
    return Fit(fits_table(models, data, results), models, data, method, settings, skipped)


def _pooled(
    models: Sequence[Model], data: Episodes, method: str, runner: Runner, settings: dict[str, Any]
) -> Fit:
    # These import SciPy's optimisers, which the other methods need not wait for.
    from aifgym.fitting.methods.hierarchical import fit_hierarchically
    from aifgym.fitting.methods.mcmc import sample_posteriors

    if method == "mcmc":
        results, posteriors = sample_posteriors(models, data, runner, **settings)
    else:
        results, posteriors = fit_hierarchically(models, data, runner, **settings), {}
    for model in models:
        results[model.name] |= _at_estimates(model, data, results[model.name]["values"])
    table, group = fits_table(models, data, results), group_table(models, data, results)
    return Fit(table, models, data, method, settings, group=group, posteriors=posteriors)


def _at_estimates(model: Model, data: Episodes, values: np.ndarray) -> Arrays:
    objective = Family([model], data, with_priors=False).objective()
    points = objective.coordinates.points(values[:, None])
    found = objective.log_likelihood(*grid(len(values), 1), points[:, 0])
    no_effect = has_no_effect(objective, points, found[:, None])
    return {"log_likelihood": found, "no_effect": no_effect[:, 0]}


def _sampling(chains: int, warmup: int, draws: int) -> dict[str, int]:
    return {
        "chains": whole_number("chains", chains, 2, 64),
        "warmup": whole_number("warmup", warmup, 10),
        "draws": whole_number("draws", draws, 20, 100_000),
    }


def _check_poolable(models: Sequence[Model], data: Episodes, starts: list[Any]) -> None:
    if len(data.subjects) < 2:
        raise AifgymError(
            "A hierarchical fit needs at least two subjects. For one, use method map."
        )
    if starts:
        raise AifgymError("Start values apply only to the methods mle and map.")
    if rigid := [model.name for model in models if not model.free]:
        raise AifgymError(f"{rigid[0]} has no free parameter to pool. Leave it out, or use mle.")
