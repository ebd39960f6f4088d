"""Gymnasium worlds, agents that act in them, and fitting of those agents to behaviour.

Importing this package registers the worlds. Everything that needs JAX loads on first use.
"""

from typing import TYPE_CHECKING

from aifgym import envs
from aifgym.errors import AifgymError
from aifgym.lazy import lazy_attributes

__version__ = "0.2.0"

if TYPE_CHECKING:
    from aifgym import agents, fitting, plots, rollouts
    from aifgym.agents import Model, check_agent, make_agent, model
    from aifgym.episode_file import load_episodes
    from aifgym.episodes import Episodes
    from aifgym.fitting import fit, read_data, recover, replay, simulate
    from aifgym.rollouts import benchmark, record, rollout
else:
    __getattr__ = lazy_attributes(
        __name__,
        {
            "aifgym": ["agents", "fitting", "plots", "rollouts"],
            "aifgym.agents": ["Model", "check_agent", "make_agent", "model"],
            "aifgym.episode_file": ["load_episodes"],
            "aifgym.episodes": ["Episodes"],
            "aifgym.fitting": ["fit", "read_data", "recover", "replay", "simulate"],
            "aifgym.rollouts": ["benchmark", "record", "rollout"],
        },
    )

__all__ = [
    "AifgymError",
    "Episodes",
    "Model",
    "agents",
    "benchmark",
    "check_agent",
    "envs",
    "fit",
    "fitting",
    "load_episodes",
    "make_agent",
    "model",
    "plots",
    "read_data",
    "record",
    "recover",
    "replay",
    "rollout",
    "rollouts",
    "simulate",
]


def __dir__() -> list[str]:
    return __all__
