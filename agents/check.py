"""Trying an agent out, to find mistakes that would otherwise become results."""

import weakref
from collections.abc import Callable
from functools import lru_cache
from operator import itemgetter
from typing import Any

import gymnasium as gym
import jax
import numpy as np
from jax import Array

from aifgym.agents.agent import Agent, State
from aifgym.agents.catalogue import ModelLike, find_model, make_agent
from aifgym.agents.engine.audit import audit
from aifgym.agents.engine.compiling import compiled, to_numpy
from aifgym.agents.engine.decisions import Decision, decisions_of, padded
from aifgym.agents.engine.diagnostics import explained
from aifgym.agents.engine.failures import divergence, is_sound, misreading
from aifgym.agents.engine.playback import place_of, play_back
from aifgym.agents.engine.runtime import Runtime
from aifgym.agents.models import Model
from aifgym.episodes import Episodes, Steps
from aifgym.errors import AifgymError
from aifgym.spaces import stack_values
from aifgym.task import Task
from aifgym.users_code import once_a_call

TRIAL_STEPS = 60
_SAMPLE_STEPS = 1000
_POSITIONS = (0.13, 0.5, 0.87)  # between each free parameter's bounds
_STEPS_AT_ONCE = 8192


def check_agent(
    agent: ModelLike, world: str | gym.Env | Episodes = "aifgym/CounterfactualBandit-v0"
) -> None:
    """Raise an error that says what to write instead, if the agent has one of the usual mistakes.

    `world` is an environment, its id, or Episodes to try the agent on.
    """
    model, world = find_model(agent), gym.make(world) if isinstance(world, str) else world
    data = world if isinstance(world, Episodes) else _sample_episode(model, world)
    _refuse_misreading(model.runtime(data.task), data)
    _try_out(model, data)


def check_on_data(model: Model, data: Episodes) -> None:
    """Raise if the data are not of the agent's kind, or a user's agent has a usual mistake."""
    runtime = model.runtime(data.task)
    runtime.agent.check_data(data, model.free)
    # Models of one agent share the answer.
    once_a_call((runtime, weakref.ref(data)), lambda: _refuse_misreading(runtime, data))
    if not data.task.can_miss and data.missed.any():  # the agent may not bear a NaN action
        play_back(runtime, data, np.tile(model.values(data.task, {}), (len(data.subjects), 1)))
    if runtime.code is not None:
        _try_out(model, data)


def _refuse_misreading(runtime: Runtime, data: Episodes) -> None:
    if type(runtime.agent).misreads is Agent.misreads:
        return
    steps = decisions_of(data).step
    for first in range(0, len(steps.action), _STEPS_AT_ONCE):
        part = jax.tree.map(itemgetter(slice(first, first + _STEPS_AT_ONCE)), steps)
        misread = np.asarray(_misreads(runtime)(padded(part, _STEPS_AT_ONCE)))[: len(part.action)]
        if misread.any():
            raise misreading(runtime, place_of(data, first + int(misread.argmax())))


@lru_cache(maxsize=32)
def _misreads(runtime: Runtime) -> Callable[..., Array]:
    return compiled(jax.vmap(runtime.misreads))


def _sample_episode(model: Model, env: gym.Env) -> Episodes:
    """Random actions, unless the agent may refuse some: then its own."""
    task, observations, taken = Task.of(env), [env.reset(seed=0)[0]], []
    env.action_space.seed(0)
    actor = None if model.agent.why_invalid is Agent.why_invalid else make_agent(model, env, seed=0)
    if actor:
        actor.reset(observations[0])
    for _ in range(_SAMPLE_STEPS):
        action = actor.act() if actor else env.action_space.sample()
        observation, reward, terminated, truncated, _ = env.step(action)
        if actor:
            actor.observe(action, observation, reward, terminated, truncated)
        observations.append(observation)
        taken.append((action, float(reward), terminated, truncated, True))
        if terminated or truncated:
            break
    columns: Any = map(np.array, zip(*taken, strict=True))
    steps = Steps(stack_values(task.observation_space, observations), *columns)
    return Episodes.from_steps(task, steps, [len(taken)], [0])


def _try_out(model: Model, data: Episodes) -> None:
    runtime = model.runtime(data.task)
    runtime.require_unchanged()
    decisions = jax.tree.map(itemgetter(slice(TRIAL_STEPS)), decisions_of(data.select([0])))
    with explained(runtime.agent):
        for values in _trial_values(model, data.task):
            audit(runtime, data, np.tile(values, (len(data.subjects), 1)))
            _check_numbers(model, runtime, values, decisions)


def _trial_values(model: Model, task: Task) -> np.ndarray:
    """A few settings, with the free parameters at different places around their priors' medians."""
    given = {}
    for index, name in enumerate(model.free):
        parameter = model.parameters(task)[name]
        low, high = parameter.finite_bounds
        knots = (low, parameter.prior_or_default[0], high)
        given[name] = np.interp(np.roll(_POSITIONS, index), (0, 0.85, 1.5), knots)
    return model.values(task, given, len(_POSITIONS))


def _check_numbers(model: Model, runtime: Runtime, values: np.ndarray, decisions: Decision) -> None:
    count = len(decisions.scored)
    found = to_numpy(_trial_run(runtime)(values, padded(decisions, TRIAL_STEPS)))
    sound, given = jax.tree.map(itemgetter(slice(count)), found)
    if not sound.all():
        step = sound.argmin()
        where = f"at step {step + 1}"
        if type(runtime.agent).why_invalid is not Agent.why_invalid:
            first = jax.tree.map(itemgetter(0), decisions.before)
            raise divergence(runtime, where, values, None, first, None)
        where += f" with {model.describe(runtime.task, values)['parameters']}"
        raise _unsound(runtime.name, where, None if given is None else given[step])


def _unsound(name: str, where: str, probabilities: np.ndarray | None) -> AifgymError:
    if probabilities is not None and np.isfinite(probabilities).all():
        return AifgymError(
            f"The probabilities of {name} are {probabilities} {where}: they sum to "
            f"{probabilities.sum():g}. They must be non-negative and sum to 1. Divide by their "
            "sum, or return Softmax(logits)."
        )
    return AifgymError(
        f"{name} has NaN or infinite values {where}. Look for 0/0, a log of 0 or a "
        "root of a negative number, and write Softmax(logits) in place of jnp.exp. If it "
        "diverges with such values, narrow their bounds."
    )


@lru_cache(maxsize=32)
def _trial_run(runtime: Runtime) -> Callable[..., tuple]:
    """Whether each decision is sound, and its policy's probabilities if they are given."""

    def run(values: Array, decisions: Decision) -> tuple:
        def one(state: State, decision: Decision) -> tuple[State, tuple]:
            passage = runtime.pass_through(values, state, decision)
            given = getattr(passage.policy, "probabilities", None)
            sound = is_sound(passage.state, passage.policy)
            return passage.after, (sound, given)

        return jax.lax.scan(one, runtime.blank_state, decisions)[1]

    return compiled(run)
