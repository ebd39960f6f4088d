"""A fair comparison of agents: the same evaluation seeds for all, unseen in training and tuning."""

import copy
import itertools
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np
from tqdm import tqdm

from aifgym.agents import Actor
from aifgym.agents.catalogue import MODELS, find_model, from_file
from aifgym.errors import AifgymError, import_extra, listing, number, unknown_name, whole_number
from aifgym.rollouts.loop import is_model, new_learner, play_episode, single_env
from aifgym.rollouts.optimum import best_return
from aifgym.rollouts.sb3_bridge import ALGORITHMS, train_sb3
from aifgym.rollouts.standings import Entry, Played, Standings
from aifgym.task import describe_env

MAX_SEEDS, MAX_EPISODES, MAX_FIRST_SEED = 100_000, 1000, 10**8
# Each use of the environment has its own range of seeds.
_TRAINING, _TUNING = 10**9, 2 * 10**9


@dataclass(frozen=True)
class Rules:
    env: gym.Env
    episodes: int
    train_steps: int

    def play(self, agent: Any, settings: Mapping[str, Any], seed: int) -> Played:
        """Train one learner, if it is the kind that learns, and evaluate it."""
        learner, curve, used = self._trained(agent, settings, seed + _TRAINING)
        rewards = []
        for episode in range(self.episodes):
            own_seed = seed + episode * MAX_SEEDS
            # Each evaluation starts from the trained learner, so none is training for the next.
            if isinstance(learner, Actor):
                twin = learner.copy(own_seed, **learner.model.agent.evaluation)
            else:
                twin = copy.deepcopy(learner) if self.episodes > 1 else learner
            rewards.append(np.array(play_episode(self.env, twin, own_seed), float))
        played = Played(rewards, curve, used)
        number("The return", played.score)
        return played

    def _trained(self, agent: Any, settings: Mapping[str, Any], seed: int) -> tuple[Any, list, int]:
        if _is_deep(agent):
            learner, curve = train_sb3(agent, self.env, self.train_steps, seed, **settings)
            return learner, curve, learner.train_steps
        learner, curve, used = new_learner(agent, self.env, seed, settings), [], 0
        while used < self.train_steps and getattr(learner, "learns_across_episodes", True):
            rewards = play_episode(
                self.env, learner, None if used else seed, self.train_steps - used
            )
            used += len(rewards)
            if used < self.train_steps:  # the last may have been cut short
                curve.append((used, float(np.sum(rewards))))
        return learner, curve, used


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
    )
    whole_number("seed", seed, 0, MAX_FIRST_SEED)
    for name, count in {
        "seeds": seeds,
        "tune_seeds": tune_seeds,
        "deep_seeds": deep_seeds or 1,
    }.items():
        whole_number(name, count, most=MAX_SEEDS)
    named, settings, tune = _by_name(agents), settings or {}, tune or {}
    for name in {*settings, *tune} - named.keys():
        raise unknown_name("agent in this tournament", name, named)
    entries, failures = {}, {}
    for name, agent in named.items():
        count = min(deep_seeds or seeds, seeds) if _is_deep(agent) else seeds
        started = time.perf_counter()
        try:
            tuned, tuning_steps = _tune(
                rules,
                agent,
                settings.get(name, {}),
                tune.get(name, {}),
                range(_TUNING + seed, _TUNING + seed + tune_seeds),
            )
            own_seeds = range(seed, seed + count)
            runs = {
                s: rules.play(agent, tuned, s)
                for s in tqdm(own_seeds, name, unit="seed", disable=not progress)
            }
        except (
            Exception
        ) as error:  # whatever a user's agent raises must not cost the others' results
            failures[name] = str(error) if isinstance(error, AifgymError) else repr(error)
        else:
            entries[name] = Entry(runs, tuned, tuning_steps, time.perf_counter() - started)
    if not entries:
        raise AifgymError(
            "Every agent failed. " + " ".join(f"{n}: {why}" for n, why in failures.items())
        )
    return Standings(entries, failures, best_return(rules.env), describe_env(rules.env)["id"])


def _tune(
    rules: Rules,
    agent: Any,
    fixed: Mapping[str, Any],
    grid: Mapping[str, Sequence[Any]],
    seeds: range,
) -> tuple[dict[str, Any], int]:
    """Return the best settings, and the environment steps spent in finding them."""
    if not grid:
        return dict(fixed), 0
    candidates = [
        {**fixed, **dict(zip(grid, values, strict=True))}
        for values in itertools.product(*grid.values())
    ]
    scores, steps = [], 0
    for candidate in candidates:
        runs = [rules.play(agent, candidate, seed) for seed in seeds]
        scores.append(np.mean([run.score for run in runs]))
        steps += sum(run.train_steps + sum(map(len, run.rewards)) for run in runs)
    return candidates[np.argmax(scores)], steps


def _by_name(agents: Any) -> dict[str, Any]:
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
        if _is_deep(agent):
            import_extra("stable_baselines3", "sb3")
        elif isinstance(agent, str) and ".py:" in agent:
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


def _is_deep(agent: Any) -> bool:
    return isinstance(agent, str) and agent in ALGORITHMS
