"""Figures of a tournament."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from aifgym.plots.canvas import BLACK, BLUE, finish, legend_below, panels, plain
from aifgym.rollouts.tournament.standings import IQM, Standings

_TRAINING_BINS = 25


def plot_scores(standings: Standings) -> Figure:
    """Return a figure of each agent's interquartile mean return, with its 95% interval."""
    summary = standings.summary()
    figure, (axes,) = panels(1, size=(7.5, 1.5 + 0.35 * len(summary)))
    rows, centre = np.arange(len(summary)), summary[IQM]
    axes.plot(centre, rows, "o", color=BLUE, ms=4)
    axes.hlines(rows, summary["low"], summary["high"], color=BLUE)
    for row, value in enumerate(centre):
        above: dict[str, Any] = {"xytext": (0, 5), "textcoords": "offset points", "ha": "center"}
        axes.annotate(f"{value:.2f}", (value, row), fontsize="small", **above)
    if standings.optimum is not None:
        axes.axvline(standings.optimum, color=BLACK, linestyle="--", lw=0.8, label="optimum")
    axes.set_yticks(rows, map(plain, summary["agent"]))
    axes.set_ylim(len(rows) - 0.4, -0.9)
    finish(axes, standings.world, "interquartile mean return, with 95% interval (higher is better)")
    return figure


def plot_learning(standings: Standings) -> Figure:
    """Return a figure of the reward within an evaluation episode, and of learning, if any."""
    within, training = standings.episode_curves(), standings.training_curves()
    evaluations = standings.evaluation_curves().query("steps > 0")
    count = 1 + (not training.empty) + (not evaluations.empty)
    figure, axes = panels(count, 3, (5.0 if count == 3 else 6.0, 3.8), standings.world)
    styles = {}
    for name, curve in within.groupby("agent", sort=False):
        # A mean over only the few episodes that last long would be mostly noise.
        of_all = curve["reward"] * curve["episodes"] / curve["episodes"].max()
        window = of_all.rolling(max(1, len(curve) // 40), min_periods=1, center=True)
        marker = "." if len(curve) < 20 else None
        (line,) = axes[0].plot(curve["step"], window.mean(), lw=1, marker=marker, label=plain(name))
        styles[name] = {"color": line.get_color(), "linestyle": line.get_linestyle()}
    finish(axes[0], "Within an evaluation episode", "step", "mean reward (0 once ended), smoothed")
    legend_below(axes[0], columns=3)
    if not training.empty:
        _training(axes[1], training, styles)
    if not evaluations.empty:
        _evaluations(axes[-1], evaluations, standings.target, styles)
    return figure


def _training(axes: Any, training: Any, styles: dict[Any, dict]) -> None:
    for name, curve in training.groupby("agent", sort=False):
        bins = curve["steps"] * _TRAINING_BINS // (curve["steps"].max() + 1)
        means = curve.groupby(bins.to_numpy())[["steps", "return"]].mean()
        axes.plot(means["steps"], means["return"], marker=".", label=plain(name), **styles[name])
    finish(axes, "Over training, while exploring", "environment steps", "mean return")
    legend_below(axes, columns=3)


def _evaluations(
    axes: Any, evaluations: Any, target: float | None, styles: dict[Any, dict]
) -> None:
    for name, curve in evaluations.groupby("agent", sort=False):
        # A seed that has stopped at the target keeps its last return.
        by_seed = curve.pivot(index="steps", columns="seed", values="return").ffill()
        axes.plot(by_seed.median(axis=1), marker=".", label=plain(name), **styles[name])
    if target is not None:
        axes.axhline(target, color=BLACK, linestyle="--", lw=0.8, label="target")
    axes.set_xscale("log")
    finish(axes, "Evaluated along the way", "environment steps", "return of the median seed")
    legend_below(axes, columns=3)
