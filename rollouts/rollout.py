"""Running an agent in a world."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import gymnasium as gym
import numpy as np

from aifgym.agents import Actor, Model
from aifgym.agents.catalogue import find_model, from_file, is_file_reference
from aifgym.episodes import Episodes
from aifgym.errors import AifgymError, whole_number
from aifgym.metadata import Metadata
from aifgym.noise import checked_seed
from aifgym.rollouts.engine import batches
from aifgym.rollouts.engine.batches import Batch, bytes_of_a_step, refuse_large_recording
from aifgym.rollouts.engine.blocks import compilable_world
from aifgym.rollouts.loop import Player, is_model, new_learner, play_episode, single_env
from aifgym.rollouts.record import Recorder, describe_agent
from aifgym.task import Task, describe_env
from aifgym.users_code import code_read_once

MAX_EPISODES = 20_000_000


@code_read_once()
def rollout(
    env: str | gym.Env,
    agent: Player,
    /,
    runs: int = 1,
    episodes: int = 1,
    seed: int | None = 0,
    steps: bool | None = None,
    details: bool | None = None,
    **settings: object,
) -> Episodes:
    """Play `runs` independent learners for `episodes` each. Run i has the seed `seed + i`.

    Our agents on our worlds run compiled; anything else runs the ordinary loop, to the same effect.

    Args:
        agent: a model, an object with `reset`, `act` and `observe` (copied for each run), or a
            function `(env, seed)` that makes one.
        steps: keep every step, not only returns. By default, if they take under 1 GiB, and
            at most 8 GiB.
        details: keep infos, beliefs and log-probabilities too. By default, if the run is
            compiled and they take under 64 MiB.
        settings: parameters and options. A parameter may have a value for each run.
    """
    total = whole_number("runs", runs) * whole_number("episodes", episodes)
    whole_number("runs times episodes", total, most=MAX_EPISODES)
    plan = _Plan(single_env(env), runs, episodes, checked_seed(seed), steps, details)
    named = from_file(agent) if is_file_reference(agent) else agent
    played = plan.of_model(agent, settings) if is_model(named) else plan.of_object(named, settings)
    about: Metadata = {"env": describe_env(plan.env), "seed": plan.seed}
    return replace(played, metadata=played.metadata | about)


@dataclass(frozen=True)
class _Plan:
    env: Any
    runs: int
    episodes: int
    seed: int
    steps: bool | None
    details: bool | None

    def of_object(self, agent: Any, settings: dict[str, Any]) -> Episodes:
        played = self._loop(agent, [settings] * self.runs)
        described = agent.copy(**settings) if isinstance(agent, Actor) else None
        return replace(played, metadata=played.metadata | describe_agent(described))

    def of_model(self, agent: Any, settings: dict[str, Any]) -> Episodes:
        task = Task.of(self.env)
        model, parameters = find_model(agent).split(settings)
        values, runtime = model.values(task, parameters, self.runs), model.runtime(task)

        def of_run(run: int) -> dict[str, float]:
            return dict(zip(runtime.names, values[run], strict=True))

        if (found := compilable_world(self.env)) is None:
            played = self._loop(model, map(of_run, range(self.runs)))
        else:
            batch = Batch(runtime, *found, values, self.episodes, self.seed)
            keep = batch.affordable(self.steps, self.details)
            played = batch.run(keep, lambda run: self._failure(model, run, of_run(run)))
        return replace(played, task=task, metadata=model.describe(task, values))

    def _failure(self, model: Model, run: int, settings: dict[str, float]) -> AifgymError:
        """The ordinary loop can say at which step a run diverged, and why."""
        try:
            replace(self, runs=1, seed=self.seed + run, steps=False)._loop(model, [settings])
        except AifgymError as error:
            error.args = (f"Run {run}: {error}",)
            return error
        return AifgymError(f"The beliefs of {model.name} diverged in run {run}.")

    def _loop(self, agent: Any, settings_of_runs: Iterable[dict[str, Any]]) -> Episodes:
        task, recorder, lengths, returns = Task.of(self.env), Recorder(self.env), [], []
        env = self.env if self.steps is False else recorder
        for run, settings in enumerate(settings_of_runs):
            learner = new_learner(agent, self.env, self.seed + run, settings)
            if run:
                recorder.new_run()
            recorder.agent = learner if self.details else None
            for episode in range(self.episodes):
                rewards = play_episode(env, learner, None if episode else self.seed + run)
                lengths.append(len(rewards))
                returns.append(np.sum(rewards, dtype=float))
            if run == 0 and env is recorder and not self._can_keep(task, sum(lengths) * self.runs):
                env = self.env
        if env is recorder:
            return recorder.episodes()
        return Episodes.of_equal_runs(task, self.runs, np.array(lengths), np.array(returns), None)

    def _can_keep(self, task: Task, steps: int) -> bool:
        """Only the first run tells how long another library's episodes are."""
        size = steps * bytes_of_a_step(task)
        if not self.steps and not self.details:
            return size <= batches.MAX_DEFAULT_STEP_BYTES
        refuse_large_recording(size)
        return True
