"""Named columns that grow by a few rows at a time."""

from collections.abc import Hashable, Iterator
from itertools import chain

import numpy as np

NamedArrays = dict[Hashable, np.ndarray]
Entry = tuple[np.ndarray, NamedArrays]  # with the run of each row

_MOST_LOOSE_ENTRIES = 256  # an array of one row takes far more memory than its numbers


class Columns:
    """A column has NaN where an entry lacked it, and is left out if its shape ever changed."""

    def __init__(self) -> None:
        self._joined: list[Entry] = []
        self._loose: list[Entry] = []
        self._ragged: set[Hashable] = set()

    @property
    def is_empty(self) -> bool:
        """Whether no row has been added."""
        return not self._joined and not self._loose

    def add(self, runs: np.ndarray, rows: NamedArrays) -> None:
        """Add a row of each column for each of these runs."""
        self._loose.append((runs, rows))
        if len(self._loose) == _MOST_LOOSE_ENTRIES:
            self._joined.append(self._join(self._loose))
            self._loose = []

    def by_run(self) -> tuple[np.ndarray, dict]:
        """Each row's run, and the columns: run after run, and within a run as they were added."""
        entries = self._joined + self._loose
        runs = np.concatenate([runs for runs, _ in entries])
        order = runs.argsort(kind="stable")
        return runs[order], {key: column[order] for key, column in self._columns(entries)}

    def _join(self, entries: list[Entry]) -> Entry:
        return np.concatenate([runs for runs, _ in entries]), dict(self._columns(entries))

    def _columns(self, entries: list[Entry]) -> Iterator[tuple[Hashable, np.ndarray]]:
        for key in dict.fromkeys(chain.from_iterable(rows for _, rows in entries)):
            shape = next(rows[key].shape[1:] for _, rows in entries if key in rows)
            parts = [
                rows[key] if key in rows else np.full((len(runs), *shape), np.nan)
                for runs, rows in entries
            ]
            try:
                column = np.concatenate(parts)
            except ValueError:
                self._ragged.add(key)
            if key not in self._ragged:
                yield key, column
