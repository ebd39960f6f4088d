"""An agent made regular: fixed types, a checked state, and the spaces' conventions applied."""

import math
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import cloudpickle
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from aifgym import users_code
from aifgym.agents.agent import Agent, State, Step, Values
from aifgym.agents.distributions import Distribution, Gaussian, Softmax, as_written
from aifgym.agents.engine.compiling import (
    digest_of,
    factorises,
    numbers_computed,
    one_at_a_time,
    zeros_of,
)
from aifgym.agents.engine.conventions import Conventions
from aifgym.agents.engine.decisions import Decision
from aifgym.agents.engine.diagnostics import explained
from aifgym.agents.engine.survey import survey
from aifgym.edits import Snapshot
from aifgym.errors import AifgymError
from aifgym.spaces import Numbers, Observation
from aifgym.task import Task


class Passage(NamedTuple):
    """An agent's passage through one decision."""

    state: State  # in which it chose
    policy: Distribution
    step: Step
    log_prob: Array  # of the step's action, or 0 where that is not scored
    after: State


class Runtime:
    """The pure functions that acting, rollouts and fitting all call. Get one from `runtime_for`.

    `values` are the parameters in the order of `names`. Actions and observations are as the
    world gives them, and a state is flat named arrays, whatever the agent's own structure. A
    `frozen` agent steps by its `update_frozen`.
    """

    def __init__(self, agent_type: type[Agent], task: Task, options: bytes, frozen: bool) -> None:
        self.frozen = frozen
        self.task, self.name, self._options = task, agent_type.__name__, options
        self.names = tuple(agent_type.declared_parameters())
        self._conventions = Conventions(agent_type, task)
        self.noise_width = math.prod(task.action_space.shape)
        self.agent = agent_type(task, **cloudpickle.loads(options))
        self.code: Snapshot | None = None  # None for a built-in agent
        self._attributes = dict(vars(self.agent))
        self._layout, self.blank_state, self._unwritten, trace = survey(
            self.agent, self._conventions
        )
        self.work, self._factorises = numbers_computed(trace), factorises(trace)

    def __reduce__(self) -> tuple[object, ...]:
        options = cloudpickle.loads(self._options)
        return runtime_for, (type(self.agent), self.task, options, self.frozen)

    @cached_property
    def fingerprint(self) -> str:
        """A digest of what the agent computes, which any edit to its code or options changes."""
        return self._digest()

    @cached_property
    def blank_beliefs(self) -> State:
        """Zeros with the names, shapes and types of the agent's beliefs."""
        with jax.enable_x64(True), explained(self.agent):
            values = np.zeros(len(self.names))
            return zeros_of(jax.eval_shape(self.beliefs, values, self.blank_state))

    def pass_through(
        self,
        values: Numbers,
        state: State,
        decision: Decision,
        may_begin: bool = True,
        respond: Callable[[Distribution], Step] | None = None,
    ) -> Passage:
        """Begin an episode if one begins here, choose, score the action, and learn from it.

        Args:
            may_begin: False spares the test for a new episode, where none can begin.
            respond: turns the policy into the step to take, in place of the recorded one.
        """
        if may_begin:
            state = jax.lax.cond(
                decision.starts | decision.resumes,
                lambda: self.begin(values, state, decision.before, decision.starts),
                lambda: state,
            )
        policy = self.policy(values, state, decision.available)
        step = decision.step if respond is None else respond(policy)
        # The NaN of a miss would reach the gradient, although it is not scored.
        action = step.action if self.task.can_miss else jnp.nan_to_num(step.action)
        log_prob = jnp.where(decision.scored, self.log_prob(policy, action), 0.0)
        return Passage(state, policy, step, log_prob, self.update(values, state, step))

    def begin(
        self, values: Numbers, state: State, observation: Observation, first: Numbers
    ) -> State:
        """Begin an episode: from nothing if it is the run's `first`, or the agent keeps nothing."""

        def resumed() -> State:
            seen = self._conventions.observation(observation)
            after = self.agent.resume(self.named(values), self._layout.unflatten(state), seen)
            return self._stored(after, seen)

        if not self.agent.learns_across_episodes():
            return self.start(values, observation)
        return jax.lax.cond(first, lambda: self.start(values, observation), resumed)

    def start(self, values: Numbers, observation: Observation) -> State:
        """Return the state after the first observation of a run."""
        seen = self._conventions.observation(observation)
        return self._stored(self.agent.start(self.named(values), seen), seen)

    def update(self, values: Numbers, state: State, step: Step) -> State:
        """Return the state after a transition."""
        step = self._conventions.step(step)
        update = self.agent.update_frozen if self.frozen else self.agent.update
        after = update(self.named(values), self._layout.unflatten(state), step)
        return self._stored(after, step.observation)

    def policy(self, values: Numbers, state: State, available: Numbers = None) -> Distribution:
        """Return the distribution over the next action, within the space and those `available`."""
        policy = self.agent.policy(self.named(values), self._layout.unflatten(state))
        if isinstance(policy, Gaussian):
            return policy.clipped_to(self.task.action_space.low, self.task.action_space.high)
        if available is None:
            return as_written(policy)
        if not isinstance(policy, Softmax):
            raise AifgymError(
                f"Some actions are not on offer, and {type(policy).__name__} cannot leave them "
                "out. Make it a subclass of Softmax."
            )
        return as_written(policy.restricted(available))

    def beliefs(self, values: Numbers, state: State) -> State:
        """Return what the agent reports, less its inputs and any random key."""
        beliefs = self.agent.beliefs(self.named(values), self._layout.unflatten(state))
        given = (*self.agent.inputs, *self._layout.generators)
        return {name: jnp.asarray(x) for name, x in beliefs.items() if name not in given}

    def log_prob(self, policy: Distribution, action: Numbers) -> Array:
        """Return the log-probability, or log-density, of the world's action."""
        return policy.log_prob(self._conventions.action(action))

    def sample(self, policy: Distribution, uniforms: Array) -> Array:
        """Return an action for the world, from `noise_width` uniform numbers."""
        if reason := self._unwritten.get("sample"):
            raise AifgymError(reason)
        return self._conventions.worlds_action(policy.sample(uniforms.astype(float)))

    def misreads(self, step: Step) -> Array:
        """Return whether a transition contradicts what the agent assumes of its world."""
        return jnp.asarray(self.agent.misreads(self._conventions.step(step)))

    def named(self, values: Numbers) -> Values:
        """Return the parameters' values by name."""
        return Values({name: values[index] for index, name in enumerate(self.names)})

    def for_threads(self, function: Callable[[Any], Any]) -> Callable[[Any], Any]:
        """Return a function that runs the agent on batches, made safe to call from any thread."""
        return one_at_a_time(function) if self._factorises else function

    def has_likelihood(self, values: np.ndarray) -> bool:
        """Return whether actions have a likelihood under every row of `values`."""
        return not self._why_no_likelihood(values)

    def require_likelihood(self, values: np.ndarray) -> None:
        """Raise unless actions have a likelihood under every row of `values`."""
        if reason := self._why_no_likelihood(values):
            raise AifgymError(reason)

    def require_unchanged(self) -> None:
        """Raise if a user's agent no longer computes what this runtime has compiled."""
        if self.code is not None and self._digest() != self.fingerprint:
            raise AifgymError(
                f"{self.name} computes something different on each call, as with np.random, or "
                "was edited while in use. Leave randomness to the policy's distribution and "
                "memory to the state. After an edit, call reset, or make the agent again."
            )

    def why_invalid(
        self, values: Numbers, state: State | None, observation: Observation, action: Numbers
    ) -> str:
        """Return the agent's explanation of why the state after this one is unsound."""
        with jax.enable_x64(True):
            return self.agent.why_invalid(
                self.named(values),
                None if state is None else self._layout.unflatten(state),
                self._conventions.observation(observation),
                None if action is None else self._conventions.action(action),
            )

    def _why_no_likelihood(self, values: np.ndarray) -> str | None:
        return self._unwritten.get("log_prob") or self.agent.why_no_likelihood(self.named(values.T))

    def _stored(self, state: object, observation: Observation) -> State:
        """The agent's own state as arrays of fixed types, with the inputs of the next choice."""
        flat = self._layout.flatten(state, self._conventions.inputs(observation))
        return {name: jnp.asarray(flat[name], x.dtype) for name, x in self.blank_state.items()}

    def _digest(self) -> str:
        def everything(values: Array, state: State, step: Step, uniforms: Array) -> tuple:
            policy = self.policy(values, state)
            return (
                self.begin(values, state, step.observation, step.terminated),
                self.update(values, state, step),
                self.beliefs(values, state),
                self.log_prob(policy, step.action),
                policy.sample(uniforms),
                self.misreads(step),
            )

        values, uniforms = np.zeros(len(self.names)), np.zeros(self.noise_width)
        with explained(self.agent):
            step = self._conventions.blank_step()
            digest = digest_of(everything, values, self.blank_state, step, uniforms)
        self._refuse_assignments()
        return digest

    def _refuse_assignments(self) -> None:
        for name, value in vars(self.agent).items():
            cached = isinstance(getattr(type(self.agent), name, None), cached_property)
            if not cached and value is not self._attributes.get(name, self):
                raise AifgymError(
                    f"{self.name} assigns to self.{name} while it runs, which has no effect once "
                    "compiled. Keep it in the state that start and update return."
                )


