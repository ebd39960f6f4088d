"""The ordinary gym loop, for any environment and any object with `reset`, `act` and `observe`."""

import copy
import inspect
import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Protocol, TypeAlias, TypeGuard

import gymnasium as gym

from aifgym.agents import Actor, Agent, Model, make_agent
from aifgym.agents.catalogue import ModelLike, from_file, is_file_reference
from aifgym.errors import AifgymError
from aifgym.rollouts.bridges.sb3 import SB3Agent
from aifgym.spaces import Numbers, Observation

MAX_EPISODE_STEPS = 2_000_000


class Learner(Protocol):
    """Anything that plays in a gym loop, as an `Actor` does."""

    def reset(self, observation: Observation, /) -> None:
        """Begin an episode."""

    def act(self) -> Numbers:
        """Return an action."""

    def observe(self, action: Numbers, observation: Observation, /, *outcome: Numbers) -> None:
        """Take in what followed: then come the reward, terminated, truncated and info."""


Player: TypeAlias = ModelLike | Actor | Learner | Callable[..., Learner]
"""A model, a ready object, or a function `(env, seed)` that makes one."""


def play_episode(
    env: gym.Env, agent: Learner | Actor, seed: int | None, most_steps: float = math.inf
) -> list[Numbers]:
    """Play one episode, or its first `most_steps`, and return its rewards."""
    observation, _ = env.reset(seed=seed)
    agent.reset(observation)
    rewards: list[Numbers] = []
    while len(rewards) < most_steps:
        action = agent.act()
        observation, reward, terminated, truncated, info = env.step(action)
        agent.observe(action, observation, reward, terminated, truncated, info)
        rewards.append(reward)
        if terminated or truncated:
            break
        if len(rewards) == MAX_EPISODE_STEPS:
            raise AifgymError(
                f"An episode has not ended after {MAX_EPISODE_STEPS:,} steps. Give the "
                "environment a time limit: gym.make(..., max_episode_steps=N)."
            )
    return rewards


def is_model(agent: object) -> TypeGuard[ModelLike]:
    """Return whether this stands for an Agent, and is no ready object."""
    return isinstance(agent, str | Model) or (isinstance(agent, type) and issubclass(agent, Agent))


def new_learner(
    agent: Player, env: gym.Env, seed: int, settings: Mapping[str, Numbers]
) -> Learner | Actor:
    """Return a learner from a model, a copy of a ready object, or a function that makes one."""
    learner: Any
    if is_model(agent):
        return make_agent(agent, env, seed, **settings)
    if isinstance(agent, Actor):
        return agent.copy(seed, **settings)
    if hasattr(agent, "act") and not isinstance(agent, type):
        if settings:
            raise AifgymError(f"A ready object takes no settings, but got {list(settings)}.")
        learner = agent.playing(env, seed) if isinstance(agent, SB3Agent) else copy.deepcopy(agent)
    elif isinstance(agent, type) and not inspect.signature(agent).parameters:
        learner = agent()
    else:
        learner = agent(env, seed, **settings) if callable(agent) else agent
    if not all(hasattr(learner, method) for method in ("reset", "act", "observe")):
        raise AifgymError(f"An agent needs reset, act and observe, which {learner!r} lacks.")
    return learner


def single_env(env: str | gym.Env) -> gym.Env:
    """Return the environment, making it if given its id."""
    if isinstance(env, str):
        return make_env(env)
    if not isinstance(env, gym.Env):
        raise AifgymError(f"Expected one environment, as from gym.make, or its id, not {env!r}.")
    return env


def make_env(name: str, **options: object) -> gym.Env:
    """Like `gym.make`, with our errors. "aifgym/" may be left out.

    "file.py:name" is an environment class there, or a function that makes an environment.
    """
    ours = f"aifgym/{name}"
    registered = partial(gym.make, ours if ours in gym.registry else name)
    make: Any = from_file(name) if is_file_reference(name) else registered
    try:
        env = make(**options)
    except Exception as error:  # each library's worlds refuse options in their own way
        why = repr(error) if isinstance(error, KeyError) else error
        raise AifgymError(f"Cannot make {name}: {why}") from error
    if not isinstance(env, gym.Env):
        raise AifgymError(f"{name} makes {env!r}, which is not a gymnasium.Env.")
    return env
