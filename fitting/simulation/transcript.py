"""The data's design, with a world's answers written over the recorded ones."""

from collections.abc import Collection
from operator import itemgetter

import numpy as np

from aifgym.agents.agent import Step
from aifgym.agents.engine.decisions import Decision, decisions_of
from aifgym.episodes import Episodes
from aifgym.fitting.simulation.worlds import Answer
from aifgym.spaces import Observation, map_arrays
from aifgym.task import Task


class Transcript:
    """A copy of `design` to write in, for a world with the same observations.

    Args:
        world: the task of the world that answers.
        inputs: the names of the agents' inputs, which a user's world is offered as it resets.
    """

    def __init__(self, design: Episodes, world: Task, inputs: Collection[str]) -> None:
        self.design, self._world, self._inputs = design, world, inputs
        steps, decisions = design.steps, decisions_of(design)
        self.starts, self._resumes = decisions.starts, decisions.resumes
        self.missed = design.missed
        self.actions, self.rewards = steps.actions.copy(), steps.rewards.copy()
        self.log_probs = np.zeros(len(steps.rewards))
        self.observations = map_arrays(np.copy, steps.observations)
        self.before = design.observation_rows

    def recorded_inputs(
        self, first_rows: np.ndarray, lengths: np.ndarray, slot: int
    ) -> dict[str, np.ndarray]:
        """Return the subject's inputs at each step of one slot's episode."""
        rows = self.before[first_rows[slot]] + np.arange(lengths[slot])
        return {name: self.design.steps.observations[name][rows] for name in self._inputs}

    def worlds_actions(self, actions: np.ndarray) -> np.ndarray:
        """Return the data's actions as the world numbers them."""
        ours, theirs = self.design.task.action_space, self._world.action_space
        return actions - ours.start + theirs.start if hasattr(ours, "n") else actions

    def write_first(self, rows: np.ndarray, observations: Observation) -> None:
        """Write the observations with which episodes begin, at the steps `rows`."""
        _put(self.observations, self.before[rows], observations)

    def write(self, rows: np.ndarray, actions: np.ndarray, answer: Answer) -> None:
        """Write the actions taken at the steps `rows`, and what followed. A miss stays a miss."""
        made = ~self.missed[rows]
        self.actions[rows[made]], self.rewards[rows[made]] = actions[made], answer.rewards[made]
        seen = map_arrays(itemgetter(made), answer.observations)
        _put(self.observations, self.before[rows[made]] + 1, seen)

    def decisions(self, rows: np.ndarray) -> Decision:
        """Return the steps `rows` as they are written so far."""
        steps, before = self.design.steps, self.before[rows]
        after = map_arrays(itemgetter(before + 1), self.observations)
        ends = steps.terminated[rows], steps.truncated[rows]
        return Decision(
            Step(self.actions[rows], after, self.rewards[rows], *ends),
            steps.scored[rows],
            None if steps.available is None else steps.available[rows],
            map_arrays(itemgetter(before), self.observations),
            self.starts[rows],
            self._resumes[rows],
        )

    def episodes(self) -> Episodes:
        """Return what has been written, as Episodes."""
        written = {"actions": self.actions, "rewards": self.rewards, "log_probs": self.log_probs}
        return self.design.with_steps(**written, observations=self.observations, infos={})


def _put(kept: Observation, places: np.ndarray, new: Observation) -> None:
    map_arrays(lambda array, rows: array.__setitem__(places, rows), kept, new)
