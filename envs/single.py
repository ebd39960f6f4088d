"""A world as a Gymnasium environment."""

import math
from typing import Any

import gymnasium as gym
import numpy as np

from aifgym.envs.world import ONE_SLOT, World
from aifgym.errors import AifgymError, unknown_name
from aifgym.noise import NoiseRows, Stream, checked_seed
from aifgym.spaces import Numbers, Observation


class ResetNeededError(AifgymError, gym.error.ResetNeeded):
    """An environment was stepped outside an episode."""


def checked_render_mode(mode: str | None, metadata: dict[str, Any]) -> str | None:
    """Return the mode, unless the environment's metadata lack it."""
    if mode is not None and mode not in metadata["render_modes"]:
        raise unknown_name("render mode", mode, metadata["render_modes"])
    return mode


def refuse_reset_options(options: dict[str, Any] | None) -> None:
    """Raise if `reset` was given any option, as our worlds have none."""
    if options:
        raise AifgymError(
            f"reset takes no options here, but got {list(options)}. Give a world's options to "
            "gym.make; for a reset_mask, use make_vec(..., vectorization_mode='sync')."
        )


class WorldEnv(gym.Env):
    """Keywords are the options of `world_type`."""

    world_type: type[World]
    metadata = {"render_modes": ["rgb_array"], "render_fps": 4}

    def __init__(self, render_mode: str | None = None, **options: object) -> None:
        self.render_mode = checked_render_mode(render_mode, self.metadata)
        self.world = self.world_type.from_options(options)
        self.observation_space = self.world.observation_space
        self.action_space = self.world.action_space
        self.aifgym_facts = self.world.facts
        self._discrete = isinstance(self.action_space, gym.spaces.Discrete)
        self._state: Any = None
        self._running = False

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        """Begin an episode. With a seed, nothing is kept of earlier ones."""
        refuse_reset_options(options)
        if seed is not None or self._state is None:
            seed = checked_seed(seed)
            super().reset(seed=seed)
            self._noise = NoiseRows(Stream.WORLD, [seed], self.world.noise_width, self._as_lists)
            self._state, observation = self.world.start(ONE_SLOT, self._noise.take())
        else:
            self._state, observation = self.world.resume(ONE_SLOT, self._state, self._noise.take())
        self._t, self._running = 0, True
        return observation, self.world.info(ONE_SLOT, self._state)

    def step(self, action: Numbers) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        """Take an action, which must be in the space, and return what followed."""
        if not self._running:
            raise ResetNeededError("The episode has ended or not begun. Call reset before step.")
        action = self._choice(action) if self._discrete else self._forces(action)
        self._state, observation, reward = self.world.step(
            ONE_SLOT, self._state, action, self._noise.take(), self._t
        )
        self._t += 1
        terminated = self._t == self.world.episode_steps
        self._running = not terminated
        return observation, float(reward), terminated, False, self.world.info(ONE_SLOT, self._state)

    def render(self) -> np.ndarray | None:
        """Return an RGB image, if there is a render mode."""
        return None if self.render_mode is None else self.world.draw(self._state)

    def _as_lists(self, block: np.ndarray) -> list[list[float]]:
        return self.world.noise_rows(block)[:, :, 0].tolist()

    def _choice(self, action: Any) -> int:
        count = self.world.action_space.n
        from_numpy = isinstance(action, (np.generic, np.ndarray)) and action.size == 1
        value = action.item() if from_numpy else action
        if type(value) is not int or not 0 <= value < count:
            raise AifgymError(
                f"Invalid action {action!r}: choose a whole number from 0 to {count - 1}."
            )
        return value

    def _forces(self, action: Any) -> list[float]:
        array, shape = np.asarray(action), self.world.action_space.shape
        if array.shape != shape or array.dtype.kind not in "fiu":
            raise AifgymError(f"Invalid action {action!r}: give numbers of shape {shape}.")
        forces = array.tolist()
        if any(map(math.isnan, forces)):
            raise AifgymError(f"Invalid action {action!r}: it holds NaN. Give numbers in [-1, 1].")
        return forces
