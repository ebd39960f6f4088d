"""Estimates for each subject alone: maximum likelihood, or the maximum under a prior."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from aifgym.agents.engine.compiling import gpu
from aifgym.agents.priors import Prior
from aifgym.episodes import Episodes
from aifgym.errors import AifgymError, option
from aifgym.fitting.effects.design import Design
from aifgym.fitting.methods.jobs import NamedArrays
from aifgym.fitting.methods.method import Estimates, Job, Method
from aifgym.fitting.methods.own_posteriors import own_posteriors
from aifgym.fitting.optimising.coordinates import Priors
from aifgym.fitting.optimising.family import Family
from aifgym.fitting.optimising.probing import find_jumps, has_no_effect, trades_off
from aifgym.fitting.optimising.search import search
from aifgym.fitting.optimising.starts import Starts

_CHUNK_ROWS, _GPU_CHUNK_ROWS = 2**15, 2**20
_FLAGS = ("on_bound", "no_effect", "no_gradient", "trades_off")
_COLUMNS = ("log_evidence", "positive_definite")


@dataclass(frozen=True)
class IndividualChunk:
    """Some subjects' fits. Its arrays are (runs, models, ...), with parameters or axes last."""

    family: Family
    jumps: np.ndarray
    starts: Mapping[str, np.ndarray]
    effort: int
    level: float
    seed: int

    @property
    def size(self) -> int:
        """The number of fits."""
        return self.family.run_count * len({model.name for model in self.family.models})

    def identity(self) -> tuple:
        """Return all that the result depends on."""
        settings = self.jumps, self._given_starts(), self.effort, self.level, self.seed
        return "individual", self.family.identity(), settings

    def run(self) -> NamedArrays:
        """Search, and describe the optima."""
        objective, coordinates = self.family.objective(), self.family.coordinates
        best = search(objective, self.jumps, self._given_starts(), self.effort)
        log_likelihood = -best.loss - coordinates.log_prior(best.points)
        found = {
            "values": coordinates.values(best.points),
            "log_likelihood": log_likelihood,
            "converged": best.converged,
            "on_bound": coordinates.on_bound(best.points),
            "no_effect": has_no_effect(objective, best.points, log_likelihood),
            "no_gradient": np.broadcast_to(self.jumps, best.points.shape),
            "trades_off": trades_off(objective) & ~self.jumps,
        }
        return found if self.family.priors == "none" else found | self._posteriors()

    def _posteriors(self) -> NamedArrays:
        family, by_model = self.family, []
        # A model with slopes is beside itself without them, which only helps the search.
        for index, model in enumerate(family.models[:1] if family.slopes else family.models):
            # With the others behind it, the model needs no compilation of its own.
            models = [model, *(other for other in family.models if other is not model)]
            led = replace(family, models=models, priors="normal")
            by_model.append(
                own_posteriors(led, self.jumps[index], self.level, self.effort, self.seed)
            )
        found = {key: np.stack([one[key] for one in by_model], axis=1) for key in by_model[0]}
        return found | {"positive_definite": np.isfinite(found["log_evidence"])}

    def _given_starts(self) -> Starts | None:
        models, points = [], []
        for index, model in enumerate(self.family.models):
            if model.name in self.starts:
                values = np.pad(self.starts[model.name], ((0, 0), (0, len(self.family.slopes))))
                points.append(self.family.coordinates.of_lanes(index).points(values))
                models += [index] * len(values)
        if not models:
            return None
        return Starts.on_every_run(self.family.run_count, np.array(models), np.concatenate(points))


def _estimate(priors: Priors, job: Job) -> list[Estimates]:
    for design in job.designs:
        _check(design, job.data, priors)
    runs, settings = len(job.data.subjects), job.settings
    rows = _GPU_CHUNK_ROWS if gpu() else _CHUNK_ROWS
    size = settings.chunk_size or max(1, runs * rows // len(job.data.steps.scored))
    parts = [range(first, min(first + size, runs)) for first in range(0, runs, size)]
    families = _families(job.designs, job.data, priors)
    chunks = [
        IndividualChunk(
            replace(family, runs=part),
            jumps,
            job.starts,
            settings.effort,
            settings.level,
            settings.seed,
        )
        for family, jumps in zip(families, map(find_jumps, families), strict=True)
        for part in parts
    ]
    results = iter(job.runner.run(chunks, "Fitting"))
    by_model: dict[str, NamedArrays] = {}
    for family in families:
        own = [next(results) for _ in parts]
        joined = {key: np.concatenate([part[key] for part in own]) for key in own[0]}
        for index, model in enumerate(family.models):
            if model.name not in by_model:
                by_model[model.name] = {key: array[:, index] for key, array in joined.items()}
    return [_estimates(by_model[design.model.name]) for design in job.designs]


def _families(designs: Sequence[Design], data: Episodes, priors: Priors) -> list[Family]:
    """Models of one agent are searched together, so that each starts from the others' optima."""
    plain: dict[object, list] = {}
    for design in designs:
        if not design.slopes:
            plain.setdefault(design.model.runtime(data.task), []).append(design.model)
    # For the same reason, a model with slopes is searched beside itself without them.
    sloping = [Family([one.model] * 2, data, priors, one.slopes) for one in designs if one.slopes]
    return [*(Family(models, data, priors) for models in plain.values()), *sloping]


def _estimates(found: NamedArrays) -> Estimates:
    return Estimates(
        values=found["values"],
        log_likelihood=found["log_likelihood"],
        converged=found["converged"],
        flags={name: found[name] for name in _FLAGS},
        columns={name: found[name] for name in _COLUMNS if name in found},
        intervals=(found["low"], found["high"]) if "low" in found else None,
    )


def _check(design: Design, data: Episodes, priors: Priors) -> None:
    pooled = option("method", "hierarchical")
    if design.repeated is not None:
        raise AifgymError(f"Reliability is a correlation inside a group model. Use {pooled}.")
    if design.traits:
        raise AifgymError(
            f"{design.traits[0]} has an effect between subjects, which fits of each subject alone "
            f"cannot estimate. Use {pooled}."
        )
    for name in design.model.free if priors == "declared" else ():
        prior = design.model.parameters(data.task)[name].prior
        if isinstance(prior, Prior) and prior.is_infinite_at_an_end:
            raise AifgymError(
                f"The prior {prior} of {name} is infinite at an end, so every mode would lie "
                f"there. Use shapes of at least 1, or {pooled}."
            )


MAXIMUM_LIKELIHOOD: Method = Method(
    partial(_estimate, "none"), "bic", False, -0.5, ("level", "effort"), uses_priors=False
)
POSTERIOR_MODE: Method = Method(
    partial(_estimate, "declared"), "log_evidence", True, 1, ("level", "effort", "seed"), _COLUMNS
)
