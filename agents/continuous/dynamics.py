"""What follows an action: Bayesian linear regression of the change in the observation.

The features are 1, the scaled observation and action x, and sines of projections of x. Their
frequencies climb the evidence, as in a sparse spectrum Gaussian process (Lazaro-Gredilla et al.
2010), so the model finds for itself which inputs matter and on what scale.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from aifgym.agents.continuous.contacts import Contacts
from aifgym.agents.continuous.encoding import Scaling
from aifgym.agents.continuous.memory import Memory
from aifgym.agents.continuous.regression import WeightPosterior, linear_regression

_STEP_SIZES = (0.02, 0.004, 0.04)  # for each part of a Spectrum
_ROWS_FOR_FULL_STEPS = 200  # fewer are too few to choose frequencies by
_REACH = 8.0  # no prediction is further than this many standard deviations beyond the data
_SINE = (33.16098807, -74.6725164, 81.3995696, -41.33321863, 6.28308805)
"""A least-squares fit to sin(2 pi t) / t for |t| <= 1/2, in falling powers of t^2."""


class Spectrum(NamedTuple):
    """The sines' parameters."""

    frequencies: Array  # (inputs, sines), in radians a standard deviation
    phases: Array  # in turns
    log_relevance: Array  # of each input: a factor on all its frequencies

    def features(self, scaled: Array, actions: Array) -> Array:
        """Return f(o, u) for rows of scaled observations and of actions."""
        inputs = jnp.concatenate([scaled, actions], axis=1)
        turns = inputs * jnp.exp(self.log_relevance) @ self.frequencies / math.tau + self.phases
        sines = _sine_of_turns(turns) * math.sqrt(2 / len(self.phases))
        return jnp.concatenate([jnp.ones_like(inputs[:, :1]), inputs, sines], axis=1)


class Ascent(NamedTuple):
    """The state of Adam (Kingma & Ba 2015), climbing the evidence."""

    momentum: Spectrum
    power: Spectrum  # the mean squared gradient
    steps: Array

    def after(self, gradient: Spectrum) -> "Ascent":
        """Return the state with one more gradient."""
        momentum = jax.tree.map(lambda old, new: 0.7 * old + 0.3 * new, self.momentum, gradient)
        power = jax.tree.map(lambda old, new: 0.95 * old + 0.05 * new**2, self.power, gradient)
        return Ascent(momentum, power, self.steps + 1)

    def moved(self, spectrum: Spectrum, fraction: Array) -> Spectrum:
        """Return the spectrum after this fraction of a step."""
        filled = 1 - 0.95 ** jnp.maximum(self.steps, 1)

        def move(value: Array, size: float, momentum: Array, power: Array) -> Array:
            return value + fraction * size * momentum / (jnp.sqrt(power / filled) + 1e-6)

        return Spectrum(*map(move, spectrum, _STEP_SIZES, self.momentum, self.power))


class Dynamics(NamedTuple):
    """o' = o + change * (f(o, u) . weights), unless that strikes a limit or a bound."""

    scaling: Scaling
    spectrum: Spectrum
    posterior: WeightPosterior
    change: Array  # the root mean square of each number's change in a step
    contacts: Contacts
    low: Array
    high: Array
    ascent: Ascent

    @classmethod
    def prior(cls, observation_size: int, action_size: int, sines: int) -> "Dynamics":
        """Return the model before any data, in which nothing changes."""
        inputs, generator = observation_size + action_size, np.random.default_rng(0)
        scales = np.geomspace(0.5, 2.0, sines) / math.sqrt(inputs)
        parts = (
            generator.normal(size=(inputs, sines)) * scales,
            generator.random(sines),
            np.repeat([0.0, -0.7], [observation_size, action_size]),
        )
        spectrum = Spectrum(*(jnp.asarray(part, jnp.float32) for part in parts))
        still, zeros = jax.tree.map(jnp.zeros_like, spectrum), jnp.zeros(observation_size)
        posterior = WeightPosterior.prior(1 + inputs + sines, observation_size)
        ascent = Ascent(still, still, jnp.float32(0))
        bounds = zeros - jnp.inf, zeros + jnp.inf
        contacts = Contacts.none(observation_size, 1 + inputs)
        return cls(Scaling(zeros, zeros), spectrum, posterior, zeros, contacts, *bounds, ascent)

    def predict(self, observations: Array, actions: Array) -> tuple[Array, Array]:
        """Return the mean next observation of each row, and the features that gave it."""
        features = self.spectrum.features(self.scaling.scaled(observations), actions)
        moved = observations + self.change * (features @ self.posterior.mean)
        moved = self.contacts.applied(moved, features[:, : len(self.contacts.effect)], self.change)
        return jnp.clip(moved, self.low, self.high), features

    def refitted(self, memory: Memory, scaling: Scaling, low: Array, high: Array) -> "Dynamics":
        """Return the model of this memory, in a space with these bounds."""
        rows, used, contacts = memory.rows, memory.used, self.contacts.with_limits_of(memory)
        struck = contacts.struck(rows.after) & (used[:, None] > 0)
        smooth = used * ~struck.any(1)
        changes = rows.after - rows.before
        change = jnp.sqrt(used @ changes**2 / used.sum())
        targets = jnp.where(change > 0, changes / change, 0).astype(jnp.float32)

        spectrum = self.ascent.moved(
            self.spectrum, jnp.minimum(used.sum() / _ROWS_FOR_FULL_STEPS, 1)
        )
        scaled = scaling.scaled(rows.before)
        features, pull_back = jax.vjp(lambda one: one.features(scaled, rows.action), spectrum)
        posterior = linear_regression(features, targets, smooth, self.posterior.next_ridge)
        gradient = posterior.evidence_gradient(features, targets, smooth) / used.sum()
        ascent = self.ascent.after(*pull_back(gradient))
        errors = targets - features @ posterior.mean
        contacts = contacts.with_effect(features[:, : len(contacts.effect)], errors, struck)

        held, reach = used[:, None] > 0, _REACH * scaling.spread
        low = jnp.maximum(low, rows.after.min(0, where=held, initial=jnp.inf) - reach)
        high = jnp.minimum(high, rows.after.max(0, where=held, initial=-jnp.inf) + reach)
        return Dynamics(scaling, spectrum, posterior, change, contacts, low, high, ascent)


def _sine_of_turns(turns: Array) -> Array:
    """sin(2 pi turns), to 2e-5. Unlike jnp.sin, a polynomial is vectorised on a CPU."""
    nearest = turns - jnp.round(turns)
    total = jnp.zeros_like(nearest)
    for coefficient in _SINE:
        total = total * nearest**2 + coefficient
    return nearest * total
