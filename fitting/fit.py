"""Fitting models to behaviour."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from typing import Any

import numpy as np
import pandas as pd

from aifgym.agents.engine.audit import audit
from aifgym.agents.priors import PriorLike
from aifgym.errors import number, refuse_unknown, whole_number
from aifgym.files import PathLike
from aifgym.fitting.data.columns import with_agent_columns
from aifgym.fitting.data.sources import DataSource, as_episodes
from aifgym.fitting.effects.design import designs_for
from aifgym.fitting.effects.formula import read_formulas
from aifgym.fitting.effects.slopes import values_by_step
from aifgym.fitting.estimates import start_values
from aifgym.fitting.fits_table import fits_table, require_free_names
from aifgym.fitting.methods import METHODS
from aifgym.fitting.methods.jobs import Runner
from aifgym.fitting.methods.method import Estimates, Job, Settings
from aifgym.fitting.methods.preparation import Models, prepare_models, with_choices
from aifgym.fitting.results import Fit
from aifgym.users_code import code_read_once


@code_read_once()
def fit(
    models: Models,
    data: DataSource,
    method: str | None = None,
    *,
    effects: str | Sequence[str] | None = None,
    reliability: str | None = None,
    fix: Mapping[str, float] | None = None,
    bounds: Mapping[str, tuple[float, float]] | None = None,
    priors: Mapping[str, PriorLike] | None = None,
    tie: Mapping[str, str] | None = None,
    free: Sequence[str] = (),
    options: Mapping[str, object] | None = None,
    starts: PathLike | np.ndarray | Sequence[PathLike | np.ndarray] = (),
    effort: int = 1,
    level: float = 0.9,
    chains: int = 4,
    warmup: int = 300,
    draws: int | None = None,
    seed: int = 0,
    executor: Executor | None = None,
    checkpoints: PathLike | None = None,
    chunk_size: int | None = None,
    progress: bool = False,
) -> Fit:
    """Fit each model to each subject, and return the estimates with the models' comparison.

    Args:
        models: one or a list of names, Agent classes or Models. None means the usual models of
            the task, or else the agent that was recorded.
        data: Episodes, or anything that `read_data` takes.
        method: "mle", "map", "hierarchical" or "mcmc". The default is "mle", or "hierarchical"
            if there are effects or a reliability.
        effects: a formula such as "alpha ~ group + age", or a list of them. "~ group" is for every
            free parameter.
        reliability: a column such as "session". Each subject then has its own parameters at each
            visit, and their correlation between visits is estimated.
        fix, bounds, priors, tie, free: as for `aifgym.model`. Each goes to the models that leave
            that parameter open. If none does, it goes to all that have the parameter.
        options: structural settings, such as a depth, for the models that have them.
        starts: files or arrays of further start values, with a column a free parameter.
        effort: multiplies the number of starts, and of effective draws where there are any.
        level: the coverage of intervals.
        chains, warmup: for "mcmc", the number of chains, and the draws that each discards.
        draws: for "mcmc", the draws that each chain makes. None goes on until they converge.
        seed: for the methods that sample.
        executor: runs the chunks, in place of this process.
        checkpoints: a folder that keeps finished chunks, from which an equal job resumes.
        chunk_size: for "mle" and "map", the subjects in a chunk.
        progress: whether to show a progress bar.
    """
    if method is None:
        method = "hierarchical" if effects or reliability else "mle"
    refuse_unknown("method", [method], METHODS)
    settings = Settings(
        level=number("level", level, 0.01, 0.999),
        effort=whole_number("effort", effort, most=100),
        seed=whole_number("seed", seed, least=0),
        chains=whole_number("chains", chains, 2, 64),
        warmup=whole_number("warmup", warmup, 10),
        draws=None if draws is None else whole_number("draws", draws, 20, 100_000),
        chunk_size=None if chunk_size is None else whole_number("chunk_size", chunk_size),
    )
    formulas, runner = read_formulas(effects), Runner(executor, checkpoints, progress)
    episodes, skipped = with_choices(as_episodes(data))
    changes = {"free": free, "bounds": bounds, "priors": priors, "tie": tie, "fix": fix}
    prepared = prepare_models(models, episodes, options, **changes)
    episodes = with_agent_columns(episodes, prepared)
    designs = designs_for(prepared, episodes, formulas, reliability)
    require_free_names(designs, METHODS[method].columns)
    sources: Any = starts if isinstance(starts, list | tuple) else [starts]
    job = Job(designs, episodes, start_values(sources, prepared, episodes), settings, runner)
    estimates = METHODS[method].estimate(job)
    for design, found in zip(designs, estimates, strict=True):
        if (runtime := design.model.runtime(episodes.task)).code is not None:
            values = values_by_step(design.model, episodes, design.slopes, found.values)
            audit(runtime, episodes, values)

    by_model = {model.name: found for model, found in zip(prepared, estimates, strict=True)}
    used = {name: getattr(settings, name) for name in METHODS[method].settings}
    used |= {"effects": "; ".join(x.text for x in formulas) or None, "reliability": reliability}
    return Fit(
        table=fits_table(designs, episodes, estimates),
        models=prepared,
        data=episodes,
        method=method,
        settings={name: value for name, value in used.items() if value is not None},
        skipped=skipped,
        posteriors={name: x.posterior for name, x in by_model.items() if x.posterior is not None},
        by_choice={name: x.by_choice for name, x in by_model.items() if x.by_choice is not None},
        axes={design.model.name: design.axes for design in designs},
        **_joined_tables(by_model),
    )


def _joined_tables(by_model: Mapping[str, Estimates]) -> dict[str, pd.DataFrame]:
    """Each kind of table, with every model's rows."""
    kinds: dict[str, dict[str, pd.DataFrame]] = {}
    for model, estimates in by_model.items():
        for kind, table in estimates.tables.items():
            if len(table):
                kinds.setdefault(kind, {})[model] = table
    return {
        kind: pd.concat(tables, names=["model"]).reset_index(0).reset_index(drop=True)
        for kind, tables in kinds.items()
    }
