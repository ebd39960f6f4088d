"""What a world is: pure dynamics, written once for one slot, many slots and compiled rollouts."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from aifgym.errors import refuse_unknown
from aifgym.spaces import Numbers, Observation
from aifgym.task import Facts

WorldState: TypeAlias = Any
"""A world's own named tuple of numbers, or of arrays with an entry for each slot."""


class Ops(NamedTuple):
    """The few operations that differ between Python numbers, NumPy slots and JAX."""

    xp: Any  # the array module
    clip: Callable[[Any, float, float], Any]
    where: Callable[[Any, Any, Any], Any]
    vector: Callable[[Sequence[Any]], Any]  # components to an array whose last axis they form
    branch: Callable[[Any, Callable[[], Any], Callable[[], Any]], Any]  # on time alone


def _branch(condition: Any, if_true: Callable[[], Any], if_false: Callable[[], Any]) -> Any:
    return if_true() if condition else if_false()


# One slot computes on Python floats, which is several times faster than on tiny arrays.
ONE_SLOT = Ops(
    np,
    clip=lambda x, low, high: low if x < low else high if x > high else x,
    where=lambda condition, a, b: a if condition else b,
    vector=np.array,
    branch=_branch,
)
MANY_SLOTS = Ops(
    np,
    clip=lambda x, low, high: np.minimum(np.maximum(x, low), high),
    where=np.where,
    vector=lambda components: np.array(components).T,
    branch=_branch,
)


class World(ABC):
    """Dynamics as array arithmetic on noise that is drawn outside.

    `noise[i]` and `action[i]` are numbers, or arrays with an entry a slot. `t` counts the steps
    taken before this one. Every episode has the same length, so all slots share `t`.
    """

    observation_space: Any
    action_space: Any
    noise_width: int
    episode_steps: int | None = None  # after which the episode terminates
    facts: Facts  # what agents are told

    @classmethod
    def from_options(cls, options: dict[str, object]) -> Self:
        """Return the world with these options, or name one that it does not have."""
        refuse_unknown(f"{cls.__name__} option", options, inspect.signature(cls).parameters)
        return cls(**options)

    def shape_noise(self, uniforms: np.ndarray) -> None:  # noqa: B027
        """Turn uniforms into this world's noise, in place. Its components are the first axis."""

    def noise_rows(self, block: np.ndarray) -> np.ndarray:
        """Turn a block of (slots, rows, width) uniforms into (rows, width, slots) noise."""
        rows = np.empty((*block.shape[1:], len(block)), block.dtype)
        for first in range(0, len(block), 64):  # a few slots at a time stay in the cache
            rows[..., first : first + 64] = block[first : first + 64].transpose(1, 2, 0)
        self.shape_noise(rows.swapaxes(0, 1))
        return rows

    @abstractmethod
    def start(self, ops: Ops, noise: Numbers) -> tuple[WorldState, Observation]:
        """Return the first state and observation."""

    def resume(self, ops: Ops, state: WorldState, noise: Numbers) -> tuple[WorldState, Observation]:
        """Return those of a later episode. Override this to keep something of the last."""
        return self.start(ops, noise)

    @abstractmethod
    def step(
        self, ops: Ops, state: WorldState, action: Numbers, noise: Numbers, t: Numbers
    ) -> tuple[WorldState, Observation, Numbers]:
        """Return the next state, its observation and the reward."""

    @abstractmethod
    def info(self, ops: Ops, state: WorldState) -> dict[str, Numbers]:
        """Return the truth behind the observation, with the same keys at every step."""

    @abstractmethod
    def draw(self, state: WorldState) -> np.ndarray:
        """Return one slot's state as an RGB image."""
