"""Tabular Q-learning and SARSA (Sutton & Barto 2018, sections 6.4 and 6.5)."""

import itertools
import math

import jax.numpy as jnp
import numpy as np
from jax import Array

from aifgym.agents.agent import Agent, State, Step, Values
from aifgym.agents.distributions import Among, Distribution, Softmax
from aifgym.agents.parameter import Parameter
from aifgym.agents.point_mass.base import is_point_mass, sense
from aifgym.envs.outcomes import is_bandit
from aifgym.spaces import Numbers, Observation, at_path, integer_range, leaves
from aifgym.task import Task

MAX_TABLE_SIZE = 10_000_000
_LAST_TRIAL = ("outcomes", "shown")
# Finer near the target and near rest, where the right force changes fastest.
ERROR_EDGES = np.array([-6.0, -3.0, -1.0, -0.3, 0.3, 1.0, 3.0, 6.0])
VELOCITY_EDGES = np.array([-10.0, -5.0, -2.0, -0.5, 0.5, 2.0, 5.0, 10.0])


class TabularAgent(Agent):
    """A table of values, kept across episodes, with softmax choice and random exploration.

    At the default tau the choice is epsilon-greedy. In episode n, epsilon is divided by
    1 + n epsilon_decay.
    A point mass is binned by error and velocity, with forces of -1, 0 and 1. A bandit is one state.
    """

    parameters = {
        "alpha": Parameter(0.5, 0.0, 1.0, log=True),
        "tau": Parameter(1e4, 1e-3, 1e6, log=True, prior=(3.0, 3.0), reward_power=-1),
        "epsilon": Parameter(0.1, 0.0, 1.0),
        "discount": Parameter(0.99, 0.0, 1.0, free=False),
        "epsilon_decay": Parameter(0.01, 0.0, 1.0, free=False),
        "initial_value": Parameter(0.0, -1e6, 1e6, free=False),
    }
    evaluation = {"epsilon": 0.0, "tau": 1e20}  # greedy, however small the values are

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self.forces = None
        # What a bandit shows of the last trial is no state.
        self.leaves = [
            (path, leaf)
            for path, leaf in leaves(task.observation_space)
            if not is_bandit(task)
            or (path[0] not in _LAST_TRIAL and "decisions_per_trial" in task.facts)
        ]
        ranges = [integer_range(space) for _, space in self.leaves]
        actions = integer_range(task.action_space)
        if is_point_mass(task) and (dimensions := task.action_space.shape[0]) <= 3:
            self.forces = np.array(list(itertools.product((-1.0, 0.0, 1.0), repeat=dimensions)))
            self.sizes = [len(ERROR_EDGES) + 1, len(VELOCITY_EDGES) + 1] * dimensions
            self.choices: tuple[int, ...] = (len(self.forces),)
        elif actions is None or any(found is None for found in ranges):
            self.refuse_task("discrete observations and actions, or a point mass")
        else:
            self.sizes = [int(n) for found in ranges if found for n in found[1].ravel()]
            self.choices = tuple(actions[1].ravel().tolist())
        self.shape = (math.prod(self.sizes), math.prod(self.choices))
        if math.prod(self.shape) > MAX_TABLE_SIZE:
            self.refuse_task(f"at most {MAX_TABLE_SIZE:,} pairs of observation and action")

    def start(self, p: Values, observation: Observation) -> State:
        """Return a table of initial values."""
        q = jnp.full(self.shape, p.initial_value)
        return {"q": q, "prediction_error": 0.0, "_row": self.row(observation), "_episode": 0}

    def resume(self, p: Values, state: State, observation: Observation) -> State:
        """Keep the table, and count the episode."""
        return state | {"_row": self.row(observation), "_episode": state["_episode"] + 1}

    def policy(self, p: Values, state: State) -> Distribution:
        """Return the choice, which for a point mass is among its few forces."""
        choice = self.choice(p, state)
        return choice if self.forces is None else Among(self.forces, choice)

    def choice(self, p: Values, state: State) -> Softmax:
        """Return the epsilon-greedy softmax over the present row's values."""
        values = state["q"][state["_row"]].reshape(self.choices)
        lapse = p.epsilon / (1 + p.epsilon_decay * state["_episode"])
        return Softmax(p.tau * (values - values.max()), lapse=lapse)

    def row(self, observation: Observation) -> Array:
        """Return the table's row for an observation."""
        if self.forces is None:
            digits = [n for path, _ in self.leaves for n in at_path(observation, path).ravel()]
        else:
            position, velocity, target = sense(observation)
            errors = ((target - position)[:, None] > ERROR_EDGES).sum(1)
            speeds = (velocity[:, None] > VELOCITY_EDGES).sum(1)
            digits = list(jnp.stack([errors, speeds], 1).ravel())
        return jnp.asarray(jnp.ravel_multi_index(digits, self.sizes, mode="clip") if digits else 0)

    def column(self, action: Array) -> Array:
        """Return the table's column for an action."""
        if self.forces is None:
            return jnp.ravel_multi_index(tuple(action.ravel()), self.choices, mode="clip")
        return ((self.forces - action) ** 2).sum(1).argmin()

    def was_taken(self, action: Array) -> Numbers:
        """False on a missed trial, which teaches nothing."""
        return True if self.forces is not None else (action.ravel() < np.array(self.choices)).all()

    def moved(self, p: Values, state: State, cell: tuple, target: Array, when: Numbers) -> State:
        """Q(cell) += alpha (target - Q(cell))."""
        error = jnp.where(when, target - state["q"][cell], 0.0)
        return state | {"q": state["q"].at[cell].add(p.alpha * error), "prediction_error": error}


