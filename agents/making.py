"""Making an agent for an environment."""

from typing import Any

import gymnasium as gym

from aifgym.agents.actor import Actor
from aifgym.agents.catalogue import ModelLike, find_model
from aifgym.agents.vector_actor import VectorActor
from aifgym.noise import checked_seed
from aifgym.task import Task


def make_agent(agent: ModelLike, env: Any, /, seed: int | None = None, **settings: Any) -> Any:
    """Return an `Actor` for an environment, or a `VectorActor` for a vector environment.

    Keywords set parameters and options. In a vector environment a parameter may have a value
    for each slot.
    """
    task, seed = Task.of(env), checked_seed(seed)
    model, parameters = find_model(agent).split(settings)
    if isinstance(env, gym.vector.VectorEnv):
        return VectorActor(model, task, model.values(task, parameters, env.num_envs), seed, env)
    return Actor(model, task, model.values(task, parameters)[0], seed)
