"""What an agent may know about a world before it acts."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypedDict

import gymnasium as gym

from aifgym.errors import AifgymError
from aifgym.spaces import Space, space_from_json, space_to_json, whole_number_ends

MISSED = -1
"""The recorded action of a trial on which the subject chose nothing."""


class Facts(TypedDict, total=False):
    """What a world may disclose, as plain values that JSON can hold."""

    labels: dict[str, Sequence]  # for a key of a Dict observation, the names of its values
    episode_steps: int  # where every episode has the same length
    decisions_per_trial: int
    reward_scale: float  # the size of a large outcome
    outcome_range: list[float]  # a bandit's least and greatest
    feedback: str  # which of a bandit's outcomes are shown
    probabilities: list  # a bandit's chances of a win in each of its states
    physics: dict[str, float]  # of a point mass
    observation_noise: float  # likewise
    tmaze: dict[str, Any]  # the settings of that world
    hint_task: dict[str, Any]  # likewise


@dataclass(frozen=True, eq=False)
class Task:
    """A world's spaces, and the `facts` that it discloses: the mass, say, but not friction."""

    observation_space: Space
    action_space: Space
    facts: Facts = field(default_factory=Facts)

    @classmethod
    def of(cls, env: gym.Env | gym.vector.VectorEnv) -> "Task":
        """Return the task of an environment, or of each slot of a vector one."""
        if isinstance(env, gym.vector.VectorEnv):
            return cls(env.single_observation_space, env.single_action_space, _slot_facts(env))
        if not isinstance(env, gym.Env):
            raise AifgymError(f"Expected an environment, as from gym.make, but got {env!r}.")
        return cls(env.observation_space, env.action_space, _facts(env.unwrapped))

    def to_json(self) -> dict[str, Any]:
        """Return the task as plain values."""
        return {
            "observation_space": space_to_json(self.observation_space),
            "action_space": space_to_json(self.action_space),
            "facts": self.facts,
        }

    @classmethod
    def from_json(cls, described: dict[str, Any]) -> "Task":
        """Return the task that `to_json` described."""
        return cls(
            space_from_json(described["observation_space"]),
            space_from_json(described["action_space"]),
            described["facts"].copy(),
        )

    @cached_property
    def as_told(self) -> "Task":
        """The task as an agent is given it.

        The size of the rewards sets only the bounds of parameters. Leaving it out lets datasets
        share one compilation.
        """
        told = self.facts.copy()
        told.pop("reward_scale", None)
        return replace(self, facts=told)

    @property
    def can_miss(self) -> bool:
        """Whether a recorded action may be MISSED: it is one choice, and none has that code."""
        space = self.action_space
        return isinstance(space, gym.spaces.Discrete) and bool(space.start > MISSED)

    def levels(self, name: str) -> Sequence | None:
        """Return the labels of one key of a Dict observation, or its whole numbers from 0.

        Return None if it holds other numbers.
        """
        if name in self.facts.get("labels", {}):
            return tuple(self.facts["labels"][name])
        ends = whole_number_ends(self.observation_space[name])
        return range(ends[1] + 1) if ends and ends[0] >= 0 else None

    # Equal tasks share compiled code.
    @cached_property
    def _identity(self) -> str:
        return json.dumps(self.to_json(), sort_keys=True)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Task) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)


def describe_env(env: gym.Env | gym.vector.VectorEnv) -> dict[str, Any]:
    """Return the id, options and time limit of an environment, for a recording's metadata."""
    spec = env.spec or env.unwrapped.spec
    if spec is None:
        return {"id": type(env.unwrapped).__name__}
    return {"id": spec.id, "kwargs": spec.kwargs, "max_episode_steps": spec.max_episode_steps}


def _facts(unwrapped: Any) -> Facts:
    return getattr(unwrapped, "aifgym_facts", Facts())


def _slot_facts(env: Any) -> Facts:
    inner = env.unwrapped
    if not isinstance(inner, gym.vector.SyncVectorEnv | gym.vector.AsyncVectorEnv):
        return _facts(inner)
    # Asking an async worker for an attribute that it lacks would end the worker.
    if not all(inner.call("has_wrapper_attr", "aifgym_facts")):
        return {}
    first, *others = inner.get_attr("aifgym_facts")
    if any(other != first for other in others):
        raise AifgymError(
            "The slots of this vector environment differ in what agents are told, such as the "
            "mass or the arms. Make one vector environment for each setting."
        )
    return first
