"""Uniformly random actions."""

import math

import jax.numpy as jnp

from aifgym.agents.agent import Agent, State, Step, Values
from aifgym.agents.distributions import Distribution, Softmax, Uniform
from aifgym.spaces import Observation, integer_range
from aifgym.task import Task

MAX_CHOICES = 1_000_000


class RandomAgent(Agent):
    """Every action is equally likely."""

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        integers = integer_range(task.action_space)
        self.choices = None if integers is None else tuple(integers[1].ravel().tolist())
        if self.choices is None and not task.action_space.is_bounded():
            self.refuse_task("bounded actions")
        if math.prod(self.choices or ()) > MAX_CHOICES:
            self.refuse_task(f"at most {MAX_CHOICES:,} distinct actions")

    def start(self, p: Values, observation: Observation) -> State:
        """Return an empty state."""
        return {}

    def policy(self, p: Values, state: State) -> Distribution:
        """Return the uniform distribution over the actions."""
        if self.choices is None:
            return Uniform(self.task.action_space.low, self.task.action_space.high)
        return Softmax(jnp.zeros(self.choices))

    def update(self, p: Values, state: State, step: Step) -> State:
        """Learn nothing."""
        return {}
