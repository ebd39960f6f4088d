"""One model's posterior over a group: where its chains start, and what their draws say."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from aifgym.episodes import Episodes
from aifgym.errors import AifgymError, option
from aifgym.fitting.effects.design import Design
from aifgym.fitting.effects.tables import effect_tables, interval, reliability_table
from aifgym.fitting.methods.importance import Normals
from aifgym.fitting.methods.jobs import NamedArrays
from aifgym.fitting.methods.method import Estimates, Job, require_finite
from aifgym.fitting.methods.peaks import find_peaks, scattered
from aifgym.fitting.methods.pooling.convergence import bulk_ess, r_hat, tail_ess
from aifgym.fitting.methods.pooling.group import GroupModel
from aifgym.fitting.methods.pooling.sampler import Draws, Sampler
from aifgym.fitting.optimising.family import Family
from aifgym.fitting.optimising.objective import Objective, grid
from aifgym.fitting.optimising.probing import find_jumps, has_no_effect, trades_off

_FLAGS = ("no_effect", "no_gradient", "trades_off")
_RUNS_AT_ONCE = 64


@dataclass(frozen=True)
class GroupPosterior:
    """It holds nothing compiled, so it can be sent to another process."""

    design: Design
    data: Episodes
    level: float

    @classmethod
    def of_each_model(cls, job: Job) -> list["GroupPosterior"]:
        """Return one for each of the job's designs, unless they cannot be pooled."""
        for design in job.designs:
            if not design.model.free:
                raise AifgymError(
                    f"{design.model.name} has no free parameter to pool. Leave it out, or use "
                    f"{option('method', 'mle')}."
                )
            if len(job.data.subjects) <= (most := np.bincount(design.parameter_of_axis).max()):
                raise AifgymError(
                    f"This hierarchical fit needs at least {most + 1} subjects. For fewer, use "
                    f"{option('method', 'map')}."
                )
        if job.starts:
            raise AifgymError("Start values apply only to the methods mle and map.")
        return [cls(design, job.data, job.settings.level) for design in job.designs]

    @cached_property
    def family(self) -> Family:
        """The model, with every axis on its unbounded scale."""
        return Family([self.design.model], self.data, "normal", self.design.slopes)

    @cached_property
    def group(self) -> GroupModel:
        """The group level."""
        return GroupModel(self.design, self.family.axes)

    @cached_property
    def jumps(self) -> np.ndarray:
        """The axes that have no gradient, as (1, axes)."""
        return find_jumps(self.family, narrow=True)

    def objective(self) -> Objective:
        """Return the likelihood. Its gradient is needed only at a few points of each run."""
        return self.family.objective().narrowed()

    def identity(self) -> tuple:
        """Return all that the posterior and its summary depend on."""
        design = self.design
        return (
            self.family.identity(),
            design.predictors,
            design.axis_of,
            design.repeated,
            self.level,
        )

    def sampler(self, objective: Objective, chains: int, random: np.random.Generator) -> Sampler:
        """Return chains that start scattered about the peaks of each subject's own posterior."""
        peaks, loss = find_peaks(objective, self.jumps[0])
        require_finite(self.design.model, self.data, loss)
        around, starts = Normals.around(objective, peaks[:, :1]), scattered(peaks, chains, random)
        starts = objective.coordinates.of_lanes(0).unbounded(starts)
        return Sampler(objective, self.group, around, starts, random)

    def summary(self, objective: Objective, draws: Draws) -> NamedArrays:
        """Return the group's draws, and each subject's means, intervals and likelihood."""
        coordinates, runs = objective.coordinates, objective.run_count
        means, ends = [], []
        for first in range(0, runs, _RUNS_AT_ONCE):
            values = self.family.values_at(draws.by_run(slice(first, first + _RUNS_AT_ONCE)))
            means.append(values.mean(1))
            ends.append(interval(values.swapaxes(0, 1), self.level))
        values = np.where(coordinates.sets[0].any(1), np.concatenate(means), coordinates.constant)
        points = coordinates.points(values[:, None])
        log_likelihood = objective.log_likelihood(*grid(runs, 1), points[:, 0])
        return {
            "positions": draws.positions,
            "values": values,
            **{end: np.concatenate([part[end] for part in ends]) for end in ("low", "high")},
            "log_likelihood": log_likelihood,
            "no_effect": has_no_effect(objective, points, log_likelihood[:, None])[:, 0],
            "no_gradient": np.tile(self.jumps, (runs, 1)),
            "trades_off": trades_off(objective)[:, 0] & ~self.jumps,
        }

    def estimates(
        self,
        found: NamedArrays,
        columns: NamedArrays,
        typical: Callable[[np.ndarray], float] = np.mean,
    ) -> Estimates:
        """Return the results, from the arrays of `summary` with `converged`.

        `typical` gives the estimate of a spread, from its draws.
        """
        positions = found["positions"].reshape(-1, found["positions"].shape[2])
        coefficients = self.group.coefficients(positions)
        tables = effect_tables(self.design, self.data.task, coefficients, self.level)
        tables["group"] = self._group_table(positions, typical)
        if self.design.repeated is not None:
            roots = self.group.roots(positions)
            covariances = roots @ roots.swapaxes(1, 2)
            tables["reliability"] = reliability_table(self.design, covariances, self.level)
        return Estimates(
            values=found["values"],
            log_likelihood=found["log_likelihood"],
            converged=found["converged"],
            flags={name: found[name] for name in _FLAGS},
            columns=columns,
            intervals=(found["low"], found["high"]),
            tables=tables,
        )

    def mixing(self, positions: np.ndarray) -> dict[str, np.ndarray]:
        """Return the worst R-hat and effective draws among each axis's entries of the position."""
        group, by_chain = self.group, positions.swapaxes(0, 1).copy()
        by_chain[..., group.spread_entries] = group.spreads(by_chain)  # as users will see them
        own = group.axis_of_entry == np.arange(group.axis_count)[:, None]
        return {
            "r_hat": np.where(own, r_hat(by_chain), 0).max(1),
            "ess_bulk": np.where(own, bulk_ess(by_chain), np.inf).min(1),
            "ess_tail": np.where(own, tail_ess(by_chain), np.inf).min(1),
        }

    def means_and_spreads(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each axis's mean over subjects and its spread, with slopes per unit."""
        design, predictors = self.design, self.design.predictors
        averaging = predictors.mean(0)[:, None] * (
            design.axis_of[:, None] == range(len(design.axes))
        )
        means = self.group.coefficients(positions) @ averaging
        return means / design.axis_sds, self.group.spreads(positions) / design.axis_sds

    def _group_table(
        self, positions: np.ndarray, typical: Callable[[np.ndarray], float]
    ) -> pd.DataFrame:
        rows, level = [], self.level
        means, spreads = self.means_and_spreads(positions)
        for index, (name, axis) in enumerate(zip(self.design.axes, self.family.axes, strict=True)):
            mean, spread = means[:, index], spreads[:, index]
            row = {
                "parameter": name,
                "median": axis.bounded(mean.mean()),
                **interval(axis.bounded(mean), level, "median_"),
                "one_spread_below": axis.bounded(mean.mean() - typical(spread)),
                "one_spread_above": axis.bounded(mean.mean() + typical(spread)),
                "scale": axis.scale,
                "mean_logit": mean.mean(),
                **interval(mean, level, "mean_logit_"),
                "spread_logit": typical(spread),
                **interval(spread, level, "spread_logit_"),
            }
            rows.append(row)
        return pd.DataFrame(rows)
