"""An agent's step as one compiled call.

The call takes one vector, of the agent's parameters, the world's answer and the small arrays of the
state. Large arrays follow it as further arguments, which stay on the device and change in place.
"""

from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from aifgym.agents.agent import Agent, State, Step
from aifgym.agents.engine.compiling import compiled, cpu, one_kernel, put
from aifgym.agents.engine.conventions import LARGEST_WHOLE_NUMBER
from aifgym.agents.engine.failures import LARGE_ARRAY, divergence, is_sound, misreading
from aifgym.agents.engine.packing import Allocator, NamedPlaces, pack
from aifgym.agents.engine.runtime import Runtime
from aifgym.errors import AifgymError
from aifgym.spaces import Numbers, Observation, assemble, at_path, integer_range, leaves

FAILURE = 0
"""The index of the vector's entry that is 0 after a good step, and otherwise says what failed."""
_INVALID, _MISREAD, _UNSOUND = 1, 2, 3

Advance = Callable[..., Sequence[Array]]
"""From the vector and the large arrays to the new ones."""


class Stepper:
    """The places in the vector, and the compiled calls on it.

    Where `batched`, the calls take a row for each slot. A state with large arrays is never batched,
    as sparing the slots that do not move would then copy it.
    """

    def __init__(self, runtime: Runtime, vector: bool) -> None:
        self.runtime, self._vector = runtime, vector
        task, blanks, allocator = runtime.task, runtime.blank_state, Allocator()
        allocator.reserve(())  # FAILURE
        self.values = allocator.reserve((len(runtime.names),))
        self.noise = allocator.reserve((runtime.noise_width,))
        self.observations = [
            (path, leaf, allocator.reserve(leaf.shape))
            for path, leaf in leaves(task.observation_space)
        ]
        self.first, self.reward, self.terminated, self.truncated = (
            allocator.reserve(()).start for _ in range(4)
        )
        self.action = allocator.reserve(task.action_space.shape)
        self.large = [name for name, blank in blanks.items() if blank.size > LARGE_ARRAY]
        self._small = NamedPlaces(
            allocator, {n: x for n, x in blanks.items() if n not in self.large}
        )
        self.size, self.batched = allocator.size, vector and not self.large
        # An agent that explains its failures needs the state that it had before them.
        self.in_place = bool(self.large) and type(runtime.agent).why_invalid is Agent.why_invalid
        self.begin = self._advancing(self._begin, self._failure_of_observation, thorough=True)
        self.update = self._advancing(self._update, self._failure_of_step)
        self.resample = self._advancing(lambda packed, state: state, lambda packed: 0)

    def __reduce__(self) -> tuple[object, ...]:
        return stepper_for, (self.runtime, self._vector)

    @cached_property
    def log_prob(self) -> Callable[..., Array]:
        """The call that scores the vector's action. It gives NaN for an invalid one."""

        def score(packed: Array, *large: Array) -> Array:
            policy = self.runtime.policy(packed[self.values], self.state(packed, large))
            action = self._action(packed)
            valid = _is_valid_action(self.runtime.task.action_space, action)
            return jnp.where(valid, self.runtime.log_prob(policy, action), jnp.nan)

        return self._compile(score)

    @cached_property
    def belief_places(self) -> NamedPlaces:
        """Where each belief is in the vector that `beliefs` returns."""
        return NamedPlaces(Allocator(), self.runtime.blank_beliefs)

    @cached_property
    def beliefs(self) -> Callable[..., Array]:
        """The call that gathers the agent's beliefs into a vector of their own."""
        places = self.belief_places

        def gather(packed: Array, *large: Array) -> Array:
            state = self.state(packed, large)
            return pack(places.parts(self.runtime.beliefs(packed[self.values], state)))

        return self._compile(gather) if places.place.stop else lambda packed, *_: packed[..., :0]

    def state(self, packed: Numbers, large: Sequence[Numbers]) -> State:
        """Return the state that a vector and its large arrays hold."""
        return self._small.unpack(packed) | dict(zip(self.large, large, strict=True))

    def store(self, packed: np.ndarray, state: State) -> list[Numbers]:
        """Write a state's small arrays into one slot's vector, and return copies of the large."""
        parts = map(np.ravel, self._small.parts(state))
        packed[self._small.place] = np.concatenate([np.zeros(0), *parts], dtype=float)
        return [put(np.array(state[name]), cpu()) for name in self.large]

    def check_action(self, packed: np.ndarray) -> None:
        """Raise unless the action in one slot's vector is in the space."""
        space, action = self.runtime.task.action_space, self._action(packed)
        if not _is_valid_action(space, action):
            raise AifgymError(f"Invalid action {action}: the actions are {space}.")

    def failure(
        self, code: float, packed: np.ndarray, large: Sequence[Array], call: Advance, where: str
    ) -> AifgymError:
        """Return the reason why `call` gave a failure's `code` for one slot's vector."""
        updating = call is self.update
        if updating:
            self.check_action(packed)
            if not np.isfinite(packed[self.reward]):
                return AifgymError(f"The reward {where} is {packed[self.reward]}, not a number.")
        self._check_observation(packed, where)
        if code == _MISREAD:
            return misreading(self.runtime, where)
        starting = call is self.begin and packed[self.first]
        state = None if starting else self.state(packed, list(map(np.array, large)))
        action = self._action(packed) if updating else None
        observation = self._observation(packed)
        return divergence(self.runtime, where, packed[self.values], state, observation, action)

    def _check_observation(self, packed: np.ndarray, where: str) -> None:
        for path, leaf, place in self.observations:
            in_range = _is_in_range(leaf, packed[place].reshape(leaf.shape))
            if not in_range.all():
                index = int(in_range.argmin())
                name = "".join(f"[{key!r}]" for key in ((*path, index) if leaf.shape else path))
                raise AifgymError(
                    f"observation{name} {where} is {packed[place][index]:g}, which is not in "
                    f"{leaf}, or is past 2^53."
                )

    def _begin(self, packed: Array, state: State) -> State:
        observation, first = self._observation(packed), packed[self.first] > 0
        return self.runtime.begin(packed[self.values], state, observation, first)

    def _update(self, packed: Array, state: State) -> State:
        return self.runtime.update(packed[self.values], state, self._step(packed))

    def _failure_of_observation(self, packed: Array) -> Array:
        observation, valid = self._observation(packed), True
        for path, leaf, _ in self.observations:
            valid &= _is_in_range(leaf, at_path(observation, path)).all()
        return jnp.where(valid, 0, _INVALID)

    def _failure_of_step(self, packed: Array) -> Array:
        step = self._step(packed)
        valid = _is_valid_action(self.runtime.task.action_space, step.action)
        valid &= jnp.isfinite(step.reward) & (self._failure_of_observation(packed) == 0)
        return jnp.where(valid, self.runtime.misreads(step) * _MISREAD, _INVALID)

    def _advancing(
        self,
        change: Callable[[Array, State], State],
        failure_of: Callable[[Array], Numbers],
        thorough: bool = False,
    ) -> Advance:
        """Follow a change of state by sampling the next action, so that `act` needs no call."""

        def advance(packed: Array, *large: Array) -> list[Array]:
            state, failure = self.state(packed, large), failure_of(packed)
            if self.in_place:
                # Bad input must change nothing. A branch would copy the state, but a loop of
                # one turn or none does not.
                turns = jnp.where(failure == 0, 1, 0)
                state = jax.lax.fori_loop(0, turns, lambda _, old: change(packed, old), state)
            else:
                state = change(packed, state)
            policy = self.runtime.policy(packed[self.values], state)
            unsound = ~is_sound(state, policy, thorough)
            failure = jnp.where(failure > 0, failure, unsound * _UNSOUND)
            action = self.runtime.sample(policy, packed[self.noise])
            unchanged = packed[FAILURE + 1 : self.action.start]
            packed = pack([failure, unchanged, action, *self._small.parts(state)])
            return [packed, *(state[name] for name in self.large)]

        return self._compile(advance, range(1, 1 + len(self.large) * self.in_place))

    def _compile(self, function: Callable[..., Numbers], in_place: range | None = None) -> Callable:
        def whole(*arguments: Array) -> Numbers:
            self.runtime.require_unchanged()  # this is traced at first use, which may be late
            if self.batched:
                return jax.vmap(function)(*arguments)
            if self.large and not in_place:
                return function(*arguments)
            return one_kernel(function, in_place is not None)(*arguments)

        return compiled(whole, in_place=in_place or ())

    def _action(self, packed: Numbers) -> Numbers:
        return packed[self.action].reshape(self.runtime.task.action_space.shape)

    def _observation(self, packed: Numbers) -> Observation:
        parts = (packed[place].reshape(leaf.shape) for _, leaf, place in self.observations)
        return assemble(self.runtime.task.observation_space, parts)

    def _step(self, packed: Array) -> Step:
        outcome = (packed[place] for place in (self.reward, self.terminated, self.truncated))
        return Step(self._action(packed), self._observation(packed), *outcome)


@lru_cache(maxsize=128)
def stepper_for(runtime: Runtime, vector: bool) -> Stepper:
    """Return the one stepper of a runtime, for a single or a `vector` environment."""
    return Stepper(runtime, vector)


def _is_in_range(space: gym.Space, value: Numbers) -> Numbers:
    """Elementwise, on NumPy or JAX arrays. A Box only has to be finite, and exact if whole."""
    if (integers := integer_range(space)) is None:
        return abs(value) < (np.inf if np.dtype(space.dtype).kind == "f" else LARGEST_WHOLE_NUMBER)
    first, count = integers
    return (value >= first) & (value < first + count) & (value == value.round())


def _is_valid_action(space: gym.Space, action: Numbers) -> Numbers:
    """A continuous action outside its bounds is clipped, so only NaN is invalid."""
    return (action == action if integer_range(space) is None else _is_in_range(space, action)).all()
