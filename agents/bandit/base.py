"""What every bandit agent shares: the arms, and a step read as a trial."""

from typing import NamedTuple

import gymnasium as gym
import jax.numpy as jnp
from jax import Array

from aifgym.agents.agent import Agent, State, Step, Values
from aifgym.envs.outcomes import is_bandit
from aifgym.spaces import Numbers
from aifgym.task import Task

_SINGLE_PRECISION = 1e-6  # a world may round its observation and not its reward


class Trial(NamedTuple):
    """An entry an arm. On a missed trial no arm is chosen; an outcome not shown is 0."""

    chosen: Array
    outcomes: Array
    shown: Array

    @property
    def wins(self) -> Array:
        """Whether each arm showed an outcome above 0."""
        return self.shown & (self.outcomes > 0)

    @property
    def losses(self) -> Array:
        """Whether each arm showed an outcome of 0 or less."""
        return self.shown & (self.outcomes <= 0)


class BanditAgent(Agent):
    """An agent for bandit worlds and trial tables. It has `self.arms` and `self.trial(step)`.

    It also acts in a world that shows no outcomes, where it learns from the reward: one with
    nothing to observe, or with a Dict observation that holds its inputs or feedback.
    """

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        stateless = task.observation_space == gym.spaces.Discrete(1)
        suited = is_bandit(task) or stateless or self.declared_columns()
        if not (isinstance(task.action_space, gym.spaces.Discrete) and suited):
            self.refuse_task("a bandit, such as aifgym/CounterfactualBandit-v0")
        self.arms = int(task.action_space.n)

    def trial(self, step: Step) -> Trial:
        """Return which arm was chosen in this step, each arm's outcome, and which were shown."""
        chosen = jnp.arange(self.arms) == step.action
        if is_bandit(self.task):
            return Trial(chosen, step.observation["outcomes"], step.observation["shown"] > 0)
        return Trial(chosen, chosen * step.reward, chosen)

    def update_frozen(self, p: Values, state: State, step: Step) -> State:
        """Go on learning, since the worth of the arms is what a bandit learner infers."""
        return self.update(p, state, step)

    def misreads(self, step: Step) -> Numbers:
        """Return whether outcomes were shown, and the reward is not the chosen arm's."""
        if not is_bandit(self.task):
            return False
        chosen, shown = jnp.arange(self.arms) == step.action, step.observation["shown"] > 0
        obtained = jnp.where(chosen & shown, step.observation["outcomes"], 0.0).sum()
        differs = jnp.abs(step.reward - obtained) > _SINGLE_PRECISION * jnp.abs(obtained)
        return differs & chosen.any() & shown.any()

    def why_misread(self) -> str:
        """Return the remedy for a reward that is not the chosen arm's outcome."""
        return (
            "It learns from the outcomes in the observation, and the reward is not the chosen "
            "arm's, as when a wrapper changes rewards or actions. Remove the wrapper (the bandit "
            "has the options win and loss), or make it change the observation to match, or use "
            "an agent that learns from the reward, such as q-learning."
        )
