"""Our worlds and agents in one compiled loop, a block of noise rows at a time.

Each row is a reset or a step, exactly as in a gym loop, so an episode of T steps takes T + 1.
"""

import pickle
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, NamedTuple

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from aifgym.agents.agent import State, Step
from aifgym.agents.engine.compiling import compiled, one_kernel, over_lanes, zeros_of
from aifgym.agents.engine.failures import is_sound
from aifgym.agents.engine.runtime import Runtime
from aifgym.envs.single import WorldEnv
from aifgym.envs.world import Ops, World, WorldState
from aifgym.noise import BLOCK_ROWS
from aifgym.spaces import Numbers, Observation
from aifgym.users_code import is_users

JAX_OPS = Ops(jnp, jnp.clip, jnp.where, vector=jnp.array, branch=jax.lax.cond)
_TRANSPARENT_WRAPPERS = (gym.wrappers.OrderEnforcing, gym.wrappers.PassiveEnvChecker)


class Keep(NamedTuple):
    """What a rollout keeps, beside the returns."""

    steps: bool
    details: bool
    log_probs: bool


class Carry(NamedTuple):
    """One run between two rows."""

    world: WorldState
    agent: State
    action: Numbers  # already sampled, for the next step
    total: Numbers  # the episode's return so far
    sound: Numbers


class Reached(NamedTuple):
    """One run after a reset or a step, before it chooses again."""

    world: WorldState
    agent: State
    observation: Observation
    reward: Numbers
    total: Numbers
    sound: Numbers


def compilable_world(env: gym.Env) -> tuple[World, int | None] | None:
    """Return our world and its time limit, unless a wrapper or a subclass could change it."""
    limits = []
    while isinstance(env, gym.Wrapper):
        if type(env) is gym.wrappers.TimeLimit:
            limits.append(env._max_episode_steps)
        elif type(env) not in _TRANSPARENT_WRAPPERS:
            return None
        env = env.env
    if not isinstance(env, WorldEnv) or is_users(type(env.world)):
        return None  # a user's own World may have been edited, and need not run in JAX
    if type(env).step is not WorldEnv.step or type(env).reset is not WorldEnv.reset:
        return None
    return (env.world, min(limits, default=None)) if limits or env.world.episode_steps else None


def episode_length(world: World, time_limit: int | None) -> int:
    """Return the steps of an episode: the world's own, or the time limit if that is fewer."""
    return min(steps for steps in (world.episode_steps, time_limit) if steps)


class BlockRunner:
    """`run(values, carry, noises, first_row, count, (steps, limit))` advances a batch of runs."""

    def __init__(self, runtime: Runtime, world: World, keep: Keep) -> None:
        self.runtime, self.world, self.keep = runtime, world, keep
        self.run: Callable[..., Any] = compiled(one_kernel(self._block))
        noises = np.zeros(world.noise_width), np.zeros(runtime.noise_width)
        with jax.enable_x64(True):
            shapes = jax.eval_shape(self._first_row, np.zeros(len(runtime.names)), noises)
        self.blank_carry, self.blank_row = zeros_of(shapes)

    def _block(self, values: Array, carry: Carry, noises: Any, *span: Any) -> Any:
        of_world = jnp.moveaxis(noises[0], -1, 0)
        return over_lanes(partial(self._rows, *span))(values, carry, (of_world, noises[1]))

    def _rows(
        self, first: Any, count: Any, ends: Any, values: Array, carry: Carry, noises: Any
    ) -> Any:
        """One run's passage through `count` rows."""

        def one_row(index: Array, carried: Any) -> Any:
            def write(all_rows: Array, new: Array) -> Array:
                return jax.lax.dynamic_update_index_in_dim(all_rows, new, index, 0)

            noise = [rows[index].astype(float) for rows in noises]
            carry, row = self._row(values, carried[0], noise, first + index, ends)
            return carry, jax.tree.map(write, carried[1], row)

        rows = jax.tree.map(lambda x: jnp.zeros((BLOCK_ROWS, *x.shape), x.dtype), self.blank_row)
        carry, rows = jax.lax.fori_loop(0, count, one_row, (carry, rows))
        return carry._replace(sound=carry.sound & is_sound(carry.agent)), rows

    def _first_row(self, values: Array, noises: Any) -> tuple[Carry, dict[str, Any]]:
        world, observation = self.world.start(JAX_OPS, noises[0])
        agent = self.runtime.start(values, observation)
        return self._decide(values, Reached(world, agent, observation, 0.0, 0.0, True), noises[1])

    def _row(self, values: Array, carry: Carry, noises: Any, row: Array, ends: Any) -> Any:
        steps, limit = ends
        t, runtime = row % (steps + 1), self.runtime

        def reset() -> Reached:
            world, observation = self.world.start(JAX_OPS, noises[0])
            if type(self.world).resume is not World.resume:
                later = self.world.resume(JAX_OPS, carry.world, noises[0])
                first_or_later = partial(jnp.where, row == 0)
                world, observation = jax.tree.map(first_or_later, (world, observation), later)
            agent = runtime.begin(values, carry.agent, observation, first=row == 0)
            return Reached(self._typed(world), agent, observation, 0.0, 0.0, carry.sound)

        def step() -> Reached:
            applied = carry.action.astype(float) if carry.action.ndim else carry.action
            world, observation, reward = self.world.step(
                JAX_OPS, carry.world, applied, noises[0], t - 1
            )
            terminated = t == (self.world.episode_steps or -1)
            transition = Step(carry.action, observation, reward, terminated, t == limit)
            agent = runtime.update(values, carry.agent, transition)
            total, sound = carry.total + reward, carry.sound & ~runtime.misreads(transition)
            return Reached(self._typed(world), agent, observation, reward, total, sound)

        return self._decide(values, jax.lax.cond(t == 0, reset, step), noises[1])

    def _decide(
        self, values: Array, reached: Reached, uniforms: Array
    ) -> tuple[Carry, dict[str, Any]]:
        """Sample the next action, and gather what is kept of this row."""
        world, agent, observation, reward, total, sound = reached
        policy = self.runtime.policy(values, agent)
        action = self.runtime.sample(policy, uniforms)
        row = {"returns": total}
        if self.keep.steps:
            row |= {"observations": observation, "actions": action, "rewards": reward}
        if self.keep.details:
            row["infos"] = self.world.info(JAX_OPS, world)
            row["beliefs"] = self.runtime.beliefs(values, agent)
        if self.keep.log_probs:
            row["log_probs"] = self.runtime.log_prob(policy, action)
        sound &= is_sound(agent, policy, thorough=False)
        return Carry(world, agent, action, total, sound), row

    def _typed(self, world: Any) -> Any:
        return jax.tree.map(
            lambda blank, x: jnp.asarray(x, blank.dtype), self.blank_carry.world, world
        )


def block_runner(runtime: Runtime, world: World, keep: Keep) -> BlockRunner:
    """One compilation for equal worlds, whatever the parameters, seeds and lengths."""
    # A space holds a generator, which would make equal worlds differ.
    settings = {name: x for name, x in vars(world).items() if not isinstance(x, gym.Space)}
    return _cached_runner(runtime, type(world), pickle.dumps(settings), keep)


@lru_cache(maxsize=64)
def _cached_runner(runtime: Runtime, kind: type[World], settings: bytes, keep: Keep) -> BlockRunner:
    world = kind.__new__(kind)
    vars(world).update(pickle.loads(settings))
    return BlockRunner(runtime, world, keep)
