"""A model: an agent, and which of its parameters are free, fixed or tied."""

import inspect
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from aifgym.agents.agent import Agent
from aifgym.agents.engine.diagnostics import check_declaration
from aifgym.agents.engine.runtime import Runtime, runtime_for
from aifgym.agents.parameter import Parameter, checked_bounds
from aifgym.agents.priors import PriorLike, as_prior
from aifgym.errors import AifgymError, number, option, refuse_unknown
from aifgym.metadata import Metadata
from aifgym.task import Task


@dataclass(frozen=True, eq=False)
class Model:
    """An agent, with its options and with which parameters a fit estimates. See `aifgym.model`."""

    name: str
    agent: type[Agent]
    fixed: dict[str, float] = field(default_factory=dict)
    tied: dict[str, str] = field(default_factory=dict)  # each follower to its leader
    bounds: dict[str, tuple[float, float]] = field(default_factory=dict)
    priors: dict[str, PriorLike] = field(default_factory=dict)
    freed: frozenset[str] = frozenset()
    options: dict[str, Any] = field(default_factory=dict)
    evaluating: bool = False  # the agent's `evaluation` values hold, whatever else is said of them
    frozen: bool = False  # it learns nothing that would outlast an episode
    # The latest one. Copies start without, and each public call makes a copy, so it sees edits.
    _runtime: list[Runtime] = field(default_factory=list, init=False, repr=False)

    def __post_init__(self) -> None:
        check_declaration(self.agent)
        declared = self.agent.declared_parameters()
        named = (*self.fixed, *self.tied, *self.tied.values(), *self.bounds, *self.priors)
        refuse_unknown(
            f"parameter of {self.name}", (*named, *self.freed, *self.agent.evaluation), declared
        )
        self.refuse_parameters_among(self.options)
        refuse_unknown(f"setting of {self.name}", self.options, [*declared, *self.option_names])
        for key, leader in self.tied.items():
            if key in (*self.tied.values(), *self.fixed, *self.bounds, *self.priors):
                raise AifgymError(
                    f"{key} is tied to {leader}, so it cannot also be fixed, be given bounds "
                    f"or a prior, or lead a tie. Do that to {leader}."
                )

    @property
    def option_names(self) -> list[str]:
        """The keywords that the agent takes besides the task."""
        return list(inspect.signature(self.agent).parameters)[1:]

    @property
    def free(self) -> list[str]:
        """The parameters that a fit estimates."""
        return [
            name
            for name, parameter in self.agent.declared_parameters().items()
            if (parameter.free or name in self.freed) and name not in self.fixed | self.tied
        ]

    @property
    def in_evaluation(self) -> dict[str, float]:
        """The values that being evaluated imposes, if it is."""
        return self.agent.evaluation if self.evaluating else {}

    def refuse_parameters_among(self, options: Mapping[str, object]) -> None:
        """Raise if one of the agent's parameters is given as an option."""
        for name in options:
            if name in self.agent.declared_parameters() and name not in self.option_names:
                remedy = option("fix", {name: options[name]})
                raise AifgymError(f"{name} is a parameter. To hold it at a value, use {remedy}.")

    def changed(
        self,
        name: str | None = None,
        fix: Mapping[str, float] | None = None,
        tie: Mapping[str, str] | None = None,
        bounds: Mapping[str, tuple[float, float]] | None = None,
        priors: Mapping[str, PriorLike] | None = None,
        free: Iterable[str] = (),
        **options: object,
    ) -> "Model":
        """Return a copy with these changes, which mean what they do in `aifgym.model`."""
        fix, tie = {k: number(k, v) for k, v in (fix or {}).items()}, dict(tie or {})
        free = {free} if isinstance(free, str) else set(free)
        released = {*free, *fix, *tie}
        return replace(
            self,
            name=name or self.name,
            fixed={k: v for k, v in self.fixed.items() if k not in released} | fix,
            tied={k: v for k, v in self.tied.items() if k not in released} | tie,
            bounds=self.bounds | {key: _bounds(key, x) for key, x in (bounds or {}).items()},
            priors=self.priors | {key: as_prior(x) for key, x in (priors or {}).items()},
            freed=self.freed | free,
            options=self.options | options,
        )

    def parameters(self, task: Task) -> dict[str, Parameter]:
        """Every parameter, with the bounds and prior that hold for this model on this task."""
        resolved = {}
        for name, declared in self.agent.declared_parameters().items():
            parameter = declared.for_rewards(task.facts.get("reward_scale", 1.0))
            try:
                if name in self.bounds:
                    parameter = parameter.within(*self.bounds[name])
                if name in self.priors:
                    parameter = replace(parameter, prior=self.priors[name])
            except AifgymError as error:
                raise AifgymError(f"{name} of {self.name}: {error}") from None
            resolved[name] = parameter
        return {name: resolved[self.tied.get(name, name)] for name in resolved}

    def runtime(self, task: Task) -> Runtime:
        """Return the agent's pure functions for this task, with this model's options."""
        runtime = next((known for known in self._runtime if known.task == task), None)
        if runtime is None:
            self._runtime[:] = [runtime := runtime_for(self.agent, task, self.options, self.frozen)]
        return runtime

    def split(self, settings: Mapping[str, object]) -> tuple["Model", dict[str, Any]]:
        """Return the model with the options among `settings`, and the parameters among them."""
        declared = self.agent.declared_parameters()
        options = {k: v for k, v in settings.items() if k not in declared}
        model = replace(self, options=self.options | options)
        return model, {k: v for k, v in settings.items() if k in declared}

    def values(self, task: Task, given: Mapping[str, object], runs: int = 1) -> np.ndarray:
        """Return (runs, parameters), from defaults and `given` numbers or one number a run."""
        parameters = self.parameters(task)
        columns = {
            name: _column(name, self.fixed.get(name, given.get(name, parameter.default)), runs)
            for name, parameter in parameters.items()
        }
        columns |= {follower: columns[leader] for follower, leader in self.tied.items()}
        columns |= {name: _column(name, value, runs) for name, value in self.in_evaluation.items()}
        for name, parameter in parameters.items():
            if name in given and (_column(name, given[name], runs) != columns[name]).any():
                raise self._held_error(name)
            if name not in self.in_evaluation:  # a greedy choice is past any bound
                parameter.check(name, columns[name])
        return np.array(list(columns.values())).reshape(len(columns), runs).T

    def draw_from_prior(self, task: Task, count: int, random: np.random.Generator) -> np.ndarray:
        """Return (count, parameters), with the free ones drawn from their priors."""
        parameters = self.parameters(task)
        drawn = {name: parameters[name].draw_from_prior(count, random) for name in self.free}
        return self.values(task, drawn, count)

    def describe(self, task: Task, values: np.ndarray) -> Metadata:
        """The agent's part of a recording's metadata."""
        columns = zip(self.agent.declared_parameters(), np.atleast_2d(values).T, strict=True)
        return {
            "agent": self.name,
            "options": self.options,
            "labels": self.runtime(task).agent.labels(),
            "parameters": {n: (c[0] if (c == c[0]).all() else c).tolist() for n, c in columns},
        }

    def _held_error(self, name: str) -> AifgymError:
        if name in self.in_evaluation:
            return AifgymError(
                f"In evaluation, {name} is {self.in_evaluation[name]:g}. For another value, copy "
                "the agent that was trained."
            )
        if name in self.tied:
            held = f"ties {name} to {self.tied[name]}"
        else:
            held = f"fixes {name} at {self.fixed[name]:g}"
        return AifgymError(
            f"{self.name} {held}. To set it, use aifgym.model(..., free=[{name!r}])."
        )


def _column(name: str, value: object, runs: int) -> np.ndarray:
    array = np.asarray(value)
    if array.dtype.kind not in "biuf" or not np.isfinite(array).all():
        raise AifgymError(f"{name} must be a finite number, not {value!r}.")
    if array.shape not in ((), (runs,)):
        raise AifgymError(
            f"{name} has shape {array.shape}. Give one number, or one for each of the {runs} runs."
        )
    return np.broadcast_to(array.astype(float), (runs,))


def _bounds(name: str, pair: Any) -> tuple[float, float]:
    if np.shape(pair) != (2,):
        raise AifgymError(f"The bounds of {name} must be two numbers, not {pair!r}.")
    low, high = pair
    return checked_bounds(-np.inf if low is None else low, np.inf if high is None else high)
