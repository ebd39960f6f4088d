"""The steps of any world: an observation, an action, a reward and the next observation a row."""

import gymnasium as gym
import numpy as np

from aifgym.episodes import MISSED, Episodes, Steps, last_steps, rows_before_steps
from aifgym.errors import AifgymError, as_typed, listing
from aifgym.fitting.data.cells import refuse_large
from aifgym.fitting.data.roles.keys import column_key
from aifgym.fitting.data.roles.table import Table
from aifgym.fitting.data.steps.ordering import Arrangement
from aifgym.fitting.data.steps.trials import Trials
from aifgym.spaces import Observation, assemble, at_path, integer_range, leaves, map_arrays
from aifgym.task import Task

ACTION, EPISODE = "action", "episode"


def read(trials: Trials, world: gym.Env | None) -> Episodes:
    """Return the episodes of a table that has a column for each number in the world's spaces."""
    table, arrangement = trials.table, trials.arrangement
    if world is None:
        advice = as_typed("Read it with aifgym.read_data(..., world='ID')", "Pass --world=ID")
        raise AifgymError(
            f"{table.name} holds the steps of a world. {advice}, with the id that gym.make takes."
        )
    task = Task.of(world)
    parts = {"observation": task.observation_space, "action": task.action_space}
    parts["next_observation"] = task.observation_space
    keys = [
        column_key(name)
        for part, space in parts.items()
        for path, leaf in leaves(space)
        for name in _names(part, path, leaf)
    ]
    theirs = {key for key in table.columns if key.startswith(("observation", "next_observation"))}
    if odd := [key for key in keys if key not in table] or sorted(theirs - set(keys)):
        raise AifgymError(
            f"{table.name} and the world differ in the columns {listing(odd, 5)}. Give the world "
            "that the table was written from, with the same options."
        )
    action_keys = [column_key(name) for name in _names("action", (), task.action_space)]
    rows, missed = arrangement.rows, np.isnan(table.numbers(action_keys)).all(axis=1)
    actions = _read_values(table, "action", task.action_space, missed)
    if missed.any() and not task.can_miss:
        actions = actions.astype(float)
        actions[missed] = np.nan
    rewards = table.numbers(["reward"])[:, 0]
    table.refuse("reward", np.isnan(rewards) & ~missed, "it is blank. Every step needs a reward.")
    available_keys = table.numbered("available")
    if available_keys and len(available_keys) != getattr(task.action_space, "n", 0):
        raise AifgymError(f"{table.name} must have a column available_k for each action, or none.")
    available = [table.flags(key, blank=None)[rows] for key in available_keys]
    used = {*keys, *available_keys, "reward", "terminated", "truncated", "forced"}
    steps = Steps(
        _observations(table, task.observation_space, arrangement),
        actions[rows],
        np.nan_to_num(rewards)[rows],
        terminated=_ends(table, "terminated", arrangement),
        truncated=_ends(table, "truncated", arrangement),
        scored=(~table.flags("forced", blank=False) & ~missed)[rows],
        available=np.stack(available, axis=1) if available else None,
        columns=arrangement.carried(table, used),
        order=arrangement.order,
    )
    return arrangement.episodes(task, steps)


def _observations(table: Table, space: gym.Space, arrangement: Arrangement) -> Observation:
    rows, lengths = arrangement.rows, arrangement.lengths
    places, inner = rows_before_steps(lengths), np.flatnonzero(~last_steps(lengths))

    def joined(before: np.ndarray, after: np.ndarray) -> np.ndarray:
        same = np.isclose(before[rows[inner + 1]], after[rows[inner]], rtol=1e-6, atol=0)
        if len(breaks := inner[~same.all(axis=tuple(range(1, same.ndim)))]):
            raise AifgymError(
                f"{table.place(rows[breaks[0]])}: the next observation is not that of the next "
                "step. Restore any row that is missing, and number each episode in a column."
            )
        both = np.empty(
            (len(rows) + len(lengths), *before.shape[1:]), np.result_type(before, after)
        )
        both[places + 1] = after[rows]
        both[places] = before[rows]
        return both

    nowhere = np.zeros(len(table), bool)
    parts = (
        _read_values(table, part, space, nowhere) for part in ("observation", "next_observation")
    )
    return map_arrays(joined, *parts)


