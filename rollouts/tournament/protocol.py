"""How one agent is tuned, trained and evaluated. Each of the three has its own seeds."""

import copy
import itertools
import math
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from tqdm import tqdm

from aifgym.agents import Actor
from aifgym.envs.world import World
from aifgym.errors import AifgymError, number
from aifgym.rollouts.bridges.sb3 import is_deep, train_sb3
from aifgym.rollouts.engine.batches import Batch
from aifgym.rollouts.engine.blocks import compilable_world, episode_length
from aifgym.rollouts.loop import is_model, new_learner, play_episode
from aifgym.rollouts.rollout import rollout
from aifgym.rollouts.tournament.standings import Entry, Played

Settings = Mapping[str, Any]

MAX_SEEDS = 100_000
_TRAINING, _TUNING = 10**9, 2 * 10**9  # added to a seed
_STEPS_WORTH_COMPILING = 40_000
_SEEDS_TOGETHER, _STEPS_TOGETHER = 512, 2**21  # to bound memory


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
        """Many steps of our agents in our worlds run compiled, to the same effect."""
        found = compilable_world(self.env)
        if found and is_model(agent) and not is_deep(agent):
            actor = new_learner(agent, self.env, seeds[0], settings)
            trains = actor.learns_across_episodes and self.train_steps > 0
            length = episode_length(*found)
            steps = self.train_steps if trains else self.episodes * length
            if len(seeds) * steps >= _STEPS_WORTH_COMPILING:
                play = partial(self._train_together, *found) if trains else self._evaluate_together
                size = max(1, min(_SEEDS_TOGETHER, _STEPS_TOGETHER // length))
                parts = (seeds[first : first + size] for first in range(0, len(seeds), size))
                return itertools.chain.from_iterable(play(actor, part) for part in parts)
        return (self._evaluate(*self._train(agent, settings, seed), seed) for seed in seeds)

    def _train_together(
        self, world: World, limit: int | None, actor: Actor, seeds: range
    ) -> Iterator[Played]:
        def explain(run: int) -> AifgymError:
            self._train(actor, {}, seeds[run])  # the ordinary loop says at which step, and why
            return AifgymError(f"The beliefs diverged in training, with seed {seeds[run]}.")

        model, length = actor.model, episode_length(world, limit)
        values = model.values(actor.task, actor.parameters, len(seeds))
        episodes, first_seed = math.ceil(self.train_steps / length), seeds[0] + _TRAINING
        batch = Batch(model.runtime(actor.task), world, limit, values, episodes, first_seed)
        trained = batch.train(self.train_steps, explain)
        for seed, returns, state in zip(seeds, *trained, strict=True):
            curve = list(zip(itertools.count(length, length), returns.tolist()))
            yield self._evaluate(actor.with_state(state), curve, self.train_steps, seed)

    def _evaluate_together(self, actor: Actor, seeds: range) -> Iterator[Played]:
        actor, by_episode = actor.copy(None, **actor.model.agent.evaluation), []
        keywords: dict[str, Any] = {"steps": True, "details": False} | actor.parameters
        for seed in self._evaluation_seeds(seeds[0]):
            played = rollout(self.env, actor.model, len(seeds), seed=seed, **keywords)
            by_episode.append(played.steps.rewards.reshape(len(seeds), -1))
        return (Played(list(rewards), [], 0) for rewards in zip(*by_episode, strict=True))

    def _evaluate(self, learner: Any, curve: list, used: int, seed: int) -> Played:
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

    def _train(self, agent: Any, settings: Settings, seed: int) -> tuple[Any, list, int]:
        """Return the learner, its training curve and the steps that it used."""
        seed += _TRAINING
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
