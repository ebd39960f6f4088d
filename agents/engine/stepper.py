"""An agent's step as one compiled call, on one vector of its parameters, inputs and state."""

from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from aifgym.agents.agent import State, Step
from aifgym.agents.engine.compiling.devices import compiled
from aifgym.agents.engine.compiling.fusion import one_kernel
from aifgym.agents.engine.compiling.reductions import spelt_out
from aifgym.agents.engine.packing import Layout, NamedPlaces, pack
from aifgym.agents.engine.runtime import Runtime
from aifgym.errors import AifgymError
from aifgym.spaces import assemble, at_path, integer_range, leaves

FAILED = 0
"""The vector's first entry: 1 if the inputs were invalid or the new state is not sound."""


class Stepper:
    """The layout of the vector, and the compiled calls on it. `batched` ones take a row a slot."""

    def __init__(self, runtime: Runtime, batched: bool) -> None:
        self.runtime, self.batched = runtime, batched
        task, layout = runtime.task, Layout()
        layout.reserve(())  # FAILED
        self.values = layout.reserve((len(runtime.names),))
        self.noise = layout.reserve((runtime.noise_width,))
        self.observations = [
            (path, leaf, layout.reserve(leaf.shape))
            for path, leaf in leaves(task.observation_space)
        ]
        self.reward, self.terminated, self.truncated = (layout.reserve(()).start for _ in range(3))
        self.action = layout.reserve(task.action_space.shape)
        self.state = NamedPlaces(layout, runtime.blank_state)
        self.size = layout.size
        self.start = self._advancing(self._start)
        self.resume = self._advancing(self._resume)
        self.update = self._advancing(self._update)
        self.resample = self._advancing(lambda packed: (self.state.unpack(packed), True))

    def __reduce__(self) -> tuple[Any, ...]:
        return stepper_for, (self.runtime, self.batched)

    @cached_property
    def log_prob(self) -> Callable[..., Any]:
        """NaN for an invalid action."""

        def score(packed: Array) -> Array:
            policy = self.runtime.policy(packed[self.values], self.state.unpack(packed))
            action = self._action(packed)
            valid = _is_valid_action(self.runtime.task.action_space, action)
            return jnp.where(valid, self.runtime.log_prob(policy, action), jnp.nan)

        return self._compile(score)

    @cached_property
    def beliefs(self) -> Callable[[np.ndarray], State]:
        places = NamedPlaces(Layout(), self.runtime.blank_beliefs)

        @self._compile
        def gather(packed: Array) -> Array:
            beliefs = self.runtime.beliefs(packed[self.values], self.state.unpack(packed))
            return pack(places.in_order(beliefs))

        return lambda packed: places.unpack(np.asarray(gather(packed)))

    def check_action(self, packed: np.ndarray) -> None:
        space, action = self.runtime.task.action_space, self._action(packed)
        if not _is_valid_action(space, action):
            raise AifgymError(f"Invalid action {action}: the actions are {space}.")

    def failure(self, packed: np.ndarray, call: Callable[..., Any], where: str) -> AifgymError:
        """Find out why `call` failed on one slot's vector."""
        updating = call is self.update
        if updating:
            self.check_action(packed)
            if not np.isfinite(packed[self.reward]):
                return AifgymError(f"The reward {where} is {packed[self.reward]}, not a number.")
        self._check_observation(packed, where)
        state = None if call is self.start else self.state.unpack(packed)
        action = self._action(packed) if updating else None
        observation = self._observation(packed)
        return self.runtime.divergence(where, packed[self.values], state, observation, action)

    def _check_observation(self, packed: np.ndarray, where: str) -> None:
        for path, leaf, place in self.observations:
            in_range = _is_in_range(leaf, packed[place].reshape(leaf.shape))
            if not in_range.all():
                index = int(in_range.argmin())
                name = "".join(f"[{key!r}]" for key in ((*path, index) if leaf.shape else path))
                raise AifgymError(
                    f"observation{name} {where} is {packed[place][index]:g}, which is not in "
                    f"{leaf}."
                )

    def _start(self, packed: Array) -> tuple[State, Any]:
        state = self.runtime.start(packed[self.values], self._observation(packed))
        return state, self._observation_is_valid(packed)

    def _resume(self, packed: Array) -> tuple[State, Any]:
        old, observation = self.state.unpack(packed), self._observation(packed)
        state = self.runtime.resume(packed[self.values], old, observation)
        return state, self._observation_is_valid(packed)

    def _update(self, packed: Array) -> tuple[State, Any]:
        action, reward = self._action(packed), packed[self.reward]
        ends = packed[self.terminated], packed[self.truncated]
        step = Step(action, self._observation(packed), reward, *ends)
        valid = _is_valid_action(self.runtime.task.action_space, action) & jnp.isfinite(reward)
        state = self.runtime.update(packed[self.values], self.state.unpack(packed), step)
        return state, valid & self._observation_is_valid(packed)

    def _advancing(self, change: Callable[[Array], tuple[State, Any]]) -> Callable[..., Any]:
        """Follow a change of state by sampling the next action, so that `act` needs no call."""

        def advance(packed: Array) -> Array:
            state, valid = change(packed)
            policy = self.runtime.policy(packed[self.values], state)
            failed = ~(valid & self.runtime.is_sound(state, policy))
            action = self.runtime.sample(policy, packed[self.noise])
            inputs = packed[FAILED + 1 : self.action.start]
            return pack([failed, inputs, action, *self.state.in_order(state)])

        return self._compile(advance)

    def _compile(self, function: Callable[[Array], Any]) -> Callable[..., Any]:
        return compiled(jax.vmap(function) if self.batched else one_kernel(spelt_out(function)))

    def _action(self, packed: Any) -> Any:
        return packed[self.action].reshape(self.runtime.task.action_space.shape)

    def _observation(self, packed: Any) -> Any:
        parts = (packed[place].reshape(leaf.shape) for _, leaf, place in self.observations)
        return assemble(self.runtime.task.observation_space, parts)

    def _observation_is_valid(self, packed: Array) -> Any:
        observation, valid = self._observation(packed), True
        for path, leaf, _ in self.observations:
            valid &= _is_in_range(leaf, at_path(observation, path)).all()
        return valid


@lru_cache(maxsize=128)
def stepper_for(runtime: Runtime, batched: bool) -> Stepper:
    return Stepper(runtime, batched)


def _is_in_range(space: Any, value: Any) -> Any:
    """Elementwise, on NumPy or JAX arrays. A Box only has to be finite."""
    if (integers := integer_range(space)) is None:
        return abs(value) < np.inf
    first, count = integers
    return (value >= first) & (value < first + count) & (value == value.round())


def _is_valid_action(space: Any, action: Any) -> Any:
    """A continuous action outside its bounds is clipped, so only NaN is invalid."""
    return (action == action if integer_range(space) is None else _is_in_range(space, action)).all()
