"""An agent made regular: fixed types, a checked state, and the spaces' conventions applied."""

import math
from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import cloudpickle
import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from aifgym.agents.agent import Agent, State, Step, Values
from aifgym.agents.distributions import Distribution, Gaussian
from aifgym.agents.engine.compiling.jaxprs import digest_of, numbers_computed, zeros_of
from aifgym.agents.engine.decisions import Decision
from aifgym.agents.engine.diagnostics import check_distribution, check_states, explained
from aifgym.episodes import MISSED
from aifgym.errors import AifgymError
from aifgym.spaces import assemble, at_path, integer_range, leaves
from aifgym.task import Task

DIVERGED = 1e100


class Passage(NamedTuple):
    """An agent's passage through one decision."""

    state: State  # in which it chose
    policy: Distribution
    step: Step
    log_prob: Array  # of the step's action, or 0 where that is not scored
    after: State


class Runtime:
    """The pure functions that acting, rollouts and fitting all call.

    `values` are the parameters in the order of `names`. Actions and observations are as the
    world gives them.
    """

    def __init__(self, agent_type: type[Agent], task: Task, options: bytes) -> None:
        self._recipe = (agent_type, task, options)
        self.task, self.name = task, agent_type.__name__
        self.names = tuple(agent_type.declared_parameters())
        _check_action_space(task.action_space)
        self.noise_width = math.prod(task.action_space.shape)
        self.agent = agent_type(task, **cloudpickle.loads(options))
        with jax.enable_x64(True), explained(self.agent):
            traced, shapes = self._trace_a_step()
        self.blank_state = zeros_of(shapes)
        self.work = numbers_computed(traced.jaxpr)

    def __reduce__(self) -> tuple[Any, ...]:
        return _runtime_for, self._recipe

    @cached_property
    def fingerprint(self) -> str:
        """A digest of what the agent computes, which any edit to its code or options changes."""
        return self.trace_digest()

    @cached_property
    def blank_beliefs(self) -> State:
        with jax.enable_x64(True):
            return zeros_of(
                jax.eval_shape(self.beliefs, np.zeros(len(self.names)), self.blank_state)
            )

    def trace_digest(self) -> str:
        def everything(values: Any, step: Step) -> Any:
            state = self.update(values, self.start(values, step.observation), step)
            log_prob = self.log_prob(self.policy(values, state), step.action)
            return log_prob, state, self.resume(values, state, step.observation)

        return digest_of(everything, np.zeros(len(self.names)), self._blank_step())

    def pass_through(
        self,
        values: Any,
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
        log_prob = jnp.where(decision.scored, self.log_prob(policy, step.action), 0.0)
        return Passage(state, policy, step, log_prob, self.update(values, state, step))

    def begin(self, values: Any, state: State, observation: Any, first: Any) -> State:
        """Begin an episode: from nothing if it is the run's `first`, or the agent keeps nothing."""
        if not self.agent.learns_across_episodes():
            return self.start(values, observation)
        return jax.lax.cond(
            first,
            lambda: self.start(values, observation),
            lambda: self.resume(values, state, observation),
        )

    def start(self, values: Any, observation: Any) -> State:
        return self._typed(self.agent.start(self.named(values), self._observation(observation)))

    def resume(self, values: Any, state: State, observation: Any) -> State:
        observation = self._observation(observation)
        return self._typed(self.agent.resume(self.named(values), dict(state), observation))

    def update(self, values: Any, state: State, step: Step) -> State:
        return self._typed(self.agent.update(self.named(values), dict(state), self._step(step)))

    def policy(self, values: Any, state: State, available: Array | None = None) -> Distribution:
        policy: Any = self.agent.policy(self.named(values), dict(state))
        if isinstance(policy, Gaussian):
            return policy.clipped_to(self.task.action_space.low, self.task.action_space.high)
        return policy if available is None else policy.restricted(available)

    def beliefs(self, values: Any, state: State) -> State:
        return jax.tree.map(jnp.asarray, self.agent.beliefs(self.named(values), dict(state)))

    def log_prob(self, policy: Distribution, action: Any) -> Array:
        return policy.log_prob(self._action(action))

    def sample(self, policy: Distribution, uniforms: Array) -> Array:
        space = self.task.action_space
        action = policy.sample(uniforms.astype(float)).reshape(space.shape)
        integers = integer_range(space)
        return (action if integers is None else action + integers[0]).astype(space.dtype)

    def is_sound(self, state: State, policy: Distribution | None = None) -> Array:
        sound = jnp.array(True) if policy is None else policy.is_valid()
        for array in jax.tree.leaves(state):
            if jnp.issubdtype(array.dtype, jnp.floating):
                sound &= ((jnp.abs(array) < DIVERGED) | jnp.isinf(array)).all()
        return sound

    def named(self, values: Any) -> Values:
        return Values({name: values[index] for index, name in enumerate(self.names)})

    def has_likelihood(self, values: np.ndarray) -> bool:
        return not self._why_no_likelihood(values)

    def require_likelihood(self, values: np.ndarray) -> None:
        if reason := self._why_no_likelihood(values):
            raise AifgymError(reason)

    def _why_no_likelihood(self, values: np.ndarray) -> str | None:
        return self.agent.why_no_likelihood(self.named(values.T))

    def divergence(
        self, where: str, values: Any, state: State | None, observation: Any, action: Any
    ) -> AifgymError:
        with jax.enable_x64(True):
            observation = self._observation(observation)
            action = None if action is None else self._action(action)
            why = self.agent.why_invalid(self.named(values), state, observation, action)
        return AifgymError(f"The beliefs of {self.name} diverged or are undefined {where}. {why}")

    def _observation(self, observation: Any) -> Any:
        space = self.task.observation_space
        parts = (_from_zero(leaf, at_path(observation, path)) for path, leaf in leaves(space))
        return assemble(space, parts)

    def _action(self, action: Any) -> Array:
        space = self.task.action_space
        action = _from_zero(space, action)
        if self.task.shows_arms:
            # Index -1 would update the last arm on a miss, whereas JAX skips an index past the end.
            return jnp.where(action == MISSED, space.n, action)
        return jnp.clip(action, space.low, space.high) if hasattr(space, "low") else action

    def _step(self, step: Step) -> Step:
        return Step(
            self._action(step.action),
            self._observation(step.observation),
            jnp.asarray(step.reward, float),
            jnp.asarray(step.terminated, bool),
            jnp.asarray(step.truncated, bool),
        )

    def _typed(self, state: State) -> State:
        return jax.tree.map(lambda blank, x: jnp.asarray(x, blank.dtype), self.blank_state, state)

    def _blank_step(self) -> Step:
        space = self.task.observation_space
        observation = assemble(space, (np.zeros(leaf.shape) for _, leaf in leaves(space)))
        return Step(np.zeros(self.task.action_space.shape), observation, 0.0, False, False)

    def _trace_a_step(self) -> tuple[Any, State]:
        """Find the state's shapes and types. A value that starts as 0 may later be a float."""

        def settle(values: Any, step: Step) -> State:
            p, step = self.named(values), self._step(step)
            states = {"start": self.agent.start(p, step.observation)}
            check_states(self.name, states)
            state = jax.tree.map(_widest, states["start"])
            check_distribution(self.agent, self.agent.policy(p, dict(state)))
            while True:  # a float may take several updates to reach an entry
                states["update"] = self.agent.update(p, dict(state), step)
                if self.agent.learns_across_episodes():
                    states["resume"] = self.agent.resume(p, dict(state), step.observation)
                check_states(self.name, states)
                old, state = state, jax.tree.map(_widest, state, *states.values())
                if all(state[name].dtype == old[name].dtype for name in state):
                    return state

        trace = jax.make_jaxpr(settle, return_shape=True)
        return trace(np.zeros(len(self.names)), self._blank_step())


def runtime_for(agent_type: type[Agent], task: Task, options: dict[str, Any]) -> Runtime:
    return _runtime_for(agent_type, task, cloudpickle.dumps(dict(sorted(options.items()))))


@lru_cache(maxsize=128)
def _runtime_for(agent_type: type[Agent], task: Task, options: bytes) -> Runtime:
    """One runtime, and so one compilation, for each agent, task and pickled set of options."""
    return Runtime(agent_type, task, options)


def _check_action_space(space: Any) -> None:
    if isinstance(space, gym.spaces.Dict | gym.spaces.Tuple):
        raise AifgymError(f"Actions must be one array or number, not {space}.")
    if isinstance(space, gym.spaces.Box) and not np.issubdtype(space.dtype, np.floating):
        raise AifgymError(f"Use MultiDiscrete for whole-number actions, not {space}.")


def _from_zero(space: Any, value: Any) -> Array:
    integers = integer_range(space)
    if integers is None:
        return jnp.asarray(value).astype(float)
    index = jnp.asarray(value).astype(int)
    return index - integers[0] if integers[0].any() else index


def _widest(first: Any, *others: Any) -> Array:
    """Return `first` as booleans, integers or floats, whichever holds them all."""
    kind = getattr(jnp.result_type(first, *others), "kind", "?")
    if kind not in "biuf":
        raise AifgymError("An agent's state can hold only real numbers and booleans.")
    return jnp.asarray(first).astype({"b": bool, "f": float}.get(kind, int))
