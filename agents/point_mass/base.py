"""What every point-mass agent shares: the physics, the observation's parts and motor noise."""

from abc import abstractmethod

import gymnasium as gym
import jax.numpy as jnp
from jax import Array

from aifgym.agents.agent import Agent, State, Step, Values
from aifgym.agents.distributions import Gaussian
from aifgym.agents.parameter import Parameter
from aifgym.envs.physics import Physics
from aifgym.envs.point_mass import point_mass_spaces
from aifgym.spaces import Observation
from aifgym.task import Task


def is_point_mass(task: Task) -> bool:
    """True only for the world's own spaces: a wrapper that rescales them changes their meaning."""
    if "physics" not in task.facts or not isinstance(task.action_space, gym.spaces.Box):
        return False
    dimensions = task.action_space.low.size
    return (task.observation_space, task.action_space) == point_mass_spaces(dimensions)


def sense(observation: Array) -> list[Array]:
    """Return the observed position, the observed velocity and the target."""
    return jnp.split(observation, 3)


def squared(x: Array) -> Array:
    """Return |x|^2."""
    return (x * x).sum()


def held(default: float, low: float = 0.0, high: float = 1e4) -> Parameter:
    """A setting that can be changed, and is fitted only on request."""
    return Parameter(default, low, high, log=True, resolution=default / 10 or None, free=False)


class PointMassAgent(Agent):
    """Keeps its intended `force` in its state. The action is that over `max_force`, plus noise."""

    parameters = {
        "motor_noise": Parameter(0.0, 0.0, 2.0, log=True, resolution=1e-5, prior=(0.05, 2.0))
    }

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        if not is_point_mass(task):
            self.refuse_task("a point-mass world, with no wrapper that changes its spaces")
        self.physics = Physics(**task.facts["physics"])
        self.dimensions = task.action_space.shape[0]

    def policy(self, p: Values, state: State) -> Gaussian:
        """Return Gaussian motor noise around the intended force."""
        return Gaussian(state["force"] / self.physics.max_force, p.motor_noise)

    def limited(self, force: Array) -> Array:
        """Return the force, clipped to the world's limit."""
        return jnp.clip(force, -self.physics.max_force, self.physics.max_force)

    def why_no_likelihood(self, p: Values) -> str | None:
        """Say so if there is no motor noise."""
        if (p.motor_noise > 0).all():
            return None
        return (
            "At zero motor noise the agent is deterministic, so its actions have no likelihood. "
            "Set motor_noise above 0, or fit it."
        )


class ObservingAgent(PointMassAgent):
    """An agent that does the same on every observation, the first included."""

    def before_observing(self, p: Values) -> State:
        """Return the state that the first observation updates."""
        return {}

    @abstractmethod
    def on_observation(self, p: Values, state: State, observation: Array) -> State:
        """Return the state after an observation, with the next `force` in it."""

    def start(self, p: Values, observation: Observation) -> State:
        """Return the state after the first observation."""
        return self.on_observation(p, self.before_observing(p), observation)

    def update(self, p: Values, state: State, step: Step) -> State:
        """Return the state after the next observation."""
        return self.on_observation(p, state, step.observation)
