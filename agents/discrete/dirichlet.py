"""Dirichlet counts a[outcome][state...]: what they predict, what is left to learn, and learning.

A count of 0 marks an impossible outcome, and contributes nothing.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from aifgym.agents.discrete.arrays import as_counts, as_distribution, is_traced
from aifgym.agents.discrete.tables import product
from aifgym.errors import AifgymError, unknown_name
from aifgym.spaces import Numbers

Gains = Callable[[Array], Array]
"""Turns counts into what would be gained by seeing each outcome in each state."""
_ASYMPTOTIC = (1 / 12, -1 / 120, 1 / 252, -1 / 240, 1 / 132, -691 / 32760)
_STEPS = 8
# With u = 1 / (x + 4.5), the terms pair off into the sum of 2u / (1 - (k + 1/2)^2 u^2) for k < 4.
_DENOMINATOR = np.poly((np.arange(_STEPS // 2) + 0.5) ** 2).tolist()
_NUMERATOR = (2 * np.polyder(_DENOMINATOR)).tolist()


def normalised(counts: Array) -> Array:
    """Return A = a / a0, where a0 is each column's sum."""
    return counts / _or_one(counts.sum(0))


def tutorial_gains(counts: Array) -> Array:
    """Return W = (1/a - 1/a0) / 2."""
    return jnp.where(counts > 0, 1 / _or_one(counts) - 1 / _or_one(counts.sum(0)), 0.0) / 2


def exact_gains(counts: Array) -> Array:
    """Return K = ln(a0/a) + psi(a + 1) - psi(a0 + 1): the divergence that one more count causes."""
    gains = _digamma_gap(_or_one(counts)) - _digamma_gap(_or_one(counts.sum(0)))
    return jnp.where(counts > 0, gains, 0.0)


def gain_function(name: str) -> Gains:
    """Return the gains of the form of novelty that is called "exact" or "tutorial"."""
    functions = {"exact": exact_gains, "tutorial": tutorial_gains}
    if name not in list(functions):
        raise unknown_name("form of novelty", name, functions)
    return functions[name]


class NoveltyForm(NamedTuple):
    """How gains are averaged. A `factorised` mean takes the outcome as independent of the state."""

    gains: Gains
    factorised: bool

    @classmethod
    def named(cls, name: str) -> "NoveltyForm":
        """Return the form that is called "exact" or "tutorial"."""
        return cls(gain_function(name), name == "tutorial")

    def about(self, counts: Array) -> "Novelty":
        """Return the novelty of counts[outcome][...][state]."""
        likelihood, gains = normalised(counts), self.gains(counts)
        return Novelty(likelihood, gains, (likelihood * gains).sum(0), self.factorised)


class Novelty(NamedTuple):
    """What is left to learn about one array of counts."""

    likelihood: Array
    gains: Array
    by_column: Array  # the expected gain in each known state
    factorised: bool

    def expected(self, beliefs: Array) -> Array:
        """Return the gain under each of `beliefs` (states, nodes): (A s) . (K s), or sum s A K."""
        if self.factorised:
            return (product(self.likelihood, beliefs) * product(self.gains, beliefs)).sum(0)
        return product(self.by_column, beliefs)


def learn(counts: Numbers, initial: Numbers, evidence: Numbers, forgetting: Numbers) -> Array:
    """Decay the counts toward their initial values, and add the evidence."""
    return initial + (1 - forgetting) * (counts - initial) + evidence


def novelty(a: Numbers, s: Numbers) -> Numbers:
    """Return the tutorial's novelty (A s) . (W s), for counts a[outcome][state] and a belief s.

    It approximates `information_gain`, and grows without bound at small counts.
    """
    return _for_user(NoveltyForm.named("tutorial"), a, s)


def information_gain(a: Numbers, s: Numbers) -> Numbers:
    """Return the exact expected gain about A, sum s A K, for counts a and a belief s."""
    return _for_user(NoveltyForm.named("exact"), a, s)


def _for_user(form: NoveltyForm, a: Numbers, s: Numbers) -> Numbers:
    """Return a float, or a JAX value under a JAX transformation."""
    if traced := is_traced((a, s)):
        a, s = jnp.asarray(a), jnp.asarray(s)
    else:
        a, s = as_counts("a", a), as_distribution("s", s, joint=True)
    if a.ndim < 2 or a.shape[1:] != s.shape:
        raise AifgymError(f"a has shape {a.shape}, [outcome][state], but s has shape {s.shape}.")
    return _gain(form, a, s) if traced else float(np.asarray(_compiled_gain(form, a, s)))


def _gain(form: NoveltyForm, a: Array, s: Array) -> Array:
    return form.about(a.reshape(len(a), -1)).expected(s.reshape(-1, 1))[0]


_compiled_gain = jax.enable_x64(True)(jax.jit(_gain, static_argnums=0))


def _or_one(counts: Array) -> Array:
    return jnp.where(counts > 0, counts, 1.0)


def _series_gap(x: Array) -> Array:
    """psi(x + 1) - ln x, which is about 1 / 2x.

    Subtracting the two terms loses every digit at large counts. This steps psi up by its
    recurrence and then uses its asymptotic series (Abramowitz & Stegun 6.3.5 and 6.3.18).
    """
    inverse = 1 / (x + _STEPS)
    series = inverse / 2 - inverse**2 * _polynomial(_ASYMPTOTIC, inverse**2)
    # The recurrence's 1 / (x + 1) + ... + 1 / (x + 8) is one fraction, as divisions are slow.
    middle = 1 / (x + (_STEPS + 1) / 2)
    above, below = (_polynomial(part, middle**2) for part in (_NUMERATOR, _DENOMINATOR))
    return ((jnp.log1p(_STEPS / x) + series) * below - middle * above) / below


def _polynomial(coefficients: Sequence[Numbers], x: Array) -> Array:
    """With the lowest power first. jnp.polyval would be a loop, which XLA does not fuse."""
    return reduce(lambda total, coefficient: total * x + coefficient, coefficients[::-1])


_digamma_gap = jax.custom_jvp(_series_gap)


@_digamma_gap.defjvp
def _with_one_derivative(inputs: tuple[Array], directions: tuple[Array]) -> tuple[Array, Array]:
    """It is elementwise, so one derivative serves however many directions a fit follows."""
    gap, derivative = jax.jvp(_series_gap, inputs, (jnp.ones_like(inputs[0]),))
    return gap, derivative * directions[0]
