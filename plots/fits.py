"""Figures of a fit."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from aifgym.agents import Model
from aifgym.errors import AifgymError, refuse_unknown
from aifgym.fitting import Fit
from aifgym.fitting.effects.covariates import column_labels, varies_within
from aifgym.fitting.fits_table import interval_columns
from aifgym.plots.canvas import BLACK, BLUE, COLOURS, GREEN, GREY, finish, panels, plain

_LOG_AXIS_FROM = 30  # times between the least estimate and the greatest


def plot_comparison(fit: Fit) -> Figure:
    """Return each model's distance from the best, and how likely it is to be the most common.

    Leave-one-out scores give no such probability, and have standard errors instead.
    """
    table = fit.comparison()
    has_errors = "se_diff_subjects" in table
    figure, all_axes = panels(2 - has_errors, 2, (4.6, 1.4 + 0.28 * len(table)))
    rows, behind = np.arange(len(table)), (table[fit.criterion] - table[fit.criterion][0]).abs()
    summed, name = all_axes[0], fit.criterion.split()[0]
    bars = summed.barh(rows, behind, color=BLUE, xerr=table.get("se_diff_subjects"))
    summed.bar_label(bars, fmt="%.0f", padding=3)
    finish(
        summed, f"Summed {name}", "distance from the best" + ", ± 1 SE over subjects" * has_errors
    )
    for selected in all_axes[1:]:
        bars = selected.barh(rows, table.iloc[:, -1], color=GREEN)
        selected.bar_label(bars, fmt="%.2f", padding=3)
        selected.set(xlim=(0, 1.15), xticks=[0, 0.5, 1])
        finish(selected, "Random-effects selection", "protected exceedance probability")
    summed.set_xmargin(0.15)
    for axes in all_axes:
        axes.set_yticks(rows, map(plain, table["model"]))
        axes.invert_yaxis()
    return figure


def plot_parameters(fit: Fit, model: str | None = None) -> Figure:
    """Return every subject's estimates and intervals under one model, by default the best.

    Each parameter has a panel on its own scale, in which subjects are ranked within their groups.
    Black diamonds are the groups' medians, with their intervals if the fit was pooled.
    """
    chosen = _chosen(fit, model)
    names = fit.axes[chosen.name]
    has_intervals = bool(names) and _ends(fit, names[0]) != []
    what = f", with {fit.settings['level']:.0%} intervals" if has_intervals else ""
    title = f"Each subject's estimates under {chosen.name}\nand the median (◆){what}"
    size = (3.4 if len(names) > 1 else 4.8, 2.8)  # a lone panel must be as wide as the title
    figure, all_axes = panels(max(1, len(names)), 2 if len(names) == 4 else 3, size, title)
    for axes, name in zip(all_axes, names, strict=False):
        _plot_parameter(axes, fit, chosen, name)
    if not names:
        all_axes[0].set_title("No parameter is free")
        all_axes[0].set_axis_off()
    return figure


def plot_effects(fit: Fit, model: str | None = None) -> Figure:
    """Return each effect and its interval under one model, by default the best that has any."""
    if fit.effects is None:
        raise AifgymError(
            'This fit has no effects. Give a group model a formula, as in effects="~ group".'
        )
    having = set(fit.effects["model"])
    name = model or next(name for name in fit.comparison()["model"] if name in having)
    refuse_unknown("model with effects", [name], having)
    terms = fit.effects[fit.effects["model"] == name].groupby("term", sort=False)
    title = f"Effects under {name}, with {fit.settings['level']:.0%} intervals"
    figure, all_axes = panels(len(terms), 2, (4.8, 1.3 + 0.3 * terms.size().max()), title)
    for axes, (term, rows) in zip(all_axes, terms, strict=True):
        places = np.arange(len(rows))
        axes.axvline(0, color=GREY, lw=1)
        axes.hlines(places, rows["low"], rows["high"], color=BLUE)
        axes.plot(rows["estimate"], places, "o", color=BLUE)
        axes.set_yticks(places, map(plain, rows["parameter"]))
        axes.set_ylim(len(rows) - 0.5, -0.5)
        finish(axes, str(term), "change on the parameter's unbounded scale")
    return figure


def _chosen(fit: Fit, name: str | None) -> Model:
    by_name = {model.name: model for model in fit.models}
    name = name or fit.comparison()["model"][0]
    refuse_unknown("model", [name], by_name)
    return by_name[name]


def _plot_parameter(axes: Axes, fit: Fit, model: Model, name: str) -> None:
    rows = fit.table[fit.table["model"] == model.name].reset_index(drop=True)
    ends = [rows[header] for header in _ends(fit, name)]
    column, levels, labels = _groups(fit, model, name)
    for place, level in enumerate(levels.index):
        colour = COLOURS[place % 6]
        members = np.ones(len(rows), bool) if labels is None else labels == level
        ranked = rows[name][members].sort_values()
        x = place - 0.4 + 0.65 * (np.arange(len(ranked)) + 0.5) / len(ranked)
        if ends:
            axes.vlines(x, *(end[ranked.index] for end in ends), color=colour, lw=0.7, alpha=0.35)
        axes.plot(x, ranked, "o", color=colour, ms=2.5)
        median, low, high = levels.loc[level]
        axes.vlines(place + 0.35, low, high, color=BLACK, lw=2)
        axes.plot(place + 0.35, median, "D", color=BLACK, ms=5)
    if column:
        axes.set_xticks(
            range(len(levels)), map(plain, levels.index), rotation=30 * (len(levels) > 3)
        )
    else:
        axes.set_xticks([])
    parameter = model.parameters(fit.data.task).get(name)
    is_wide = rows[name].max() > _LOG_AXIS_FROM * rows[name].min() > 0
    if parameter is not None and parameter.log and parameter.high > 1 and is_wide:
        axes.set_yscale("log")
        axes.yaxis.set_major_formatter("{x:g}")
    unit = f"{name}, per unit" if parameter is None else name
    finish(axes, "", column or "subjects, ranked", unit)


def _ends(fit: Fit, name: str) -> list[str]:
    """The headers of a parameter's interval, if the table has one."""
    taken = [x for model in fit.models for x in model.agent.declared_parameters()]
    headers = list(interval_columns(name, taken))
    return headers if set(headers) <= set(fit.table) else []


def _groups(fit: Fit, model: Model, name: str) -> tuple[str, pd.DataFrame, np.ndarray | None]:
    """The first column that groups subjects, the groups' medians, and each subject's group."""
    if fit.by_group is not None:
        lasts = fit.data.run_lengths.cumsum() - 1
        table = _rows_of(fit.by_group, model, name)
        for column, levels in table.groupby("column", sort=False):
            labels = column_labels(fit.data, str(column))
            if not varies_within(fit.data, labels).any():
                return (
                    str(column),
                    levels.set_index("level")[["median", "low", "high"]],
                    labels[lasts],
                )
    if fit.group is not None:
        return "", _rows_of(fit.group, model, name)[["median", "median_low", "median_high"]], None
    median = fit.table[name][fit.table["model"] == model.name].median()
    return "", pd.DataFrame([[median] * 3]), None


def _rows_of(table: pd.DataFrame, model: Model, parameter: str) -> pd.DataFrame:
    return table[(table["model"] == model.name) & (table["parameter"] == parameter)]
