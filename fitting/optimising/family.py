"""Models that share an agent and its options, on a set of runs: the unit of all estimation."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from aifgym.agents import Model
from aifgym.agents.engine.decisions import decisions_of
from aifgym.agents.engine.runtime import Runtime
from aifgym.episodes import Episodes
from aifgym.fitting.optimising.coordinates import Coordinates
from aifgym.fitting.optimising.objective import Objective


@dataclass(frozen=True)
class Family:
    models: Sequence[Model]
    data: Episodes
    with_priors: bool
    runs: range | None = None  # a part of the data, which is cut out only when it is needed

    @property
    def runtime(self) -> Runtime:
        return self.models[0].runtime(self.data.task)

    @property
    def run_count(self) -> int:
        return len(self.runs or self.data.subjects)

    @cached_property
    def coordinates(self) -> Coordinates:
        return Coordinates.of(self.models, self.data.task, self.with_priors)

    def own_data(self) -> Episodes:
        return self.data if self.runs is None else self.data.select(self.runs)

    def objective(self) -> Objective:
        return Objective(self.runtime, self.own_data(), self.coordinates)

    def identity(self) -> Any:
        data = self.own_data()
        return decisions_of(data), data.run_lengths, self.coordinates, self.runtime.fingerprint

    def __reduce__(self) -> tuple[Any, ...]:
        return Family, (self.models, self.own_data(), self.with_priors)


def by_agent(models: Sequence[Model], data: Episodes) -> list[list[Model]]:
    groups: dict[Runtime, list[Model]] = {}
    for model in models:
        groups.setdefault(model.runtime(data.task), []).append(model)
    return list(groups.values())


def grid(runs: int, models: int, repeats: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """The run and the model of each lane, for an array of points shaped (runs, models, repeats)."""
    run, model, _ = np.indices((runs, models, repeats)).reshape(3, -1)
    return run, model
