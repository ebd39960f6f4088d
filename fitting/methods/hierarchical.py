"""The hierarchical method: each subject's posterior under the empirical-Bayes group."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from aifgym.agents import Model
from aifgym.episodes import Episodes
from aifgym.fitting.methods.group_prior import at_logits
from aifgym.fitting.methods.jobs import Arrays, Runner
from aifgym.fitting.methods.pooling import MIN_EFFECTIVE_SAMPLES, pool
from aifgym.fitting.optimising.family import Family


@dataclass(frozen=True)
class HierarchicalChunk:
    family: Family  # of one model
    level: float
    seed: int

    @property
    def size(self) -> int:
        return self.family.run_count

    def identity(self) -> Any:
        return "hierarchical", self.family.identity(), self.level, self.seed

    def run(self) -> Arrays:
        objective, coordinates = self.family.objective(), self.family.coordinates
        pooled = pool(objective, self.family.run_count, self.seed)
        values = at_logits(coordinates, pooled.samples)
        weights = np.broadcast_to(pooled.weights[..., None], values.shape)
        tails = [(1 - self.level) / 2, (1 + self.level) / 2]
        low, high = np.quantile(values, tails, axis=1, weights=weights, method="inverted_cdf")
        is_estimated = coordinates.sets[0].any(1)
        return {
            "values": np.where(is_estimated, (weights * values).sum(1), coordinates.constant),
            "low": low,
            "high": high,
            "log_evidence": pooled.log_evidence,
            "effective_samples": pooled.effective_samples,
            "converged": pooled.settled & (pooled.effective_samples >= MIN_EFFECTIVE_SAMPLES),
            "group_mean": pooled.mean,
            "group_spread": np.exp(pooled.log_spread),
        }


def fit_hierarchically(
    models: Sequence[Model], data: Episodes, runner: Runner, level: float, seed: int
) -> dict[str, Arrays]:
    chunks = [HierarchicalChunk(Family([model], data, True), level, seed) for model in models]
    return {m.name: found for m, found in zip(models, runner.run(chunks, "Pooling"), strict=True)}
