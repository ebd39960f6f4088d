"""A fair comparison of agents: the same evaluation seeds for all, unseen in training and tuning."""

from collections.abc import Mapping, Sequence

import gymnasium as gym

from aifgym.errors import AifgymError, number, option, refuse_unknown, whole_number
from aifgym.files import PathLike
from aifgym.rollouts.loop import single_env
from aifgym.rollouts.tournament.deep import is_deep
from aifgym.rollouts.tournament.entrants import Entrants, Settings, by_name
from aifgym.rollouts.tournament.evaluation import MAX_EPISODES, MAX_SEEDS
from aifgym.rollouts.tournament.optimum import best_return
from aifgym.rollouts.tournament.protocol import Protocol
from aifgym.rollouts.tournament.resuming import SavedRuns
from aifgym.rollouts.tournament.standings import Standings
from aifgym.rollouts.tournament.training import EvaluationSchedule
from aifgym.task import describe_env
from aifgym.users_code import code_read_once

MAX_FIRST_SEED = 10**8


@code_read_once()
def benchmark(
    env: gym.Env | str,
    agents: Entrants,
    seeds: int = 20,
    *,
    episodes: int | None = None,
    train_steps: int = 30_000,
    keep_learning: bool = False,
    settings: Mapping[str, Settings] | None = None,
    tune: Mapping[str, Mapping[str, Sequence[object]]] | None = None,
    tune_seeds: int = 10,
    deep_seeds: int | None = None,
    target: float | None = None,
    evaluate_every: int | None = None,
    stop_at_target: bool = False,
    seed: int = 0,
    checkpoints: PathLike | None = None,
    progress: bool = False,
) -> Standings:
    """Score each agent on the same seeds. One that fails is reported, and the others go on.

    Args:
        env: an environment, or its id.
        agents: a list, or a dict by name, of anything that `rollout` takes, or of "ppo", "a2c",
            "dqn" and "sac" to train with Stable-Baselines3.
        seeds: how many times each agent is trained and scored, from `seed` on.
        episodes: evaluation episodes a seed, whose mean return is the score. By default they go on
            for 10,000 steps, but are at least 20 and at most 1,000.
        train_steps: the budget a seed of each agent that learns across episodes.
        keep_learning: let trained agents learn on within each evaluation episode. Networks cannot.
        settings: by agent name, its parameters and options.
        tune: by agent name, values to try for some settings, on `tune_seeds` other seeds. Those
            with the best mean return are kept or, given a target, those that reach it soonest.
        deep_seeds: fewer seeds for Stable-Baselines3, which is slow to train.
        target: a return. Agents are evaluated as they train, to count their steps to reach it.
            It counts as reached once fresh episodes confirm that.
        evaluate_every: the training steps between those evaluations. By default each comes
            about a quarter later than the last.
        stop_at_target: end a seed's training once it has reached the target.
        checkpoints: a folder to keep finished runs in, from which the same job resumes.
        progress: show a progress bar for each agent.

    Returns:
        The standings, whose `summary()` is the table to read first.
    """
    env = single_env(env)
    episodes = None if episodes is None else whole_number("episodes", episodes, most=MAX_EPISODES)
    train_steps = whole_number("train_steps", train_steps, 0)
    tune_seeds = whole_number("tune_seeds", tune_seeds, most=MAX_SEEDS)
    schedule = _schedule(evaluate_every, target, stop_at_target)
    first = whole_number("seed", seed, 0, MAX_FIRST_SEED)
    all_seeds = range(first, first + whole_number("seeds", seeds, most=MAX_SEEDS))
    fewer_seeds = all_seeds[: whole_number("deep_seeds", deep_seeds or seeds)]
    named, settings, tune = by_name(agents), settings or {}, tune or {}
    refuse_unknown("agent in this tournament", [*settings, *tune], named)
    saved = SavedRuns(checkpoints, env, named, settings)
    protocol = Protocol(
        env, episodes, keep_learning, train_steps, tune_seeds, schedule, saved, progress
    )
    entries, failures = {}, {}
    for name, agent in named.items():
        fixed, grid = settings.get(name, {}), tune.get(name, {})
        own_seeds = fewer_seeds if is_deep(agent) else all_seeds
        try:
            entries[name] = protocol.enter(name, agent, fixed, grid, own_seeds)
        # Whatever a user's agent raises must not cost the others' results.
        except Exception as error:
            failures[name] = str(error) if isinstance(error, AifgymError) else repr(error)
    if not entries:
        reasons = " ".join(f"{name}: {why}" for name, why in failures.items())
        raise AifgymError(f"Every agent failed. {reasons}")
    return Standings(entries, failures, best_return(env), describe_env(env)["id"], schedule.target)


def _schedule(every: int | None, target: float | None, stop_at_target: bool) -> EvaluationSchedule:
    if stop_at_target and target is None:
        raise AifgymError(
            f"{option('stop_at_target', True)} needs a return to stop at: give {option('target')}."
        )
    return EvaluationSchedule(
        None if every is None else whole_number("evaluate_every", every),
        None if target is None else number("target", target),
        stop_at_target,
    )
