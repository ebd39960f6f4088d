"""Trying an agent out, to find mistakes that would otherwise become results."""

from functools import lru_cache
from typing import Any, NamedTuple

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np

from aifgym.agents.agent import Step
from aifgym.agents.catalogue import ModelLike, find_model
from aifgym.agents.distributions import Probabilities
from aifgym.agents.engine.compiling.devices import compiled, to_numpy
from aifgym.agents.engine.diagnostics import explained
from aifgym.agents.engine.runtime import Runtime
from aifgym.agents.models import Model
from aifgym.episodes import Episodes
from aifgym.errors import AifgymError
from aifgym.spaces import map_arrays, stack_values
from aifgym.task import Task

TRIAL_STEPS = 60
_POSITIONS = (0.13, 0.5, 0.87)  # between each free parameter's bounds


def check_agent(agent: ModelLike, world: Any = "aifgym/CounterfactualBandit-v0") -> None:
    """Raise an error that says what to write instead, if the agent has one of the usual mistakes.

    `world` is an environment, its id, or Episodes whose first steps the agent is tried on.
    """
    model, world = find_model(agent), gym.make(world) if isinstance(world, str) else world
    sample = _recorded_sample(world) if isinstance(world, Episodes) else _random_sample(world)
    runtime = model.runtime(sample.task)
    with explained(runtime.agent):
        _check_purity(runtime)
        for values in _trial_values(model, sample.task):
            _check_numbers(model, runtime, values, sample)


def check_on_data(model: Model, data: Episodes) -> None:
    if not model.agent.__module__.startswith("aifgym."):
        check_agent(model, data)


def _trial_values(model: Model, task: Task) -> np.ndarray:
    """A few settings, with the free parameters at different places around their priors' medians."""
    given = {}
    for index, name in enumerate(model.free):
        parameter = model.parameters(task)[name]
        knots = (parameter.low, parameter.prior_or_default[0], parameter.high)
        given[name] = np.interp(np.roll(_POSITIONS, index), (0, 0.85, 1.5), knots)
    return model.values(task, given, len(_POSITIONS))


class _Sample(NamedTuple):
    task: Task
    first: Any  # observation
    steps: Step
    scored: np.ndarray


def _recorded_sample(data: Episodes) -> _Sample:
    count = min(int(data.lengths[0]), TRIAL_STEPS)
    kept = data.episode(0).take(slice(count), slice(count + 1))
    first = map_arrays(lambda array: array[0], kept.observations)
    after = map_arrays(lambda array: array[1:], kept.observations)
    steps = Step(kept.actions, after, kept.rewards, kept.terminated, kept.truncated)
    return _Sample(data.task, first, steps, kept.scored)


def _random_sample(env: Any) -> _Sample:
    task, (first, _), taken = Task.of(env), env.reset(seed=0), []
    env.action_space.seed(0)
    for _ in range(TRIAL_STEPS):
        action = env.action_space.sample()
        taken.append(step := Step(action, *env.step(action)[:4]))
        if step.terminated or step.truncated:
            break
    actions, observations, *others = zip(*taken, strict=True)
    after = stack_values(task.observation_space, observations)
    steps = Step(np.array(actions), after, *map(np.array, others))
    return _Sample(task, first, steps, np.ones(len(taken), bool))


def _check_purity(runtime: Runtime) -> None:
    """The functions are run once and compiled, so anything that changes between calls is lost."""
    before = dict(vars(runtime.agent))
    same = runtime.fingerprint == runtime.trace_digest()
    for name, value in vars(runtime.agent).items():
        if name not in before or value is not before[name]:
            raise AifgymError(
                f"{runtime.name} assigns to self.{name} while it runs, which has no effect once "
                "compiled. Keep it in the state that start and update return."
            )
    if not same:
        raise AifgymError(
            f"{runtime.name} computes something different on each call, as with np.random or a "
            "global variable that changed. Leave randomness to the policy's distribution, memory "
            "to the state, and settings to parameters."
        )


def _check_numbers(model: Model, runtime: Runtime, values: np.ndarray, sample: _Sample) -> None:
    found = _trial_run(runtime)(values, sample.first, sample.steps)
    slopes, (sound, log_probs, given) = to_numpy(found)
    if not sound.all():
        step = sound.argmin()
        where = f"at step {step + 1} with {model.describe(runtime.task, values)['parameters']}"
        raise _unsound(runtime.name, where, None if given is None else given[step])
    free = [runtime.names.index(name) for name in model.free]
    broken = ~np.isfinite(slopes[:, free]).all(1) & sample.scored & np.isfinite(log_probs)
    if broken.any():
        raise AifgymError(
            f"{runtime.name} has a NaN gradient at step {broken.argmax() + 1}. The usual cause is "
            "jnp.sqrt, jnp.log or a power at 0. Keep its argument away from 0, as in "
            "jnp.sqrt(x + 1e-12)."
        )


def _unsound(name: str, where: str, probabilities: np.ndarray | None) -> AifgymError:
    if probabilities is not None and np.isfinite(probabilities).all():
        return AifgymError(
            f"The probabilities of {name} are {probabilities} {where}: they sum to "
            f"{probabilities.sum():g}. They must be non-negative and sum to 1. Divide by their "
            "sum, or return Softmax(logits)."
        )
    return AifgymError(
        f"{name} has NaN or infinite values {where}. Look for 0/0, a log of 0 or a "
        "root of a negative number, and write Softmax(logits) in place of jnp.exp."
    )


@lru_cache(maxsize=32)
def _trial_run(runtime: Runtime) -> Any:
    def run(values: Any, first: Any, steps: Step) -> tuple[Any, Any]:
        def one_step(state: Any, step: Step) -> tuple[Any, Any]:
            policy = runtime.policy(values, state)
            given = policy.probabilities if isinstance(policy, Probabilities) else None
            found = runtime.is_sound(state, policy), runtime.log_prob(policy, step.action), given
            return runtime.update(values, state, step), found

        _, found = jax.lax.scan(one_step, runtime.start(values, first), steps)
        return jnp.asarray(found[1]), found

    return compiled(jax.jacfwd(run, has_aux=True))
