"""Models that share an agent and its options, on a set of runs: the unit of all estimation."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from aifgym.agents import Model, Parameter
from aifgym.agents.engine.decisions import decisions_of
from aifgym.agents.engine.runtime import Runtime
from aifgym.episodes import Episodes
from aifgym.fitting.effects.slopes import Slope, shifts_of, with_slopes
from aifgym.fitting.optimising.coordinates import Coordinates, Priors
from aifgym.fitting.optimising.likelihood import Likelihood, StepTable
from aifgym.fitting.optimising.objective import Objective


@dataclass(frozen=True)
class Family:
    """It holds nothing compiled, so it can be sent to another process."""

    models: Sequence[Model]
    data: Episodes
    priors: Priors
    slopes: Sequence[Slope] = ()  # of the first model
    runs: Sequence[int] | None = None  # a part of the data, which is cut out only when it is needed

    @property
    def runtime(self) -> Runtime:
        """The models' agent."""
        return self.models[0].runtime(self.data.task)

    @property
    def own_runs(self) -> Sequence[int]:
        """The runs in the family's part of the data."""
        return range(len(self.data.subjects)) if self.runs is None else self.runs

    @property
    def run_count(self) -> int:
        """The number of those."""
        return len(self.own_runs)

    @cached_property
    def coordinates(self) -> Coordinates:
        """The axes along which its models are searched."""
        return Coordinates.of(self.models, self.data.task, self.priors, self.slopes)

    @cached_property
    def axes(self) -> list[Parameter]:
        """The first model's free parameters, and then its slopes."""
        model = self.models[0]
        parameters = with_slopes(model, self.data.task, self.slopes)
        return [parameters[name] for name in (*model.free, *(x.name for x in self.slopes))]

    def values_at(self, unbounded: np.ndarray) -> np.ndarray:
        """Return the first model's (..., parameters) for (..., axes) on the unbounded scale."""
        free = np.stack([axis.bounded(unbounded[..., i]) for i, axis in enumerate(self.axes)], -1)
        return self.coordinates.constant[0] + free @ self.coordinates.sets[0, :, : len(self.axes)].T

    def log_prior(self, unbounded: np.ndarray) -> np.ndarray:
        """Return the first model's declared prior at (..., axes) on the unbounded scale."""
        return np.sum([x.log_prior(unbounded[..., i]) for i, x in enumerate(self.axes)], axis=0)

    def objective(self) -> Objective:
        """Return the likelihood of the family's runs."""
        steps = self._steps(data := self._own_data())
        changes = (np.diff(covariate)[steps.left[:-1] > 1].any() for covariate in steps.covariates)
        shifts, has_later = shifts_of(self.models[0], self.slopes), len(data) > len(data.subjects)
        likelihood = Likelihood(self.runtime, has_later, shifts, not any(changes))
        return Objective(likelihood, steps, data.run_lengths, self.coordinates)

    def identity(self) -> tuple:
        """Return all that an estimate depends on, by which a saved chunk is known."""
        data = self._own_data()
        computed = self.runtime.fingerprint, repr(self.slopes), repr(self.axes)
        return self._steps(data), data.run_lengths, self.coordinates, *computed

    def __reduce__(self) -> tuple:
        return Family, (self.models, self._own_data(), self.priors, self.slopes)

    def _own_data(self) -> Episodes:
        return self.data if self.runs is None else self.data.select(self.runs)

    def _steps(self, data: Episodes) -> StepTable:
        left = data.lengths.repeat(data.lengths) - data.step_in_episode
        return StepTable(decisions_of(data), left, tuple(x.standardised(data) for x in self.slopes))
