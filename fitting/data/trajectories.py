"""A table of a point mass's observations and forces as Episodes."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from aifgym.agents.point_mass.base import is_point_mass
from aifgym.envs.physics import Physics
from aifgym.envs.point_mass import Env
from aifgym.episodes import Episodes, Steps, last_steps, spans, starts_of
from aifgym.errors import AifgymError
from aifgym.fitting.data.assembly import carried_columns
from aifgym.fitting.data.headers import AXIS
from aifgym.fitting.data.ordering import Layout, lay_out
from aifgym.fitting.data.table import Table
from aifgym.rollouts.loop import single_env
from aifgym.task import Task

FORCE_COLUMNS = ("force", "force_1", "force_x", "force_0")
_ROUNDING = 1e-6


def read_trajectories(table: Table, world: Any) -> Episodes:
    """A row is an observation and the force applied after it. The last force may be blank."""
    suffixes = _axis_suffixes(table)
    task, layout = _task(table, world, len(suffixes)), lay_out(table, carry_over=False)
    physics, is_last = Physics(**task.facts["physics"]), np.zeros(len(table), bool)
    is_last[layout.rows] = last_steps(layout.lengths)
    sensed = [f"{kind}{s}" for kind in ("position", "velocity", "target") for s in suffixes]
    pushed = [f"force{s}" for s in suffixes]
    observations, forces = np.split(table.numbers(sensed + pushed), [len(sensed)], axis=1)
    for key, column in zip(sensed, observations.T, strict=True):
        table.refuse(key, np.isnan(column), "it is blank. Every row needs a whole observation.")
    no_force = is_last & np.isnan(forces).all(axis=1)
    for key, column in zip(pushed, forces.T, strict=True):
        _check_forces(table, key, column, no_force, physics.max_force)
    _check_steps(table, layout, is_last, no_force, pushed[0])

    acted = ~no_force[layout.rows]
    lengths = layout.lengths - ~acted[last_steps(layout.lengths)]
    observations = observations[layout.rows][_observation_rows(layout.lengths, lengths)]
    steps = _steps(physics, observations, forces[layout.rows][acted], lengths)
    carried = carried_columns(table, layout, {"subject", *sensed, *pushed})
    steps = replace(steps, columns={name: column[acted] for name, column in carried.items()})
    return Episodes.from_steps(task, steps, lengths, layout.runs, layout.subjects, restarts=True)


def _axis_suffixes(table: Table) -> list[str]:
    axes = [axis for axis in table.suffixes("force") if re.fullmatch(AXIS, axis)]
    axes.sort(key=lambda axis: (len(axis), axis))
    return [""] if "force" in table else [f"_{axis}" for axis in axes]


def _task(table: Table, world: Any, axes: int) -> Task:
    task = Task.of(Env(dimensions=axes) if world is None else single_env(world))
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
        f"it is past the force limit of {limit:g}. Give the world with --world and "
        "--world-set max_force=N.",
    )


def _check_steps(
    table: Table, layout: Layout, is_last: np.ndarray, no_force: np.ndarray, force_key: str
) -> None:
    gaps, is_first = np.zeros((2, len(table)), bool)
    if "trial" in table:
        gaps[layout.rows[:-1]] = np.diff(table.numbers(["trial"])[layout.rows, 0]) != 1
        table.refuse("trial", gaps & ~is_last, "the next step is missing. Give a row for each.")
    is_first[layout.rows[starts_of(layout.lengths)]] = True
    table.refuse(force_key, is_first & no_force, "this episode has no force at all.")


def _observation_rows(rows: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Where an episode's last force has no observation after it, the one before stands in."""
    last = np.cumsum(rows) - 1
    return np.minimum(spans(starts_of(rows), steps + 1), last.repeat(steps + 1))


def _steps(
    physics: Physics, observations: np.ndarray, forces: np.ndarray, lengths: np.ndarray
) -> Steps:
    position, _, target = np.hsplit(observations, 3)
    before = spans(starts_of(lengths + 1), lengths)
    return Steps(
        observations,
        actions=np.clip(forces / physics.max_force, -1, 1),
        rewards=-physics.cost(position[before + 1] - target[before], forces).sum(axis=1),
        terminated=np.zeros(len(forces), bool),
        truncated=last_steps(lengths),
        scored=np.ones(len(forces), bool),
    )
