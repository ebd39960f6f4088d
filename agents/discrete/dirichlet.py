"""Dirichlet counts a[outcome][state...]: what they predict, what is left to learn, and learning.

A count of 0 marks an impossible outcome, and contributes nothing.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from aifgym.agents.discrete.validation import as_counts, as_distribution
from aifgym.errors import AifgymError, unknown_name

Gains = Callable[[Array], Array]


def normalised(counts: Array) -> Array:
    """A = a / a0, where a0 is each column's sum."""
    return counts / _or_one(counts.sum(0))


def tutorial_gains(counts: Array) -> Array:
    """W = (1/a - 1/a0) / 2."""
    return jnp.where(counts > 0, 1 / _or_one(counts) - 1 / _or_one(counts.sum(0)), 0.0) / 2


def exact_gains(counts: Array) -> Array:
    """K = ln(a0/a) + psi(a + 1) - psi(a0 + 1): the divergence that one more count causes."""
    gains = _digamma_gap(_or_one(counts)) - _digamma_gap(_or_one(counts.sum(0)))
    return jnp.where(counts > 0, gains, 0.0)


def gain_function(name: str) -> Gains:
    functions = {"exact": exact_gains, "tutorial": tutorial_gains}
    if name not in list(functions):
        raise unknown_name("form of novelty", name, functions)
    return functions[name]


def expected_gain(gains: Gains, counts: Array, beliefs: Array) -> Array:
    """Novelty under each of `beliefs` (..., states), for `counts` (outcomes, states)."""
    likelihood, by_outcome = normalised(counts), gains(counts)
    if gains is tutorial_gains:
        return ((beliefs @ likelihood.T) * (beliefs @ by_outcome.T)).sum(-1)
    return (beliefs * (likelihood * by_outcome).sum(0)).sum(-1)


def learn(counts: Array, initial: Any, evidence: Any, forgetting: Any) -> Array:
    """Decay the counts toward their initial values, and add the evidence."""
    return initial + (1 - forgetting) * (counts - initial) + evidence


def novelty(a: Any, s: Any) -> Any:
    """The tutorial's novelty (A s) . (W s), for counts a[outcome][state] and a belief s.

    It approximates `information_gain`, and grows without bound at small counts.
    """
    return _for_user(tutorial_gains, a, s)


def information_gain(a: Any, s: Any) -> Any:
    """The exact expected gain about A: the sum over states and outcomes of s A K."""
    return _for_user(exact_gains, a, s)


def _for_user(gains: Gains, a: Any, s: Any) -> Any:
    """Return a float, or a JAX value under a JAX transformation."""
    traced = any(isinstance(x, jax.core.Tracer) for x in (a, s))
    if traced:
        a, s = jnp.asarray(a), jnp.asarray(s)
    else:
        a, s = as_counts("a", a), as_distribution("s", s, joint=True)
    if a.ndim < 2 or a.shape[1:] != s.shape:
        raise AifgymError(f"a has shape {a.shape}, [outcome][state], but s has shape {s.shape}.")
    if traced:
        return expected_gain(gains, a.reshape(len(a), -1), s.ravel())
    return float(np.asarray(_compiled_gain(gains, a.reshape(len(a), -1), s.ravel())))


_compiled_gain = jax.enable_x64(True)(jax.jit(expected_gain, static_argnums=0))


def _or_one(counts: Array) -> Array:
    return jnp.where(counts > 0, counts, 1.0)


@jax.custom_jvp
def _digamma_gap(x: Array) -> Array:
    """psi(x + 1) - ln x, which is about 1 / 2x.

    Subtracting the two terms loses every digit at large counts. This steps psi up by its
    recurrence and then uses its asymptotic series (Abramowitz & Stegun 6.3.5 and 6.3.18).
    """
    steps = 8
    inverse = 1 / (x + steps)
    series = 0.0 * x
    for coefficient in (-691 / 32760, 1 / 132, -1 / 240, 1 / 252, -1 / 120, 1 / 12):
        series = (series + coefficient) * inverse**2
    recurrence = sum(1 / (x + k) for k in range(1, steps + 1))
    return jnp.log1p(steps / x) - recurrence + inverse / 2 - series


@_digamma_gap.defjvp
def _with_one_slope(inputs: tuple[Array], directions: tuple[Array]) -> tuple[Array, Array]:
    """It is elementwise, so one derivative serves however many directions a fit follows."""
    gap, slope = jax.jvp(_digamma_gap.fun, inputs, (jnp.ones_like(inputs[0]),))
    return gap, slope * directions[0]
