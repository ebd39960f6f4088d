"""Figures of a fit."""

import numpy as np
from matplotlib.figure import Figure

from aifgym.errors import unknown_name
from aifgym.fitting import Fit
from aifgym.plots.canvas import BLACK, BLUE, GREEN, finish, panels, plain


def plot_comparison(fit: Fit) -> Figure:
    table = fit.comparison()
    figure, (summed, selected) = panels(2, 2, (4.6, 1.4 + 0.28 * len(table)))
    rows, behind = np.arange(len(table)), (table[fit.criterion] - table[fit.criterion][0]).abs()
    summed.bar_label(summed.barh(rows, behind, color=BLUE), fmt="%.0f", padding=3)
    finish(summed, f"Summed {fit.criterion.split()[0]}", "distance from the best (lower is better)")
    selected.bar_label(selected.barh(rows, table.iloc[:, -1], color=GREEN), fmt="%.2f", padding=3)
    finish(selected, "Random-effects selection", "protected exceedance (higher is better)")
    for axes in (summed, selected):
        axes.set_yticks(rows, map(plain, table["model"]))
        axes.set(xticks=[], xmargin=0.15)
        axes.spines["bottom"].set_visible(False)
        axes.invert_yaxis()
    return figure


def plot_parameters(fit: Fit, model: str | None = None) -> Figure:
    """Every subject's estimates under one model, by default the best, between their bounds."""
    by_name = {one.name: one for one in fit.models}
    name = model or fit.comparison()["model"][0]
    if name not in by_name:
        raise unknown_name("model", name, by_name)
    rows, free = fit.table[fit.table["model"] == name], by_name[name].free
    figure, (axes,) = panels(1, size=(9.2, 1.2 + 0.5 * len(free)))
    offsets, labels = np.linspace(-0.25, 0.25, len(rows)), []
    for index, parameter in enumerate(free):
        declared = by_name[name].parameters(fit.data.task)[parameter]
        share = (rows[parameter] - declared.low) / (declared.high - declared.low)
        axes.plot(share, index + offsets, "o", color=BLUE, ms=3, alpha=0.6)
        axes.plot(share.median(), index, "|", color=BLACK, ms=24)
        bounds, median = f"[{declared.low:g}, {declared.high:g}]", rows[parameter].median()
        labels.append(plain(f"{parameter} {bounds}\nmedian {median:.3g}"))
    axes.set_yticks(range(len(free)), labels)
    axes.set_xticks([0, 1], ["lower bound", "upper bound"])
    axes.invert_yaxis()
    finish(axes, f"Estimates under {name}, a dot a subject")
    return figure