def _read_values(table: Table, part: str, space: gym.Space, missed: np.ndarray) -> Observation:
    """A value of the space for each row, which is MISSED in the `missed` ones."""
    arrays = []
    for path, leaf in leaves(space):
        keys = [column_key(name) for name in _names(part, path, leaf)]
        values = table.numbers(keys)
        wrong = np.isnan(values)
        if (integers := integer_range(leaf)) is not None:
            index = values - np.ravel(integers[0])
            wrong |= (index < 0) | (index >= np.ravel(integers[1]))
        if leaf.dtype.kind != "f":
            wrong |= values != values.round()
        for key, column in zip(keys, wrong.T, strict=True):
            table.refuse(key, column & ~missed, f"it is blank, or outside the world's {leaf}.")
        values[missed] = MISSED
        # A recording may be more precise than its space, and then it stays so.
        narrow = values.astype(leaf.dtype)
        arrays.append((narrow if (narrow == values).all() else values).reshape(-1, *leaf.shape))
    return assemble(space, iter(arrays))


def _ends(table: Table, key: str, arrangement: Arrangement) -> np.ndarray:
    ends, early = table.flags(key, blank=False), np.zeros(len(table), bool)
    early[arrangement.rows] = ~last_steps(arrangement.lengths)
    if key in table:
        table.refuse(key, ends & early, "the episode goes on. Number each in a column, episode.")
    return ends[arrangement.rows]


def _names(part: str, path: tuple[str | int, ...], leaf: gym.Space) -> list[str]:
    return ["_".join(map(str, (part, *path, *index))) for index in np.ndindex(leaf.shape or ())]


def suits(data: Episodes) -> bool:
    """Return True: any episodes can be written so."""
    return True


def columns(data: Episodes) -> dict[str, np.ndarray]:
    """Return a column for each number in the observations and the action, and the step's flags."""
    steps, task, before = data.steps, data.task, data.observation_rows
    width = sum(int(np.prod(leaf.shape)) for _, leaf in leaves(task.observation_space))
    refuse_large("A table of these episodes (save them as .npz)", len(before), 2 * width)
    found = _flattened("observation", task.observation_space, steps.observations, before)
    found |= _flattened("action", task.action_space, steps.actions, np.arange(len(before)))
    if (missed := data.missed).any() and task.can_miss:
        found["action"] = np.where(missed, np.nan, steps.actions)
    found["reward"] = steps.rewards.astype(float)
    found |= _flattened("next_observation", task.observation_space, steps.observations, before + 1)
    found |= {"terminated": steps.terminated.astype(int), "truncated": steps.truncated.astype(int)}
    if (forced := ~steps.scored & ~missed).any():
        found["forced"] = forced.astype(int)
    if steps.available is not None:
        found |= {f"available_{n + 1}": one.astype(int) for n, one in enumerate(steps.available.T)}
    return found


def _flattened(
    part: str, space: gym.Space, values: Observation, rows: np.ndarray
) -> dict[str, np.ndarray]:
    found: dict[str, np.ndarray] = {}
    for path, leaf in leaves(space):
        array = at_path(values, path)[rows].reshape(len(rows), -1)
        array = array.astype(float if array.dtype.kind == "f" else int)
        found |= dict(zip(_names(part, path, leaf), array.T, strict=True))
    return found


def describe(data: Episodes) -> dict[str, str]:
    """Return the actions' space and the range of the rewards."""
    rewards = data.steps.rewards
    return {
        "actions": str(data.task.action_space),
        "rewards": f"{rewards.min():g} to {rewards.max():g}",
    }
