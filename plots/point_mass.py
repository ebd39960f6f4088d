"""An episode of the point mass."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Ellipse

from aifgym.episodes import Episodes
from aifgym.plots.canvas import BLACK, BLUE, COLOURS, GREEN, GREY, RED, band, finish, panels
from aifgym.plots.trace import Trace

_FREE_ENERGIES = ("F", "accuracy", "complexity", "G")


def plot_point_mass(episodes: Episodes, episode: int = 0) -> Figure:
    """Position, belief, force, free energies and friction, as far as the recording has them."""
    trace = Trace(episodes, episode)
    wanted: dict[Callable[[Any, Trace], None], bool] = {
        _position: True,
        _plane: trace.axes > 1,
        _force: True,
        _sigma: trace.sigma is not None,
        _free_energies: any(name in trace.beliefs for name in _FREE_ENERGIES),
        _terms: "expected_cost" in trace.beliefs,
        _friction: trace.friction is not None,
    }
    draws = [draw for draw, there in wanted.items() if there]
    figure, axes = panels(len(draws), 2, (5.0, 3.0), title=trace.title)
    for draw, one in zip(draws, axes, strict=True):
        for change in trace.changes if draw is not _plane else ():
            label = "friction changes" if draw is _position and change == trace.changes[0] else None
            one.axvline(trace.time[change], color=GREY, linestyle=":", label=label)
        draw(one, trace)
    return figure


def _position(axes: Any, trace: Trace) -> None:
    for axis, colour in zip(range(trace.axes), COLOURS, strict=False):
        hidden = "_" if axis else ""  # Matplotlib leaves such labels out of the legend
        target = trace.target[:, axis]
        axes.plot(trace.time, target, "--", color=BLACK, lw=0.8, label=f"{hidden}target")
        axes.plot(trace.time, trace.position[:, axis], color=colour, label=f"position {axis + 1}")
        if "mean" in trace.beliefs:
            mean = trace.beliefs["mean"][:, axis]
            axes.plot(trace.time, mean, "-.", color=colour, lw=1, label=f"{hidden}belief")
        if trace.sigma is not None:
            reach = 2 * trace.sigma[:, axis]
            band(axes, trace.time, mean - reach, mean + reach, colour, f"{hidden}two sigma")
    finish(axes, "Position and belief", "time (s)", "position (m)")


def _plane(axes: Any, trace: Trace) -> None:
    axes.plot(*trace.position[:, :2].T, color=BLUE)
    axes.plot(*np.unique(trace.target[:, :2], axis=0).T, "*", color=GREEN, ms=12, label="target")
    if len(trace.changes):
        axes.plot(*trace.position[trace.changes, :2].T, "x", color=BLACK, label="friction changes")
    if "mean" in trace.beliefs:
        axes.plot(*trace.beliefs["mean"][:, :2].T, "-.", color=RED, lw=1)
    ellipses = 0 if trace.sigma is None else 15
    for step in np.linspace(0, len(trace.time) - 1, ellipses).astype(int):
        patch = Ellipse((0, 0), 1, 1, fill=False, color=RED, alpha=0.4)
        patch.set(**trace.ellipse(step))
        axes.add_patch(patch)
    axes.set_aspect("equal", adjustable="datalim")
    finish(
        axes, "Path, with two-sigma ellipses" if ellipses else "Path", "axis 1 (m)", "axis 2 (m)"
    )


def _force(axes: Any, trace: Trace) -> None:
    axes.plot(trace.time, trace.force, lw=1)
    finish(axes, "Force", "time (s)", "force (N)")


def _sigma(axes: Any, trace: Trace) -> None:
    axes.plot(trace.time, trace.beliefs["sigma"])
    axes.set_ylim(bottom=0)
    finish(axes, "Sigma of the position belief", "time (s)", "sigma (m)")


def _free_energies(axes: Any, trace: Trace) -> None:
    for name in (name for name in _FREE_ENERGIES if name in trace.beliefs):
        axes.plot(trace.time, trace.beliefs[name], lw=1, label=name, zorder=3 - (name == "F"))
    finish(axes, "Free energies", "time (s)", "nats")


def _terms(axes: Any, trace: Trace) -> None:
    """They are in different units, and span orders of magnitude."""
    for name, unit in (("expected_cost", "reward"), ("information_gain", "nats")):
        axes.semilogy(
            trace.time, trace.beliefs[name], lw=1, label=f"{name.replace('_', ' ')} ({unit})"
        )
    finish(axes, "The two terms of G", "time (s)", "reward, or nats")


def _friction(axes: Any, trace: Trace) -> None:
    axes.plot(trace.time, trace.friction, color=BLACK, label="true")
    if "friction" in trace.beliefs:
        believed = trace.beliefs["friction"]
        # The Gaussian belief has a tail below 0, which planning cuts off too.
        axes.plot(trace.time, believed.clip(0), color=RED, label="believed")
    if "friction_sigma" in trace.beliefs:
        reach = 2 * trace.beliefs["friction_sigma"]
        band(
            axes,
            trace.time,
            (believed - reach).clip(0),
            (believed + reach).clip(0),
            RED,
            "two sigma",
        )
    axes.set_ylim(bottom=0)
    finish(axes, "Friction", "time (s)", "friction (N s/m)")
