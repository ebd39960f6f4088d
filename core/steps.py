"""The arrays of recorded steps, without their division into episodes and runs."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from aifgym.spaces import Observation, map_arrays

PER_OBSERVATION = ("observations", "infos")


@dataclass(frozen=True, eq=False, repr=False)
class Steps:
    """Every step of every episode, end to end.

    `observations` and `infos` have T + 1 rows for an episode of T steps; the rest have T.
    """

    observations: Observation
    actions: np.ndarray
    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    scored: np.ndarray  # false where the action does not count toward a likelihood
    available: np.ndarray | None = None  # (steps, arms), where some arms were not on offer
    log_probs: np.ndarray | None = None  # the acting agent's own
    infos: dict[str, np.ndarray] = field(default_factory=dict)
    beliefs: dict[str, np.ndarray] = field(default_factory=dict)  # when each action was chosen
    columns: dict[str, np.ndarray] = field(default_factory=dict)  # carried from a trial table
    order: np.ndarray | None = None  # each step's place in its run, where contexts interleave
    file_rows: np.ndarray | None = None  # in the table that was read, for errors; never saved

    @property
    def offered(self) -> np.ndarray:
        """`available`, or True for every arm where the data do not say."""
        return np.array(True) if self.available is None else self.available

    def take(self, steps: np.ndarray | slice, observations: np.ndarray | slice) -> "Steps":
        """Return the given rows, as indices or slices into the two kinds of array."""
        parts: dict[str, Any] = {}
        for name, part in vars(self).items():
            rows = observations if name in PER_OBSERVATION else steps
            parts[name] = None if part is None else map_arrays(lambda a, rows=rows: a[rows], part)
        return Steps(**parts)
