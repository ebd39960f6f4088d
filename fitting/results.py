"""The result of a fit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from aifgym.agents import Model
from aifgym.episodes import Episodes
from aifgym.errors import AifgymError, listing, option, refuse_unknown
from aifgym.fitting.compare import select_models
from aifgym.fitting.methods import METHODS
from aifgym.fitting.methods.hierarchical import LEAST_DRAWS

HIGHER, LOWER = " (higher is better)", " (lower is better)"
_GROUP_TABLES = ("group", "effects", "by_group", "contrasts", "reliability")
_LONE_SLOPES = (
    "These are each subject's own slopes, whose mean is no estimate of the group's effect. For "
    "that, use {}."
)
_NAMING_COLUMNS = {
    "trades_off": "have parameters that trade off exactly, so that only a combination is known",
    "no_effect": "have a parameter with no effect",
    "on_bound": "have a parameter on a bound",
    "no_gradient": "have a parameter with no gradient, whose nearby values may fit equally well",
}


@dataclass(frozen=True, repr=False)
class Fit:
    """Estimates for each subject and model. A table that the fit did not make is None.

    Attributes:
        table: a row for each subject and model.
        data: the subjects that were fitted. `skipped` names those with no scored choice.
        group: the mean and spread over subjects of each free parameter and slope.
        effects: each term of the formulas, on its parameter's unbounded scale.
        by_group: each group's or condition's median, on the parameter's own scale.
        contrasts: every difference between two levels of a column that has three or more.
        reliability: each parameter's correlation between two visits.
        posteriors: by model, the draws of "mcmc" in ArviZ's format.
        by_choice: by model, each scored choice's leave-one-out score.
        axes: by model, the names of the free parameters and slopes.
    """

    table: pd.DataFrame
    models: Sequence[Model]
    data: Episodes
    method: str
    settings: dict[str, Any]
    axes: Mapping[str, Sequence[str]]
    skipped: tuple[str, ...] = ()
    group: pd.DataFrame | None = None
    effects: pd.DataFrame | None = None
    by_group: pd.DataFrame | None = None
    contrasts: pd.DataFrame | None = None
    reliability: pd.DataFrame | None = None
    posteriors: dict[str, Any] = field(default_factory=dict)
    by_choice: dict[str, np.ndarray] = field(default_factory=dict)

    @property
    def criterion(self) -> str:
        """The column by which this method compares models, with its direction."""
        method = METHODS[self.method]
        return method.criterion + (HIGHER if method.higher_is_better else LOWER)

    def group_tables(self) -> dict[str, pd.DataFrame]:
        """Return, by name, those of the tables about the group that this fit has."""
        return {name: x for name in _GROUP_TABLES if (x := getattr(self, name)) is not None}

    def by_subject(self, column: str | None = None) -> pd.DataFrame:
        """Return subjects by models, of the criterion or of another column."""
        refuse_unknown("column", [column] if column else [], self.table.columns)
        values = self.table[column or METHODS[self.method].criterion].to_numpy()
        names = pd.Index([model.name for model in self.models], name=column or self.criterion)
        subjects = pd.Index(self.data.subjects, name="subject")
        table = pd.DataFrame(values.reshape(-1, len(names)), subjects, names)
        if values.dtype.kind == "f":
            table.attrs["sign"] = float(np.sign(np.nansum(values)))  # for select_models
        return table

    def log_evidence(self) -> pd.DataFrame:
        """Return the criterion as a log-evidence, for subjects that have one under every model."""
        if (factor := METHODS[self.method].to_log_evidence) is None:
            raise AifgymError(
                "Leave-one-out scores are not evidence. Compare them by their differences, in "
                f"fit.comparison(), or get evidence from {option('method', 'hierarchical')}."
            )
        return (abs(factor) * self._scores).rename_axis(columns="log_evidence" + HIGHER)

    def best_by_subject(self) -> pd.Series:
        """Return the name of the best model for each subject that can be compared."""
        return self._scores.idxmax(axis=1)

    def comparison(self) -> pd.DataFrame:
        """Return a row for each model, the best first, with the criterion summed over subjects."""
        return self._comparison.copy()

    def cautions(self) -> list[str]:
        """Return what to know before reporting these numbers, for the best model first."""
        is_compared = self.by_subject().notna().all(axis=1).any()
        names = self._comparison["model"] if is_compared else [model.name for model in self.models]
        has_lone_slopes = "effects" in self.settings and self.effects is None
        return [
            *([_LONE_SLOPES.format(option("method", "hierarchical"))] if has_lone_slopes else []),
            *(text for name in names for text in self._cautions_of(name)),
            *(f"Subject {name} has no scored choice, and was not fitted." for name in self.skipped),
        ]

    def __repr__(self) -> str:
        names = listing(model.name for model in self.models)
        return f"<Fit of {names} to {len(self.data.subjects)} subjects, by {self.method}>"

    @cached_property
    def _scores(self) -> pd.DataFrame:
        """The criterion, signed so that higher is better, where every model has one."""
        scores = self.by_subject().dropna()
        if scores.empty:
            raise AifgymError(
                "No subject has an evidence under every model. "
                f"Use {option('method', 'hierarchical')}."
            )
        return scores if METHODS[self.method].higher_is_better else -scores

    @cached_property
    def _comparison(self) -> pd.DataFrame:
        scores, method = self._scores, METHODS[self.method]
        columns = {"model": scores.columns, "free": [len(self.axes[x]) for x in scores.columns]}
        if method.criterion == "bic":
            columns["log_likelihood" + HIGHER] = self.by_subject("log_likelihood").sum().to_numpy()
            columns["aic" + LOWER] = self.by_subject("aic").sum().to_numpy()
        columns[self.criterion] = self.by_subject().loc[scores.index].sum().to_numpy()
        if (errors := f"{method.criterion}_error") in method.columns:
            columns["sampling error"] = np.linalg.norm(self.by_subject(errors), axis=0)
        if method.to_log_evidence is None:
            columns |= self._differences_from(scores.sum().idxmax())
        wins = np.bincount(scores.to_numpy().argmax(1), minlength=len(self.models))
        columns[f"best of {len(scores)} subjects"] = wins
        if method.to_log_evidence is not None:
            columns["pxp" + HIGHER] = select_models(self.log_evidence()).pxp
        best_first = np.argsort(-scores.sum().to_numpy(), kind="stable")
        return pd.DataFrame(columns).iloc[best_first].reset_index(drop=True)

    def _differences_from(self, best: str) -> dict[str, np.ndarray]:
        """The standard error over subjects allows that a model may suit some and not others."""
        by_subject, by_choice = self._scores, pd.DataFrame(self.by_choice)
        subjects, choices = (table.sub(table[best], axis=0) for table in (by_subject, by_choice))
        return {
            "elpd_diff": subjects.sum().to_numpy(),
            "se_diff": np.sqrt(len(choices)) * choices.std().to_numpy(),
            "se_diff_subjects": np.sqrt(len(subjects)) * subjects.std().to_numpy(),
        }

    def _disagreement(self, model: str) -> str:
        """What an unconverged group model's chains differ on, and the remedies."""
        if self.group is None:
            return ""
        rows = self.group[self.group["model"] == model]
        slow = rows["parameter"][rows["ess_bulk"] < LEAST_DRAWS]
        return (
            f", as the chains disagree{f' about {listing(slow)}' if len(slow) else ''}. If quite "
            "different values fit alike, as when a sign can flip or two parameters can swap, bound "
            "or fix a parameter. Otherwise, let the chains run for longer"
        )

    def _cautions_of(self, model: str) -> list[str]:
        rows, own = self.table[self.table["model"] == model], METHODS[self.method].columns
        masks = {f"did not converge{self._disagreement(model)}": ~rows["converged"]}
        for column in (name for name in _NAMING_COLUMNS if name in rows):
            listed = f" {' '.join(rows[column].unique())} "
            named = [name for name in self.axes[model] if f" {name} " in listed]
            masks[f"{_NAMING_COLUMNS[column]} ({listing(named)})"] = rows[column] != ""
        masks["are no better than chance by BIC"] = rows["at_chance"]
        if "positive_definite" in own:
            without = "have no interval or evidence, and their subjects are not compared"
            masks[without] = ~rows["positive_definite"]
        if "high_pareto_k" in own:
            masks["have choices whose leave-one-out score is unreliable"] = (
                rows["high_pareto_k"] > 0
            )
        return [
            f"{model}: {mask.sum()} of {len(rows)} fits {text}."
            for text, mask in masks.items()
            if mask.any()
        ]
