"""The result of a fit, and its tables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from aifgym.agents import Model
from aifgym.episodes import Episodes
from aifgym.errors import AifgymError, listing
from aifgym.fitting.coordinates import Coordinates
from aifgym.fitting.group_prior import at_logits
from aifgym.fitting.jobs import Arrays
from aifgym.fitting.selection import select_models
from aifgym.spaces import integer_range

HIGHER, LOWER = " (higher is better)", " (lower is better)"
_BY_SUBJECT = (
    "log_evidence",
    "positive_definite",
    "effective_samples",
    "r_hat",
    "divergences",
    "elpd_loo",
    "high_pareto_k",
)
# For each method: the column that compares models, and what turns it into a log-evidence.
_CRITERIA = {
    "mle": ("bic", -0.5),
    "map": ("log_evidence", 1),
    "hierarchical": ("ibic", -0.5),
    "mcmc": ("elpd_loo", 1),
}


@dataclass(frozen=True, repr=False)
class Fit:
    table: pd.DataFrame  # a row for each subject and model
    models: Sequence[Model]
    data: Episodes  # the subjects that were fitted
    method: str
    settings: dict[str, Any]
    skipped: tuple[str, ...] = ()  # subjects with no scored choice
    group: pd.DataFrame | None = None  # a row for each model and free parameter, when pooled
    posteriors: dict[str, Any] = field(default_factory=dict)  # by model, in ArviZ's format

    @property
    def criterion(self) -> str:
        """The column by which this method compares models, with its direction."""
        name, sign = _CRITERIA[self.method]
        return name + (HIGHER if sign > 0 else LOWER)

    def by_subject(self, column: str | None = None) -> pd.DataFrame:
        """Subjects by models, of the criterion or of another column."""
        values = self.table[column or _CRITERIA[self.method][0]].to_numpy()
        names = pd.Index([model.name for model in self.models], name=column or self.criterion)
        return pd.DataFrame(
            values.reshape(-1, len(names)), pd.Index(self.data.subjects, name="subject"), names
        )

    def log_evidence(self) -> pd.DataFrame:
        """The criterion as a log-evidence, for the subjects that have one under every model."""
        evidence = (self.by_subject() * _CRITERIA[self.method][1]).dropna()
        if evidence.empty:
            raise AifgymError(
                "No subject has a Laplace evidence under every model. Use method hierarchical."
            )
        return evidence.rename_axis(columns="log_evidence" + HIGHER)

    def comparison(self) -> pd.DataFrame:
        """Sums over subjects and random-effects selection, with the best model first."""
        return self._comparison.copy()

    @cached_property
    def _comparison(self) -> pd.DataFrame:
        evidence = self.log_evidence()
        selection = select_models(evidence)
        directions = (
            {"log_likelihood": HIGHER, "aic": LOWER, "bic": LOWER} if self.method == "mle" else {}
        )
        columns = {"model": evidence.columns, "free": [len(model.free) for model in self.models]}
        for name, direction in directions.items():
            columns[name + direction] = self.by_subject(name).sum().to_numpy()
        columns[self.criterion] = self.by_subject().loc[evidence.index].sum().to_numpy()
        columns[f"best of {len(evidence)} subjects"] = np.bincount(
            evidence.to_numpy().argmax(1), minlength=len(self.models)
        )
        columns["pxp" + HIGHER] = selection.pxp
        return (
            pd.DataFrame(columns)
            .iloc[np.argsort(-evidence.sum().to_numpy(), kind="stable")]
            .reset_index(drop=True)
        )

    def cautions(self) -> list[str]:
        """What to know before reporting these numbers."""
        table = self.table
        masks = {
            "did not converge": ~table["converged"],
            "are no better than chance by BIC": table["at_chance"],
        }
        if "on_bound" in table:
            masks["have a parameter on a bound"] = table["on_bound"] != ""
            masks["have a parameter with no effect"] = table["no_effect"] != ""
        if "positive_definite" in table:
            indefinite = ~table["positive_definite"]
            masks["have no interval or evidence, and their subjects are not compared"] = indefinite
        if "divergences" in table:
            masks["come from chains with divergences"] = table["divergences"] > 0
            masks["have choices whose LOO is unreliable"] = table["high_pareto_k"] > 0
        found = [
            f"{mask.sum()} of {len(table)} fits {text}."
            for text, mask in masks.items()
            if mask.any()
        ]
        return found + [
            f"Subject {name} has no scored choice, and was not fitted." for name in self.skipped
        ]

    def __repr__(self) -> str:
        names = listing(model.name for model in self.models)
        return f"<Fit of {names} to {len(self.data.subjects)} subjects, by {self.method}>"


def fits_table(
    models: Sequence[Model], data: Episodes, results: Mapping[str, Arrays]
) -> pd.DataFrame:
    choices = data.sum_by_run(data.steps.scored).astype(int)
    guessing = _chance_log_likelihood(data)
    frames = [_model_rows(model, data, results[model.name], choices, guessing) for model in models]
    table = pd.concat(frames).sort_index(kind="stable").reset_index(drop=True)
    parameters = dict.fromkeys(
        name for model in models for name in model.agent.declared_parameters()
    )
    first = ["subject", "model", *parameters]
    return table[first + [name for name in table if name not in first]]


def _model_rows(
    model: Model, data: Episodes, found: Arrays, choices: np.ndarray, guessing: np.ndarray
) -> pd.DataFrame:
    names, free = list(model.agent.declared_parameters()), model.free
    log_likelihood = found["log_likelihood"]
    for run in np.flatnonzero(~np.isfinite(log_likelihood)):
        raise AifgymError(
            f"Under {model.name}, no parameters tried give subject {data.subjects[run]} a finite "
            "likelihood: the agent diverges, or calls something in the data impossible. "
            "aifgym.replay shows the step."
        )
    columns = {"subject": data.subjects, "model": model.name} | dict(
        zip(names, found["values"].T, strict=True)
    )
    bic = -2 * log_likelihood + len(free) * np.log(choices)
    columns |= {
        "log_likelihood": log_likelihood,
        "n_choices": choices,
        "aic": -2 * log_likelihood + 2 * len(free),
        "bic": bic,
        "converged": found["converged"],
    }
    for flag in ("on_bound", "no_effect"):
        if flag in found:
            columns[flag] = [
                " ".join(name for name, on in zip(free, row, strict=False) if on)
                for row in found[flag]
            ]
    columns["at_chance"] = bic >= -2 * guessing - 1e-9
    columns |= {name: found[name] for name in _BY_SUBJECT if name in found}
    if "effective_samples" in found:
        # Each subject bears an equal share of the penalty for the group's means and spreads.
        columns["ibic"] = -2 * found["log_evidence"] + 2 * len(free) * np.log(choices.sum()) / len(
            choices
        )
    for name in free if "low" in found else ():
        columns |= {f"{name}_{end}": found[end][:, names.index(name)] for end in ("low", "high")}
    return pd.DataFrame(columns)


def group_table(
    models: Sequence[Model], data: Episodes, results: Mapping[str, Arrays]
) -> pd.DataFrame:
    rows = []
    for model in models:
        found, names = results[model.name], list(model.agent.declared_parameters())
        mean, spread = found["group_mean"], found["group_spread"]
        ladder = at_logits(
            Coordinates.of([model], data.task, with_priors=True),
            mean + np.array([[0], [-1], [1]]) * spread,
        )
        for axis, name in enumerate(model.free):
            median, below, above = ladder[:, names.index(name)]
            row = {
                "model": model.name,
                "parameter": name,
                "median": median,
                "one_spread_below": below,
                "one_spread_above": above,
            }
            row |= {"mean_logit": mean[axis], "spread_logit": spread[axis]}
            rows.append(
                row | ({"r_hat": found["group_r_hat"][axis]} if "group_r_hat" in found else {})
            )
    return pd.DataFrame(rows)


def _chance_log_likelihood(data: Episodes) -> np.ndarray:
    """Of choosing uniformly among the available actions."""
    space, steps = data.task.action_space, data.steps
    integers = integer_range(space)
    sizes = space.high.astype(float) - space.low if integers is None else integers[1]
    per_step = np.log(sizes).sum() if steps.available is None else np.log(steps.available.sum(1))
    return -data.sum_by_run(np.where(steps.scored, per_step, 0.0))
