"""Estimates for each subject alone: maximum likelihood, or the maximum under a prior."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np

from aifgym.agents import Model
from aifgym.agents.compiling.devices import gpu
from aifgym.episodes import Episodes
from aifgym.fitting.coordinates import LOGIT_RANGE, from_logits, logits
from aifgym.fitting.family import Family, by_agent, grid
from aifgym.fitting.jobs import Arrays, Runner
from aifgym.fitting.objective import Objective
from aifgym.fitting.optimiser import Descent
from aifgym.fitting.search import Optima, Starts, search

NO_EFFECT = 1e-6  # nats
_ON_BOUND = 1e-6
_PROBES = np.array([0.05, 0.45, 0.95])
_CHUNK_ROWS, _GPU_CHUNK_ROWS = 2**15, 2**20
_DIFFERENCE = 1e-4  # in logits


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
            "no_effect": coordinates.used & _has_no_effect(objective, best.points, log_likelihood),
        }
        return found | _laplace(objective, best, self.level) if self.family.with_priors else found

    def _given_starts(self) -> Starts | None:
        lanes = [
            (index, self.family.coordinates.of_lanes(index).points(self.starts[model.name]))
            for index, model in enumerate(self.family.models)
            if model.name in self.starts
        ]
        if not lanes:
            return None
        models = np.concatenate([np.full(len(points), index) for index, points in lanes])
        points, runs = np.concatenate([points for _, points in lanes]), self.family.run_count
        return Starts(
            np.arange(runs).repeat(len(models)), np.tile(models, runs), np.tile(points, (runs, 1))
        )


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
    size = chunk_size or max(
        1, runs * (_GPU_CHUNK_ROWS if gpu() else _CHUNK_ROWS) // len(data.steps.scored)
    )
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
        for index, model in enumerate(group):
            by_model[model.name] = {
                k: np.concatenate([r[k][:, index] for r in own]) for k in own[0]
            }
    return by_model


def _has_no_effect(objective: Objective, points: np.ndarray, at_optimum: np.ndarray) -> np.ndarray:
    """Whether moving each axis alone, across its range, leaves the likelihood as it is."""
    runs, models, axes = points.shape
    moved = np.where(np.eye(axes, dtype=bool)[:, None], _PROBES[:, None], points[:, :, None, None])
    found = objective.log_likelihood(
        *grid(runs, models, axes * len(_PROBES)), moved.reshape(-1, axes)
    )
    return np.isclose(
        found.reshape(moved.shape[:-1]), at_optimum[..., None, None], rtol=0, atol=NO_EFFECT
    ).all(-1)


def logit_hessians(objective: Objective, points: np.ndarray) -> np.ndarray:
    """Of minus the log-posterior, by central differences of its exact gradient."""
    runs, models, axes = points.shape
    nudges = _DIFFERENCE / LOGIT_RANGE * np.stack([np.eye(axes), -np.eye(axes)])
    nudged = Descent.starting_at((points[:, :, None, None] + nudges).reshape(-1, axes))
    slopes = objective.descend(*grid(runs, models, 2 * axes), nudged, 1).gradient / LOGIT_RANGE
    above, below = np.moveaxis(slopes.reshape(runs, models, 2, axes, axes), 2, 0)
    hessians = (above - below) / (2 * _DIFFERENCE)
    # An unused axis gets the curvature that adds nothing to the evidence.
    spare = 2 * np.pi * np.eye(axes) * ~objective.coordinates.used[:, None]
    return (hessians + hessians.swapaxes(-1, -2)) / 2 + spare


def _laplace(objective: Objective, best: Optima, level: float) -> Arrays:
    """Intervals and evidence on the logit scale. Blank unless the Hessian is positive definite."""
    curvatures, directions = np.linalg.eigh(np.nan_to_num(logit_hessians(objective, best.points)))
    definite = (curvatures > 0).all(-1) & best.converged
    curvatures[~definite] = np.nan
    reach = NormalDist().inv_cdf((1 + level) / 2) * np.sqrt(
        (directions**2 / curvatures[..., None, :]).sum(-1)
    )
    ends = [from_logits(logits(best.points) + sign * reach).clip(0, 1) for sign in (-1, 1)]
    low, high = map(objective.coordinates.values, ends)
    evidence = -best.loss + np.log(2 * np.pi / curvatures).sum(-1) / 2
    return {"low": low, "high": high, "log_evidence": evidence, "positive_definite": definite}
