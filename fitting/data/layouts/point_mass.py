"""A point mass's trajectories: a row is an observation and the force applied after it."""

import re
from dataclasses import replace

import gymnasium as gym
import numpy as np

from aifgym.agents.point_mass.base import is_point_mass
from aifgym.envs.physics import Physics
from aifgym.envs.point_mass import Env
from aifgym.episodes import Episodes, Steps, last_steps, rows_before_steps, spans, starts_of
from aifgym.errors import AifgymError, as_typed
from aifgym.fitting.data.layouts import any_world
from aifgym.fitting.data.roles.table import Table
from aifgym.fitting.data.steps.ordering import Arrangement
from aifgym.fitting.data.steps.trials import Trials
from aifgym.task import Task

ACTION, EPISODE = "action", "block"
_SENSED = ("position", "velocity", "target")
_ROUNDING = 1e-6


def read(trials: Trials, world: gym.Env | None) -> Episodes:
    """Return the trajectories, in the default physics unless `world` has others.

    An episode's last force may be blank.
    """
    table = trials.table
    table.reading.refuse_for("trajectories", "missing", "arms", "carry_over")
    suffixes = _axis_suffixes(table)
    task, arrangement = _task(table, world, len(suffixes)), trials.arrangement
    rows, physics = arrangement.rows, Physics(**task.facts["physics"])
    is_last = np.zeros(len(table), bool)
    is_last[rows] = last_steps(arrangement.lengths)
    sensed = [f"{kind}{suffix}" for kind in _SENSED for suffix in suffixes]
    pushed = [f"force{suffix}" for suffix in suffixes]
    observations, forces = np.split(table.numbers(sensed + pushed), [len(sensed)], axis=1)
    for key, column in zip(sensed, observations.T, strict=True):
        table.refuse(key, np.isnan(column), "it is blank. Every row needs a whole observation.")
    no_force = is_last & np.isnan(forces).all(axis=1)
    for key, column in zip(pushed, forces.T, strict=True):
        _check_forces(table, key, column, no_force, physics.max_force)
    _check_steps(table, arrangement, is_last, no_force, pushed[0])

    acted = ~no_force[rows]
    lengths = arrangement.lengths - ~acted[last_steps(arrangement.lengths)]
    observations = observations[rows][_observation_rows(arrangement.lengths, lengths)]
    steps = _steps(physics, observations, forces[rows][acted], lengths)
    carried = arrangement.carried(table, {*sensed, *pushed})
    steps = replace(steps, columns={name: column[acted] for name, column in carried.items()})
    arrangement = arrangement._replace(lengths=lengths, file_rows=arrangement.file_rows[acted])
    return arrangement.episodes(task, steps)


def _axis_suffixes(table: Table) -> list[str]:
    axes = [axis for axis in table.suffixes("force") if re.fullmatch(r"\d+|[xyz]", axis)]
    axes.sort(key=lambda axis: (len(axis), axis))
    return [""] if "force" in table else [f"_{axis}" for axis in axes]


def _task(table: Table, world: gym.Env | None, axes: int) -> Task:
    task = Task.of(Env(dimensions=axes) if world is None else world)
    if not is_point_mass(task) or task.action_space.shape != (axes,):
        raise AifgymError(
            f"{table.name} has {axes} axes, and the world given is no such point mass."
        )
    return task


def _check_forces(
    table: Table, key: str, forces: np.ndarray, no_force: np.ndarray, limit: float
) -> None:
    blank = np.isnan(forces) & ~no_force
    table.refuse(key, blank, "it is blank. Only an episode's last row may be.")
    table.refuse(
        key,
        np.abs(forces) > limit * (1 + _ROUNDING),
        f"it is past the force limit of {limit:g}. Give the world, with "
        + as_typed("world=gym.make(ID, max_force=N).", "--world ID --world-set max_force=N."),
    )


def _check_steps(
    table: Table,
    arrangement: Arrangement,
    is_last: np.ndarray,
    no_force: np.ndarray,
    force_key: str,
) -> None:
    gaps, is_first = np.zeros((2, len(table)), bool)
    if "trial" in table:
        gaps[arrangement.rows[:-1]] = np.diff(table.numbers(["trial"])[arrangement.rows, 0]) != 1
        table.refuse("trial", gaps & ~is_last, "the next step is missing. Give a row for each.")
    is_first[arrangement.rows[starts_of(arrangement.lengths)]] = True
    table.refuse(force_key, is_first & no_force, "this episode has no force at all.")


def _observation_rows(rows: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Where an episode's last force has no observation after it, the one before stands in."""
    last = np.cumsum(rows) - 1
    return np.minimum(spans(starts_of(rows), steps + 1), last.repeat(steps + 1))


def _steps(
    physics: Physics, observations: np.ndarray, forces: np.ndarray, lengths: np.ndarray
) -> Steps:
    position, _, target = np.hsplit(observations, 3)
    before = rows_before_steps(lengths)
    return Steps(
        observations,
        actions=np.clip(forces / physics.max_force, -1, 1),
        rewards=-physics.cost(position[before + 1] - target[before], forces).sum(axis=1),
        terminated=np.zeros(len(forces), bool),
        truncated=last_steps(lengths),
        scored=np.ones(len(forces), bool),
    )


def suits(data: Episodes) -> bool:
    """Return whether the episodes are of a point mass."""
    return is_point_mass(data.task)


def columns(data: Episodes) -> dict[str, np.ndarray]:
    """Return the position, velocity, target and force on each axis."""
    seen = np.split(data.steps.observations[data.observation_rows], len(_SENSED), axis=1)
    forces = data.task.facts["physics"]["max_force"] * data.steps.actions.astype(float).clip(-1, 1)
    return {
        f"{kind}_{axis + 1}": column
        for kind, array in zip((*_SENSED, "force"), (*seen, forces), strict=True)
        for axis, column in enumerate(array.T)
    }


describe = any_world.describe
