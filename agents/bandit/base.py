"""What every bandit agent shares: the arms, and a step read as a trial."""

from typing import NamedTuple

import gymnasium as gym
import jax.numpy as jnp
from jax import Array

from aifgym.agents.agent import Agent, Step
from aifgym.task import Task


class Trial(NamedTuple):
    """An entry an arm. On a missed trial no arm is chosen; an outcome not shown is 0."""

    chosen: Array
    outcomes: Array
    shown: Array

    @property
    def wins(self) -> Array:
        return self.shown & (self.outcomes > 0)

    @property
    def losses(self) -> Array:
        return self.shown & (self.outcomes <= 0)


class BanditAgent(Agent):
    """An agent for bandit worlds and trial tables. It has `self.arms` and `self.trial(step)`."""

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        stateless = task.observation_space == gym.spaces.Discrete(1)
        if not (
            isinstance(task.action_space, gym.spaces.Discrete) and (task.shows_arms or stateless)
        ):
            self.refuse_task("a bandit, such as aifgym/CounterfactualBandit-v0")
        self.arms = int(task.action_space.n)

    def trial(self, step: Step) -> Trial:
        chosen = jnp.arange(self.arms) == step.action
        if self.task.shows_arms:
            return Trial(chosen, step.observation["outcomes"], step.observation["shown"] > 0)
        return Trial(chosen, chosen * step.reward, chosen)
