"""Collecting transitions from any number of interleaved runs into Episodes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from aifgym.episodes import Episodes, Steps
from aifgym.errors import AifgymError
from aifgym.metadata import Metadata
from aifgym.rollouts.engine.columns import Columns
from aifgym.spaces import Numbers, Observation, assemble, at_path, leaves
from aifgym.task import Task

_NUMBERS = (int, float, np.generic, np.ndarray)


class TransitionLog:
    """Takes a row for each of `runs`. The mask `slots` picks those from a vector's batches.

    With no mask, each value is a single environment's. All are copied, as arrays get reused.
    """

    def __init__(self, task: Task) -> None:
        self.task = task
        self._leaves = list(leaves(task.observation_space))
        self._seen, self._taken = Columns(), Columns()

    def add_observations(
        self,
        runs: np.ndarray,
        slots: Numbers,
        observations: Observation,
        info: Mapping,
        first: bool,
    ) -> None:
        """Add observations with their infos. They begin episodes if they are the `first`."""
        rows = _numeric("infos", info, slots)
        rows["first"] = np.array([first]).repeat(len(runs))
        for path, leaf in self._leaves:
            rows["observations", path] = _rows(at_path(observations, path), slots, leaf.shape)
        self._seen.add(runs, rows)

    def add_steps(
        self, runs: np.ndarray, slots: Numbers, step: tuple, log_prob: Numbers, beliefs: Mapping
    ) -> None:
        """`step` is the action, the reward and the two end flags."""
        rows = _numeric("beliefs", beliefs, slots)
        rows["actions"] = _rows(step[0], slots, self.task.action_space.shape)
        for name, value in zip(("rewards", "terminated", "truncated"), step[1:], strict=True):
            rows[name] = _rows(value, slots)
        if log_prob is not None:
            rows["log_probs"] = _rows(log_prob, slots)
        self._taken.add(runs, rows)

    def episodes(self, metadata: Metadata) -> Episodes:
        """Return all that has been added."""
        if self._taken.is_empty:
            raise AifgymError("Nothing has been recorded. Step the recorder, not the inner env.")
        run_of_row, seen = self._seen.by_run()
        # A reset that no step follows is no episode.
        kept = ~(seen["first"] & np.append(seen["first"][1:], True))
        if not kept.all():
            run_of_row, seen = run_of_row[kept], {key: rows[kept] for key, rows in seen.items()}
        starts = np.flatnonzero(seen["first"])
        names, runs = np.unique(run_of_row[starts], return_inverse=True)
        lengths = np.diff(starts, append=len(run_of_row)) - 1
        steps = self._steps(seen, self._taken.by_run()[1])
        return Episodes.from_steps(self.task, steps, lengths, runs, names, metadata=metadata)

    def _steps(self, seen: dict, taken: dict) -> Steps:
        parts = (seen["observations", path] for path, _ in self._leaves)
        return Steps(
            assemble(self.task.observation_space, parts),
            taken["actions"],
            taken["rewards"].astype(float),
            taken["terminated"].astype(bool),
            taken["truncated"].astype(bool),
            scored=np.ones(len(taken["actions"]), bool),
            log_probs=taken.get("log_probs"),
            infos=_group("infos", seen),
            beliefs=_group("beliefs", taken),
        )


def _rows(value: Any, slots: Numbers, shape: tuple[int, ...] = ()) -> np.ndarray:
    if slots is None:
        return np.array(value).reshape(1, *shape)
    return np.asarray(value).reshape(len(slots), *shape)[slots]


def _numeric(group: str, named: Mapping, slots: Numbers) -> dict[Any, np.ndarray]:
    """Keep the numbers. A vector info marks with `_name` the slots that have `name`."""
    kept = {}
    for name, value in named.items():
        if isinstance(value, _NUMBERS) and not str(name).startswith("_"):
            rows = np.array(value)[slots]  # None adds the axis that a single value lacks
            if rows.dtype.kind not in "biuf":
                continue
            if slots is not None and not (present := named.get(f"_{name}", slots)[slots]).all():
                rows = rows.astype(float)
                rows[~present] = np.nan
            kept[group, str(name)] = rows
    return kept


def _group(group: str, columns: dict) -> dict[str, np.ndarray]:
    return {key[1]: rows for key, rows in columns.items() if key[0] == group}
