"""A table of a point mass's observations and forces as Episodes."""

import re
from typing import Any

import numpy as np

from aifgym.agents.point_mass.base import is_point_mass
from aifgym.envs.physics import Physics
from aifgym.envs.point_mass import Env
from aifgym.episodes import Episodes, Steps, spans, starts_of
from aifgym.errors import AifgymError
from aifgym.fitting.reading.assembly import carried_columns, last_steps
from aifgym.fitting.reading.ordering import lay_out
from aifgym.fitting.reading.table import AXIS, Table
from aifgym.rollouts.loop import single_env
from aifgym.task import Task

FORCE_COLUMNS = ("force", "force_1", "force_x", "force_0")
_ROUNDING = 1e-6


def read_trajectories(table: Table, world: Any) -> Episodes:
    """A row is an observation and the force applied after it. The last force may be blank."""
    axes = [axis for axis in table.suffixes("force") if re.fullmatch(AXIS, axis)]
    axes.sort(key=lambda axis: (len(axis), axis))
    suffixes = [""] if "force" in table else [f"_{axis}" for axis in axes]
    task = Task.of(Env(dimensions=len(suffixes)) if world is None else single_env(world))
    if not is_point_mass(task) or task.action_space.shape != (len(suffixes),):
        raise AifgymError(
            f"{table.name} has {len(suffixes)} axes, and the world given is no such point mass."
        )
    physics, layout = Physics(**task.facts["physics"]), lay_out(table, carry_over=False)
    sensed = [f"{kind}{s}" for kind in ("position", "velocity", "target") for s in suffixes]
    pushed = [f"force{s}" for s in suffixes]
    observations, forces = np.split(table.numbers(sensed + pushed), [len(sensed)], axis=1)
    is_last = np.zeros(len(table), bool)
    is_last[layout.rows] = last_steps(layout.lengths)
    no_force = is_last & np.isnan(forces).all(axis=1)
    for key, column in zip(sensed, observations.T, strict=True):
        table.refuse(key, np.isnan(column), "it is blank. Every row needs a whole observation.")
    for key, column in zip(pushed, forces.T, strict=True):
        table.refuse(
            key, np.isnan(column) & ~no_force, "it is blank. Only an episode's last row may be."
        )
        beyond = np.abs(column) > physics.max_force * (1 + _ROUNDING)
        table.refuse(
            key,
            beyond,
            f"it is past the force limit of {physics.max_force:g}. Give the world with --world and "
            "--world-set max_force=N.",
        )

    if "trial" in table:
        gaps = np.zeros(len(table), bool)
        gaps[layout.rows[:-1]] = np.diff(table.numbers(["trial"])[layout.rows, 0]) != 1
        table.refuse("trial", gaps & ~is_last, "the next step is missing. Give a row for each.")
    acted = ~no_force[layout.rows]
    lengths = layout.lengths - ~acted[np.cumsum(layout.lengths) - 1]
    for episode in np.flatnonzero(lengths == 0):
        raise table.error(
            pushed[0],
            layout.rows[starts_of(layout.lengths)[episode]],
            "this episode has no force at all.",
        )
    # Where the last force has no observation after it, the one before stands in. Nothing scores it.
    seen = np.minimum(
        spans(starts_of(layout.lengths), lengths + 1),
        np.repeat(np.cumsum(layout.lengths) - 1, lengths + 1),
    )
    observations, forces = observations[layout.rows][seen], forces[layout.rows][acted]
    before = spans(starts_of(lengths + 1), lengths)
    errors = observations[before + 1, : len(suffixes)] - observations[before, -len(suffixes) :]
    carried = carried_columns(table, layout, {"subject", *sensed, *pushed})
    steps = Steps(
        observations,
        np.clip(forces / physics.max_force, -1, 1),
        -physics.cost(errors, forces).sum(axis=1),
        terminated=np.zeros(len(forces), bool),
        truncated=last_steps(lengths),
        scored=np.ones(len(forces), bool),
        columns={name: column[acted] for name, column in carried.items()},
    )
    return Episodes.from_steps(task, steps, lengths, layout.runs, layout.subjects, restarts=True)
