"""Naming the agents of a tournament."""

from collections.abc import Mapping
from typing import Any

from aifgym.agents import Actor
from aifgym.agents.catalogue import MODELS, find_model, from_file, is_file_reference
from aifgym.errors import AifgymError, import_extra, listing, unknown_name
from aifgym.rollouts.bridges.sb3 import ALGORITHMS, is_deep
from aifgym.rollouts.loop import is_model


def by_name(agents: Any) -> dict[str, Any]:
    """Name the agents, and fail on a misspelling or a missing extra before any time is spent."""
    listed = [name.strip() for name in agents.split(",")] if isinstance(agents, str) else agents
    pairs = listed.items() if isinstance(listed, Mapping) else [(_name(a), a) for a in listed]
    if not pairs or len(dict(pairs)) < len(pairs):
        raise AifgymError(
            "Give at least one agent, each under its own name, not "
            f"{listing(n for n, _ in pairs)}. Pass a dict to name them."
        )
    named = dict(pairs)
    for name, agent in pairs:
        if is_deep(agent):
            import_extra("stable_baselines3", "sb3")
        elif is_file_reference(agent):
            named[name] = from_file(agent)
        elif isinstance(agent, str) and agent not in MODELS:
            raise unknown_name("agent", agent, [*MODELS, *ALGORITHMS])
    return named


def _name(agent: Any) -> str:
    if isinstance(agent, str):
        return agent.rpartition(":")[2]
    if is_model(agent) or isinstance(agent, Actor):
        return find_model(getattr(agent, "model", agent)).name
    return getattr(agent, "__name__", type(agent).__name__)
