"""The hierarchical method: the group's posterior by many short chains, and the integrated BIC.

The evidence is that of the group at its posterior means, with its spreads at their medians. A flat
or a two-humped posterior moves those far less than it does a maximum.
"""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import special

from aifgym.fitting.methods.importance import (
    LEAST_EFFECTIVE_SAMPLES,
    Normals,
    Weighted,
    importance_sample,
)
from aifgym.fitting.methods.jobs import NamedArrays
from aifgym.fitting.methods.method import Estimates, Job, Method
from aifgym.fitting.methods.pooling.chains import Plan, sampled
from aifgym.fitting.methods.pooling.convergence import bulk_ess
from aifgym.fitting.methods.pooling.posterior import GroupPosterior
from aifgym.fitting.methods.pooling.sampler import Draws
from aifgym.fitting.optimising.objective import Objective

CHAINS = 32
WANTED_DRAWS = 400  # effective ones, of each mean and effect
LEAST_DRAWS = 100  # of those, and of each spread and correlation too
_PATIENCE = 250  # sweeps, past which the number that is wanted falls toward the least
MOST_SWEEPS = 4000
EVIDENCE_ERROR = 0.025  # nats, for each subject
_WARM_UP, _DRAWS, _STRIDE = 96, 64, 2
_SAMPLES_A_ROUND, _MOST_ROUNDS, _RUNS_AT_ONCE = 1024, 24, 128
_COLUMNS = ("log_evidence", "effective_samples", "ibic", "ibic_error")
_PARTS = 4  # of the chains, whose differing says how far the typical group could be off


def _estimate(job: Job) -> list[Estimates]:
    effort = job.settings.effort
    shortfall, scores = partial(_shortfall, effort), partial(_scores, effort)
    plan = Plan(CHAINS, _WARM_UP, _STRIDE, effort * MOST_SWEEPS, _DRAWS, shortfall, scores)
    return [_estimates(posterior, found) for posterior, found in sampled(job, plan)]


def _shortfall(effort: int, posterior: GroupPosterior, draws: Draws, sweeps: int) -> float:
    if sweeps < effort * 4 * _PATIENCE and _is_stuck(draws).any():
        return 2.0
    wanted = np.clip(WANTED_DRAWS * _PATIENCE / sweeps, LEAST_DRAWS, WANTED_DRAWS)
    effective = _effective_draws(draws)
    of_means = posterior.group.coefficients(effective).min()
    return effort * max(wanted / of_means, LEAST_DRAWS / effective.min())


def _scores(
    effort: int,
    posterior: GroupPosterior,
    objective: Objective,
    draws: Draws,
    random: np.random.Generator,
) -> NamedArrays:
    evidence = _evidence(effort, posterior, objective, draws, random)
    is_sound = (evidence["effective_samples"] >= LEAST_EFFECTIVE_SAMPLES) & ~_is_stuck(draws)
    converged = is_sound & (_effective_draws(draws).min() > LEAST_DRAWS)
    return posterior.summary(objective, draws) | evidence | {"converged": converged}


def _evidence(
    effort: int,
    posterior: GroupPosterior,
    objective: Objective,
    draws: Draws,
    random: np.random.Generator,
) -> NamedArrays:
    runs = objective.run_count
    prior = _typical_group(posterior, draws.positions)
    others = [_typical_group(posterior, part) for part in np.split(draws.positions, _PARTS, axis=1)]
    sums, squares, rounds = np.full(runs, -np.inf), np.full(runs, -np.inf), np.zeros(runs)
    under_others = np.zeros(_PARTS)
    for first in range(0, runs, _RUNS_AT_ONCE):
        samples = draws.by_run(slice(first, first + _RUNS_AT_ONCE))
        proposal = Normals.of_samples(samples, np.full(samples.shape[:2], 1 / samples.shape[1]))
        going = first + np.arange(len(samples))
        for turn in range(_MOST_ROUNDS * effort):
            own = proposal.of_runs(going - first), prior.of_runs(going)
            drawn = importance_sample(objective, going, *own, _SAMPLES_A_ROUND, random)
            if turn == 0:
                under_others += [_gain(drawn, own[1], one.of_runs(going)) for one in others]
            for total, power in ((sums, 1), (squares, 2)):
                more = special.logsumexp(power * drawn.log_ratios, axis=1)
                total[going] = np.logaddexp(total[going], more)
            rounds[going] += 1
            variances = np.exp(squares[going] - 2 * sums[going]) - 1 / (
                rounds[going] * _SAMPLES_A_ROUND
            )
            if not len(going := going[variances > EVIDENCE_ERROR**2 / effort]):
                break
    effective, count = np.exp(2 * sums - squares), rounds * _SAMPLES_A_ROUND
    # Each subject bears an equal share of the error that comes from the group.
    variances = 1 / effective - 1 / count + under_others.var(ddof=1) / _PARTS / runs
    found = {"log_evidence": sums - np.log(count), "effective_samples": effective}
    return found | {"evidence_error": np.sqrt(variances.clip(0))}


def _typical_group(posterior: GroupPosterior, positions: np.ndarray) -> Normals:
    group, flat = posterior.group, positions.reshape(-1, positions.shape[2])
    mean = flat.mean(0, keepdims=True)
    mean[:, group.spread_entries] = np.median(flat[:, group.spread_entries], axis=0)
    means = group.means(mean)[..., 0].T
    return Normals(means, group.roots(mean).repeat(len(means), axis=0))


def _effective_draws(draws: Draws) -> np.ndarray:
    return bulk_ess(draws.positions.swapaxes(0, 1))


def _is_stuck(draws: Draws) -> np.ndarray:
    """For each run, whether its chains stay apart, as they do on peaks with a gulf between them."""
    # Only the side of the median counts, so that a chain or two far out do not decide.
    above = draws.subjects > np.median(draws.subjects[-1], axis=-1, keepdims=True)
    return (above.mean(0).var(-1) > above.var(0).mean(-1)).any(0)


def _gain(drawn: Weighted, prior: Normals, other: Normals) -> float:
    """How much greater the summed log-evidence is under another group, by reweighting."""
    change = other.log_density(drawn.unbounded) - prior.log_density(drawn.unbounded)
    return (
        Weighted(drawn.unbounded, drawn.log_ratios + change).log_evidence - drawn.log_evidence
    ).sum()


def _estimates(posterior: GroupPosterior, found: NamedArrays) -> Estimates:
    choices, positions = posterior.data.choice_counts, found["positions"]
    # Each subject bears an equal share of the penalty for the group's parameters.
    penalty = positions.shape[2] * np.log(choices.sum()) / len(choices)
    columns = {name: found[name] for name in ("log_evidence", "effective_samples")}
    columns |= {
        "ibic": penalty - 2 * found["log_evidence"],
        "ibic_error": 2 * found["evidence_error"],
    }
    estimates = posterior.estimates(found, columns, np.median)
    group = estimates.tables["group"].assign(ess_bulk=posterior.mixing(positions)["ess_bulk"])
    return replace(estimates, tables={**estimates.tables, "group": group})


METHOD: Method = Method(_estimate, "ibic", False, -0.5, ("level", "effort", "seed"), _COLUMNS)
