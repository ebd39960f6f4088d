"""Distributions over actions, as an agent's `policy` returns them.

Sampling is a function of uniform numbers that are drawn outside, one for each action component.
"""

import copy
import math
from abc import ABC, abstractmethod
from typing import Self

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import log_ndtr

from aifgym.spaces import Numbers

LARGEST_LOGIT = 1e15
"""Past this, rounding alone changes the probabilities, so the agent counts as diverged."""
_ROUNDING = 1e-6  # in a sum of probabilities


class Distribution(ABC):
    """A distribution over the next action."""

    @abstractmethod
    def log_prob(self, action: Array) -> Array:
        """Return the log-probability, or log-density, of an action."""

    @abstractmethod
    def sample(self, uniforms: Array) -> Array:
        """Return an action, from a uniform number for each of its components."""

    @abstractmethod
    def is_valid(self) -> Array:
        """Return whether this is a distribution at all, with no NaN in it."""

    def changed(self, **attributes: object) -> Self:
        """Return a copy with these attributes. It keeps its class, and so a subclass's methods."""
        twin = copy.copy(self)
        vars(twin).update(attributes)
        return twin

    def overrides(self, method: str) -> bool:
        """Return whether this method is a subclass's, in place of one that is written here."""
        ours = next(kind for kind in type(self).__mro__ if kind.__module__ == __name__)
        return getattr(type(self), method) is not getattr(ours, method, None)


class Softmax(Distribution):
    """P(i) = (1 - lapse) exp(logits_i) / sum_k exp(logits_k) + lapse / K.

    For a MultiDiscrete action, `logits` has an axis for each component.
    """

    def __init__(self, logits: Numbers, lapse: Numbers = None, available: Numbers = True) -> None:
        self.logits, self.lapse, self.available = jnp.asarray(logits, float), lapse, available
        if available is not True:
            self.logits = jnp.where(available, self.logits, -jnp.inf)

    def restricted(self, available: Array) -> Self:
        """The same choice among the available arms only, lapses included."""
        both = available if self.available is True else available & self.available
        return self.changed(logits=jnp.where(both, self.logits, -jnp.inf), available=both)

    @property
    def log_probs(self) -> Array:
        """The log-probability of every action, in the shape of the logits."""
        shifted, log_total = self._normalisation()
        return jnp.where(self.available, self._with_lapse(shifted - log_total), -jnp.inf)

    def log_prob(self, action: Array) -> Array:
        """Return the log-probability of one choice."""
        index = jnp.ravel_multi_index(tuple(action.ravel()), self.logits.shape, mode="clip")
        shifted, log_total = self._normalisation()
        chosen = jnp.where(jnp.arange(shifted.size) == index, shifted.ravel(), 0.0).sum()
        return self._with_lapse(chosen - log_total)

    def sample(self, uniforms: Array) -> Array:
        """Return the choice in whose share of [0, 1] the first uniform lies."""
        cumulative = jnp.exp(self.log_probs).ravel().cumsum()
        index = (cumulative[:-1] <= uniforms[0] * cumulative[-1]).sum()
        return jnp.stack(jnp.unravel_index(index, self.logits.shape))

    def is_valid(self) -> Array:
        """Return whether no probability is NaN, and any lapse is between 0 and 1."""
        lapse = 0.0 if self.lapse is None else self.lapse
        return ~jnp.isnan(self.log_probs).any() & (lapse >= 0) & (lapse <= 1)

    def _normalisation(self) -> tuple[Array, Array]:
        largest = jax.lax.stop_gradient(self.logits).max()
        shifted = self.logits - jnp.where(jnp.abs(largest) < LARGEST_LOGIT, largest, jnp.nan)
        return shifted, jnp.log(jnp.exp(shifted).sum())

    def _with_lapse(self, log_prob: Array) -> Array:
        if self.lapse is None:
            return log_prob
        options = jnp.broadcast_to(self.available, self.logits.shape).sum()
        mixed = (1 - self.lapse) * jnp.exp(log_prob) + self.lapse / options
        # With no lapse the mixture can underflow, where the log-probability itself does not.
        usable = ~(mixed < 1e-100)
        return jnp.where(usable, jnp.log(jnp.where(usable, mixed, 1.0)), log_prob)


class Probabilities(Softmax):
    """A choice with the given probabilities. Unless they sum to 1, its likelihood is NaN."""

    def __init__(self, probabilities: Numbers) -> None:
        self.probabilities = p = jnp.asarray(probabilities, float)
        proper = (jnp.abs(p.sum() - 1) < _ROUNDING) & (p >= 0).all()
        logits = jnp.where(p > 0, jnp.log(jnp.where(p > 0, p, 1.0)), -jnp.inf)
        super().__init__(jnp.where(proper, logits, jnp.nan))


