"""Figures of a predictive check."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from aifgym.fitting import PredictiveCheck
from aifgym.plots.canvas import BLACK, BLUE, band, finish, panels


def plot_predictive(check: PredictiveCheck) -> Figure:
    title = f"Real behaviour, and simulations of {check.model}"
    figure, axes = panels(1 if check.stay_rates is None else 2, 2, (5.5, 3.4), title)
    curve = check.learning_curve
    axes[0].plot(curve["trial"], curve["real"], color=BLACK, lw=1, label="real")
    axes[0].plot(curve["trial"], curve["simulated"], color=BLUE, lw=1, label="simulated")
    band(axes[0], curve["trial"], curve["low"], curve["high"], BLUE, "90% range")
    finish(axes[0], "Learning curve", "trial", "mean reward")
    if check.stay_rates is not None:
        _stay_rates(axes[1], check.stay_rates)
    return figure


def _stay_rates(axes: Any, rates: Any) -> None:
    places = np.arange(len(rates))
    axes.bar(places, rates["real"], 0.6, color="#cccccc", label="real")
    axes.plot(places, rates["simulated"], "o", color=BLUE, ms=4, label="simulated, with 90% range")
    axes.vlines(places, rates["low"], rates["high"], color=BLUE)
    axes.set_xticks(places, map("{}\n{}".format, rates["obtained"], rates["forgone"]))
    axes.set_ylim(0, 1.15)
    finish(axes, "Staying with an arm", "obtained outcome (above) and forgone (below)", "stay rate")
