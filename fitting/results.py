"""The result of a fit."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from aifgym.agents import Model
from aifgym.episodes import Episodes
from aifgym.errors import AifgymError, listing
from aifgym.fitting.compare import select_models

HIGHER, LOWER = " (higher is better)", " (lower is better)"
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
        subjects = pd.Index(self.data.subjects, name="subject")
        return pd.DataFrame(values.reshape(-1, len(names)), subjects, names)

    def log_evidence(self) -> pd.DataFrame:
        """The criterion as a log-evidence, for the subjects that have one under every model."""
        evidence = (self.by_subject() * _CRITERIA[self.method][1]).dropna()
        if evidence.empty:
            raise AifgymError(
                "No subject has a Laplace evidence under every model. Use method hierarchical."
            )
        return evidence.rename_axis(columns="log_evidence" + HIGHER)

    def best_by_subject(self) -> pd.Series:
        """Return the name of the best model for each subject that can be compared."""
        return (self.by_subject() * _CRITERIA[self.method][1]).dropna().idxmax(axis=1)

    def comparison(self) -> pd.DataFrame:
        """Sums over subjects and random-effects selection, with the best model first."""
        return self._comparison.copy()

    @cached_property
    def _comparison(self) -> pd.DataFrame:
        evidence = self.log_evidence()
        columns = {"model": evidence.columns, "free": [len(model.free) for model in self.models]}
        if self.method == "mle":
            columns["log_likelihood" + HIGHER] = self.by_subject("log_likelihood").sum().to_numpy()
            columns["aic" + LOWER] = self.by_subject("aic").sum().to_numpy()
        columns[self.criterion] = self.by_subject().loc[evidence.index].sum().to_numpy()
        wins = np.bincount(evidence.to_numpy().argmax(1), minlength=len(self.models))
        columns[f"best of {len(evidence)} subjects"] = wins
        columns["pxp" + HIGHER] = select_models(evidence).pxp
        best_first = np.argsort(-evidence.sum().to_numpy(), kind="stable")
        return pd.DataFrame(columns).iloc[best_first].reset_index(drop=True)

    def cautions(self) -> list[str]:
        """What to know before reporting these numbers."""
        table = self.table
        masks = {
            "did not converge": ~table["converged"],
            "are no better than chance by BIC": table["at_chance"],
            "have a parameter with no effect": table["no_effect"] != "",
        }
        if "on_bound" in table:
            masks["have a parameter on a bound"] = table["on_bound"] != ""
        if "positive_definite" in table:
            indefinite = ~table["positive_definite"]
            masks["have no interval or evidence, and their subjects are not compared"] = indefinite
        if "divergences" in table:
            masks["come from chains with divergences"] = table["divergences"] > 0
            masks["have choices whose LOO is unreliable"] = table["high_pareto_k"] > 0
        counts = {text: mask.sum() for text, mask in masks.items() if mask.any()}
        return [
            *(f"{count} of {len(table)} fits {text}." for text, count in counts.items()),
            *(f"Subject {name} has no scored choice, and was not fitted." for name in self.skipped),
        ]

    def __repr__(self) -> str:
        names = listing(model.name for model in self.models)
        return f"<Fit of {names} to {len(self.data.subjects)} subjects, by {self.method}>"
