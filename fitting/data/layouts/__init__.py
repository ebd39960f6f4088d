"""The layouts of a table. Each is one module, which reads, writes and describes its own kind.

The original study's matrices have no header to be known by, so `read_data` calls `study` itself.
"""

from typing import Protocol

import gymnasium as gym
import numpy as np

from aifgym.episodes import Episodes
from aifgym.fitting.data.layouts import any_world, bandit, point_mass
from aifgym.fitting.data.steps.trials import Trials


class Layout(Protocol):
    """What a layout's module defines."""

    ACTION: str
    """What replay's output calls the action."""
    EPISODE: str
    """The column that numbers a recording's episodes."""

    def read(self, trials: Trials, world: gym.Env | None) -> Episodes:
        """Return the table's episodes. `world` is the user's, if one was given."""

    def suits(self, data: Episodes) -> bool:
        """Return whether these episodes are of this layout's kind."""

    def columns(self, data: Episodes) -> dict[str, np.ndarray] | None:
        """Return its own columns, a value a step, or None if they would lose something."""

    def describe(self, data: Episodes) -> dict[str, str]:
        """Return its own lines of a summary."""


LAYOUTS: dict[str, Layout] = {"bandit": bandit, "point_mass": point_mass, "any_world": any_world}
"""By their names in `MARKERS`, and in the order in which they are tried. The last suits all."""


def layouts_of(data: Episodes) -> list[Layout]:
    """Return the layouts that suit these episodes, best first."""
    return [layout for layout in LAYOUTS.values() if layout.suits(data)]
