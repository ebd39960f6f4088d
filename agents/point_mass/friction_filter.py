"""A Gaussian belief over (position, velocity, friction), where friction may drift or jump."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from aifgym.agents.point_mass.regulator import product
from aifgym.envs.physics import Physics


class Belief(NamedTuple):
    mean: Array  # (2 n + 1,): positions, velocities, friction
    covariance: Array


def parts(vector: Array) -> tuple[Array, Array, Array]:
    n = len(vector) // 2
    return vector[:n], vector[n:-1], vector[-1]


def with_friction_variance(belief: Belief, added: Array) -> Belief:
    last = jnp.arange(len(belief.mean)) == len(belief.mean) - 1
    return Belief(belief.mean, belief.covariance + added * (last[:, None] & last))


def predict(physics: Physics, belief: Belief, force: Array, force_sigma: Array) -> Belief:
    """One step of the physics, linearised at the mean, with an unknown extra force on each axis."""

    def move(state: Array, force: Array) -> Array:
        position, velocity, friction = parts(state)
        return jnp.concatenate([*physics.move(position, velocity, force, friction), friction[None]])

    by_state, by_force = jax.jacfwd(move, (0, 1))(belief.mean, force)
    covariance = product(by_state, product(belief.covariance, by_state.T))
    return Belief(move(belief.mean, force), covariance + force_sigma**2 * product(by_force, by_force.T))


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
