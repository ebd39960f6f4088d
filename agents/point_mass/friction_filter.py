"""A Gaussian belief over (position, velocity, friction), where friction may drift or jump.

One extended Kalman filter is either slow after a jump or noisy between jumps. So two run side by
side, for "friction has held steady" and "friction jumped lately", and are weighed by how well they
predict: an interacting multiple-model filter (Blom & Bar-Shalom 1988).
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import ndtr

from aifgym.agents.point_mass.regulator import product
from aifgym.envs.physics import Physics

LATELY = 20  # steps, on average, until a jump is old news


class Belief(NamedTuple):
    """A Gaussian over the positions, the velocities and the friction."""

    mean: Array  # (2 n + 1,): positions, velocities, friction
    covariance: Array


class Modes(NamedTuple):
    """The steady and the jumped mode, along the first axis."""

    beliefs: Belief
    weights: Array


class Noise(NamedTuple):
    """The uncertainties that the filter assumes."""

    observation: Array  # standard deviations, as are the next three
    force: Array
    drift: Array
    jump: Array
    hazard: Array  # the probability of a jump in one step


def begin(observed: Array, friction: Array, sigma: Array, noise: Noise) -> Modes:
    """Return the modes at the first observation, with all the weight on the steady one."""
    mean = jnp.append(observed, friction)
    variances = jnp.append(jnp.full(len(observed), noise.observation), sigma) ** 2
    both = Belief(jnp.stack([mean] * 2), jnp.stack([jnp.diag(variances)] * 2))
    return Modes(both, jnp.array([1.0, 0.0]))


def perceive(
    physics: Physics, old: Modes, force: Array, observed: Array, noise: Noise
) -> tuple[Modes, Array]:
    """Return the modes after a step, and the free energy F = -ln p(observed)."""
    # Only a jump that the data bear out joins the steady mode; doubtful ones would blur it.
    to_steady = (1 - noise.hazard) * jnp.array([1.0, old.weights[1] ** 2 / LATELY])
    flows = jnp.stack([to_steady, 1 - to_steady]) * old.weights  # to, from
    prior = flows.sum(1)
    mixed = jax.vmap(merge, (None, 0))(old.beliefs, flows / prior[:, None])
    just_jumped = jnp.array([0.0, 1.0]) * noise.hazard / prior

    def one_mode(belief: Belief, just_jumped: Array) -> tuple[Belief, Array]:
        belief = with_friction_variance(belief, noise.drift**2 + just_jumped * noise.jump**2)
        return correct(predict(physics, belief, force, noise.force), observed, noise.observation)

    beliefs, surprises = jax.vmap(one_mode)(mixed, just_jumped)
    log_joint = jnp.log(prior) - surprises
    F = -jax.nn.logsumexp(log_joint)
    return Modes(beliefs, jnp.exp(log_joint + F)), F


def friction_sigma(modes: Modes) -> Array:
    """The sigma for which the mean +- 1.96 sigma holds 95% of the belief in friction.

    The mixture's standard deviation would be wider, because of the small chance of a large jump.
    """
    means, sigmas = modes.beliefs.mean[:, -1], jnp.sqrt(modes.beliefs.covariance[:, -1, -1])
    offsets = (modes.weights * means).sum() - means

    def halve(_: Array, bracket: tuple[Array, Array]) -> tuple[Array, Array]:
        reach = (bracket[0] + bracket[1]) / 2
        inside = ndtr((offsets + reach) / sigmas) - ndtr((offsets - reach) / sigmas)
        enough = (modes.weights * inside).sum() > 0.95
        return jnp.where(enough, bracket[0], reach), jnp.where(enough, reach, bracket[1])

    widest = (jnp.abs(offsets) + 2 * sigmas).max()
    return jax.lax.fori_loop(0, 24, halve, (0 * widest, widest))[1] / 1.96


def parts(vector: Array) -> tuple[Array, Array, Array]:
    """Return a belief's positions, velocities and friction."""
    n = len(vector) // 2
    return vector[:n], vector[n:-1], vector[-1]


def with_friction_variance(belief: Belief, added: Array) -> Belief:
    """Return the belief, less sure of the friction by this variance."""
    last = jnp.arange(len(belief.mean)) == len(belief.mean) - 1
    return Belief(belief.mean, belief.covariance + added * (last[:, None] & last))


def predict(physics: Physics, belief: Belief, force: Array, force_sigma: Array) -> Belief:
    """One step of the physics, linearised at the mean, with an unknown extra force on each axis."""

    def move(state: Array, force: Array) -> Array:
        position, velocity, friction = parts(state)
        return jnp.concatenate([*physics.move(position, velocity, force, friction), friction[None]])

    by_state, by_force = jax.jacfwd(move, (0, 1))(belief.mean, force)
    covariance = product(by_state, product(belief.covariance, by_state.T))
    covariance += force_sigma**2 * product(by_force, by_force.T)
    return Belief(move(belief.mean, force), covariance)


def correct(belief: Belief, observed: Array, sigma: Array) -> tuple[Belief, Array]:
    """Condition on noisy positions and velocities. Also return their surprise, -ln p(observed).

    Their noises are independent, so they are taken one at a time and no matrix is inverted.
    """
    (mean, covariance), surprise = belief, jnp.zeros(())
    for index, value in enumerate(observed):
        column = covariance[index]
        variance, error = column[index] + sigma**2, value - mean[index]
        mean = mean + column * error / variance
        covariance = covariance - column[:, None] * column / variance
        surprise += (error**2 / variance + jnp.log(2 * math.pi * variance)) / 2
    return Belief(mean, (covariance + covariance.T) / 2), surprise


def merge(beliefs: Belief, weights: Array) -> Belief:
    """The Gaussian with the mean and covariance of a mixture, given along the first axis."""
    mean = (weights[:, None] * beliefs.mean).sum(0)
    offsets = beliefs.mean - mean
    spread = beliefs.covariance + offsets[:, :, None] * offsets[:, None, :]
    return Belief(mean, (weights[:, None, None] * spread).sum(0))
