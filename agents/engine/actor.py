"""An agent in a gym loop: `reset`, `act` and `observe`."""

import copy
import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from operator import itemgetter
from typing import Any, Self, SupportsFloat

import gymnasium as gym
import jax
import numpy as np
from jax import Array

from aifgym.agents.agent import State
from aifgym.agents.engine.compiling import cpu, put, to_numpy
from aifgym.agents.engine.stepper import FAILURE, Advance, stepper_for
from aifgym.agents.models import Model
from aifgym.errors import AifgymError
from aifgym.metadata import Metadata
from aifgym.noise import NoiseRows, Stream
from aifgym.spaces import Numbers, Observation, at_path
from aifgym.task import Task


class BaseActor:
    """What acting in one environment and in a vector of them have in common."""

    def __init__(self, model: Model, task: Task, values: np.ndarray, seed: int) -> None:
        self.model, self.task, self.seed = model, task, seed
        self._slots = values.shape[:-1]
        runtime = model.runtime(task)
        self._stepper = stepper_for(runtime, bool(self._slots))
        self._packed = np.zeros((*self._slots, self._stepper.size))
        # For each slot, the arrays of its state that are not in the vector.
        self._large: list[Any] = [
            self._stepper.store(row, runtime.blank_state) if self._stepper.large else ()
            for row in np.atleast_2d(self._packed)
        ]
        self._set_values(values)
        self.has_begun = False
        # In a copy for evaluation: the vector and large arrays that each episode starts from.
        self._trained: tuple[np.ndarray, list[Any]] | None = None
        self._was_trained = False
        self._sampled = False  # whether the vector holds an action that `act` has not yet returned

    @property
    def learns_across_episodes(self) -> bool:
        """Whether `reset` keeps anything that was learned."""
        return self._stepper.runtime.agent.learns_across_episodes()

    @property
    def parameters(self) -> dict[str, Numbers]:
        """Each parameter's value, or its list of a value for each slot where they differ."""
        return self.describe()["parameters"]

    @property
    def beliefs(self) -> State:
        """The agent's named quantities, after its latest observation."""
        self._require_begun("beliefs")
        gathered = self._read(self._stepper.beliefs, self._packed)
        return {name: x[()] for name, x in self._stepper.belief_places.unpack(gathered).items()}

    def log_prob(self, action: Numbers) -> Numbers:
        """Return the log-probability, or log-density, of choosing `action` now."""
        self._require_begun("log_prob")
        if not self.has_likelihood:
            self._stepper.runtime.require_likelihood(self._values)
        packed = self._packed.copy()
        self._write(packed, self._stepper.action, action, self.task.action_space.shape, "action")
        log_prob = np.array(self._read(self._stepper.log_prob, packed))
        if math.isnan(log_prob.sum()):
            self._stepper.check_action(np.atleast_2d(packed)[np.isnan(log_prob).argmax()])
            raise AifgymError(f"{self.model.name} gives the action {action} a NaN likelihood.")
        return log_prob if self._slots else float(log_prob)

    def for_evaluation(self, keep_learning: bool = False) -> Self:
        """Return the copy that a tournament evaluates, which neither explores nor learns.

        Each of its episodes starts from what this agent knows now, and within one it still infers.
        An agent that has never played has nothing to freeze, and so learns within each episode.

        Args:
            keep_learning: let a trained agent learn within each episode too.
        """
        twin = self._twin()
        if self._trained is None:
            twin._trained = self._packed.copy(), jax.tree.map(np.array, self._large)
            twin._was_trained = self.has_begun and self.learns_across_episodes
        frozen = twin._was_trained and not keep_learning
        twin.model = replace(self.model, evaluating=True, frozen=frozen)
        twin._stepper = stepper_for(twin.model.runtime(self.task), bool(self._slots))
        imposed = twin.model.in_evaluation
        kept = {name: x for name, x in self.parameters.items() if name not in imposed}
        values = twin.model.values(self.task, kept, math.prod(self._slots))
        twin._set_values(values.reshape(self._values.shape))
        twin._sampled = False
        return twin

    def describe(self) -> Metadata:
        """Return the agent's name, options, parameters and seed, for a recording's metadata."""
        return self.model.describe(self.task, self._values) | {"agent_seed": self.seed}

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_large": to_numpy(self._large)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Copies, since a step uses its large arrays up.
        large = [[put(np.array(x), cpu()) for x in slot] for slot in state["_large"]]
        vars(self).update(state, _large=large)

    @property
    def _values(self) -> np.ndarray:
        return self._packed[..., self._stepper.values]

    def _twin(self) -> Self:
        """Return an agent that shares nothing that changes."""
        self._follow_edits()
        twin = copy.copy(self)
        twin._packed = self._packed.copy()
        return twin

    def _prepare_episode(self, packed: np.ndarray, slots: Iterable[int]) -> None:
        """Set what these slots' next episodes start from: nothing, their past, or training."""
        stepper, evaluating = self._stepper, self._trained is not None
        packed[..., stepper.first] = not (self._was_trained if evaluating else self.has_begun)
        if self._trained is not None and self._was_trained:
            rows, large = np.atleast_2d(self._trained[0]), self._trained[1]
            for slot in slots:
                trained = stepper.state(rows[slot], large[slot])
                self._large[slot] = stepper.store(np.atleast_2d(packed)[slot], trained)

    def _set_values(self, values: np.ndarray) -> None:
        self._packed[..., self._stepper.values] = values
        # Whether `log_prob` is defined. It is not at zero motor noise.
        self.has_likelihood = self._stepper.runtime.has_likelihood(values)

    def _read(self, call: Any, packed: np.ndarray) -> np.ndarray:
        if self._slots and not self._stepper.batched:
            pairs = zip(packed, self._large, strict=True)
            return np.stack([call(row, *large) for row, large in pairs])
        return np.asarray(call(packed, *self._large[0]))

    def _advanced(
        self, call: Advance, packed: np.ndarray, slot: int = 0
    ) -> tuple[np.ndarray, list[Array]]:
        """Return the new vector and large arrays, which are not yet the agent's."""
        new, *large = call(packed, *self._large[slot])
        if self._stepper.in_place:
            self._large[slot] = large  # the old ones are used up
        return np.array(new), large

    def _follow_edits(self) -> None:
        """Go on with a user's agent as it is now."""
        old = self._stepper.runtime
        if old.code is None or not old.code.is_outdated():
            return
        model = replace(self.model)
        new = model.runtime(self.task)
        forms = [
            (one.names, [(name, x.shape, x.dtype) for name, x in one.blank_state.items()])
            for one in (old, new)
        ]
        if forms[0] != forms[1]:
            raise AifgymError(
                f"The parameters or the state of {old.name} were edited after this agent was made. "
                "Make it again, with aifgym.make_agent."
            )
        self.model, self._stepper = model, stepper_for(new, bool(self._slots))
        self._sampled = self._sampled and new is old

    def _require_begun(self, what: str) -> None:
        if not self.has_begun:
            raise AifgymError(f"Call agent.reset(observation) before {what}.")

    def _write_observation(self, packed: np.ndarray, observation: Any) -> None:
        for path, leaf, place in self._stepper.observations:
            try:
                value = at_path(observation, path) if path else observation
            except (KeyError, IndexError, TypeError):
                space = self.task.observation_space
                raise AifgymError(f"The observation {observation!r} is not in {space}.") from None
            self._write(packed, place, value, leaf.shape, "observation")

    def _write(self, packed: np.ndarray, place: Any, value: Any, shape: tuple, name: str) -> None:
        try:
            array = np.asarray(value)
        except ValueError:
            array = np.array(None)
        if array.shape != self._slots + shape or array.dtype.kind not in "fiub":
            hint = " env.reset returns (observation, info)." if type(value) is tuple else ""
            raise AifgymError(
                f"The {name} must be numbers of shape {self._slots + shape}, not {value!r}.{hint}"
            )
        if self._slots:
            packed[:, place] = array.reshape(len(packed), -1)
        else:
            packed[place] = array.ravel() if array.ndim > 1 else array


