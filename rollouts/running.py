"""Running an agent in a world."""

from dataclasses import replace
from typing import Any

import numpy as np

from aifgym.agents import Actor
from aifgym.agents.catalogue import find_model, from_file
from aifgym.episodes import Episodes
from aifgym.errors import AifgymError, whole_number
from aifgym.noise import checked_seed
from aifgym.rollouts.batches import Batch
from aifgym.rollouts.compiled import compilable_world
from aifgym.rollouts.loop import is_model, new_learner, play_episode, single_env
from aifgym.rollouts.recorder import Recorder, describe_agent
from aifgym.task import Task, describe_env

MAX_EPISODES = 20_000_000


def rollout(
    env: Any,
    agent: Any,
    /,
    runs: int = 1,
    episodes: int = 1,
    seed: int | None = 0,
    steps: bool | None = None,
    details: bool | None = None,
    **settings: Any,
) -> Episodes:
    """Play `runs` independent learners for `episodes` each. Run i has the seed `seed + i`.

    Our agents on our worlds run compiled; anything else runs the ordinary loop, to the same effect.

    Args:
        agent: a model, an object with `reset`, `act` and `observe` (copied for each run), or a
            function `(env, seed)` that makes one.
        steps: keep every step, not only returns. By default, if they take under 1 GiB.
        details: keep infos, beliefs and log-probabilities too. By default, if the run is
            compiled and they take under 64 MiB.
        settings: parameters and options. A parameter may have a value for each run.
    """
    env, seed = single_env(env), checked_seed(seed)
    total = whole_number("runs", runs) * whole_number("episodes", episodes)
    whole_number("runs times episodes", total, most=MAX_EPISODES)
    about: dict[str, Any] = {"env": describe_env(env), "seed": seed}
    if isinstance(agent, str) and ".py:" in agent and not is_model(named := from_file(agent)):
        agent = named
    if not is_model(agent):
        played = _loop(
            env, agent, dict.fromkeys(range(runs), settings), episodes, seed, steps, details
        )
        described = agent.copy(**settings) if isinstance(agent, Actor) else None
        return replace(played, metadata=played.metadata | about | describe_agent(described))

    task = Task.of(env)
    model, parameters = find_model(agent).split(settings)
    values, runtime = model.values(task, parameters, runs), model.runtime(task)

    def loop(which: Any, steps: bool | None, details: bool | None) -> Episodes:
        each = {run: dict(zip(runtime.names, values[run], strict=True)) for run in which}
        return _loop(env, model, each, episodes, seed, steps, details)

    def explain(run: int) -> AifgymError:
        try:
            loop([run], False, False)
        except AifgymError as error:
            return AifgymError(f"Run {run}: {error}")
        return AifgymError(f"The beliefs of {model.name} diverged in run {run}.")

    if (found := compilable_world(env)) is None:
        played = loop(range(runs), steps, details)
    else:
        batch = Batch(runtime, *found, values, episodes, seed)
        played = batch.run(batch.affordable(steps, details), explain)
    return replace(played, metadata=about | model.describe(task, values))


def _loop(
    env: Any,
    agent: Any,
    settings_of_run: dict[int, dict[str, Any]],
    episodes: int,
    seed: int,
    steps: bool | None,
    details: bool | None,
) -> Episodes:
    recorder, lengths, returns = Recorder(env), [], []
    for index, (run, settings) in enumerate(settings_of_run.items()):
        learner = new_learner(agent, env, seed + run, settings)
        if index:
            recorder.new_run()
        recorder.agent = learner if details else None
        for episode in range(episodes):
            first_seed = None if episode else seed + run
            rewards = play_episode(env if steps is False else recorder, learner, first_seed)
            lengths.append(len(rewards))
            returns.append(np.sum(rewards, dtype=float))
    if steps is not False:
        return recorder.episodes()
    runs = np.arange(len(settings_of_run))
    names = tuple(map(str, runs.tolist()))
    return Episodes(
        Task.of(env), names, runs.repeat(episodes), np.array(lengths), np.array(returns), None
    )
