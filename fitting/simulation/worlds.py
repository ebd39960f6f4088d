"""Many episodes of one world, stepped side by side."""

import copy
from collections.abc import Callable
from typing import NamedTuple, Protocol

import gymnasium as gym
import numpy as np

from aifgym.envs.single import WorldEnv
from aifgym.envs.world import MANY_SLOTS, World
from aifgym.errors import AifgymError
from aifgym.noise import NoiseRows, Stream
from aifgym.rollouts.engine.blocks import compilable_world, episode_length
from aifgym.spaces import Observation, stack_values

InputsOfSlot = Callable[[int], dict[str, np.ndarray]]
"""For a slot, each input's value at each step of the episode that it stands in for."""


class Answer(NamedTuple):
    """What the worlds returned for one step, with a row a slot."""

    observations: Observation
    rewards: np.ndarray
    ended: np.ndarray


class Worlds(Protocol):
    """Slots that begin their episodes together."""

    most_slots: int

    def reset(self, seeds: range, inputs: InputsOfSlot, anew: bool) -> Observation:
        """Begin an episode for each seed, and return the first observations.

        Unless they begin `anew`, the first slots go on from their last episodes.
        """

    def step(self, actions: np.ndarray, live: np.ndarray) -> Answer:
        """Step the slots in the mask `live`. The answer means nothing for the others."""


def worlds_like(env: gym.Env) -> Worlds:
    """Return slots that each behave as `env` does, which is itself left as it is."""
    found = compilable_world(env)
    if found is None or not isinstance(env.action_space, gym.spaces.Discrete):
        return _Copies(env)
    remembers = type(found[0]).resume is not World.resume
    return _Copies(env) if remembers else _ArraySlots(found[0], episode_length(*found))


class _ArraySlots:
    """One of our worlds, with independent episodes, stepped in one set of array operations."""

    most_slots = 4096

    def __init__(self, world: World, steps: int) -> None:
        self._world, self._steps = world, steps

    def reset(self, seeds: range, inputs: InputsOfSlot, anew: bool) -> Observation:
        world = self._world
        self._noise = NoiseRows(Stream.WORLD, seeds, world.noise_width, world.noise_rows)
        self._t = 0
        self._state, observations = world.start(MANY_SLOTS, self._noise.take().astype(float))
        return observations

    def step(self, actions: np.ndarray, live: np.ndarray) -> Answer:
        self._state, observations, rewards = self._world.step(
            MANY_SLOTS, self._state, actions, self._noise.take().astype(float), self._t
        )
        self._t += 1
        return Answer(observations, rewards, np.full(len(live), self._t == self._steps))


class _Copies:
    """Any other environment, copied for each slot."""

    most_slots = 256

    def __init__(self, env: gym.Env) -> None:
        self._env = env
        self._copies: list[gym.Env] = []

    def reset(self, seeds: range, inputs: InputsOfSlot, anew: bool) -> Observation:
        self._copies += [self._copy() for _ in range(len(seeds) - len(self._copies))]
        takes_options = not isinstance(self._env.unwrapped, WorldEnv)
        self._last = []
        for slot, seed in enumerate(seeds):
            given = inputs(slot) if takes_options else {}
            options = {"inputs": given} if given else None
            self._last.append(
                self._copies[slot].reset(seed=seed if anew else None, options=options)[0]
            )
        return stack_values(self._env.observation_space, self._last)

    def step(self, actions: np.ndarray, live: np.ndarray) -> Answer:
        rewards, ended = np.zeros(len(live)), np.zeros(len(live), bool)
        for slot in np.flatnonzero(live):
            self._last[slot], rewards[slot], *ends, _ = self._copies[slot].step(actions[slot])
            ended[slot] = any(ends)
        return Answer(stack_values(self._env.observation_space, self._last), rewards, ended)

    def _copy(self) -> gym.Env:
        try:
            return copy.deepcopy(self._env)
        except Exception as error:  # each library's objects resist copying in their own way
            raise AifgymError(
                f"Each simulated subject needs its own copy of the world, but copy.deepcopy fails "
                f"with {error!r}. Give a new environment, with no open window or file."
            ) from error
