"""The mcmc method: the group's posterior by a few long chains, kept in ArviZ's format."""

import warnings
from dataclasses import replace
from functools import partial
from types import ModuleType

import numpy as np

from aifgym.errors import AifgymError, import_extra
from aifgym.fitting.methods.jobs import NamedArrays
from aifgym.fitting.methods.leave_one_out import UNRELIABLE_SHAPE, leave_one_out
from aifgym.fitting.methods.method import Estimates, Job, Method
from aifgym.fitting.methods.pooling.chains import Plan, sampled
from aifgym.fitting.methods.pooling.convergence import bulk_ess, r_hat, tail_ess
from aifgym.fitting.methods.pooling.posterior import GroupPosterior
from aifgym.fitting.methods.pooling.sampler import Draws
from aifgym.fitting.optimising.objective import Objective
from aifgym.noise import Stream, generator

MAX_R_HAT, MIN_EFFECTIVE_DRAWS = 1.01, 400  # as Vehtari et al. (2021) ask
DRAWS = 500  # kept from each chain, unless the user says
MOST_SWEEPS = 50_000
_SWEEPS_A_DRAW = 4  # at first
_MOST_POINTWISE_VALUES = 2**27
_TIE_BREAKER = 1e-5  # nats
_RUNS_AT_ONCE = 64
_COLUMNS = ("r_hat", "ess_bulk", "ess_tail", "elpd_loo", "high_pareto_k")
_ARVIZ_NAMES = (
    "group_mean",
    "group_spread",
    "group_effect",
    "parameter",
    "effect",
    "chain",
    "draw",
)


def _estimate(job: Job) -> list[Estimates]:
    _arviz()
    for name in (name for design in job.designs for name in design.axes if name in _ARVIZ_NAMES):
        raise AifgymError(f"A posterior uses the name {name} itself. Give the parameter another.")
    chains, warm_up, draws = job.settings.chains, job.settings.warmup, job.settings.draws
    lengths = warm_up * _SWEEPS_A_DRAW, _SWEEPS_A_DRAW, 0 if draws else MOST_SWEEPS
    plan = Plan(chains, *lengths, draws or DRAWS, _shortfall, partial(_scores, draws or DRAWS))
    return [_estimates(posterior, found) for posterior, found in sampled(job, plan)]


def _scores(
    count: int, posterior: GroupPosterior, objective: Objective, draws: Draws, _: object
) -> NamedArrays:
    draws = draws.evenly(count)
    return posterior.summary(objective, draws) | {"subjects": draws.subjects}


def _shortfall(posterior: GroupPosterior, draws: Draws, _: int) -> float:
    kept = draws.evenly(DRAWS)
    of_group = _shortfalls(posterior.mixing(kept.positions)).max()
    if of_group >= 1:  # the subjects take far longer to check
        return of_group
    return _shortfalls(_subjects_mixing(posterior, kept.subjects)).max()


def _shortfalls(mixing: NamedArrays) -> np.ndarray:
    """Under 1 where the chains have converged. R-hat's excess falls as they lengthen."""
    effective = np.minimum(mixing["ess_bulk"], mixing["ess_tail"])
    return np.maximum((mixing["r_hat"] - 1) / (MAX_R_HAT - 1), MIN_EFFECTIVE_DRAWS / effective)


def _subjects_mixing(posterior: GroupPosterior, subjects: np.ndarray) -> NamedArrays:
    """Each subject's worst diagnostics, on the parameters' own scales."""
    parts = []
    for first in range(0, subjects.shape[2], _RUNS_AT_ONCE):
        values = _own_scales(posterior, subjects[:, :, first : first + _RUNS_AT_ONCE])
        by_axis = [[check(x) for x in values] for check in (r_hat, bulk_ess, tail_ess)]
        parts.append([np.max(by_axis[0], 0), np.min(by_axis[1], 0), np.min(by_axis[2], 0)])
    return dict(zip(("r_hat", "ess_bulk", "ess_tail"), np.concatenate(parts, 1), strict=True))


def _own_scales(posterior: GroupPosterior, subjects: np.ndarray) -> list[np.ndarray]:
    """For each axis, (chains, draws, runs)."""
    axes = zip(posterior.family.axes, posterior.design.axis_sds, strict=True)
    return [
        axis.bounded(subjects[:, index].transpose(2, 0, 1)) / sd
        for index, (axis, sd) in enumerate(axes)
    ]


