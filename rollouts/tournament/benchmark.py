"""A fair comparison of agents: the same evaluation seeds for all, unseen in training and tuning."""

from collections.abc import Mapping, Sequence
from typing import Any

from aifgym.errors import (
    AifgymError,
    refuse_unknown,
    whole_number,
)
from aifgym.rollouts.bridges.sb3 import is_deep
from aifgym.rollouts.loop import single_env
from aifgym.rollouts.tournament.entrants import by_name
from aifgym.rollouts.tournament.optimum import best_return
from aifgym.rollouts.tournament.protocol import MAX_SEEDS, Rules
from aifgym.rollouts.tournament.standings import Standings
from aifgym.task import describe_env

MAX_EPISODES, MAX_FIRST_SEED = 1000, 10**8


def benchmark(
    env: Any,
    agents: Sequence[Any] | Mapping[str, Any],
    seeds: int = 20,
    *,
    episodes: int = 1,
    train_steps: int = 30_000,
    settings: Mapping[str, Mapping[str, Any]] | None = None,
    tune: Mapping[str, Mapping[str, Sequence[Any]]] | None = None,
    tune_seeds: int = 10,
    deep_seeds: int | None = None,
    seed: int = 0,
    progress: bool = False,
) -> Standings:
    """Score each agent on the same seeds. One that fails is reported, and the others go on.

    Args:
        agents: a list, or a dict by name, of anything that `rollout` takes, or of "ppo", "a2c",
            "dqn" and "sac" to train with Stable-Baselines3.
        episodes: evaluation episodes a seed, whose mean return is the score.
        train_steps: the budget a seed of each agent that learns across episodes.
        settings: by agent name, its parameters and options.
        tune: by agent name, values to try for some settings, on `tune_seeds` other seeds.
        deep_seeds: fewer seeds for Stable-Baselines3, which is slow to train.
    """
    rules = Rules(
        single_env(env),
        whole_number("episodes", episodes, most=MAX_EPISODES),
        whole_number("train_steps", train_steps, 0),
        whole_number("tune_seeds", tune_seeds, most=MAX_SEEDS),
        progress,
    )
    first = whole_number("seed", seed, 0, MAX_FIRST_SEED)
    all_seeds = range(first, first + whole_number("seeds", seeds, most=MAX_SEEDS))
    fewer_seeds = all_seeds[: whole_number("deep_seeds", deep_seeds or seeds)]
    named, settings, tune = by_name(agents), settings or {}, tune or {}
    refuse_unknown("agent in this tournament", [*settings, *tune], named)
    entries, failures = {}, {}
    for name, agent in named.items():
        fixed, grid = settings.get(name, {}), tune.get(name, {})
        own_seeds = fewer_seeds if is_deep(agent) else all_seeds
        try:
            entries[name] = rules.enter(name, agent, fixed, grid, own_seeds)
        # Whatever a user's agent raises must not cost the others' results.
        except Exception as error:
            failures[name] = str(error) if isinstance(error, AifgymError) else repr(error)
    if not entries:
        reasons = " ".join(f"{name}: {why}" for name, why in failures.items())
        raise AifgymError(f"Every agent failed. {reasons}")
    return Standings(entries, failures, best_return(rules.env), describe_env(rules.env)["id"])
