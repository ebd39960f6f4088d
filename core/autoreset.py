"""Reading a vector environment's steps as each slot's own transitions and episode starts."""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from aifgym.errors import AifgymError
from aifgym.spaces import Observation, map_arrays


class SlotEvents(NamedTuple):
    """What one vector step was for each slot. With same-step autoreset it can be both."""

    stepped: np.ndarray  # mask of the slots that made a transition
    reached: Observation  # the observations that those transitions led to
    started: np.ndarray  # mask of the slots whose returned observation begins an episode


class SlotTracker:
    """Follows which slots are inside an episode, in any of Gymnasium's three autoreset modes."""

    def __init__(self, env: VectorEnv) -> None:
        declared = env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
        self.mode = AutoresetMode(getattr(env.unwrapped, "autoreset_mode", declared))
        self.running = np.zeros(env.num_envs, bool)

    def checked_mask(self, mask: np.ndarray | None) -> np.ndarray:
        """Return a reset's mask, where None means every slot."""
        started = np.ones_like(self.running) if mask is None else np.asarray(mask)
        if started.shape != self.running.shape or started.dtype != bool:
            raise AifgymError(f"A reset mask must be {len(self.running)} booleans, not {mask!r}.")
        return started

    def reset(self, started: np.ndarray) -> None:
        """Note that the slots in this mask have begun an episode."""
        self.running = self.running | started

    def read(
        self, observations: Observation, ended: np.ndarray, info: Mapping | None
    ) -> SlotEvents:
        """Interpret a step, without noting it yet."""
        if self.mode is AutoresetMode.NEXT_STEP:
            return SlotEvents(self.running, observations, ~self.running)
        if not self.running.all():
            raise AifgymError(
                f"Slots {np.flatnonzero(~self.running).tolist()} have ended. Reset them first, "
                "with env.reset(options={'reset_mask': mask}) and "
                "agent.reset(observations, mask)."
            )
        if self.mode is AutoresetMode.SAME_STEP and ended.any():
            return SlotEvents(self.running, _final_observations(observations, ended, info), ended)
        return SlotEvents(self.running, observations, ~self.running)

    def note(self, events: SlotEvents, ended: np.ndarray) -> None:
        """Note a step that `read` has interpreted."""
        self.running = (events.stepped & ~ended) | events.started


def _final_observations(observations: Any, ended: np.ndarray, info: Mapping | None) -> Any:
    if info is None or "final_obs" not in info:
        raise AifgymError(
            "With same-step autoreset an episode's last observation is in the info. "
            "Pass the info from env.step as the last argument."
        )
    restored = map_arrays(np.array, observations)
    for slot in np.flatnonzero(ended):
        map_arrays(partial(_put, slot), restored, info["final_obs"][slot])
    return restored


def _put(slot: Any, batch: np.ndarray, value: Any) -> None:
    batch[slot] = value
