"""Collecting transitions from any number of interleaved runs into Episodes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from aifgym.episodes import Episodes, Steps
from aifgym.errors import AifgymError
from aifgym.spaces import assemble, at_path, leaves
from aifgym.task import Task


class Tape:
    """Entries are batches with a row a run, and are copied, because environments reuse arrays."""

    def __init__(self, task: Task) -> None:
        self.task = task
        self._leaves = list(leaves(task.observation_space))
        self._seen: list[tuple] = []
        self._taken: list[tuple] = []

    def add_observations(
        self, runs: np.ndarray, rows: Any, observations: Any, info: Mapping, first: bool
    ) -> None:
        """`rows` picks the rows of `runs` from a batch; None makes a batch of a single value."""
        arrays = [_pick(at_path(observations, path), rows) for path, _ in self._leaves]
        self._seen.append((runs, first, arrays, _numeric(info, rows)))

    def add_steps(
        self, runs: np.ndarray, rows: Any, step: tuple, log_prob: Any, beliefs: Mapping
    ) -> None:
        """`step` is the action, the reward and the two end flags."""
        log_probs = {} if log_prob is None else {"log_probs": _pick(log_prob, rows)}
        self._taken.append(
            (runs, [_pick(x, rows) for x in step], log_probs, _numeric(beliefs, rows))
        )

    def episodes(self, metadata: dict[str, Any]) -> Episodes:
        if not self._taken:
            raise AifgymError("Nothing has been recorded. Step the recorder, not the inner env.")
        seen_runs, firsts, arrays, infos = zip(*self._seen, strict=True)
        counts = [len(runs) for runs in seen_runs]
        run_of_row = np.concatenate(seen_runs)
        order = run_of_row.argsort(kind="stable")
        first = np.repeat(firsts, counts)[order]
        # A reset that no step follows is no episode.
        kept = ~(first & np.append(first[1:], True))
        order, starts = order[kept], np.flatnonzero(first[kept])
        parts = (
            _joined(batches, leaf.shape)[order]
            for batches, (_, leaf) in zip(zip(*arrays, strict=True), self._leaves, strict=True)
        )
        observations = assemble(self.task.observation_space, parts)
        steps = self._steps(observations, _columns(infos, counts, order))
        names, runs = np.unique(run_of_row[order][starts], return_inverse=True)
        lengths = np.diff(starts, append=len(order)) - 1
        return Episodes.from_steps(self.task, steps, lengths, runs, names, metadata=metadata)

    def _steps(self, observations: Any, infos: dict[str, np.ndarray]) -> Steps:
        runs, steps, log_probs, beliefs = zip(*self._taken, strict=True)
        counts, order = [len(batch) for batch in runs], np.concatenate(runs).argsort(kind="stable")
        actions, rewards, terminated, truncated = zip(*steps, strict=True)
        return Steps(
            observations,
            _joined(actions, self.task.action_space.shape)[order],
            _joined(rewards, ())[order].astype(float),
            _joined(terminated, ())[order].astype(bool),
            _joined(truncated, ())[order].astype(bool),
            scored=np.ones(len(order), bool),
            log_probs=_columns(log_probs, counts, order).get("log_probs"),
            infos=infos,
            beliefs=_columns(beliefs, counts, order),
        )


def _pick(batch: Any, rows: Any) -> np.ndarray:
    return np.array(batch)[rows]


def _joined(batches: Any, shape: tuple[int, ...]) -> np.ndarray:
    return np.concatenate([batch.reshape(len(batch), *shape) for batch in batches])


def _numeric(named: Mapping, rows: Any) -> dict[str, np.ndarray]:
    """Keep the numbers. A vector info marks with `_name` the slots that have `name`."""
    kept = {}
    for name, value in named.items():
        if not isinstance(value, int | float | np.generic | np.ndarray) or str(name).startswith(
            "_"
        ):
            continue
        array = _pick(value, rows)
        if array.dtype.kind in "biuf":
            if rows is not None and not (present := named.get(f"_{name}", rows)[rows]).all():
                array = array.astype(float)
                array[~present] = np.nan
            kept[str(name)] = array
    return kept


def _columns(entries: Any, counts: list[int], order: np.ndarray) -> dict[str, np.ndarray]:
    """Join each name's batches, with NaN where an entry lacks it. Ragged values are left out."""
    shapes: dict[str, set] = {}
    for entry in entries:
        for name, array in entry.items():
            shapes.setdefault(name, set()).add(array.shape[1:])
    return {
        name: np.concatenate(
            [
                entry[name] if name in entry else np.full((count, *shape), np.nan)
                for entry, count in zip(entries, counts, strict=True)
            ]
        )[order]
        for name, (shape, *others) in shapes.items()
        if not others
    }
