"""Each kind of learner as it is evaluated: with what it learned in training frozen."""

import copy
import random
from dataclasses import dataclass
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

from aifgym.agents import Actor
from aifgym.errors import AifgymError, option
from aifgym.rollouts.bridges.sb3 import SB3Agent, global_generators_kept
from aifgym.rollouts.loop import Learner, play_episode
from aifgym.rollouts.tournament.evaluation import Examinee, layers
from aifgym.spaces import Numbers, Observation

_PROBING_SEEDS, _PROBING_STEPS = range(9 * 10**8, 9 * 10**8 + 5), 1000


@dataclass(frozen=True)
class Examinees:
    """Makes them from learners that were trained in `trained_in`, to be evaluated in `env`."""

    trained_in: gym.Env
    env: gym.Env
    keep_learning: bool

    def of(self, learner: Any, untrained: Any = None) -> Examinee:
        """Return the learner as it is evaluated, and leave it as it is.

        Args:
            untrained: a plain object as it was before its training, if it has had any.
        """
        if isinstance(learner, Actor):
            twin = learner.for_evaluation(self.keep_learning)
            return Examinee(twin.copy, twin.model.frozen)
        if isinstance(learner, SB3Agent):
            return Examinee(partial(learner.playing, self.env), True)
        frozen = None if self.keep_learning else self._frozen(learner, untrained)
        is_frozen = frozen is not None
        return Examinee(partial(self.copy, frozen if is_frozen else learner), is_frozen)

    def copy(self, learner: Any, seed: int) -> Any:
        """Return a plain object's copy, whose generators follow `seed` so that its luck is its own.

        If the object holds the world that it trained in, the copy holds the one that it plays in.
        """
        worlds = zip(layers(self.trained_in) + layers(self.env), 2 * layers(self.env), strict=True)
        parts: dict[int, object] = {id(old): new for old, new in worlds}
        try:
            twin = copy.deepcopy(learner, parts)
        except TypeError as error:
            if not getattr(learner, "learns_across_episodes", True):
                return learner  # it keeps nothing, and so can play every episode itself
            raise AifgymError(
                f"{type(learner).__name__} cannot be copied for evaluation: {error}. Give it a "
                "__deepcopy__, or set learns_across_episodes = False on it if it needs no training."
            ) from error
        for index, part in enumerate(parts.values()):
            if isinstance(part, np.random.BitGenerator):
                part.state = type(part)([seed, index]).state
            elif isinstance(part, np.random.RandomState | random.Random | gym.Space):
                part.seed(int(np.random.SeedSequence([seed, index]).generate_state(1)[0]))
        return twin

    def _frozen(self, learner: Any, untrained: Any) -> Learner | None:
        """A plain object with its learning off, or None if training has taught it nothing.

        What outlasts `reset` is what it has learned, and only its behaviour can show what that is.
        """
        if hasattr(learner, "for_evaluation"):
            return self.copy(learner, 0).for_evaluation()
        if untrained is None:
            return None
        usual = self._behaviour(learner)
        why = "keeps some things across a reset and changes others"
        if self._behaviour(_Restarted(learner, learns=True)) == usual:
            if self._sees_at_reset(learner) or self._behaviour(_Blindfolded(learner)) == usual:
                return _Restarted(learner, learns=False)
            why = "takes in observations only where it learns"
        if self._behaviour(untrained) == usual:
            return None
        raise AifgymError(
            f"The learning of {type(learner).__name__} cannot be frozen for evaluation, because it "
            f"{why}. Give it a method for_evaluation() that returns it with its learning off, or "
            "set learns_across_episodes = False on it if it needs no training. Or let every agent "
            f"learn on, with {option('keep_learning', True)}."
        )

    def _sees_at_reset(self, learner: Any) -> bool:
        """Whether it reads what `reset` is given. If so, it cannot act on something unreadable."""
        twin = self.copy(learner, 0)
        try:
            with global_generators_kept(0):
                twin.reset(_Unreadable())
                for _ in range(_PROBING_STEPS):  # it may explore, without looking
                    twin.act()
        except (TypeError, ValueError, LookupError, AttributeError, AssertionError):
            return True
        return False

    def _behaviour(self, learner: Any) -> list[list]:
        """The actions of its copies in a few episodes, with all that is random held the same."""
        actions = []

        def noted(action: Numbers) -> Numbers:
            actions.append(np.ravel(action).tolist())
            return action

        watched = gym.wrappers.TransformAction(self.env, noted, None)
        for seed in _PROBING_SEEDS:
            self.env.action_space.seed(seed)
            with global_generators_kept(seed):
                play_episode(watched, self.copy(learner, seed), seed, _PROBING_STEPS)
        return actions


class _Restarted:
    """Shows each observation by `reset`. That loses nothing where `reset` clears nothing."""

    def __init__(self, learner: Learner, learns: bool) -> None:
        self.learner, self.learns = learner, learns

    def reset(self, observation: Observation) -> None:
        self.learner.reset(observation)

    def act(self) -> Numbers:
        return self.learner.act()

    def observe(self, action: Numbers, observation: Observation, *outcome: Numbers) -> None:
        if self.learns:
            self.learner.observe(action, observation, *outcome)
        self.learner.reset(observation)


class _Blindfolded:
    """Learns from each step as if its observation were still the episode's first."""

    def __init__(self, learner: Learner) -> None:
        self.learner = learner

    def reset(self, observation: Observation) -> None:
        self.first = observation
        self.learner.reset(observation)

    def act(self) -> Numbers:
        return self.learner.act()

    def observe(self, action: Numbers, observation: Observation, *outcome: Numbers) -> None:
        self.learner.observe(action, self.first, *outcome)


class _Unreadable:
    """It is no number, array or key, and it cannot be compared or printed."""

    def _refuse(self, *others: object) -> Any:
        raise TypeError

    __eq__ = __hash__ = __repr__ = __bool__ = __array__ = _refuse
