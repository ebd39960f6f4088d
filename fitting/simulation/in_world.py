"""Simulating data in a world, which is first checked to be the world of those data."""

from collections.abc import Sequence
from dataclasses import replace

import gymnasium as gym
import numpy as np

from aifgym.agents import Model
from aifgym.envs.outcomes import is_bandit, shown_outcomes, trial_outcomes
from aifgym.episodes import Episodes
from aifgym.errors import AifgymError
from aifgym.fitting.data.columns import trial_starts
from aifgym.fitting.simulation.free_play import play_freely
from aifgym.fitting.simulation.lockstep import AgentPlayer, Player, RandomPlayer, play_design
from aifgym.fitting.simulation.open_trials import (
    OpenTranscript,
    OpenTrials,
    has_open_trials,
    require_fixed_in_trials,
)
from aifgym.fitting.simulation.table_in_world import TableInWorld, require_like_outcomes
from aifgym.fitting.simulation.transcript import Transcript
from aifgym.fitting.simulation.trials import declared_by
from aifgym.fitting.simulation.worlds import worlds_like
from aifgym.noise import Stream, generator
from aifgym.spaces import leaves
from aifgym.task import Task, describe_env

# A trial run with random choices shows what a world pays.
_TRIAL_RUN_STEPS, _FEWEST_TRIAL_RUNS = 2000, 16


class InWorld:
    """A world as the source of what follows simulated choices.

    Attributes:
        design: the data, with room in their observations for whatever the world gives.
        rewritten: the inputs and feedback that follow the simulation, and not the subjects.
    """

    def __init__(self, data: Episodes, models: Sequence[Model], env: gym.Env) -> None:
        self._env, self._task, self._worlds = env, Task.of(env), worlds_like(env)
        self._inputs = declared_by(models, "inputs")
        _require_same_actions(data.task, self._task)
        self._table = TableInWorld(data, self._task, models) if is_bandit(data.task) else None
        # A world that states how many decisions its trials have leaves none open.
        is_open = has_open_trials(data) and "decisions_per_trial" not in self._task.facts
        self._open = OpenTrials(self._table) if self._table and is_open else None
        if self._table is None:
            _require_same_observations(data.task, self._task)
            self.design, self.rewritten = data, [*self._inputs, *declared_by(models, "feedback")]
        else:
            self.design = self._table.design
            self.rewritten = [*self._table.from_world, *self._table.from_reward]
            self._try_the_world()

    def play(
        self, model: Model, copies: Episodes, values: np.ndarray, random: np.random.Generator
    ) -> Episodes:
        """Let the model choose in `copies`. `values` has a row for each run or for each step."""
        steps, seed = copies.steps, int(random.integers(2**62))
        by_step = len(values) != len(copies.subjects)
        if self._table or by_step or not steps.scored.all() or steps.available is not None:
            transcript, slots = self._transcript(copies), self._worlds.most_slots
            if self._open and by_step:
                remedy = "Fit it with effects that are the same throughout a trial."
                require_fixed_in_trials(copies, values, "a parameter", remedy)
                values = values[trial_starts(copies)]
            player = AgentPlayer(model.runtime(copies.task), transcript, values, random, slots)
            played = self._played(transcript, player, seed)
        else:
            played = play_freely(model, copies, values, self._env, seed)
        return replace(played, metadata=played.metadata | {"env": describe_env(self._env)})

    def _transcript(self, design: Episodes) -> Transcript:
        if source := self._open or self._table:
            return source.transcript(design)
        if has_open_trials(design):
            raise AifgymError(
                "These trials differ in their number of steps, so a simulation cannot keep their "
                "missed or forced steps. Make each trial an episode, or fit a table of choices."
            )
        return Transcript(design, self._task, self._inputs)

    def _played(self, transcript: Transcript, player: Player, seed: int) -> Episodes:
        if isinstance(transcript, OpenTranscript):
            transcript.play(self._worlds, player, seed)
        else:
            play_design(transcript, self._worlds, player, seed)
        return transcript.episodes()

    def _try_the_world(self) -> None:
        """Choose at random for some subjects, one with the longest episode among them."""
        design, subjects = self.design, len(self.design.subjects)
        runs = max(_TRIAL_RUN_STEPS * subjects // int(design.lengths.sum()), _FEWEST_TRIAL_RUNS)
        spread_out = np.arange(runs) * subjects // runs
        sample = design.select([design.runs[design.lengths.argmax()], *spread_out])
        transcript, random = self._transcript(sample), generator(Stream.SIMULATION)
        # What an open trial pays depends on how long it lasts, so there the subjects set the odds.
        counts = (
            np.bincount(design.steps.actions[~design.missed], None, design.task.action_space.n)
            if self._open
            else 1
        )
        played = self._played(transcript, RandomPlayer(transcript.design, random, counts), seed=0)
        require_like_outcomes(
            shown_outcomes(design)[0], shown_outcomes(played)[0], bool(self._open)
        )
        if _pays_its_outcomes(design) and not _pays_its_outcomes(played):
            raise AifgymError(
                "The world's reward is not the outcome that it shows for the chosen arm, as it is "
                "in the data. Remove any wrapper that changes rewards or actions."
            )


def _pays_its_outcomes(data: Episodes) -> bool:
    steps, (outcomes, shown) = data.steps, trial_outcomes(data)
    arms = data.task.action_space.start + np.arange(outcomes.shape[1])
    obtained = shown & (steps.actions[:, None] == arms)
    return np.allclose(outcomes[obtained], steps.rewards[obtained.any(axis=1)])


def _require_same_actions(data: Task, world: Task) -> None:
    """The world may count its actions from another number."""
    ours, theirs = data.action_space, world.action_space
    both_discrete = all(isinstance(space, gym.spaces.Discrete) for space in (ours, theirs))
    if ours != theirs and not (both_discrete and ours.n == theirs.n):
        raise AifgymError(
            f"The world has the actions {theirs}, but the data have {ours}. Set the world's "
            "options to match, such as our bandit's arms."
        )


def _require_same_observations(data: Task, world: Task) -> None:
    def form(task: Task) -> list[tuple]:
        parts = leaves(task.observation_space)
        return [(path, x.shape if isinstance(x, gym.spaces.Box) else x) for path, x in parts]

    if form(data) != form(world):
        raise AifgymError(
            f"The world has the observations {world.observation_space}, but the data have "
            f"{data.observation_space}. Give the world that the data came from."
        )
