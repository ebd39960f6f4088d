"""Random-effects model selection (Stephan et al. 2009; Rigoux et al. 2014)."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from aifgym.errors import AifgymError

_QUANTILES, _WEIGHTS = np.polynomial.legendre.leggauss(100)
# What turns each column that `Fit.by_subject` can give into a log-evidence. Nothing does the rest.
_TO_LOG_EVIDENCE = {"log_evidence": 1.0, "bic": -0.5, "aic": -0.5, "ibic": -0.5}
_NOT_EVIDENCE = ("log_likelihood", "elpd_loo")


class Selection(NamedTuple):
    """An entry a model. Higher is better in each."""

    alpha: np.ndarray  # the Dirichlet posterior over how common each model is
    frequency: np.ndarray  # its mean
    xp: np.ndarray  # the probability that the model is the most common
    pxp: np.ndarray  # the same, allowing that all may be equally common
    bor: float  # the probability that they are
    posterior: np.ndarray  # (subjects, models)


def select_models(log_evidence: ArrayLike) -> Selection:
    """Return how common each model is among the subjects.

    `log_evidence` is subjects by models, higher being better. From BIC, pass -BIC / 2. A table from
    `Fit.by_subject` says what it holds, and is converted.
    """
    try:
        evidence = np.array(log_evidence, float)
    except (TypeError, ValueError) as error:
        raise AifgymError(f"log_evidence must be numbers, subjects by models ({error}).") from error
    if evidence.ndim != 2 or not evidence.size:
        raise AifgymError(f"log_evidence must be subjects by models, not shape {evidence.shape}.")
    if not np.isfinite(evidence).all():
        subject, model = np.argwhere(~np.isfinite(evidence))[0]
        raise AifgymError(
            f"log_evidence[{subject}, {model}] is not finite. Leave that subject out."
        )
    evidence *= _factor(log_evidence, evidence)
    evidence -= evidence.max(axis=1, keepdims=True)
    alpha, posterior = _variational_bayes(evidence)
    bor, xp = _omnibus_risk(evidence, alpha, posterior), _exceedance(alpha)
    pxp = (1 - bor) * xp + bor / len(alpha)
    return Selection(alpha, alpha / alpha.sum(), xp, pxp, bor, posterior)


def _factor(table: object, values: np.ndarray) -> float:
    """What makes the values log-evidences, going by the name that the table's columns have."""
    name = str(getattr(getattr(table, "columns", None), "name", "")).partition(" ")[0]
    if name in _NOT_EVIDENCE:
        raise AifgymError(
            f"{name} is not evidence. Pass fit.log_evidence(), of a fit by the method "
            '"mle", "map" or "hierarchical".'
        )
    # The name outlasts arithmetic, and a BIC whose sign has changed is converted already.
    is_converted = np.sign(values.sum()) == -getattr(table, "attrs", {}).get("sign", 1)
    return 1.0 if is_converted else _TO_LOG_EVIDENCE.get(name, 1.0)


def _variational_bayes(evidence: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    alpha = np.ones(evidence.shape[1])
    for _ in range(100_000):
        posterior = special.softmax(evidence + special.digamma(alpha), axis=1)
        alpha, previous = 1 + posterior.sum(axis=0), alpha
        if np.abs(alpha - previous).max() < 1e-9:
            break
    return alpha, posterior


def _omnibus_risk(evidence: np.ndarray, alpha: np.ndarray, posterior: np.ndarray) -> float:
    # At the optimum the free energy's terms in the expected log-frequencies cancel.
    log_beta = special.gammaln(alpha).sum() - special.gammaln(alpha.sum())
    differing = (posterior * evidence + special.entr(posterior)).sum()
    differing += log_beta + special.gammaln(len(alpha))
    equal = (special.logsumexp(evidence, axis=1) - np.log(len(alpha))).sum()
    return float(special.expit(equal - differing))


def _exceedance(alpha: np.ndarray) -> np.ndarray:
    """A Dirichlet is normalised Gammas, so integrate over each one that all others are smaller."""
    xp = np.empty(len(alpha))
    for model, shape in enumerate(alpha):
        own = special.gammaincinv(shape, (_QUANTILES + 1) / 2)
        xp[model] = special.gammainc(np.delete(alpha, model)[:, None], own).prod(axis=0) @ _WEIGHTS
    return xp / xp.sum()
