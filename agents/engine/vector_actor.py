"""Independent learners, one for each slot of a vector environment."""

import copy
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from aifgym.agents.engine.actor import BaseActor
from aifgym.agents.engine.stepper import FAILURE, Advance
from aifgym.agents.models import Model
from aifgym.autoreset import SlotTracker
from aifgym.errors import AifgymError
from aifgym.noise import SlotNoise, Stream
from aifgym.spaces import Numbers, Observation
from aifgym.task import Task


class VectorActor(BaseActor):
    """Slot i behaves as a single agent with seed + i. It follows the environment's autoresets."""

    def __init__(
        self, model: Model, task: Task, values: np.ndarray, seed: int, env: VectorEnv
    ) -> None:
        super().__init__(model, task, values, seed)
        seeds = range(seed, seed + env.num_envs)
        self._noise = SlotNoise(Stream.AGENT, seeds, self._stepper.runtime.noise_width)
        self._tracker = SlotTracker(env)
        self._steps = np.zeros(env.num_envs, int)

    def reset(self, observations: Observation, mask: np.ndarray | None = None) -> None:
        """Begin an episode in every slot, or in those of the `mask` given to the environment."""
        self._follow_edits()
        running = self._tracker.running
        manual = self._tracker.mode is AutoresetMode.DISABLED
        if mask is None and manual and running.any() and not running.all():
            raise AifgymError(
                "Only some slots have ended. Say which were reset: agent.reset(observations, mask)."
            )
        started = self._tracker.checked_mask(mask)
        if not started.all():
            self._require_begun("resetting only some slots")
        packed = self._started(self._packed.copy(), observations, started)
        self._sampled = bool(started.all()) or self._sampled
        self._packed, self.has_begun = packed, True
        self._tracker.reset(started)

    def act(self) -> np.ndarray:
        """Return an action for each slot. This changes no belief."""
        self._require_begun("act")
        if not self._sampled:
            everywhere = np.ones(self._slots, bool)
            self._packed = self._advance(self._stepper.resample, self._packed, everywhere)
        self._sampled, space = False, self.task.action_space
        return self._packed[:, self._stepper.action].astype(space.dtype).reshape(-1, *space.shape)

    def observe(
        self,
        actions: Numbers,
        observations: Observation,
        rewards: Numbers,
        terminated: Numbers,
        truncated: Numbers,
        info: Mapping[str, object] | None = None,
    ) -> None:
        """Learn from a vector step. With same-step autoreset, `info` is needed for `final_obs`."""
        self._require_begun("observe")
        packed, stepper = self._packed.copy(), self._stepper
        self._write(packed, stepper.action, actions, self.task.action_space.shape, "actions")
        for place, name, value in (
            (stepper.reward, "rewards", rewards),
            (stepper.terminated, "terminated flags", terminated),
            (stepper.truncated, "truncated flags", truncated),
        ):
            self._write(packed, slice(place, place + 1), value, (), name)
        ended = np.logical_or(terminated, truncated)
        events = self._tracker.read(observations, ended, info)
        self._write_observation(packed, events.reached)
        packed = self._advance(stepper.update, packed, events.stepped)
        self._steps += events.stepped
        self._packed, self._sampled = self._started(packed, observations, events.started), True
        self._tracker.note(events, ended)

    def _twin(self) -> Self:
        twin = super()._twin()
        twin._noise, twin._tracker = copy.deepcopy((self._noise, self._tracker))
        twin._steps = self._steps.copy()
        return twin

    def _started(self, packed: np.ndarray, observations: Any, slots: np.ndarray) -> np.ndarray:
        if not slots.any():
            return packed
        self._prepare_episode(packed, np.flatnonzero(slots))
        self._write_observation(packed, observations)
        self._steps[slots] = 0
        return self._advance(self._stepper.begin, packed, slots)

    def _advance(self, call: Advance, old: np.ndarray, slots: np.ndarray) -> np.ndarray:
        if not slots.any():
            return old
        old[:, self._stepper.noise] = self._noise.take(slots)
        large = {}
        if self._stepper.batched:
            new, _ = self._advanced(call, old)
            new[~slots] = old[~slots]
        else:
            new = old.copy()
            for slot in np.flatnonzero(slots).tolist():
                new[slot], large[slot] = self._advanced(call, old[slot], slot)
        if new[:, FAILURE].any():
            slot = int(new[:, FAILURE].argmax())
            when = f"step {self._steps[slot] + 1}" if call is self._stepper.update else "reset"
            code, where = new[slot, FAILURE], f"at {when} in slot {slot}"
            raise self._stepper.failure(code, old[slot], self._large[slot], call, where)
        for slot, arrays in large.items():
            self._large[slot] = arrays
        return new
