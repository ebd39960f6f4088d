"""A world's actions and observations in the form in which every agent is given them."""

import gymnasium as gym
import jax.numpy as jnp
import numpy as np
from jax import Array

from aifgym.agents.agent import Agent, State, Step
from aifgym.errors import AifgymError, listing
from aifgym.spaces import Numbers, Observation, assemble, at_path, integer_range, leaves
from aifgym.task import MISSED, Task

LARGEST_WHOLE_NUMBER = 2**53
"""Of an action or an observation. Past it, a float cannot tell neighbours apart."""


class Conventions:
    """Discrete values count from 0, the rest are floats, and an agent's columns are as given."""

    def __init__(self, agent_type: type[Agent], task: Task) -> None:
        self._task, self._inputs = task, tuple(agent_type.inputs)
        _check_spaces(task)
        self._label_indices = {
            name: _label_indices(agent_type.__name__, task, name, labels)
            for name, labels in agent_type.declared_columns().items()
        }

    def observation(self, observation: Observation) -> Observation:
        """Return the world's observation as the agent is given it."""
        space = self._task.observation_space
        parts = (self._part(path, leaf, at_path(observation, path)) for path, leaf in leaves(space))
        return assemble(space, parts)

    def inputs(self, observation: Observation) -> State:
        """Return the agent's inputs, from an observation in the agent's form."""
        return {name: observation[name] for name in self._inputs}

    def action(self, action: Numbers) -> Array:
        """Return the world's action as the agent is given it."""
        space = self._task.action_space
        index, integers = _from_zero(space, action), integer_range(space)
        if integers is None:
            return jnp.clip(index, space.low, space.high)
        missed = action == MISSED if self._task.can_miss else jnp.isnan(action)
        # Index -1 would update the last entry on a miss, whereas JAX skips one past the end. As a
        # sum, that index is still known to an audit as the action.
        return index + missed * (integers[1] - index)

    def worlds_action(self, action: Array) -> Array:
        """Return the agent's action as the world takes it."""
        space = self._task.action_space
        action, integers = action.reshape(space.shape), integer_range(space)
        inside = (
            jnp.clip(action, space.low, space.high) if integers is None else action + integers[0]
        )
        return inside.astype(space.dtype)

    def step(self, step: Step) -> Step:
        """Return the world's transition as the agent is given it."""
        return Step(
            self.action(step.action),
            self.observation(step.observation),
            jnp.asarray(step.reward, float),
            jnp.asarray(step.terminated, bool),
            jnp.asarray(step.truncated, bool),
        )

    def blank_step(self) -> Step:
        """Return a transition of zeros, with the world's shapes."""
        space = self._task.observation_space
        observation = assemble(space, (np.zeros(leaf.shape) for _, leaf in leaves(space)))
        return Step(np.zeros(self._task.action_space.shape), observation, 0.0, False, False)

    def _part(self, path: tuple, space: gym.Space, value: Numbers) -> Array:
        if not path or path[0] not in self._label_indices:
            return _from_zero(space, value)
        if (indices := self._label_indices[path[0]]) is not None:
            return jnp.asarray(indices)[_from_zero(space, value)]
        return jnp.asarray(value).astype(float if np.dtype(space.dtype).kind == "f" else int)


def _from_zero(space: gym.Space, value: Numbers) -> Array:
    integers = integer_range(space)
    if integers is None:
        return jnp.asarray(value).astype(float)
    index = jnp.asarray(value).astype(int)
    return index - integers[0] if integers[0].any() else index


def _check_spaces(task: Task) -> None:
    actions = task.action_space
    if isinstance(actions, gym.spaces.Dict | gym.spaces.Tuple):
        raise AifgymError(f"Actions must be one array or number, not {actions}.")
    if isinstance(actions, gym.spaces.Box) and np.dtype(actions.dtype).kind != "f":
        raise AifgymError(f"Use MultiDiscrete for whole-number actions, not {actions}.")
    for _, space in [*leaves(task.observation_space), ((), actions)]:
        first, count = integer_range(space) or (np.zeros(1), np.zeros(1))
        if (np.abs(first.astype(float)) + count > LARGEST_WHOLE_NUMBER).any():
            raise AifgymError(f"{space} goes past the limit of 2^53. Split it into smaller parts.")


def _label_indices(
    agent: str, task: Task, name: str, declared: tuple[str, ...] | None
) -> np.ndarray | None:
    """For each of a column's values, the index of its label among those that the agent declares."""
    space = task.observation_space
    if not isinstance(space, gym.spaces.Dict) or name not in space.spaces:
        raise AifgymError(
            f"{agent} needs {name!r}, which is no key of the observations {space}. Give the world "
            "a Dict observation that has it, or change the agent's inputs and feedback."
        )
    if declared is None:
        return None
    given = task.facts.get("labels", {}).get(name)
    if given is None:
        levels = task.levels(name)
        if levels is None or len(levels) > len(declared):
            raise AifgymError(
                f"{agent} declares the labels {listing(declared)} for {name}, which holds the "
                f"numbers {space[name]}. Use those labels, or their indices from 0."
            )
        return None
    if others := [label for label in given if label not in declared]:
        raise AifgymError(
            f"{name} has the label {others[0]!r}, but {agent} declares only {listing(declared)}. "
            "Add it there, or recode it."
        )
    return np.array([declared.index(label) for label in given])