class _Rewritten(Softmax):
    """A subclass's choice. Whichever of `log_prob` and `log_probs` it wrote decides the other."""

    def __init__(self, own: Softmax) -> None:
        self.logits, self.lapse, self.available, self._own = own.logits, None, own.available, own

    @property
    def log_probs(self) -> Array:
        return jnp.where(self.available, self._written() - self._log_share_on_offer(), -jnp.inf)

    @property
    def probabilities(self) -> Array:
        return jnp.exp(self.log_probs)

    def log_prob(self, action: Array) -> Array:
        if self._own.overrides("log_prob"):
            return self._own.log_prob(action) - self._log_share_on_offer()
        return self.log_probs.at[tuple(action.ravel())].get(mode="clip")

    def sample(self, uniforms: Array) -> Array:
        return (
            self._own.sample(uniforms)
            if self._own.overrides("sample")
            else super().sample(uniforms)
        )

    def is_valid(self) -> Array:
        return self._own.is_valid() & (jnp.abs(self.probabilities.sum() - 1) < _ROUNDING)

    def _written(self) -> Array:
        if not self._own.overrides("log_prob"):
            return self._own.log_probs
        shape = self.logits.shape
        actions = jnp.indices(shape).reshape(len(shape), -1).T
        return jax.vmap(self._own.log_prob)(actions if len(shape) > 1 else actions[:, 0]).reshape(
            shape
        )

    def _log_share_on_offer(self) -> Numbers:
        """The subclass may know nothing of unavailable arms, and give them a share."""
        if self.available is True:
            return 0.0
        return jnp.log1p(-jnp.where(self.available, 0.0, jnp.exp(self._written())).sum())


def as_written(policy: Distribution) -> Distribution:
    """Return a distribution all of whose methods follow those that a subclass has overridden."""
    if isinstance(policy, Softmax) and any(map(policy.overrides, ("log_prob", "log_probs"))):
        return _Rewritten(policy)
    return policy


class Among(Distribution):
    """A choice among a few continuous `actions`, one a row. Any other action is impossible."""

    def __init__(self, actions: Numbers, choice: Softmax) -> None:
        self.actions, self.choice = jnp.asarray(actions), as_written(choice)

    def log_prob(self, action: Array) -> Array:
        """Return the log-probability of an action, or minus infinity for any other."""
        matches = (self.actions == action).all(axis=1)
        return jnp.where(matches.any(), self.choice.log_prob(matches.argmax()), -jnp.inf)

    def sample(self, uniforms: Array) -> Array:
        """Return one of the actions."""
        return self.actions[self.choice.sample(uniforms)[0]]

    def is_valid(self) -> Array:
        """Return whether the choice among them is valid."""
        return self.choice.is_valid()


class Gaussian(Distribution):
    """N(mean, sigma^2) on each axis, then clipped: an action on a limit has the tail's mass."""

    def __init__(
        self, mean: Numbers, sigma: Numbers, low: Numbers = -math.inf, high: Numbers = math.inf
    ) -> None:
        self.mean, self.sigma, self.low, self.high = jnp.asarray(mean), sigma, low, high

    def clipped_to(self, low: Numbers, high: Numbers) -> Self:
        """An agent's policy is always clipped to the action space."""
        return self.changed(low=jnp.maximum(self.low, low), high=jnp.minimum(self.high, high))

    def log_prob(self, action: Array) -> Array:
        """Return the log-density, or on a limit the log of the tail's mass."""
        z = (jnp.clip(action, self.low, self.high) - self.mean) / self.sigma
        density = -0.5 * z**2 - jnp.log(self.sigma) - 0.5 * math.log(2 * math.pi)
        on_limit = (action >= self.high) | (action <= self.low)
        # The tail costs more than all the rest, and few actions need it.
        return jax.lax.cond(
            on_limit.any(),
            lambda: jnp.where(on_limit, log_ndtr(jnp.where(action >= self.high, -z, z)), density),
            lambda: density,
        ).sum()

    def sample(self, uniforms: Array) -> Array:
        """Return the mean plus noise, clipped."""
        # The half step keeps a single-precision uniform away from 0, where the normal is infinite.
        normals = math.sqrt(2) * jax.lax.erf_inv(2 * uniforms - 1 + 2.0**-24)
        noisy = self.mean + self.sigma * normals.reshape(self.mean.shape)
        return jnp.clip(noisy, self.low, self.high)

    def is_valid(self) -> Array:
        """Return whether the mean is finite and sigma is not negative."""
        return jnp.isfinite(self.mean).all() & jnp.all(self.sigma >= 0)


class Uniform(Distribution):
    """Every action within the bounds is equally likely."""

    def __init__(self, low: Numbers, high: Numbers) -> None:
        self.low, self.high = jnp.asarray(low, float), jnp.asarray(high, float)

    def log_prob(self, action: Array) -> Array:
        """Return the log-density, which is the same everywhere."""
        return -jnp.log(self.high - self.low).sum()

    def sample(self, uniforms: Array) -> Array:
        """Return the uniforms, stretched to the bounds."""
        return self.low + (self.high - self.low) * uniforms.reshape(self.low.shape)

    def is_valid(self) -> Array:
        """Return whether the bounds are finite."""
        return jnp.isfinite(self.high - self.low).all()