class QLearning(TabularAgent):
    """Tabular Q-learning: the target is r + discount max_a' Q(s', a')."""

    def update(self, p: Values, state: State, step: Step) -> State:
        """Move the value of the action that was taken toward its target."""
        row = self.row(step.observation)
        future = jnp.where(step.terminated, 0.0, state["q"][row].max())
        cell, target = (state["_row"], self.column(step.action)), step.reward + p.discount * future
        return self.moved(p, state, cell, target, self.was_taken(step.action)) | {"_row": row}


class Sarsa(TabularAgent):
    """Tabular SARSA: the target is r + discount Q(s', a'), for the a' really applied.

    So each update waits one step. Where an episode is cut off there is no a', and its value is
    the expected one.
    """

    def start(self, p: Values, observation: Observation) -> State:
        """Return a table of initial values, with no update waiting."""
        waiting = {"_waiting": False, "_cell": jnp.zeros(2, int), "_reward": 0.0}
        return super().start(p, observation) | waiting

    def resume(self, p: Values, state: State, observation: Observation) -> State:
        """Keep the table, and drop any update that an unfinished episode left waiting."""
        return super().resume(p, state, observation) | {"_waiting": False}

    def update(self, p: Values, state: State, step: Step) -> State:
        """Make the update that was waiting for this action, and at an end this one too."""
        cell, taken = (state["_row"], self.column(step.action)), self.was_taken(step.action)
        target = state["_reward"] + p.discount * state["q"][cell]
        state = self.moved(p, state, tuple(state["_cell"]), target, state["_waiting"] & taken)
        state |= {"_row": self.row(step.observation)}
        probabilities = jnp.exp(self.choice(p, state).log_probs).ravel()
        expected = (probabilities * state["q"][state["_row"]]).sum()
        target = step.reward + p.discount * jnp.where(step.terminated, 0.0, expected)
        ended = step.terminated | step.truncated
        last = self.moved(p, state, cell, target, ended & taken)
        error = jnp.where(ended, last["prediction_error"], state["prediction_error"])
        waiting = {"_waiting": taken & ~ended, "_cell": jnp.stack(cell), "_reward": step.reward}
        return last | waiting | {"prediction_error": error}
