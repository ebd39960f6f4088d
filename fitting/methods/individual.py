"""Estimates for each subject alone: maximum likelihood, or the maximum under a prior."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from aifgym.agents import Model
from aifgym.agents.engine.compiling.devices import gpu
from aifgym.episodes import Episodes
from aifgym.fitting.methods.jobs import Arrays, Runner
from aifgym.fitting.methods.laplace import laplace
from aifgym.fitting.optimising.family import Family, by_agent, grid
from aifgym.fitting.optimising.objective import Objective
from aifgym.fitting.optimising.search import search
from aifgym.fitting.optimising.starts import Starts

NO_EFFECT = 1e-6  # nats
_ON_BOUND = 1e-6
_PROBES = np.array([0.05, 0.45, 0.95])
_CHUNK_ROWS, _GPU_CHUNK_ROWS = 2**15, 2**20


@dataclass(frozen=True)
class IndividualChunk:
    """Its arrays are (runs, models, ...), with parameters or free axes last."""

    family: Family
    starts: Mapping[str, np.ndarray]
    effort: int
    level: float

    @property
    def size(self) -> int:
        return self.family.run_count * len(self.family.models)

    def identity(self) -> Any:
        return "individual", self.family.identity(), self._given_starts(), self.effort, self.level

    def run(self) -> Arrays:
        objective, coordinates = self.family.objective(), self.family.coordinates
        best = search(objective, self.family.run_count, self._given_starts(), self.effort)
        log_likelihood = -best.loss - coordinates.log_prior(best.points)
        found = {
            "values": coordinates.values(best.points),
            "log_likelihood": log_likelihood,
            "converged": best.converged,
            "on_bound": coordinates.used & (np.abs(best.points - 0.5) > 0.5 - _ON_BOUND),
            "no_effect": has_no_effect(objective, best.points, log_likelihood),
        }
        return found | laplace(objective, best, self.level) if self.family.with_priors else found

    def _given_starts(self) -> Starts | None:
        lanes = [
            (index, self.family.coordinates.of_lanes(index).points(self.starts[model.name]))
            for index, model in enumerate(self.family.models)
            if model.name in self.starts
        ]
        if not lanes:
            return None
        models = np.concatenate([np.full(len(points), index) for index, points in lanes])
        points = np.concatenate([points for _, points in lanes])
        return Starts.on_every_run(self.family.run_count, models, points)


def fit_individually(
    models: Sequence[Model],
    data: Episodes,
    with_priors: bool,
    runner: Runner,
    starts: Mapping[str, np.ndarray],
    effort: int,
    level: float,
    chunk_size: int | None,
) -> dict[str, Arrays]:
    """Return each model's arrays, with a row a run."""
    runs = len(data.subjects)
    rows = _GPU_CHUNK_ROWS if gpu() else _CHUNK_ROWS
    size = chunk_size or max(1, runs * rows // len(data.steps.scored))
    parts = [range(first, min(first + size, runs)) for first in range(0, runs, size)]
    groups = by_agent(models, data)
    chunks = [
        IndividualChunk(Family(group, data, with_priors, part), starts, effort, level)
        for group in groups
        for part in parts
    ]
    results = iter(runner.run(chunks, "Fitting"))
    by_model = {}
    for group in groups:
        own = [next(results) for _ in parts]
        joined = {key: np.concatenate([part[key] for part in own]) for key in own[0]}
        for index, model in enumerate(group):
            by_model[model.name] = {key: array[:, index] for key, array in joined.items()}
    return by_model


def has_no_effect(objective: Objective, points: np.ndarray, at_points: np.ndarray) -> np.ndarray:
    """Whether moving each axis alone, across its range, leaves the likelihood as it is."""
    runs, models, axes = points.shape
    moved = np.where(np.eye(axes, dtype=bool)[:, None], _PROBES[:, None], points[:, :, None, None])
    lanes = grid(runs, models, axes * len(_PROBES))
    found = objective.log_likelihood(*lanes, moved.reshape(-1, axes)).reshape(moved.shape[:-1])
    flat = np.isclose(found, at_points[..., None, None], rtol=0, atol=NO_EFFECT).all(-1)
    return flat & objective.coordinates.used
