"""A world as a native Gymnasium vector environment."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector.utils import batch_space

from aifgym.envs.single import ResetNeededError, checked_render_mode, refuse_reset_options
from aifgym.envs.world import MANY_SLOTS, World
from aifgym.errors import AifgymError, whole_number
from aifgym.noise import NoiseRows, Stream, checked_seed
from aifgym.spaces import Numbers, Observation

MAX_SLOTS = 1_000_000


class WorldVectorEnv(gym.vector.VectorEnv):
    """All slots in one set of array operations, with next-step autoreset."""

    world_type: type[World]
    metadata = {
        "render_modes": ["rgb_array"],
        "render_fps": 4,
        "autoreset_mode": gym.vector.AutoresetMode.NEXT_STEP,
    }

    def __init__(
        self,
        num_envs: int = 1,
        max_episode_steps: int | None = None,
        render_mode: str | None = None,
        **options: object,
    ) -> None:
        self.num_envs = whole_number("num_envs", num_envs, most=MAX_SLOTS)
        self.max_episode_steps = max_episode_steps
        self.render_mode = checked_render_mode(render_mode, self.metadata)
        self.world = self.world_type.from_options(options)
        self.single_observation_space = self.world.observation_space
        self.single_action_space = self.world.action_space
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self.aifgym_facts = self.world.facts
        self._flags = {value: np.full(num_envs, value) for value in (False, True)}
        self._state: Any = None

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: dict[str, Any] | None = None,
    ) -> tuple[Observation, dict[str, Any]]:
        """Begin an episode in every slot. One seed s stands for s, s + 1 and so on."""
        refuse_reset_options(options)
        seeds = self._slot_seeds(seed)
        rows = partial(
            NoiseRows, Stream.WORLD, width=self.world.noise_width, prepare=self.world.noise_rows
        )
        if seeds[0] is not None:
            super().reset(seed=seeds[0])
        if isinstance(seeds, range) or None not in seeds:
            self._noise = [rows(seeds)]
        elif any(one is not None for one in seeds):
            # As in Gymnasium, a slot with no seed goes on where it was.
            earlier = (one for together in self._noise for one in together.apart())
            pairs = zip(seeds, earlier, strict=True)
            self._noise = [old if one is None else rows([one]) for one, old in pairs]
        going_on = not isinstance(seeds, range) and [one is None for one in seeds]
        return self._begin(np.array(going_on)), self._info()

    def step(
        self, actions: Numbers
    ) -> tuple[Observation, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        """Take an action in every slot or, after their episodes' end, begin new ones."""
        if self._state is None:
            raise ResetNeededError("No episode has begun. Call reset before step.")
        if self._t in (self.world.episode_steps, self.max_episode_steps):
            observations, rewards = self._begin(np.array(True)), np.zeros(self.num_envs)
        else:
            self._state, observations, rewards = self.world.step(
                MANY_SLOTS,
                self._state,
                self._checked(actions),
                self._next_noise(),
                self._t,
            )
            self._t += 1
        terminated = self._flags[self._t == self.world.episode_steps].copy()
        truncated = self._flags[self._t == self.max_episode_steps].copy()
        return observations, rewards, terminated, truncated, self._info()

    def render(self) -> tuple[np.ndarray, ...] | None:
        """Return an RGB image of each slot, if there is a render mode."""
        if self.render_mode is None:
            return None
        return tuple(self.world.draw(_slot(self._state, slot)) for slot in range(self.num_envs))

    def _slot_seeds(self, seed: Any) -> Sequence[Any]:
        """A seed for each slot, or None for one that has begun and is given none."""
        begun = self._state is not None
        if np.ndim(seed) == 0:
            first = checked_seed(seed)
            return [None] if seed is None and begun else range(first, first + self.num_envs)
        if len(seed) != self.num_envs:
            raise AifgymError(
                f"Got {len(seed)} seeds. Give one, or one for each of {self.num_envs}."
            )
        seeds = [None if one is None and begun else checked_seed(one) for one in seed]
        consecutive = range(seeds[0] or 0, (seeds[0] or 0) + self.num_envs)
        return consecutive if seeds == list(consecutive) else seeds

    def _next_noise(self) -> np.ndarray:
        return np.concatenate([rows.take() for rows in self._noise], axis=-1, dtype=float)

    def _begin(self, resuming: np.ndarray) -> Observation:
        """`resuming` marks the slots whose world goes on from its last episode."""
        noise = self._next_noise()
        if resuming.all():
            self._state, observations = self.world.resume(MANY_SLOTS, self._state, noise)
        else:
            begun = self.world.start(MANY_SLOTS, noise)
            if resuming.any():
                begun = _where(resuming, self.world.resume(MANY_SLOTS, self._state, noise), begun)
            self._state, observations = begun
        self._t = 0
        return observations

    def _info(self) -> dict[str, Any]:
        info = self.world.info(MANY_SLOTS, self._state)
        return info | {f"_{key}": self._flags[True].copy() for key in info}

    def _checked(self, actions: Any) -> np.ndarray:
        """Return the actions with their components first."""
        actions, space = np.asarray(actions), self.world.action_space
        if actions.shape != self.action_space.shape:
            raise AifgymError(f"Actions need shape {self.action_space.shape}, not {actions.shape}.")
        if isinstance(space, gym.spaces.Discrete):
            if actions.dtype.kind not in "iu" or actions.min() < 0 or actions.max() >= space.n:
                raise AifgymError(f"Invalid actions: choose whole numbers from 0 to {space.n - 1}.")
            return actions.astype(np.int64)
        if actions.dtype.kind not in "fiu" or np.isnan(actions.min()):
            raise AifgymError("Invalid actions: they hold NaN or text. Give numbers in [-1, 1].")
        return np.array(actions.T, float, order="C")


def _slot(state: Any, slot: int) -> Any:
    if isinstance(state, list):
        return [_slot(part, slot) for part in state]
    if isinstance(state, tuple):
        return type(state)(*(_slot(part, slot) for part in state))
    return state[slot]


def _where(slots: np.ndarray, chosen: Any, other: Any) -> Any:
    if isinstance(chosen, dict):
        return {key: _where(slots, part, other[key]) for key, part in chosen.items()}
    if isinstance(chosen, list | tuple):
        parts = list(map(partial(_where, slots), chosen, other))
        return type(chosen)(*parts) if hasattr(chosen, "_fields") else parts
    return np.where(slots, np.transpose(chosen), np.transpose(other)).T