def _estimates(posterior: GroupPosterior, found: NamedArrays) -> Estimates:
    data, of_group = posterior.data, posterior.mixing(found["positions"])
    mixing = _subjects_mixing(posterior, found["subjects"])
    converged = (_shortfalls(mixing) < 1) & (_shortfalls(of_group) < 1).all()
    left_out, shapes, pointwise = _by_choice(posterior, found["subjects"])
    runs = data.run_of_step[data.steps.scored]
    columns = mixing | {
        "elpd_loo": np.bincount(runs, left_out),
        "high_pareto_k": np.bincount(runs, shapes > UNRELIABLE_SHAPE).astype(int),
    }
    estimates = posterior.estimates(found | {"converged": converged}, columns)
    return replace(
        estimates,
        tables={**estimates.tables, "group": estimates.tables["group"].assign(**of_group)},
        posterior=_inference_data(posterior, found, pointwise),
        by_choice=left_out,
    )


def _by_choice(posterior: GroupPosterior, subjects: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each choice's leave-one-out score and Pareto shape, and its (chains, draws) log-likelihoods.

    Those can be too many to hold, and then only evenly spaced draws of them are returned.
    """
    objective, data = posterior.objective(), posterior.data
    (draws, axes, _, chains), choices = subjects.shape, int(data.steps.scored.sum())
    stride = -(-draws * chains * choices // _MOST_POINTWISE_VALUES)
    pointwise = np.empty((chains, len(range(0, draws, stride)), choices), np.float32)
    # A first choice is as likely under every draw, and ArviZ cannot fit a tail to equal values.
    ties = _TIE_BREAKER * generator(Stream.POSTERIOR, 0).uniform(-1, 1, (*pointwise.shape[:2], 1))
    results, first = [], 0
    for run, scored in enumerate(np.split(data.steps.scored, data.run_lengths.cumsum()[:-1])):
        unbounded = subjects[:, :, run].transpose(2, 0, 1).reshape(-1, axes)
        log_probs = objective.by_step(run, objective.coordinates.points_at(unbounded))[:, scored]
        results.append(leave_one_out(log_probs))
        kept = log_probs.reshape(chains, draws, -1)[:, ::stride]
        pointwise[..., first : first + scored.sum()] = kept + ties
        first += scored.sum()
    return *np.concatenate(results, axis=1), pointwise


def _inference_data(posterior: GroupPosterior, found: NamedArrays, pointwise: np.ndarray) -> object:
    design, positions = posterior.design, found["positions"].swapaxes(0, 1)
    names = [name.replace("/", "_") for name in design.axes]  # a netCDF file allows no slash
    variables = dict(zip(names, _own_scales(posterior, found["subjects"]), strict=True))
    dims = {name: ["subject"] for name in variables} | {"choice": ["choice_index"]}
    coords = {"subject": list(posterior.data.subjects), "parameter": design.axes}
    variables["group_mean"], variables["group_spread"] = posterior.means_and_spreads(positions)
    dims |= {"group_mean": ["parameter"], "group_spread": ["parameter"]}
    if design.effects:
        weights = np.stack([effect.weights for effect in design.effects], axis=1)
        variables["group_effect"] = posterior.group.coefficients(positions) @ weights
        coords["effect"] = [f"{effect.parameter} ~ {effect.name}" for effect in design.effects]
        dims["group_effect"] = ["effect"]
    arviz, groups = _arviz(), {"posterior": variables, "log_likelihood": {"choice": pointwise}}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "More chains|Found chain dimension")  # it is as asked
        if arviz.__version__.startswith("0."):
            return arviz.from_dict(**groups, coords=coords, dims=dims, index_origin=0)
        return arviz.from_dict(groups, coords=coords, dims=dims, sample_dims=["chain", "draw"])


def _arviz() -> ModuleType:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)  # its announcement of version 1
        return import_extra("arviz", "bayes")


METHOD: Method = Method(
    _estimate, "elpd_loo", True, None, ("level", "seed", "chains", "warmup", "draws"), _COLUMNS
)
