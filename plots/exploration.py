"""How an agent that learns a world from nothing explores it."""

import gymnasium as gym
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from aifgym.episodes import Episodes
from aifgym.errors import AifgymError, whole_number
from aifgym.plots.canvas import BLUE, GREEN, GREY, RED, finish, panels
from aifgym.spaces import at_path, integer_range, leaves

TERMS = ("pragmatic", "epistemic")
_MOST_POINTS, _MOST_DOTS, _STRETCHES = 200, 20_000, 25


def shows_exploration(episodes: Episodes) -> bool:
    """Return whether each step of the recording has one number for each of the two terms."""
    beliefs = {} if episodes.kept_steps is None else episodes.steps.beliefs
    return all(name in beliefs and beliefs[name].ndim == 1 for name in TERMS)


def plot_exploration(
    episodes: Episodes,
    run: int = 0,
    *,
    width: int | None = None,
    components: tuple[int, int] = (0, 1),
) -> Figure:
    """Return a figure of one run's returns, its two terms, and where it has been.

    Args:
        episodes: a recording of efe-tabular or efe-continuous, with its beliefs.
        run: which learner, counting from 0.
        width: the columns of the map, if an observation is one number that counts through a grid.
            By default the map is about square.
        components: which two numbers of a larger observation are the map's x and y.
    """
    if not shows_exploration(episodes):
        raise AifgymError(
            "This figure needs the beliefs pragmatic and epistemic. Record efe-tabular or "
            "efe-continuous with aifgym.rollout(..., details=True) or aifgym.record(env, agent)."
        )
    own = episodes.select([whole_number("run", run, 0, len(episodes.subjects) - 1)])
    about = episodes.metadata
    title = " in ".join(filter(None, (about.get("agent"), about.get("env", {}).get("id"))))
    figure, (returns, places, pragmatic, epistemic) = panels(4, 2, (5.0, 3.2), title)
    _over_steps(returns, np.cumsum(own.lengths)[own.finished], own.returns[own.finished], BLUE)
    finish(returns, "Learning curve, while exploring", "environment steps", "return")
    steps = np.arange(own.lengths.sum())
    _over_steps(pragmatic, steps, own.steps.beliefs["pragmatic"], GREEN)
    finish(pragmatic, "Pragmatic term", "environment steps", "expected reward")
    _over_steps(epistemic, steps, own.steps.beliefs["epistemic"], RED)
    finish(epistemic, "Epistemic term", "environment steps", "expected information gain (nats)")
    epistemic.set_ylim(bottom=min(0, epistemic.get_ylim()[0]))
    for axes in (returns, pragmatic, epistemic):
        axes.set_xlim(0, 1.02 * len(steps))
    _places(places, own, width, components)
    return figure


def _over_steps(axes: Axes, steps: np.ndarray, values: np.ndarray, colour: str) -> None:
    """Draw every value or, if they are many, the means of equal stretches of steps."""
    if len(steps) <= _MOST_POINTS:
        axes.plot(steps, values, color=colour, lw=1, marker="." if len(steps) < 60 else None)
        return
    shown = slice(None, None, 1 + len(steps) // _MOST_DOTS)
    axes.plot(steps[shown], values[shown], ".", color=GREY, ms=1.5, alpha=0.3, rasterized=True)
    stretch = np.unique(steps * _STRETCHES // (steps[-1] + 1), return_inverse=True)[1]
    means = (np.bincount(stretch, x) / np.bincount(stretch) for x in (steps, values))
    axes.plot(*means, color=colour, lw=1.5)


def _places(axes: Axes, own: Episodes, width: int | None, components: tuple[int, int]) -> None:
    columns = _columns(own)
    if len(columns) > 1:
        names = list(columns)
        x, y = (names[whole_number("components", n, 0, len(names) - 1)] for n in components)
        if all(columns[name].dtype.kind != "f" for name in (x, y)):
            _visits(axes, columns[x], columns[y])
        else:
            _path(axes, columns[x], columns[y])
        finish(axes, "Where it has been", x, y)
    elif (integers := integer_range(next(leaves(own.task.observation_space))[1])) is not None:
        (values,), (first, count) = columns.values(), (n.item() for n in integers)
        width = whole_number("width", int(np.ceil(count**0.5)) if width is None else width)
        rows, places = np.divmod(values - first, width)
        _visits(axes, places, rows, [[0, width - 1], [0, (count - 1) // width]])
        axes.invert_yaxis()
        finish(axes, "Where it has been", f"observation modulo {width}", f"observation // {width}")
    else:
        ((name, values),) = columns.items()
        axes.plot(values, ".", color=BLUE, ms=1.5, rasterized=True)
        finish(axes, "Where it has been", "environment steps", name)


def _columns(own: Episodes) -> dict[str, np.ndarray]:
    """Each number of the observation over time, under the name by which a user would index it."""
    columns = {}
    for path, leaf in leaves(own.task.observation_space):
        values = at_path(own.steps.observations, path)
        is_float = isinstance(leaf, gym.spaces.Box) and np.dtype(leaf.dtype).kind == "f"
        for index in np.ndindex(leaf.shape):
            name = "observation" + "".join(f"[{key!r}]" for key in (*path, *index))
            columns[name] = values[:, *index].astype(float if is_float else int)
    return columns


def _visits(axes: Axes, x: np.ndarray, y: np.ndarray, limits: list | None = None) -> None:
    limits = limits or [[values.min(), values.max()] for values in (x, y)]
    bins = [min(high - low + 1, _MOST_POINTS) for low, high in limits]
    counts, *edges = np.histogram2d(x, y, bins, np.add(limits, [-0.5, 0.5]))
    scale = LogNorm(1, max(10, counts.max()))
    mesh = axes.pcolormesh(*edges, np.ma.masked_equal(counts.T, 0), norm=scale)
    axes.figure.colorbar(mesh, ax=axes, label="visits (white: none)")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(8, integer=True))


def _path(axes: Axes, x: np.ndarray, y: np.ndarray) -> None:
    shown = np.arange(0, len(x), 1 + len(x) // _MOST_DOTS)
    dots = axes.scatter(x[shown], y[shown], s=4, c=shown, linewidths=0, rasterized=True)
    axes.figure.colorbar(dots, ax=axes, label="environment steps")
