"""Figures of a tournament."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from aifgym.plots.canvas import BLACK, BLUE, finish, legend_below, panels, plain
from aifgym.rollouts.tournament.standings import IQM, Standings

_TRAINING_BINS = 25


def plot_scores(standings: Standings) -> Figure:
    summary = standings.summary()
    figure, (axes,) = panels(1, size=(7.5, 1.5 + 0.35 * len(summary)))
    rows, centre = np.arange(len(summary)), summary[IQM]
    axes.plot(centre, rows, "o", color=BLUE, ms=4)
    axes.hlines(rows, summary["low"], summary["high"], color=BLUE)
    for row, value in enumerate(centre):
        above = {"xytext": (0, 5), "textcoords": "offset points", "ha": "center"}
        axes.annotate(f"{value:.2f}", (value, row), fontsize="small", **above)
    if standings.optimum is not None:
        axes.axvline(standings.optimum, color=BLACK, linestyle="--", lw=0.8, label="optimum")
    axes.set_yticks(rows, map(plain, summary["agent"]))
    axes.set_ylim(len(rows) - 0.4, -0.9)
    finish(axes, standings.world, "interquartile mean return, with 95% interval (higher is better)")
    return figure


def plot_learning(standings: Standings) -> Figure:
    """Reward within the evaluation episodes, and the return over training for agents that train."""
    training, within = standings.training_curves(), standings.episode_curves()
    figure, axes = panels(1 + (not training.empty), 2, (6.0, 3.8), standings.world)
    styles = {}
    for name, curve in within.groupby("agent", sort=False):
        window = curve["reward"].rolling(max(1, len(curve) // 40), min_periods=1, center=True)
        marker = "." if len(curve) < 20 else None
        (line,) = axes[0].plot(curve["step"], window.mean(), lw=1, marker=marker, label=plain(name))
        styles[name] = {"color": line.get_color(), "linestyle": line.get_linestyle()}
    finish(axes[0], "Within an evaluation episode", "step", "mean reward, smoothed")
    legend_below(axes[0], columns=4)
    if not training.empty:
        _training(axes[1], training, styles)
    return figure


def _training(axes: Any, training: Any, styles: dict[Any, dict]) -> None:
    for name, curve in training.groupby("agent", sort=False):
        bins = curve["steps"] * _TRAINING_BINS // (curve["steps"].max() + 1)
        means = curve.groupby(bins.to_numpy())[["steps", "return"]].mean()
        axes.plot(means["steps"], means["return"], marker=".", label=plain(name), **styles[name])
    finish(axes, "Over training, while exploring", "environment steps", "mean return")
