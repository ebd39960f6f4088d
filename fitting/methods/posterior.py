"""MCMC draws in ArviZ's format, with their diagnostics."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from aifgym.agents.engine.compiling.threads import in_threads
from aifgym.agents.engine.playback import play_back
from aifgym.errors import import_extra
from aifgym.fitting.methods.group_prior import at_logits
from aifgym.fitting.methods.jobs import Arrays
from aifgym.fitting.optimising.family import Family

MAX_R_HAT = 1.05
_MOST_POINTWISE_VALUES = 2**26
_DRAWS_AT_ONCE_ROWS = 2**19


def import_arviz() -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)  # its announcement of version 1
        return import_extra("arviz", "bayes")


def summarise_chains(family: Family, chains: Sequence[Arrays], level: float) -> tuple[Arrays, Any]:
    """Return the arrays for the tables, and the InferenceData."""
    arviz, data = import_arviz(), family.data
    draws = {name: np.stack([chain[name] for chain in chains]) for name in chains[0]}
    values = at_logits(family.coordinates, draws["logits"])
    # Every choice under every draw can be too much to hold, and then draws are thinned evenly.
    stride = -(-values[..., 0, 0].size * int(data.steps.scored.sum()) // _MOST_POINTWISE_VALUES)
    pointwise = _pointwise(family, values[:, ::stride])
    inference = _labelled(arviz, family, draws, values, pointwise)
    each_choice, unreliable = _leave_one_out(arviz, draws["mean"][:, ::stride], pointwise)
    by_run = data.run_of_step[data.steps.scored]
    low, high = np.quantile(values, [(1 - level) / 2, (1 + level) / 2], axis=(0, 1))
    found = {
        "values": np.where(family.coordinates.sets[0].any(1), values.mean((0, 1)), values[0, 0]),
        "low": low,
        "high": high,
        "elpd_loo": np.bincount(by_run, each_choice),
        "high_pareto_k": np.bincount(by_run, unreliable).astype(int),
        "divergences": np.full(family.run_count, draws["diverging"].sum()),
        "group_mean": draws["mean"].mean((0, 1)),
        "group_spread": draws["spread"].mean((0, 1)),
    }
    return found | _convergence(arviz.rhat(inference), family.models[0].free), inference


def _labelled(
    arviz: Any, family: Family, draws: Arrays, values: np.ndarray, pointwise: np.ndarray
) -> Any:
    free = family.models[0].free
    posterior = {name: values[..., family.runtime.names.index(name)] for name in free}
    posterior |= {"group_mean": draws["mean"], "group_spread": draws["spread"]}
    dims = {name: ["subject"] for name in free} | {"choice": ["choice_index"]}
    dims |= {"group_mean": ["parameter"], "group_spread": ["parameter"]}
    labels = {"dims": dims, "coords": {"subject": list(family.data.subjects), "parameter": free}}
    stats = {name: draws[name] for name in ("diverging", "energy")}
    stats["n_steps"] = draws["num_steps"]
    return _inference_data(
        arviz, labels, posterior=posterior, sample_stats=stats, log_likelihood={"choice": pointwise}
    )


def _convergence(r_hat: Any, free: list[str]) -> Arrays:
    of_group = np.maximum(r_hat["group_mean"].values, r_hat["group_spread"].values)
    of_subject = np.max([r_hat[name].values for name in free], axis=0)
    converged = (of_subject < MAX_R_HAT) & (of_group < MAX_R_HAT).all()
    return {"r_hat": of_subject, "group_r_hat": of_group, "converged": converged}


def _leave_one_out(arviz: Any, means: np.ndarray, pointwise: np.ndarray) -> tuple[Any, Any]:
    """Each choice's expected log-density when left out, and whether that is unreliable."""
    # A first choice is equally likely under every draw, which leaves ArviZ no tail to fit.
    varies = np.ptp(pointwise, axis=(0, 1)) > 1e-9
    groups = {"posterior": {"mean": means}, "log_likelihood": {"choice": pointwise[..., varies]}}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # high Pareto k values are counted instead
        loo = arviz.loo(_inference_data(arviz, {}, **groups), pointwise=True, reff=1.0)
    expected, unreliable = pointwise[0, 0].copy(), np.zeros_like(varies)
    expected[varies] = np.asarray(loo.loo_i if hasattr(loo, "loo_i") else loo.elpd_i)
    unreliable[varies] = np.asarray(loo.pareto_k) > 0.7
    return expected, unreliable


def _pointwise(family: Family, values: np.ndarray) -> np.ndarray:
    """Return (chains, draws, scored choices)."""
    data, flat = family.data, values.reshape(-1, *values.shape[2:])
    scored = data.steps.scored
    batch = min(len(flat), max(1, _DRAWS_AT_ONCE_ROWS // len(scored)))
    repeated = data.select(np.tile(np.arange(len(data.subjects)), batch))
    pointwise = np.empty((len(flat), scored.sum()))

    def fill(first: int) -> None:
        part = np.resize(flat[first : first + batch], (len(repeated.subjects), flat.shape[2]))
        log_probs = play_back(family.runtime, repeated, part)["log_probs"].reshape(batch, -1)
        pointwise[first : first + batch] = log_probs[: len(flat) - first, scored]

    list(in_threads(fill, range(0, len(flat), batch)))
    return pointwise.reshape(*values.shape[:2], -1)


def _inference_data(arviz: Any, labels: dict[str, Any], **groups: Any) -> Any:
    if arviz.__version__.startswith("0."):
        return arviz.from_dict(**groups, **labels)
    return arviz.from_dict(groups, **labels)
