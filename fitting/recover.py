"""Parameter and model recovery: simulate from known values, and fit again."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from aifgym.agents import Model
from aifgym.episodes import Episodes
from aifgym.errors import AifgymError
from aifgym.fitting.data.sources import read_data
from aifgym.fitting.estimates import subject_values
from aifgym.fitting.fit import fit
from aifgym.fitting.methods.group_prior import at_logits
from aifgym.fitting.methods.preparation import find_models, prepare_models, with_choices
from aifgym.fitting.optimising.coordinates import Coordinates
from aifgym.fitting.results import HIGHER, LOWER, Fit
from aifgym.fitting.simulate import check_repeats, datasets, require_source
from aifgym.noise import Stream, checked_seed, generator


@dataclass(frozen=True, repr=False)
class Recovery:
    table: pd.DataFrame  # a row for each generating model, repeat, subject and fitted model
    models: Sequence[Model]
    generating: Sequence[Model]
    data: Episodes
    settings: dict[str, Any]
    winners: pd.DataFrame  # for each dataset, the generating and the best-fitting model

    def own_fits(self, model: Model) -> pd.DataFrame:
        """The fits of a model to the data that it generated."""
        return self.table[(self.table[["model", "generating_model"]] == model.name).all(axis=1)]

    def parameters(self) -> pd.DataFrame:
        """True against recovered values. A correlation is blank where either does not vary."""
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
        """The correlation between the errors of each pair of parameters."""
        rows = []
        for model in self.generating:
            own = self.own_fits(model)
            matrix = pd.DataFrame({n: own[n] - own[f"true_{n}"] for n in model.free}).corr()
            for i, j in zip(*np.triu_indices(len(matrix), 1), strict=True):
                rows.append((model.name, model.free[i], model.free[j], matrix.iloc[i, j]))
        columns = ["model", "parameter", "other", "error correlation (nearer 0 is better)"]
        return pd.DataFrame(rows, columns=columns)

    def confusion(self) -> pd.DataFrame:
        """P(best-fitting model | generating model). Rows sum to 1."""
        counts = self._counts()
        return counts.div(counts.sum(axis=1), axis=0)

    def inversion(self) -> pd.DataFrame:
        """P(generating model | best-fitting model). A column is blank if never best."""
        counts = self._counts()
        return counts / counts.sum()

    def _counts(self) -> pd.DataFrame:
        counts = pd.crosstab(self.winners["generating_model"], self.winners["best_model"])
        names = [[model.name for model in models] for models in (self.generating, self.models)]
        counts = counts.reindex(index=names[0], columns=names[1], fill_value=0)
        return counts.rename_axis(
            index="generating model (a higher diagonal is better)", columns="best model"
        )


def recover(
    data: Any,
    generate: Any = None,
    models: Any = None,
    repeats: int = 1,
    *,
    fits: Any = None,
    from_prior: bool = False,
    world: Any = None,
    seed: int = 0,
    **fit_options: Any,
) -> Recovery:
    """Simulate `repeats` datasets a subject from each generating model, and fit every model.

    Args:
        generate: the generating models; by default all of `models`. They are always fitted too.
        models: as for `fit`.
        fits: the true parameters, as for `simulate`. By default the data are fitted first.
        from_prior: draw the true parameters from their priors instead, anew for each repeat.
        world: as for `simulate`.
        fit_options: passed to `fit`, such as `method`, `executor` and `checkpoints`.
    """
    data, seed = with_choices(read_data(data))[0], checked_seed(seed)
    check_repeats(data, repeats)
    require_source(data, world)
    if from_prior and fits is not None:
        raise AifgymError("Take the true parameters from fits or from the prior, not both.")
    changes = {key: fit_options.pop(key, ()) for key in ("options", "free", "bounds", "tie", "fix")}
    models, generating = _models(data, generate, models, changes)
    if fits is None and not from_prior:
        fits = fit(models, data, **fit_options)
    tables, winners = [], []
    for index, model in enumerate(generating):
        source, true = _truth(model, data, fits, repeats, generator(Stream.PRIOR, seed, index))
        own_seed = int(generator(Stream.SIMULATION, seed, index).integers(2**62))
        simulated = next(datasets(model, source, true, world, [own_seed]))
        refit = fit(models, simulated, **fit_options)
        tables.append(_beside_truth(refit, model, source, true))
        best = refit.log_evidence().idxmax(axis=1)
        winners.append(pd.DataFrame({"generating_model": model.name, "best_model": best}))
    settings = refit.settings | {"method": refit.method, "criterion": refit.criterion}
    origin = "the priors" if from_prior else "fits to the data"
    settings |= {"repeats": repeats, "seed": seed, "true values": origin}
    table = pd.concat(tables, ignore_index=True)
    return Recovery(table, models, generating, data, settings, pd.concat(winners))


def _truth(
    model: Model, data: Episodes, fits: Any, repeats: int, random: np.random.Generator
) -> tuple[Episodes, np.ndarray]:
    """The subjects to simulate, and a row of parameters for each repeat of each."""
    if fits is None:
        return data, _draw_from_prior(model, data, repeats, random)
    fitted_model, source, values, _ = subject_values(fits, data, model)
    if fitted_model.options.keys() != model.options.keys():
        raise AifgymError(
            f"{model.name} was fitted with the options {fitted_model.options}. Give them too, "
            "with --set (options=)."
        )
    return source, np.tile(values, (repeats, 1))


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


def _models(
    data: Episodes, generate: Any, wanted: Any, changes: Mapping[str, Any]
) -> tuple[list[Model], list[Model]]:
    by_name = {model.name: model for model in find_models(wanted, data)}
    sources = list(by_name.values()) if generate is None else find_models(generate, data, by_name)
    by_name |= {model.name: model for model in sources}
    models = prepare_models(list(by_name.values()), data, **changes)
    prepared = {model.name: model for model in models}
    return models, [prepared[model.name] for model in sources]


def _draw_from_prior(
    model: Model, data: Episodes, repeats: int, random: np.random.Generator
) -> np.ndarray:
    coordinates = Coordinates.of([model], data.task, with_priors=True)
    spread = np.where(coordinates.used, coordinates.prior_precision, 1.0) ** -0.5
    size = (repeats * len(data.subjects), spread.shape[1])
    return at_logits(coordinates, random.normal(coordinates.prior_mean, spread, size))
