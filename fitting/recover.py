"""Parameter and model recovery: simulate from known values, and fit again."""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from aifgym.agents import Model
from aifgym.agents.engine.failures import DivergenceError
from aifgym.episodes import Episodes
from aifgym.errors import AifgymError, option
from aifgym.fitting.data.columns import with_agent_columns
from aifgym.fitting.data.sources import DataSource
from aifgym.fitting.estimates import Fits, Fitted
from aifgym.fitting.fit import fit
from aifgym.fitting.methods.preparation import Models, find_models, prepare_models, with_choices
from aifgym.fitting.replay import checked_values, read_as_fitted
from aifgym.fitting.results import HIGHER, LOWER, Fit
from aifgym.fitting.simulation.simulator import (
    Simulator,
    WorldLike,
    check_repeats,
    covariate_columns,
)
from aifgym.noise import Stream, checked_seed, generator
from aifgym.users_code import code_read_once

_MODEL_CHANGES = ("options", "free", "bounds", "tie", "fix", "priors")
_FEW_DRAWS = 20  # so many may diverge however few the subjects, and else as many as are kept
logger = logging.getLogger("aifgym")


@dataclass(frozen=True, repr=False)
class Recovery:
    """The fits to simulated data, beside the values that generated them.

    Attributes:
        table: a row for each generating model, repeat, subject and fitted model.
        winners: for each simulated dataset, the generating and the best-fitting model.
    """

    table: pd.DataFrame
    models: Sequence[Model]
    generating: Sequence[Model]
    data: Episodes
    settings: dict[str, Any]
    winners: pd.DataFrame

    def own_fits(self, model: Model) -> pd.DataFrame:
        """Return the fits of a model to the data that it generated."""
        return self.table[(self.table[["model", "generating_model"]] == model.name).all(axis=1)]

    def parameters(self) -> pd.DataFrame:
        """Return how well each is recovered. A correlation is blank if either side is constant."""
        rows = []
        for model in self.generating:
            own = self.own_fits(model)
            for name in model.free:
                true, errors = own[f"true_{name}"], own[name] - own[f"true_{name}"]
                varies = true.nunique() > 1 and own[name].nunique() > 1
                rows.append(
                    {
                        "model": model.name,
                        "parameter": name,
                        "correlation" + HIGHER: true.corr(own[name]) if varies else np.nan,
                        "bias (nearer 0 is better)": errors.mean(),
                        "rmse" + LOWER: np.sqrt((errors**2).mean()),
                    }
                )
        return pd.DataFrame(rows)

    def trade_offs(self) -> pd.DataFrame:
        """Return the correlation between the errors of each pair of parameters."""
        rows = []
        for model in self.generating:
            own = self.own_fits(model)
            matrix = pd.DataFrame({n: own[n] - own[f"true_{n}"] for n in model.free}).corr()
            for i, j in zip(*np.triu_indices(len(matrix), 1), strict=True):
                rows.append((model.name, model.free[i], model.free[j], matrix.iloc[i, j]))
        columns = ["model", "parameter", "other", "error correlation (nearer 0 is better)"]
        return pd.DataFrame(rows, columns=columns)

    def confusion(self) -> pd.DataFrame:
        """Return P(best-fitting model | generating model). Rows sum to 1."""
        counts = self._counts()
        return counts.div(counts.sum(axis=1), axis=0)

    def inversion(self) -> pd.DataFrame:
        """Return P(generating model | best-fitting model). A column is blank if never best."""
        counts = self._counts()
        return counts / counts.sum()

    def _counts(self) -> pd.DataFrame:
        counts = pd.crosstab(self.winners["generating_model"], self.winners["best_model"])
        names = [[model.name for model in models] for models in (self.generating, self.models)]
        counts = counts.reindex(index=names[0], columns=names[1], fill_value=0)
        return counts.rename_axis(
            index="generating model (a higher diagonal is better)", columns="best model"
        )


