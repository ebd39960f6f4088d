"""One learner's training: its budget, its returns, and its evaluations along the way."""

import itertools
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import gymnasium as gym
import numpy as np

from aifgym.rollouts.loop import Learner
from aifgym.rollouts.tournament.evaluation import Evaluator, Examinee
from aifgym.rollouts.tournament.standings import Evaluation

# Renard's series of round numbers, each about a quarter more than the last.
_ROUND_NUMBERS = (100, 125, 160, 200, 250, 315, 400, 500, 630, 800)


@dataclass(frozen=True)
class EvaluationSchedule:
    """When a learner is evaluated in training, and whether it stops at the `target` return."""

    every: int | None = None
    target: float | None = None
    stop_at_target: bool = False

    @property
    def evaluates(self) -> bool:
        """Whether there is any evaluation along the way."""
        return self.every is not None or self.target is not None

    def steps(self) -> Iterator[float]:
        """Yield the steps to evaluate at. By default they thin out, to keep a relative accuracy."""
        if self.every is not None:
            return itertools.count(self.every, self.every)
        if self.target is None:
            return itertools.repeat(math.inf)
        return (n * 10**power // 10 for power in itertools.count() for n in _ROUND_NUMBERS)


class Training:
    """The record of one learner's training. Whatever steps the world adds to `steps`.

    Args:
        budget: the most steps that it may take.
        examinee_of: gives a learner as it is evaluated, and leaves the learner as it was.
        seed: that of the run.
    """

    def __init__(
        self,
        budget: int,
        schedule: EvaluationSchedule,
        evaluator: Evaluator,
        examinee_of: Callable[[Learner], Examinee],
        seed: int,
    ) -> None:
        self.budget, self.steps = budget, 0
        self.curve: list[tuple[int, float]] = []
        self.evaluations: list[Evaluation] = []
        self._evaluator, self._examinee_of, self._seed = evaluator, examinee_of, seed
        self._schedule, self._times = schedule, schedule.steps()
        self._next, self._reached = next(self._times), False
        self._started = time.process_time()

    def end_episode(self, total: float) -> None:
        """Note the return of an episode that has just ended."""
        self.curve.append((self.steps, total))

    def is_due(self) -> bool:
        """Whether it is time for `check`."""
        return self.steps >= self._next

    def is_over(self) -> bool:
        """Whether the budget is spent, or the learner has reached a target that it stops at."""
        return (self._reached and self._schedule.stop_at_target) or self.steps >= self.budget

    def check(self, learner: Learner) -> None:
        """Evaluate the learner as it is now. The time that this takes is not training's."""
        paused = time.process_time()
        target = None if self._reached else self._schedule.target
        look, confirmed, own_steps = self._evaluator.along_the_way(
            self._examinee_of(learner), target, self._seed, self.steps
        )
        seconds, self._reached = paused - self._started, self._reached or confirmed
        self.evaluations.append(
            Evaluation(self.steps, look.score, seconds, own_steps, look.error, confirmed)
        )
        self._next = next(steps for steps in self._times if steps > self.steps)
        self._started += time.process_time() - paused

    def finish(self, learner: Learner) -> None:
        """Evaluate at the last step too, if that has not been done."""
        done = self.evaluations and self.evaluations[-1].steps == self.steps
        if self._schedule.evaluates and not done:
            self.check(learner)


def train(env: gym.Env, learner: Learner, training: Training, seed: int | None) -> None:
    """Play episodes until `training` is over, which may be in the middle of one."""
    while not training.is_over():
        learner.reset(env.reset(seed=seed)[0])
        seed, rewards, ended = None, [], False
        while not (ended or training.is_over()):
            action = learner.act()
            observation, reward, terminated, truncated, info = env.step(action)
            learner.observe(action, observation, reward, terminated, truncated, info)
            rewards.append(reward)
            ended = terminated or truncated
            training.steps += 1
            if training.is_due():
                training.check(learner)
        if ended and training.steps < training.budget:  # as compiled training has it
            training.end_episode(float(np.array(rewards, float).sum()))
