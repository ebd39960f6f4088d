"""How one agent is tuned, trained and evaluated. Each of the three has its own seeds."""

import copy
import itertools
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np
from tqdm import tqdm

from aifgym.agents import Actor
from aifgym.errors import number
from aifgym.rollouts.compiled import compilable_world, episode_length
from aifgym.rollouts.loop import is_model, new_learner, play_episode
from aifgym.rollouts.running import rollout
from aifgym.rollouts.sb3_bridge import is_deep, train_sb3
from aifgym.rollouts.standings import Entry, Played

Settings = Mapping[str, Any]

MAX_SEEDS = 100_000
_TRAINING, _TUNING = 10**9, 2 * 10**9  # added to a seed
_STEPS_WORTH_COMPILING = 40_000
_SEEDS_A_ROLLOUT = 1024


@dataclass(frozen=True)
class Rules:
    env: gym.Env
    episodes: int
    train_steps: int
    tune_seeds: int
    progress: bool

    def enter(
        self, name: str, agent: Any, fixed: Settings, grid: Mapping[str, Sequence], seeds: range
    ) -> Entry:
        started = time.perf_counter()
        settings, tuning_steps = self._tuned(agent, fixed, grid, seeds.start + _TUNING)
        played = self._play(agent, settings, seeds)
        shown = tqdm(played, name, total=len(seeds), unit="seed", disable=not self.progress)
        runs = dict(zip(seeds, shown, strict=True))
        return Entry(runs, settings, tuning_steps, time.perf_counter() - started)

    def _tuned(
        self, agent: Any, fixed: Settings, grid: Mapping[str, Sequence], first_seed: int
    ) -> tuple[dict[str, Any], int]:
        """Return the best settings, and the environment steps spent in finding them."""
        if not grid:
            return dict(fixed), 0
        combinations = itertools.product(*grid.values())
        candidates = [{**fixed, **dict(zip(grid, values, strict=True))} for values in combinations]
        seeds, scores, steps = range(first_seed, first_seed + self.tune_seeds), [], 0
        for candidate in candidates:
            runs = list(self._play(agent, candidate, seeds))
            scores.append(np.mean([run.score for run in runs]))
            steps += sum(run.train_steps + sum(map(len, run.rewards)) for run in runs)
        return candidates[np.argmax(scores)], steps

    def _play(self, agent: Any, settings: Settings, seeds: range) -> Iterator[Played]:
        if self._is_worth_compiling(agent, settings, seeds):
            for first in range(0, len(seeds), _SEEDS_A_ROLLOUT):
                part = seeds[first : first + _SEEDS_A_ROLLOUT]
                yield from self._roll_out(agent, settings, part)
        else:
            yield from (self._train_and_evaluate(agent, settings, seed) for seed in seeds)

    def _is_worth_compiling(self, agent: Any, settings: Settings, seeds: range) -> bool:
        found = compilable_world(self.env)
        if found is None or is_deep(agent) or not is_model(agent):
            return False
        steps = len(seeds) * self.episodes * episode_length(*found)
        trains = new_learner(agent, self.env, seeds[0], settings).learns_across_episodes
        return steps >= _STEPS_WORTH_COMPILING and not trains

    def _roll_out(self, agent: Any, settings: Settings, seeds: range) -> Iterator[Played]:
        """The same episodes as in `_train_and_evaluate`, for an agent that has no training."""
        learner = new_learner(agent, self.env, seeds[0], settings)
        learner = learner.copy(**learner.model.agent.evaluation)
        options = {"steps": True, "details": False} | learner.parameters
        by_episode = []
        for seed in self._evaluation_seeds(seeds[0]):
            played = rollout(self.env, learner.model, len(seeds), seed=seed, **options)
            by_episode.append(played.steps.rewards.reshape(len(seeds), -1))
        return (Played(list(rewards), [], 0) for rewards in zip(*by_episode, strict=True))

    def _train_and_evaluate(self, agent: Any, settings: Settings, seed: int) -> Played:
        learner, curve, used = self._trained(agent, settings, seed + _TRAINING)
        rewards = []
        for own_seed in self._evaluation_seeds(seed):
            # Each evaluation starts from the trained learner, so none is training for the next.
            if isinstance(learner, Actor):
                twin = learner.copy(own_seed, **learner.model.agent.evaluation)
            else:
                twin = copy.deepcopy(learner) if self.episodes > 1 else learner
            rewards.append(np.array(play_episode(self.env, twin, own_seed), float))
        played = Played(rewards, curve, used)
        number("The return", played.score)
        return played

    def _evaluation_seeds(self, seed: int) -> range:
        return range(seed, seed + self.episodes * MAX_SEEDS, MAX_SEEDS)

    def _trained(self, agent: Any, settings: Settings, seed: int) -> tuple[Any, list, int]:
        if is_deep(agent):
            learner, curve = train_sb3(agent, self.env, self.train_steps, seed, **settings)
            return learner, curve, learner.train_steps
        learner, curve, used = new_learner(agent, self.env, seed, settings), [], 0
        while used < self.train_steps and getattr(learner, "learns_across_episodes", True):
            left = self.train_steps - used
            rewards = play_episode(self.env, learner, None if used else seed, left)
            used += len(rewards)
            if used < self.train_steps:  # the last may have been cut short
                curve.append((used, float(np.sum(rewards))))
        return learner, curve, used
