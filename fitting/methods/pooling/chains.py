"""Running a group's chains for long enough. `hierarchical` and `mcmc` are two settings of this."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from aifgym.fitting.methods.jobs import NamedArrays
from aifgym.fitting.methods.method import Job
from aifgym.fitting.methods.pooling.posterior import GroupPosterior
from aifgym.fitting.methods.pooling.sampler import Draws
from aifgym.fitting.optimising.objective import Objective
from aifgym.noise import Stream, generator


class Plan(NamedTuple):
    """How to sample. From `draws` to twice as many are kept, thinned as the chains go on."""

    chains: int
    warm_up: int  # sweeps, as are the next two
    stride: int  # between draws, at first
    most_sweeps: int
    draws: int
    # From the draws and the sweeps so far, how many times longer the chains seem to need to be.
    shortfall: Callable[[GroupPosterior, Draws, int], float]
    # What the method keeps of the draws.
    scores: Callable[[GroupPosterior, Objective, Draws, np.random.Generator], NamedArrays]


def sampled(job: Job, plan: Plan) -> list[tuple[GroupPosterior, NamedArrays]]:
    """Return each model's posterior, and what was found of it."""
    posteriors = GroupPosterior.of_each_model(job)
    chunks = [_Chains(posterior, plan, job.settings.seed) for posterior in posteriors]
    return list(zip(posteriors, job.runner.run(chunks, "Sampling", "model"), strict=True))


@dataclass(frozen=True)
class _Chains:
    """One model's chains, which run side by side."""

    posterior: GroupPosterior
    plan: Plan
    seed: int
    size = 1

    def identity(self) -> tuple:
        return self.posterior.identity(), self.plan[:5], self.seed

    def run(self) -> NamedArrays:
        posterior, plan, random = self.posterior, self.plan, generator(Stream.POSTERIOR, self.seed)
        objective, stride = posterior.objective(), plan.stride
        sampler = posterior.sampler(objective, plan.chains, random)
        sampler.warm_up(plan.warm_up)
        draws, sweeps = sampler.draw(plan.draws, stride), plan.draws * stride
        while (room := (plan.most_sweeps - sweeps) // stride) > 0:
            if (ratio := plan.shortfall(posterior, draws, sweeps)) < 1:
                break
            more = min(int(np.clip(1.2 * ratio - 1, 0.25, 0.8) * len(draws.positions)), room)
            sampler.tune(draws)
            # Chains that mix slowly needed a longer warm-up too, so the oldest draws go.
            draws = draws.of_draws(slice(more // 8, None)).joined(sampler.draw(more, stride))
            sweeps += more * stride
            if len(draws.positions) >= 2 * plan.draws:
                draws = draws.of_draws(np.arange(len(draws.positions))[::-2][::-1])
                stride *= 2
        return plan.scores(posterior, objective, draws, random)