@code_read_once()
def recover(
    data: DataSource,
    generate: Models = None,
    models: Models = None,
    repeats: int = 1,
    *,
    fits: Fits | None = None,
    from_prior: bool = False,
    world: WorldLike | None = None,
    seed: int = 0,
    **fit_options: object,
) -> Recovery:
    """Simulate `repeats` datasets a subject from each generating model, and fit every model.

    Args:
        data: the behaviour whose design is simulated.
        generate: the generating models; by default all of `models`. They are always fitted too.
        models: as for `fit`.
        fits: the true parameters, as for `simulate`. By default the data are fitted first.
        from_prior: draw the true parameters from their priors instead, anew for each repeat.
            A draw with which the agent diverges is replaced, and a warning gives its values.
        world: as for `simulate`.
        fit_options: passed to `fit`, such as `method`, `executor` and `checkpoints`.
    """
    if from_prior and fits is not None:
        raise AifgymError("Take the true parameters from fits or from the prior, not both.")
    read = read_as_fitted(data, fits, world)
    real, seed = with_choices(read)[0], checked_seed(seed)
    check_repeats(real, repeats)
    options: dict[str, Any] = dict(fit_options)
    changes = {key: options.pop(key, ()) for key in _MODEL_CHANGES}
    real, fitted_models, generating = _prepared(real, generate, models, changes)
    terms = re.findall(r"\w+", str(options.get("effects") or ""))
    simulator = Simulator(real, fitted_models, world, keep=terms)  # fails before any long fit
    if fits is None and not from_prior:
        fits = fit(fitted_models, real, **options)

    tables, winners = [], []
    replaced: dict[str, int] = {}
    for index, model in enumerate(generating):
        own_seed = int(generator(Stream.SIMULATION, seed, index).integers(2**62))
        if fits is None:
            source, random = real, generator(Stream.PRIOR, seed, index)
            true = model.draw_from_prior(real.task, repeats * len(real.subjects), random)
            simulated, true, diverged = _simulated_from_prior(
                simulator, model, real, true, own_seed, random
            )
            replaced |= {model.name: diverged} if diverged else {}
        else:
            fitted = _fitted_as(model, fits, real)
            source, true = fitted.data, np.tile(fitted.values, (repeats, 1))
            simulator = Simulator(source, fitted_models, world, terms + covariate_columns(fitted))
            simulated = simulator.run(model, true, own_seed, fitted.step_values)
        refit = fit(fitted_models, simulated, **options)
        tables.append(_beside_truth(refit, model, source, true))
        best = refit.best_by_subject()
        winners.append(pd.DataFrame({"generating_model": model.name, "best_model": best}))

    settings = refit.settings | {"method": refit.method, "criterion": refit.criterion}
    origin = "the priors" if from_prior else "fits to the data"
    settings |= {"repeats": repeats, "seed": seed, "true values": origin}
    settings |= {f"draws of {name} that diverged": count for name, count in replaced.items()}
    table = pd.concat(tables, ignore_index=True)
    return Recovery(table, fitted_models, generating, real, settings, pd.concat(winners))


def _prepared(
    data: Episodes, generate: Models, wanted: Models, changes: Mapping[str, Any]
) -> tuple[Episodes, list[Model], list[Model]]:
    """The data with the models' columns, the models to fit, and those of them that generate."""
    by_name = {model.name: model for model in find_models(wanted, data)}
    sources = list(by_name.values()) if generate is None else find_models(generate, data, by_name)
    by_name |= {model.name: model for model in sources}
    data = with_agent_columns(data, by_name.values())
    models = prepare_models(list(by_name.values()), data, **changes)
    prepared = {model.name: model for model in models}
    return data, models, [prepared[model.name] for model in sources]


def _simulated_from_prior(
    simulator: Simulator,
    model: Model,
    data: Episodes,
    drawn: np.ndarray,
    seed: int,
    random: np.random.Generator,
) -> tuple[Episodes, np.ndarray, int]:
    """The simulation, its values once no draw diverges, and how many draws were replaced."""
    true, rejected = drawn.copy(), drawn[:0]
    while True:
        try:
            simulated = simulator.run(model, true, seed)
            break
        except DivergenceError as error:
            known = set(map(tuple, error.values))
            failing = np.array([tuple(row) in known for row in true])
            rejected = np.concatenate([rejected, true[failing]])
            if len(rejected) > max(len(true), _FEW_DRAWS) or not failing.any():
                raise AifgymError(
                    f"Too many draws from the priors of {model.name} diverge. Narrow them, with "
                    f"{option('bounds')} or {option('priors')}. One of them: {error}"
                ) from error
            true[failing] = model.draw_from_prior(data.task, int(failing.sum()), random)
    if len(rejected):
        columns = dict(zip(model.agent.declared_parameters(), rejected.T, strict=True))
        ranges = (f"{n} {columns[n].min():.4g} to {columns[n].max():.4g}" for n in model.free)
        logger.warning(
            f"{model.name} diverged with {len(rejected)} of {len(rejected) + len(true)} draws from "
            f"its priors, and those were drawn again. They had {', '.join(ranges)}."
        )
    return simulated, true, len(rejected)


def _fitted_as(model: Model, fits: Fits, data: Episodes) -> Fitted:
    fitted = checked_values(fits, data, model)
    if missing := {k: x for k, x in fitted.model.options.items() if k not in model.options}:
        raise AifgymError(
            f"{model.name} was fitted with options of its own. Give them here too, with "
            f"{option('options', missing)}."
        )
    return fitted


def _beside_truth(refit: Fit, model: Model, source: Episodes, true: np.ndarray) -> pd.DataFrame:
    dataset = np.arange(len(refit.table)) // len(refit.models)
    repeat, run = np.divmod(dataset, len(source.subjects))
    names = (f"true_{name}" for name in model.agent.declared_parameters())
    return refit.table.assign(
        subject=np.array(source.subjects, object)[run],
        repeat=repeat + 1,
        generating_model=model.name,
        **dict(zip(names, true[dataset].T, strict=True)),
    )
