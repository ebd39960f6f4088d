"""Figures of a predictive check."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from aifgym.fitting import PredictiveCheck
from aifgym.plots.canvas import BLACK, BLUE, COLOURS, band, finish, panels, plain
from aifgym.plots.two_step import stay_bars

_SIMULATED = "simulated, with 90% range"


def plot_predictive(check: PredictiveCheck) -> Figure:
    """Return a panel for each of the check's tables, with real beside simulated behaviour."""
    title = f"Real behaviour, and simulations of {check.model}"
    figure, (first, *others) = panels(len(check.tables()), 3, (4.8, 3.8), title)
    _learning_curve(first, check.learning_curve)
    if check.stay_rates is not None:
        is_two_step = "transition" in check.stay_rates
        (_stay_probabilities if is_two_step else _stay_rates)(others[0], check.stay_rates)
    if check.choice_rates is not None:
        _choice_rates(others[-1], check.choice_rates)
    return figure


def _learning_curve(axes: Axes, curve: pd.DataFrame) -> None:
    axes.plot(curve["trial"], curve["real"], color=BLACK, lw=1, label="real")
    axes.plot(curve["trial"], curve["simulated"], color=BLUE, lw=1, label="simulated")
    band(axes, curve["trial"], curve["low"], curve["high"], BLUE, "90% range")
    axes.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    finish(axes, "Learning curve", "trial", "mean reward")


def _stay_rates(axes: Axes, rates: pd.DataFrame) -> None:
    places = np.arange(len(rates))
    axes.bar(places, rates["real"], 0.6, color="#cccccc", label="real")
    _simulated(axes, places, rates, BLUE)
    axes.set_xticks(places, map("{}\n{}".format, rates["obtained"], rates["forgone"]))
    axes.set_ylim(0, 1)
    finish(axes, "Staying with an arm", "obtained outcome (above) and forgone (below)", "stay rate")


def _stay_probabilities(axes: Axes, rates: pd.DataFrame) -> None:
    places = stay_bars(axes, rates.set_index(["obtained", "transition"])["real"])
    _simulated(axes, places, rates, BLACK)
    finish(axes, "Repeating the first choice", "last trial's outcome", "stay probability")


def _simulated(axes: Axes, places: np.ndarray, rates: pd.DataFrame, colour: str) -> None:
    axes.plot(places, rates["simulated"], "o", color=colour, ms=4, label=_SIMULATED)
    axes.vlines(places, rates["low"], rates["high"], color=colour)


def _choice_rates(axes: Axes, rates: pd.DataFrame) -> None:
    keys = [*rates.columns[: list(rates.columns).index("part")], "choice"]
    if rates["choice"].nunique() == 2:  # one share says it all
        rates = rates[rates["choice"] == rates["choice"].iloc[1]]
    for index, (values, own) in enumerate(rates.groupby(keys, sort=False)):
        colour = COLOURS[index % len(COLOURS)]
        label = plain(", ".join(f"{key} {value}" for key, value in zip(keys, values, strict=True)))
        axes.plot(own["part"], own["real"], "o-", color=colour, ms=4, lw=1, label=label)
        axes.plot(own["part"], own["simulated"], "--", color=colour, lw=1)
        band(axes, own["part"], own["low"], own["high"], colour)
    axes.set_xticks(rates["part"].unique())
    axes.set_ylim(0, min(1.0, 1.1 * rates[["real", "high"]].max(axis=None)))
    title = "Choices: real (dots) and simulated (dashes)"
    finish(axes, title, "fifth of the episode", "share of choices")
