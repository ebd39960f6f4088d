"""Choosing how some data can be simulated, checking that they can, and naming what comes out."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pandas as pd

from aifgym.agents import Model
from aifgym.agents.engine.audit import audit
from aifgym.envs.outcomes import is_bandit
from aifgym.episodes import Episodes
from aifgym.errors import AifgymError, option, whole_number
from aifgym.fitting.data.roles.keys import STRUCTURE, column_key
from aifgym.fitting.estimates import Fitted
from aifgym.fitting.simulation.free_play import MAX_SIMULATED_STEPS
from aifgym.fitting.simulation.in_world import InWorld
from aifgym.fitting.simulation.schedule import SCHEDULE_COLUMNS, RewardSchedule
from aifgym.fitting.simulation.trials import declared_by
from aifgym.noise import Stream, generator
from aifgym.rollouts.loop import single_env

WorldLike = gym.Env | str
"""An environment, its id, or "file.py:name"."""


class Simulator:
    """Simulates subjects with the design of `data`. Making one checks that this can be done.

    Args:
        data: the behaviour, with the models' inputs and feedback in its observations.
        models: every model that will be simulated, or fitted to what is simulated.
        world: where the consequences of choices come from; by default, from the data.
        keep: columns to carry over, besides those that are plainly part of the design.
    """

    def __init__(
        self,
        data: Episodes,
        models: Sequence[Model],
        world: WorldLike | None = None,
        keep: Collection[str] = (),
    ) -> None:
        self._source: RewardSchedule | InWorld
        if world is not None:
            self._source = InWorld(data, models, single_env(world))
        elif is_bandit(data.task):
            self._source = RewardSchedule(data, models)
        else:
            raise AifgymError(
                "These data do not say what other actions would have led to. Give the world that "
                f"they came from, with {option('world')}."
            )
        named = [*declared_by(models, "inputs"), *keep]
        columns = _design_columns(data, named, declared_by(models, "feedback"))
        if world is not None:
            outdated = _schedule_keys(data, declared_by(models, "feedback"))
            outdated -= set(map(column_key, named))
            columns = {n: x for n, x in columns.items() if column_key(n) not in outdated}
        self._design = self._source.design.with_steps(columns=columns, beliefs={})

    def run(
        self, model: Model, values: np.ndarray, seed: int, step_values: np.ndarray | None = None
    ) -> Episodes:
        """Return a simulated run for each row of `values`, named "subject#repeat".

        Args:
            values: a row for each subject, repeat after repeat.
            step_values: a row for each step of one repeat, where they change within a subject.
        """
        data, random = self._design, generator(Stream.SIMULATION, seed)
        repeat, source = np.divmod(np.arange(len(values)), len(data.subjects))
        names = [f"{data.subjects[run]}#{n + 1}" for run, n in zip(source, repeat, strict=True)]
        copies, repeats = replace(data.select(source), subjects=tuple(names)), int(repeat[-1]) + 1
        used = values
        if step_values is not None and (step_values != values[data.run_of_step]).any():
            used = np.tile(step_values, (repeats, 1))
        played = _with_columns(
            self._source.play(model, copies, used, random), self._source.rewritten
        )
        # Simulated subjects may go where no real one did.
        audit(model.runtime(played.task), played, values)
        about = model.describe(played.task, values) | {"seed": seed, "repeats": repeats}
        return replace(played, metadata=played.metadata | about)


def covariate_columns(fitted: Fitted) -> list[str]:
    """Return the columns with which the fitted parameters change within a subject."""
    return [covariate.column for slope in fitted.slopes for covariate in slope.covariates]


def check_repeats(data: Episodes, repeats: int) -> None:
    """Raise unless `repeats` is a count, and that many copies of the data are within the limit."""
    steps = whole_number("repeats", repeats) * int(data.lengths.sum())
    whole_number("The number of trials to simulate", steps, most=MAX_SIMULATED_STEPS)


def _design_columns(
    data: Episodes, named: Sequence[str], feedback: Sequence[str]
) -> dict[str, np.ndarray]:
    """The columns that a subject was given. Others, such as reaction times, follow real choices."""
    whole_names = {*STRUCTURE, *SCHEDULE_COLUMNS, *map(column_key, named)}
    prefixes = tuple(f"{column_key(name)}_" for name in ("option", *SCHEDULE_COLUMNS, *feedback))
    # Where every episode is one step, only what is fixed for a subject tells of the design.
    later = data.step_in_episode > 0
    if not later.any():
        later = np.diff(data.run_of_step, prepend=-1) == 0

    def is_design(name: str, column: np.ndarray) -> bool:
        if (key := column_key(name)) in map(column_key, feedback):
            return False
        if key in whole_names or key.startswith(prefixes):
            return True
        return not np.diff(pd.factorize(column)[0], prepend=0)[later].any()

    return {name: column for name, column in data.steps.columns.items() if is_design(name, column)}


def _schedule_keys(data: Episodes, feedback: Sequence[str]) -> set[str]:
    """The columns that say what each arm would pay, which is not so in a world's simulation."""
    if not is_bandit(data.task):
        return set()
    suffixes = {*data.arm_labels, *range(data.task.action_space.n + 1)}
    by_arm = (f"{name}_{arm}" for name in (*SCHEDULE_COLUMNS, *feedback) for arm in suffixes)
    return {*SCHEDULE_COLUMNS, *map(column_key, by_arm)}


def _with_columns(played: Episodes, names: Sequence[str]) -> Episodes:
    """Write the simulated inputs and feedback where a table would have them."""
    columns, keys = dict(played.steps.columns), {column_key(n): n for n in played.steps.columns}
    for name, (kind, _) in played.metadata.get("observed", {}).items():
        if name in names and column_key(name) not in ("reward", "outcome", *STRUCTURE):
            values = played.steps.observations[name][played.observation_rows + (kind == "feedback")]
            labels = played.task.facts.get("labels", {}).get(name)
            column = values if labels is None else np.array(labels, object)[values]
            columns[keys.get(column_key(name), name)] = column
    return played.with_steps(columns=columns)
