"""A tournament's runs, saved as they finish, so that an interrupted one can go on."""

import copy
import itertools
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import gymnasium as gym
import numpy as np

from aifgym.agents.catalogue import find_model
from aifgym.errors import import_extra
from aifgym.files import PathLike, replacing, saved_arrays
from aifgym.rollouts.loop import Player, is_model
from aifgym.rollouts.tournament.deep import is_deep
from aifgym.rollouts.tournament.entrants import Settings
from aifgym.rollouts.tournament.identity import digest
from aifgym.rollouts.tournament.standings import Evaluation, Played
from aifgym.task import Task

RUNS_SUFFIX = ".runs.npz"
_SECONDS_BETWEEN_SAVES = 2.0
_PROBING_STEPS = 100


class SavedRuns:
    """The runs in `folder`, filed by a digest of everything that they depend on.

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
        self._folder, self._identities = Path(folder or ""), {}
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
            key = digest((self._identities[name], job))[:32]
        if key is None:
            yield from play(seeds)
            return
        saved: dict[int, Played] = {}
        for path in self._folder.glob(f"{key}-*{RUNS_SUFFIX}"):
            saved |= _read(path)
        done = list(itertools.takewhile(saved.__contains__, seeds))
        yield from (saved[seed] for seed in done)
        if remaining := seeds[len(done) :]:
            yield from self._saving(key, remaining, play(remaining))

    def _saving(self, key: str, seeds: range, runs: Iterator[Played]) -> Iterator[Played]:
        waiting: dict[int, Played] = {}
        last_saved = time.monotonic()
        try:
            for seed, run in zip(seeds, runs, strict=True):
                waiting[seed] = run
                if time.monotonic() - last_saved > _SECONDS_BETWEEN_SAVES:
                    _write(self._folder / f"{key}-{min(waiting)}{RUNS_SUFFIX}", waiting)
                    waiting, last_saved = {}, time.monotonic()
                yield run
        finally:
            if waiting:
                _write(self._folder / f"{key}-{min(waiting)}{RUNS_SUFFIX}", waiting)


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


def _write(path: Path, runs: Mapping[int, Played]) -> None:
    played = runs.values()
    episodes = [rewards for run in played for rewards in run.rewards]
    with replacing(path) as temporary:
        np.savez(
            temporary,
            seeds=list(runs),
            costs=[(run.train_steps, run.seconds, run.unfinished) for run in played],
            counts=[(len(run.rewards), len(run.curve), len(run.evaluations)) for run in played],
            lengths=[len(rewards) for rewards in episodes],
            rewards=np.concatenate(episodes),
            curves=[point for run in played for point in run.curve],
            evaluations=[point for run in played for point in run.evaluations],
        )


def _read(path: Path) -> dict[int, Played]:
    """The runs of a damaged file are simply played again."""
    if not (saved := saved_arrays(path)):
        return {}
    episodes = iter(np.split(saved["rewards"], np.cumsum(saved["lengths"])[:-1]))
    points = ((int(steps), total) for steps, total in saved["curves"].tolist())
    evaluations = (
        Evaluation(int(steps), score, seconds, int(own_steps), error, bool(confirmed))
        for steps, score, seconds, own_steps, error, confirmed in saved["evaluations"].tolist()
    )
    runs = {}
    for seed, costs, counts in zip(saved["seeds"], saved["costs"], saved["counts"], strict=True):
        sources: tuple[Iterator, ...] = (episodes, points, evaluations)
        rewards, curve, along = map(list, map(itertools.islice, sources, counts))
        runs[int(seed)] = Played(
            rewards, curve, int(costs[0]), along, float(costs[1]), int(costs[2])
        )
    return runs
