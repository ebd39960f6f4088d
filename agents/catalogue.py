"""The built-in models by name, and users' own from a class or a file."""

import runpy
import sys
from collections.abc import Iterable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from aifgym.agents.agent import Agent
from aifgym.agents.bandit import baselines, counterfactual, kalman, novelty, switching, variants
from aifgym.agents.discrete.agent import DiscreteAgent
from aifgym.agents.models import Model
from aifgym.agents.point_mass import controllers, deterministic, efe, efe_full, gaussian
from aifgym.agents.random import RandomAgent
from aifgym.agents.tabular import QLearning, Sarsa
from aifgym.errors import AifgymError, unknown_name

ModelLike = str | Model | type[Agent]

_AGENTS: dict[str, type[Agent]] = {
    "confirmation": variants.ConfirmationLearner,
    "perseveration": variants.PerseveringLearner,
    "lapse": variants.LapsingLearner,
    "decay": variants.DecayingLearner,
    "kalman": kalman.KalmanLearner,
    "novelty": novelty.NoveltyAgent,
    "switching": switching.SwitchingAgent,
    "ucb": baselines.UpperConfidenceBound,
    "thompson": baselines.ThompsonSampling,
    "deterministic": deterministic.DeterministicAgent,
    "gaussian": gaussian.GaussianAgent,
    "efe": efe.EfeAgent,
    "efe-full": efe_full.FullEfeAgent,
    "pd": controllers.PdController,
    "lqr": controllers.LqrController,
    "discrete": DiscreteAgent,
    "q-learning": QLearning,
    "sarsa": Sarsa,
    "random": RandomAgent,
}
MODELS = counterfactual.MODELS | {name: Model(name, agent) for name, agent in _AGENTS.items()}


def model(
    base: ModelLike,
    name: str | None = None,
    *,
    fix: Mapping[str, float] | None = None,
    tie: Mapping[str, str] | None = None,
    bounds: Mapping[str, tuple[float, float]] | None = None,
    priors: Mapping[str, tuple[float, float]] | None = None,
    free: Iterable[str] = (),
    **options: Any,
) -> Model:
    """Make a model from a name, "file.py:name", an Agent class or another model.

    Args:
        fix: values to hold parameters at.
        tie: for each follower, the parameter whose value it takes.
        bounds: (low, high) for parameters.
        priors: (median, spread on the logit scale) for parameters.
        free: parameters to fit that otherwise keep one value.
        options: the agent's structural settings, such as a planning depth.
    """
    return find_model(base).changed(name, fix, tie, bounds, priors, free, **options)


def find_model(wanted: Any) -> Model:
    if isinstance(wanted, Model):
        return wanted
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


def is_file_reference(wanted: Any) -> bool:
    return isinstance(wanted, str) and ".py:" in wanted


def from_file(reference: str) -> Any:
    """Run the Python file that the user names, and return one of its names."""
    file, _, name = reference.rpartition(":")
    if not Path(file).is_file():
        raise AifgymError(f"There is no file {file}.")
    names = _run_file(str(Path(file).resolve()), Path(file).read_bytes())
    if name not in names:
        raise unknown_name(f"name in {file}", name, [n for n in names if not n.startswith("_")])
    return names[name]


@lru_cache
def _run_file(path: str, source: bytes) -> dict[str, Any]:
    """Cached, so that models from one file share their agent, until its `source` changes."""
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
