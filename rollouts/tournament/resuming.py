"""A tournament's runs, saved as they finish, so that an interrupted one can go on."""

import copy
import itertools
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike

import aifgym
from aifgym.agents.catalogue import find_model
from aifgym.checkpoints import Checkpoint
from aifgym.edits import digest
from aifgym.errors import import_extra
from aifgym.files import PathLike
from aifgym.rollouts.loop import Player, is_model
from aifgym.rollouts.tournament.deep import is_deep
from aifgym.rollouts.tournament.entrants import Settings
from aifgym.rollouts.tournament.standings import Evaluation, Played
from aifgym.task import Task

_SECONDS_BETWEEN_SAVES = 2.0
_PROBING_STEPS = 100


class SavedRuns:
    """The runs in `folder`. Each checkpoint has some consecutive seeds, and is filed by the first.

    Nothing is saved if `folder` is None, or for an agent or a world that cannot be pickled, as
    there is then no telling whether it has changed.
    """

    def __init__(
        self,
        folder: PathLike | None,
        env: gym.Env,
        agents: Mapping[str, Player],
        settings: Mapping[str, Settings],
    ) -> None:
        self._folder, self._identities = folder or "", {}
        if folder is None:
            return
        # All are taken now, before playing changes anything.
        with suppress(Exception):
            world = digest((_probe(env), env))
            for name, agent in agents.items():
                with suppress(Exception):
                    own = _agent_identity(agent, env, settings.get(name, {}))
                    self._identities[name] = f"{world} {digest(own)}"

    def resume(
        self, name: str, job: object, seeds: range, play: Callable[[range], Iterator[Played]]
    ) -> Iterator[Played]:
        """Yield the agent's run on each seed: those saved for this `job`, then those of `play`."""
        key = None
        with suppress(Exception):
            key = digest((aifgym.__version__, self._identities[name], job))
        if key is None:
            yield from play(seeds)
            return
        while seeds and (saved := Checkpoint(self._folder, (key, seeds[0])).load()):
            runs = list(_from_arrays(saved))[: len(seeds)]
            yield from runs
            seeds = seeds[len(runs) :]
        if seeds:
            yield from self._saving(key, seeds[0], play(seeds))

    def _saving(self, key: str, first: int, runs: Iterator[Played]) -> Iterator[Played]:
        waiting: list[Played] = []
        last_saved = time.monotonic()
        try:
            for run in runs:
                waiting.append(run)
                if time.monotonic() - last_saved > _SECONDS_BETWEEN_SAVES:
                    Checkpoint(self._folder, (key, first)).save(_as_arrays(waiting))
                    first, waiting, last_saved = first + len(waiting), [], time.monotonic()
                yield run
        finally:
            if waiting:
                Checkpoint(self._folder, (key, first)).save(_as_arrays(waiting))


def _probe(env: gym.Env) -> list[object]:
    """A few seeded steps show what a pickle leaves out, and clear what earlier play left in."""
    actions = copy.deepcopy(env.action_space)
    actions.seed(0)
    seen: list[object] = [env.reset(seed=0)[0]]
    for _ in range(_PROBING_STEPS):
        *outcome, terminated, truncated, _ = env.step(actions.sample())
        seen += copy.deepcopy(outcome)
        if terminated or truncated:
            seen.append(env.reset()[0])
    return seen


def _agent_identity(agent: Player, env: gym.Env, settings: Settings) -> object:
    if is_deep(agent):
        return agent, import_extra("stable_baselines3", "sb3").__version__
    if not is_model(agent):
        return agent
    model, task = find_model(agent).split(settings)[0], Task.of(env)
    declared = (model.agent, model.agent.evaluation, model.parameters(task))
    return declared, model.fixed, model.tied, model.options, model.runtime(task).fingerprint


def _as_arrays(runs: list[Played]) -> dict[str, ArrayLike]:
    episodes = [rewards for run in runs for rewards in run.rewards]
    return {
        "costs": [(run.train_steps, run.seconds, run.unfinished) for run in runs],
        "counts": [(len(run.rewards), len(run.curve), len(run.evaluations)) for run in runs],
        "lengths": [len(rewards) for rewards in episodes],
        "rewards": np.concatenate(episodes),
        "curves": [point for run in runs for point in run.curve],
        "evaluations": [point for run in runs for point in run.evaluations],
    }


def _from_arrays(saved: Mapping[str, np.ndarray]) -> Iterator[Played]:
    episodes = iter(np.split(saved["rewards"], np.cumsum(saved["lengths"])[:-1]))
    points = ((int(steps), total) for steps, total in saved["curves"].tolist())
    evaluations = (
        Evaluation(int(steps), score, seconds, int(own_steps), error, bool(confirmed))
        for steps, score, seconds, own_steps, error, confirmed in saved["evaluations"].tolist()
    )
    for (steps, seconds, unfinished), counts in zip(saved["costs"], saved["counts"], strict=True):
        sources: tuple[Iterator, ...] = (episodes, points, evaluations)
        rewards, curve, along = map(list, map(itertools.islice, sources, counts))
        yield Played(rewards, curve, int(steps), along, float(seconds), int(unfinished))
