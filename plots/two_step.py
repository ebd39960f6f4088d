"""The stay probabilities of the two-step task."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from aifgym.episodes import Episodes
from aifgym.fitting.paradigms.two_step import stay_probabilities
from aifgym.plots.canvas import BLACK, COLOURS, finish, panels

_BAR_WIDTH = 0.36
_BARS = {"common": (-_BAR_WIDTH / 2, COLOURS[5]), "rare": (_BAR_WIDTH / 2, COLOURS[4])}


def plot_stay_probabilities(episodes: Episodes) -> Figure:
    """Return the figure of Daw et al. (2011): how often the first choice is repeated.

    A model-free learner repeats it after any win. A model-based one repeats it after a common win
    or a rare loss. Bars are means over subjects, with their standard errors.
    """
    by_subject = stay_probabilities(episodes)
    figure, (axes,) = panels(1, size=(4.2, 3.8), title=episodes.metadata.get("agent", ""))
    places = stay_bars(axes, means := by_subject.mean())
    if len(by_subject) > 1:
        axes.errorbar(places, means, by_subject.sem(), fmt="none", color=BLACK)
    finish(axes, "Repeating the first choice", "last trial's outcome", "stay probability")
    return figure


def stay_bars(axes: Axes, rates: pd.Series) -> np.ndarray:
    """Draw a bar for each rate, which is indexed by outcome and transition. Return their places."""
    lost, transitions = rates.index.get_level_values(0) == "loss", rates.index.get_level_values(1)
    places = lost + np.array([_BARS[transition][0] for transition in transitions])
    for transition, (_, colour) in _BARS.items():
        own = transitions == transition
        axes.bar(places[own], rates[own], _BAR_WIDTH, color=colour, label=transition)
    axes.set_xticks([0, 1], ["win", "loss"])
    axes.set_ylim(0, 1)
    return places
