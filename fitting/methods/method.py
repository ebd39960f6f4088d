"""What a method of estimation is given, and what it gives back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd

from aifgym.agents import Model
from aifgym.episodes import Episodes
from aifgym.errors import AifgymError
from aifgym.fitting.effects.design import Design
from aifgym.fitting.methods.jobs import Runner


class Settings(NamedTuple):
    """The checked keywords of `fit` that steer a method."""

    level: float
    effort: int
    seed: int
    chains: int
    warmup: int
    draws: int | None
    chunk_size: int | None


class Job(NamedTuple):
    """Everything that a method needs."""

    designs: Sequence[Design]  # one for each model
    data: Episodes
    starts: Mapping[str, np.ndarray]  # by model, the user's (starts, parameters)
    settings: Settings
    runner: Runner


@dataclass(frozen=True)
class Estimates:
    """One model's results. Arrays have a row a run."""

    values: np.ndarray  # the parameters, and then the slopes
    log_likelihood: np.ndarray
    converged: np.ndarray
    flags: Mapping[str, np.ndarray]  # for columns that name parameters, true for those axes
    columns: Mapping[str, np.ndarray] = field(default_factory=dict)  # the method's own
    intervals: tuple[np.ndarray, np.ndarray] | None = None  # the ends, each shaped as `values`
    tables: Mapping[str, pd.DataFrame] = field(default_factory=dict)  # by their name in `Fit`
    posterior: object = None  # in ArviZ's format
    by_choice: np.ndarray | None = None  # the criterion for each scored choice, if it has one


class Method(NamedTuple):
    """A way to estimate, and the column by which its models are compared."""

    estimate: Callable[[Job], list[Estimates]]  # in the order of the designs
    criterion: str
    higher_is_better: bool
    to_log_evidence: float | None  # the factor that makes it one, or None if nothing does
    settings: tuple[str, ...]  # those of `Settings` that it uses, for the report
    columns: tuple[str, ...] = ()  # the names of its `Estimates.columns`
    uses_priors: bool = True


def require_finite(model: Model, data: Episodes, by_run: np.ndarray) -> None:
    """Raise unless each run's best log-likelihood, or loss, is finite."""
    if not (finite := np.isfinite(by_run)).all():
        raise AifgymError(
            f"Under {model.name}, no parameters tried give subject "
            f"{data.subjects[finite.argmin()]} a finite likelihood: the agent diverges, or calls "
            "something in the data impossible. aifgym.replay shows the step."
        )
