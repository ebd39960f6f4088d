"""Naming the agents of a tournament."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias, cast

from aifgym.agents import Actor
from aifgym.agents.catalogue import MODELS, find_model, from_file, is_file_reference
from aifgym.errors import AifgymError, as_typed, import_extra, listing, unknown_name
from aifgym.rollouts.loop import Player, is_model
from aifgym.rollouts.tournament.deep import ALGORITHMS, is_deep

Entrants: TypeAlias = str | Sequence[Player] | Mapping[str, Player]
"""A list, a dict by name, or text such as "m1,slow=m1,ppo"."""
Settings: TypeAlias = Mapping[str, object]
"""One agent's parameters and options."""


def by_name(agents: Entrants) -> dict[str, Player]:
    """Name the agents, and fail on a misspelling or a missing extra before any time is spent."""
    listed = agents.split(",") if isinstance(agents, str) else agents
    pairs = list(listed.items() if isinstance(listed, Mapping) else map(_with_name, listed))
    if not pairs or len(dict(pairs)) < len(pairs):
        raise AifgymError(
            f"Give at least one agent, each under its own name, not {listing(n for n, _ in pairs)}."
            + as_typed(" Pass a dict to name them.", " Name them as in --agents m1,slow=m1.")
        )
    named = dict(pairs)
    for name, agent in pairs:
        if not isinstance(agent, str):
            continue
        if is_deep(agent):
            import_extra("stable_baselines3", "sb3")
        elif is_file_reference(agent):
            named[name] = cast(Player, from_file(agent))
        elif agent not in MODELS:
            raise unknown_name("agent", agent, [*MODELS, *ALGORITHMS])
    return named


def _with_name(agent: Player) -> tuple[str, Player]:
    if isinstance(agent, str):
        name, equals, named = (part.strip() for part in agent.partition("="))
        if equals and "/" not in name:  # a folder's name may have that sign too
            return name, named
        return agent.strip().rpartition(":")[2], agent.strip()
    if is_model(agent) or isinstance(agent, Actor):
        return find_model(getattr(agent, "model", agent)).name, agent
    return getattr(agent, "__name__", type(agent).__name__), agent