_RUNTIMES: users_code.Recent[Runtime] = users_code.Recent(128)


def runtime_for(
    agent_type: type[Agent], task: Task, options: Mapping[str, object], frozen: bool = False
) -> Runtime:
    """Return the one runtime, and so the one compilation, of an agent as it is now.

    A built-in agent is known by its class. A user's may have been edited, so it is traced again,
    and known by what it computes.
    """
    pickled, referred = users_code.pickled(dict(sorted(options.items())))
    recipe = (agent_type, task.as_told, pickled, frozen)
    if not referred and not users_code.is_users(agent_type):
        return _RUNTIMES.get(recipe, lambda: Runtime(*recipe))

    def as_it_is_now() -> Runtime:
        fresh = Runtime(*recipe)
        fresh.code = Snapshot([agent_type, *referred])
        shapes = tuple(fresh.blank_state), fresh.names, fresh.name, frozen
        # The audit reads the code too, for what no trace shows, such as mode="drop".
        key = (fresh.task, shapes, fresh.fingerprint, fresh.code.bytecode)
        known = _RUNTIMES.get(key, lambda: fresh)
        # What is compiled already stays valid. What is not must come from the present agent.
        vars(known).update(vars(fresh))
        return known

    return users_code.once_a_call(recipe, as_it_is_now)
