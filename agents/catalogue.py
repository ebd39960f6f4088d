"""The built-in models by name, and users' own from a class or a file."""

import runpy
import sys
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TypeGuard, overload

import gymnasium as gym

from aifgym.agents import bandit, baselines, continuous, discrete, point_mass, tabular
from aifgym.agents.agent import Agent
from aifgym.agents.engine.actor import Actor
from aifgym.agents.engine.vector_actor import VectorActor
from aifgym.agents.models import Model
from aifgym.agents.priors import PriorLike
from aifgym.errors import AifgymError, unknown_name
from aifgym.noise import checked_seed
from aifgym.task import Task
from aifgym.users_code import once_a_call

ModelLike = str | Model | type[Agent]
"""A built-in name, "file.py:name", a Model, or a subclass of Agent."""

_FAMILIES = (bandit, point_mass, discrete, tabular, continuous, baselines)
MODELS = {model.name: model for family in _FAMILIES for model in family.MODELS}
"""The built-in models by name."""


@overload
def make_agent(
    agent: ModelLike, env: gym.Env, /, seed: int | None = None, **settings: object
) -> Actor: ...
@overload
def make_agent(
    agent: ModelLike, env: gym.vector.VectorEnv, /, seed: int | None = None, **settings: object
) -> VectorActor: ...
def make_agent(
    agent: ModelLike,
    env: gym.Env | gym.vector.VectorEnv,
    /,
    seed: int | None = None,
    **settings: object,
) -> Actor | VectorActor:
    """Return an `Actor` for an environment, or a `VectorActor` for a vector environment.

    Keywords set parameters and options. In a vector environment a parameter may have a value
    for each slot.
    """
    task, seed = Task.of(env), checked_seed(seed)
    model, parameters = find_model(agent).split(settings)
    if isinstance(env, gym.vector.VectorEnv):
        return VectorActor(model, task, model.values(task, parameters, env.num_envs), seed, env)
    return Actor(model, task, model.values(task, parameters)[0], seed)


def model(
    base: ModelLike,
    name: str | None = None,
    *,
    fix: Mapping[str, float] | None = None,
    tie: Mapping[str, str] | None = None,
    bounds: Mapping[str, tuple[float, float]] | None = None,
    priors: Mapping[str, PriorLike] | None = None,
    free: Iterable[str] = (),
    **options: object,
) -> Model:
    """Make a model from a name, "file.py:name", an Agent class or another model.

    Args:
        fix: values to hold parameters at.
        tie: for each follower, the parameter whose value it takes.
        bounds: (low, high) for parameters.
        priors: text such as "beta(2, 2)", or (median, spread on the unbounded scale).
        free: parameters to fit that otherwise keep one value.
        options: the agent's structural settings, such as a planning depth.
    """
    return find_model(base).changed(name, fix, tie, bounds, priors, free, **options)


def find_model(wanted: object) -> Model:
    """Return the model that a name, a file's reference, a class or a model stands for."""
    if isinstance(wanted, Model):
        return replace(wanted)  # a copy looks at its agent's code anew
    if isinstance(wanted, type) and issubclass(wanted, Agent):
        return Model(wanted.__name__, wanted)
    if not isinstance(wanted, str):
        raise AifgymError(
            f"Expected an agent's name, a Model or a subclass of Agent, but got {wanted!r}."
        )
    if wanted in MODELS:
        return MODELS[wanted]
    if is_file_reference(wanted):
        return find_model(from_file(wanted)).changed(name=wanted.rpartition(":")[2])
    raise unknown_name("agent or model", wanted, [*MODELS, "file.py:name"])


def is_file_reference(wanted: object) -> TypeGuard[str]:
    """Return whether this is text of the form "file.py:name"."""
    return isinstance(wanted, str) and ".py:" in wanted


def from_file(reference: str) -> object:
    """Run the Python file that the user names, and return one of its names."""
    file, _, name = reference.rpartition(":")
    if not Path(file).is_file():
        raise AifgymError(f"There is no file {file}.")
    path = str(Path(file).resolve())
    names = once_a_call(path, lambda: _run_file(path))
    if name not in names:
        raise unknown_name(f"name in {file}", name, [n for n in names if not n.startswith("_")])
    return names[name]


def _run_file(path: str) -> dict[str, object]:
    sys.path.insert(0, str(Path(path).parent))  # as python does, so that it finds its neighbours
    try:
        return runpy.run_path(path)
    except AifgymError:
        raise
    except Exception as error:
        raise AifgymError(
            f"Running {path} failed with {error!r}. Run it with python to see why."
        ) from error
    finally:
        sys.path.remove(str(Path(path).parent))
