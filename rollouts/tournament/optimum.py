"""The best return that a world allows, where it is known."""

from typing import Any

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import optimize

from aifgym.agents.engine.compiling import compiled, to_numpy
from aifgym.envs.bandit import Bandit
from aifgym.envs.point_mass import PointMass
from aifgym.rollouts.engine.blocks import JAX_OPS, compilable_world
from aifgym.rollouts.loop import single_env


def best_return(env: gym.Env | str) -> float | None:
    """Return the expected return of one who knows the truth about `env`, or None if unknown.

    It is known for a bandit's best arm, and for a point mass with a fixed target.
    """
    env = single_env(env)
    env = env.env if type(env) is gym.wrappers.RecordEpisodeStatistics else env
    world, limit = compilable_world(env) or (None, None)
    if isinstance(world, Bandit):
        return world.best_expected_return(limit)
    if isinstance(world, PointMass) and limit and not world.waypoint_steps:
        return _best_forces_return(world, limit)
    return None


def _best_forces_return(world: PointMass, steps: int) -> float:
    """The cost is convex in the forces, so a local search within their limits finds the optimum."""
    no_noise = np.zeros(world.noise_width)

    def cost(actions: Array) -> Array:
        def step(state: Any, inputs: tuple[Array, Array]) -> tuple[Any, Array]:
            state, _, reward = world.step(ops, state, inputs[0], no_noise, inputs[1])
            return state, reward

        first = world.start(ops, jnp.asarray(no_noise))[0]
        return -jax.lax.scan(step, first, (actions.reshape(steps, -1), jnp.arange(steps)))[1].sum()

    # The search keeps to the limits itself, and clipping would halve the gradient on them.
    ops = JAX_OPS._replace(clip=lambda x, low, high: x)
    with_gradient, start = compiled(jax.value_and_grad(cost)), np.zeros(steps * world.dimensions)
    options = {"maxiter": 20_000, "ftol": 1e-14, "gtol": 1e-9}
    found = optimize.minimize(
        lambda x: to_numpy(with_gradient(x)),
        start,
        jac=True,
        method="L-BFGS-B",
        bounds=optimize.Bounds(-1, 1),
        options=options,
    )
    return -float(found.fun)
