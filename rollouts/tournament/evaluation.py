"""How a trained learner is scored, and how it is found to have reached a target."""

import copy
import itertools
import math
import pickle
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import gymnasium as gym
import numpy as np

from aifgym.errors import number
from aifgym.rollouts.loop import Learner, play_episode
from aifgym.rollouts.tournament.standings import Played
from aifgym.spaces import Numbers

MAX_SEEDS, MAX_EPISODES = 100_000, 1000
_ALONG_THE_WAY = (5 * 10**8, 8 * 10**8)  # seeds that nothing else uses
_ERRORS_OF_DOUBT, _ERRORS_OF_PROOF = 2, 3  # standard errors
_LONGEST_CONFIRMATION = 4  # fair samples
_STEPS_WHEN_STUCK, _STEPS_WHEN_ENDLESS, _ACTIONS_HELD = 1000, 100_000, 16


class Sample(NamedTuple):
    """How many episodes to play: until they have taken `steps`, within these limits."""

    fewest: int
    most: int
    steps: int = 0

    def episodes(self, length: float) -> int:
        """Return their number, where they have this mean length."""
        return min(max(math.ceil(self.steps / length), self.fewest), self.most)


# Neither stops on the returns, as a run of luck would then end the sample and bias its mean.
FAIR, BRIEF = Sample(20, MAX_EPISODES, 10_000), Sample(3, 20, 1000)


class Examinee(NamedTuple):
    """A learner as it is evaluated."""

    fresh: Callable[[int], Learner]  # gives a copy for the episode with this seed
    is_frozen: bool  # so that it may go round in circles for ever


class _Episode(NamedTuple):
    rewards: np.ndarray
    was_cut: bool


def episode_seeds(seed: int) -> range:
    """Return the seeds of a run's evaluation episodes, in order."""
    return range(seed, seed + MAX_EPISODES * MAX_SEEDS, MAX_SEEDS)


@dataclass
class Evaluator:
    """Plays evaluations in `env`, of this many `episodes`, or by default of as many as are fair."""

    env: gym.Env
    episodes: int | None
    _is_endless: bool | None = field(default=None, init=False)  # found out when it matters

    def sample(self, default: Sample = FAIR) -> Sample:
        """Return the size of an evaluation."""
        return default if self.episodes is None else Sample(self.episodes, self.episodes)

    def score(self, examinee: Examinee, seed: int) -> Played:
        """Return the episodes whose mean return is a run's score."""
        return _taken(self._episodes(examinee, episode_seeds(seed)), self.sample())

    def along_the_way(
        self, examinee: Examinee, target: float | None, seed: int, steps: int
    ) -> tuple[Played, bool, int]:
        """Evaluate a run after these `steps` of training, and confirm a `target` if it may be met.

        Return the episodes, whether the target was confirmed, and the steps taken in all.
        """
        first = int(np.random.default_rng([seed, steps]).integers(*_ALONG_THE_WAY))
        episodes = self._episodes(examinee, itertools.count(first))
        look = _taken(episodes, self.sample(BRIEF))
        if target is None or not _may_reach(look, target):
            return look, False, look.all_steps
        confirmed, fresh = _confirmation(episodes, target)
        return look, confirmed, look.all_steps + fresh.all_steps

    def _episodes(self, examinee: Examinee, seeds: Iterable[int]) -> Iterator[_Episode]:
        has_limit = any(isinstance(x, gym.wrappers.TimeLimit) for x in layers(self.env))
        may_stick = examinee.is_frozen and not has_limit
        for seed in seeds:
            watched = _CutWhenStuck(self.env)
            env = watched if may_stick and self._is_endless is not False else self.env
            rewards = play_episode(env, examinee.fresh(seed), seed)
            if watched.has_cut and self._is_endless is None:
                self._is_endless = _can_go_on_for_ever(self.env)
            if watched.has_cut and not self._is_endless:
                rewards = play_episode(self.env, examinee.fresh(seed), seed)
            yield _Episode(np.array(rewards, float), watched.has_cut and bool(self._is_endless))


def _taken(episodes: Iterator[_Episode], sample: Sample) -> Played:
    rewards: list[np.ndarray] = []
    steps = unfinished = 0
    while not rewards or len(rewards) < sample.episodes(steps / len(rewards)):
        episode = next(episodes)
        rewards.append(episode.rewards)
        steps, unfinished = steps + len(episode.rewards), unfinished + episode.was_cut
    played = Played(rewards, unfinished=unfinished)
    number("The return", played.score)
    return played


def _confirmation(episodes: Iterator[_Episode], target: float) -> tuple[bool, Played]:
    """Play until the mean return is surely at the target, or there is no hope of showing that."""
    played = Played([])
    while True:
        more = _taken(episodes, Sample(FAIR.fewest, FAIR.fewest))
        played = Played(played.rewards + more.rewards, unfinished=more.unfinished)
        count = len(played.rewards)
        samples = count / FAIR.episodes(played.all_steps / count)
        margin = _ERRORS_OF_PROOF * played.error
        margin_at_last = margin * math.sqrt(samples / _LONGEST_CONFIRMATION)
        if not _may_reach(played, target + margin_at_last):
            return False, played
        is_sure = _at_least(played.score - margin, target)
        if samples >= (1 if is_sure else _LONGEST_CONFIRMATION):
            return is_sure, played


def _may_reach(played: Played, target: float) -> bool:
    hope = played.score + _ERRORS_OF_DOUBT * np.nan_to_num(played.error)
    return not played.unfinished and _at_least(hope, target)


def _at_least(value: float, target: float) -> bool:
    return value >= target or math.isclose(value, target)  # a sum of rewards is rounded


class _CutWhenStuck(gym.Wrapper):
    """Truncates one episode, once it has long brought no new observation."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self.has_cut, self._idle = False, 0
        self._seen: set[int] = set()

    def step(self, action: Numbers) -> tuple:
        observation, reward, terminated, truncated, info = self.env.step(action)
        key = hash(pickle.dumps(observation))
        self._idle = self._idle + 1 if key in self._seen else 0
        self._seen.add(key)
        self.has_cut = self._idle >= _STEPS_WHEN_STUCK and not (terminated or truncated)
        return observation, reward, terminated, truncated or self.has_cut, info


def layers(env: gym.Env) -> list[gym.Env]:
    """Return the environment and all that it wraps, from the outside in."""
    return [env, *layers(env.env)] if isinstance(env, gym.Wrapper) else [env]


def _can_go_on_for_ever(env: gym.Env) -> bool:
    """A world with a clock of its own ends an episode whichever action is held."""
    actions = copy.deepcopy(env.action_space)
    actions.seed(0)
    for _ in range(_ACTIONS_HELD):
        action, _ = actions.sample(), env.reset(seed=0)
        if not any(any(env.step(action)[2:4]) for _ in range(_STEPS_WHEN_ENDLESS)):
            return True
    return False
