"""How one agent is tuned, trained and evaluated. Each of these has its own seeds."""

import copy
import itertools
import math
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import gymnasium as gym
import numpy as np
from tqdm import tqdm

from aifgym.agents import Actor, make_agent
from aifgym.envs.world import World
from aifgym.errors import AifgymError
from aifgym.rollouts.engine.batches import Batch
from aifgym.rollouts.engine.blocks import compilable_world, episode_length
from aifgym.rollouts.loop import Player, is_model, new_learner
from aifgym.rollouts.rollout import rollout
from aifgym.rollouts.tournament.deep import is_deep, train_deep
from aifgym.rollouts.tournament.entrants import Settings
from aifgym.rollouts.tournament.evaluation import Evaluator, episode_seeds
from aifgym.rollouts.tournament.examinees import Examinees
from aifgym.rollouts.tournament.resuming import SavedRuns
from aifgym.rollouts.tournament.standings import Entry, Played
from aifgym.rollouts.tournament.training import EvaluationSchedule, Training, train

_TRAINING, _TUNING = 10**9, 2 * 10**9  # added to a seed
_STEPS_WORTH_COMPILING = 40_000
_SEEDS_TOGETHER, _STEPS_TOGETHER = 512, 2**21  # to bound memory


@dataclass(frozen=True)
class Protocol:
    """What every agent in one tournament goes through. `benchmark` describes the fields."""

    env: gym.Env
    episodes: int | None
    keep_learning: bool
    train_steps: int
    tune_seeds: int
    schedule: EvaluationSchedule
    saved: SavedRuns
    progress: bool

    @cached_property
    def evaluator(self) -> Evaluator:
        """Evaluation along the way has its own world, so that it leaves training as it would be."""
        return Evaluator(
            copy.deepcopy(self.env) if self.schedule.evaluates else self.env, self.episodes
        )

    @cached_property
    def examinees(self) -> Examinees:
        """What turns each learner into the one that is evaluated."""
        return Examinees(self.env, self.evaluator.env, self.keep_learning)

    def enter(
        self,
        name: str,
        agent: Player,
        fixed: Settings,
        grid: Mapping[str, Sequence[object]],
        seeds: range,
    ) -> Entry:
        """Choose the agent's settings from `grid`, and play it with them on each seed."""
        settings = dict(fixed)
        tuning: list[Played] = []
        if grid:
            settings, tuning = self._tuned(name, agent, fixed, grid, seeds.start + _TUNING)
        played = self._resumed(name, agent, settings, seeds)
        shown = tqdm(played, name, total=len(seeds), unit="seed", disable=not self.progress)
        runs = dict(zip(seeds, shown, strict=True))
        tuning_steps = sum(run.all_steps for run in tuning)
        seconds = sum(run.seconds for run in (*tuning, *runs.values()))
        return Entry(runs, settings, tuning_steps, seconds)

    def _tuned(
        self, name: str, agent: Player, fixed: Settings, grid: Mapping[str, Sequence], first: int
    ) -> tuple[dict[str, Any], list[Played]]:
        """Return the best settings, and all the runs that were spent in finding them."""
        combinations = itertools.product(*grid.values())
        candidates = [{**fixed, **dict(zip(grid, values, strict=True))} for values in combinations]
        seeds = range(first, first + self.tune_seeds)
        runs = [list(self._resumed(name, agent, candidate, seeds)) for candidate in candidates]
        merits = [self._merit(own) for own in runs]
        return candidates[merits.index(max(merits))], list(itertools.chain(*runs))

    def _merit(self, runs: list[Played]) -> tuple[float, float, float]:
        """With a target, what counts first is how many seeds reach it, and then how soon."""
        steps = [first.steps for run in runs if (first := run.first_reaching())]
        return len(steps), -sum(steps), float(np.mean([run.score for run in runs]))

    def _resumed(
        self, name: str, agent: Player, settings: Settings, seeds: range
    ) -> Iterator[Played]:
        def timed(remaining: range) -> Iterator[Played]:
            started = time.perf_counter()
            for played in self._play(agent, settings, remaining):
                yield played._replace(seconds=time.perf_counter() - started)
                started = time.perf_counter()

        job = (settings, self.episodes, self.keep_learning, self.train_steps, self.schedule)
        return self.saved.resume(name, job, seeds, timed)

    def _play(self, agent: Player, settings: Settings, seeds: range) -> Iterator[Played]:
        """Many steps of our agents in our worlds run compiled, to the same effect."""
        found = compilable_world(self.env)
        if found and is_model(agent) and not is_deep(agent) and not self.schedule.evaluates:
            actor = make_agent(agent, self.env, seeds[0], **settings)
            trains = actor.learns_across_episodes and self.train_steps > 0
            length = episode_length(*found)
            episodes = self.evaluator.sample().episodes(length)
            steps = self.train_steps if trains else episodes * length
            if len(seeds) * steps >= _STEPS_WORTH_COMPILING:
                play = (
                    partial(self._train_together, *found)
                    if trains
                    else partial(self._evaluate_together, episodes)
                )
                size = max(1, min(_SEEDS_TOGETHER, _STEPS_TOGETHER // length))
                parts = (seeds[first : first + size] for first in range(0, len(seeds), size))
                return itertools.chain.from_iterable(play(actor, part) for part in parts)
        return (self._play_one(agent, settings, seed) for seed in seeds)

    def _play_one(self, agent: Any, settings: Mapping[str, Any], seed: int) -> Played:
        learner: Any = None
        trains, untrained = False, None
        if not is_deep(agent):
            learner = new_learner(agent, self.env, seed + _TRAINING, settings)
            trains = getattr(learner, "learns_across_episodes", True) and self.train_steps > 0
        if trains and not isinstance(learner, Actor):
            untrained = self.examinees.copy(learner, 0)
        examinee = partial(self.examinees.of, untrained=untrained)
        training = Training(self.train_steps, self.schedule, self.evaluator, examinee, seed)
        if is_deep(agent):
            learner = train_deep(agent, self.env, training, seed + _TRAINING, **settings)
        elif trains:
            train(self.env, learner, training, seed + _TRAINING)
        training.finish(learner)
        return self.evaluator.score(examinee(learner), seed)._replace(
            curve=training.curve, train_steps=training.steps, evaluations=training.evaluations
        )

    def _train_together(
        self, world: World, limit: int | None, actor: Actor, seeds: range
    ) -> Iterator[Played]:
        def explain(run: int) -> AifgymError:
            self._play_one(actor, {}, seeds[run])  # the ordinary loop says at which step, and why
            return AifgymError(f"The beliefs diverged in training, with seed {seeds[run]}.")

        model, length = actor.model, episode_length(world, limit)
        values = model.values(actor.task, actor.parameters, len(seeds))
        episodes, first_seed = math.ceil(self.train_steps / length), seeds[0] + _TRAINING
        batch = Batch(model.runtime(actor.task), world, limit, values, episodes, first_seed)
        trained = batch.train(self.train_steps, explain)
        for seed, returns, state in zip(seeds, *trained, strict=True):
            curve = list(zip(itertools.count(length, length), returns.tolist()))
            played = self.evaluator.score(self.examinees.of(actor.with_state(state)), seed)
            yield played._replace(curve=curve, train_steps=self.train_steps)

    def _evaluate_together(self, episodes: int, actor: Actor, seeds: range) -> Iterator[Played]:
        actor, by_episode = actor.for_evaluation(), []
        keywords: dict[str, Any] = {"steps": True, "details": False} | actor.parameters
        for seed in episode_seeds(seeds[0])[:episodes]:
            played = rollout(self.env, actor.model, len(seeds), seed=seed, **keywords)
            by_episode.append(played.steps.rewards.reshape(len(seeds), -1))
        return (Played(list(rewards)) for rewards in zip(*by_episode, strict=True))