class Actor(BaseActor):
    """One learner in one environment. Make it with `aifgym.make_agent`."""

    def __init__(self, model: Model, task: Task, values: np.ndarray, seed: int) -> None:
        super().__init__(model, task, values, seed)
        self._seed_noise(seed)
        self._running = False
        self._one_choice = isinstance(task.action_space, gym.spaces.Discrete)

    def reset(self, observation: Observation) -> None:
        """Begin an episode. Only an agent that learns across episodes keeps anything."""
        self._follow_edits()
        self._write_observation(self._packed, observation)
        self._prepare_episode(self._packed, [0])
        self._advance(self._stepper.begin)
        self.has_begun, self._running, self._steps = True, True, 0

    def act(self) -> Numbers:
        """Return an action sampled from the policy. This changes no belief."""
        if not self._running:
            raise self._outside_episode("act")
        if not self._sampled:
            self._advance(self._stepper.resample)
        self._sampled, space = False, self.task.action_space
        if self._one_choice:
            return int(self._packed.item(self._stepper.action.start))
        return self._packed[self._stepper.action].astype(space.dtype).reshape(space.shape)

    def observe(
        self,
        action: Numbers,
        observation: Observation,
        reward: SupportsFloat,
        terminated: bool,
        truncated: bool,
        info: Mapping[str, object] | None = None,
    ) -> None:
        """Learn from a transition. `action` is the one applied, whoever chose it.

        `info` is never read: it holds truths that an agent must not see.
        """
        if not self._running:
            raise self._outside_episode("observe")
        packed, stepper = self._packed, self._stepper
        self._sampled = False
        if self._one_choice and type(action) is int:  # the usual case, which needs no conversion
            packed[stepper.action.start] = action
        else:
            self._write(packed, stepper.action, action, self.task.action_space.shape, "action")
        self._write_observation(packed, observation)
        try:
            packed[stepper.reward] = float(reward)
            packed[stepper.terminated] = bool(terminated)
            packed[stepper.truncated] = bool(truncated)
        except (TypeError, ValueError) as error:
            raise AifgymError(
                "Expected observe(action, observation, reward, terminated, truncated), with a "
                f"number and two flags last, but got {reward!r}, {terminated!r}, {truncated!r}."
            ) from error
        self._advance(stepper.update)
        self._steps += 1
        self._running = not (terminated or truncated)

    def copy(self, seed: int | None = None, **parameters: float) -> Self:
        """Return an independent agent with the same beliefs, and maybe another seed or values."""
        twin = self._twin()
        if parameters:
            twin._change(parameters)
        if seed is not None:
            twin._seed_noise(seed)
        twin._sampled = self._sampled and not parameters and seed is None
        return twin

    def with_state(self, state: State) -> Self:
        """Return a copy that has learned this, and is between episodes."""
        twin = self.copy()
        twin._large = [self._stepper.store(twin._packed, state)]
        twin.has_begun, twin._running = True, False
        return twin

    def _twin(self) -> Self:
        twin = super()._twin()
        twin._noise = copy.copy(self._noise)
        return twin

    def _change(self, settings: dict[str, float]) -> None:
        model, parameters = self.model.split(settings)
        if model.options != self.model.options or any(map(np.ndim, parameters.values())):
            raise AifgymError(
                "A copy of an agent can only set parameters, each to one number. For options or a "
                "sweep, start from its name or model."
            )
        implied = model.agent.implied_in_a_copy(parameters)
        parameters = {n: x for n, x in implied.items() if n not in model.tied} | parameters
        kept = {name: x for name, x in self.parameters.items() if name not in model.tied}
        self.model = model.changed(free=parameters.keys() & model.fixed.keys())
        self._set_values(self.model.values(self.task, kept | parameters)[0])

    def _seed_noise(self, seed: int) -> None:
        self.seed, self._sampled = seed, False
        self._noise = NoiseRows(
            Stream.AGENT, [seed], self._stepper.runtime.noise_width, itemgetter(0)
        )

    def _advance(self, call: Advance) -> None:
        self._packed[self._stepper.noise] = self._noise.take()
        packed, large = self._advanced(call, self._packed)
        if code := packed.item(FAILURE):
            where = f"at step {self._steps + 1}" if call is self._stepper.update else "at reset"
            raise self._stepper.failure(code, self._packed, self._large[0], call, where)
        self._packed, self._large[0], self._sampled = packed, large, True

    def _outside_episode(self, what: str) -> AifgymError:
        self._require_begun(what)
        return AifgymError(f"The episode has ended. Call agent.reset(observation) before {what}.")
