"""A run of the discrete active-inference agent, trial by trial.

Every panel shares one time axis. Each observation has a whole-number place on it, and each move
lies halfway between the observations before and after it.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from aifgym.agents.discrete.inference.base import Terms
from aifgym.episodes import Episodes
from aifgym.errors import AifgymError
from aifgym.plots.canvas import BLACK, COLOURS, GREY, RED, plain
from aifgym.plots.discrete_run import DiscreteRun

_MOST_PANELS_OF_A_KIND = 6
_MOST_ROWS = 16  # with a label each
_MOST_COUNTS = 6
_SHADES = colormaps["Blues"].with_extremes(bad="white")

Panel = tuple[float, Callable[[Axes], None]]
"""A height in inches, and what draws there."""


def plot_discrete(episodes: Episodes, run: int = 0, trials: Sequence[int] | None = None) -> Figure:
    """Return a figure of one run: what the discrete agent did, saw, believed and planned.

    Args:
        trials: which of the run's episodes to draw, from 0. By default the first that fit.
    """
    if "policy_posterior" not in episodes.steps.beliefs:
        raise AifgymError(
            "These episodes hold no beliefs of the discrete agent. Roll out with details=True."
        )
    shown = DiscreteRun(episodes, run, trials)
    panels = _panels(shown)
    heights = [height for height, _ in panels]
    figure = Figure((10, sum(heights) + 0.35 * len(panels) + 0.9), layout="constrained")
    FigureCanvasAgg(figure)
    every = figure.subplots(len(panels), sharex=True, height_ratios=heights)
    for axes, (_, draw) in zip(every, panels, strict=True):
        axes.set_prop_cycle(color=COLOURS)
        draw(axes)
        axes.tick_params(labelsize="small")
        across = axes.get_xaxis_transform()
        axes.vlines(shown.ends[:-1] + 0.5, 0, 1, BLACK, lw=0.8, transform=across)
    every_nth = slice(None, None, -(-len(shown.trials) // 25))
    middles = shown.ends - shown.lengths / 2
    every[-1].set_xticks(middles[every_nth], (shown.trials + 1)[every_nth])
    every[-1].set(xlim=(-0.5, shown.ends[-1] + 0.5), xlabel="trial (a line ends each)")
    figure.suptitle(f"Run {run}: {len(shown.trials)} of its {shown.total} trials")
    return figure


def _panels(run: DiscreteRun) -> list[Panel]:
    def height(rows: int) -> float:
        return 0.3 + 0.16 * min(rows, _MOST_ROWS)

    few = slice(_MOST_PANELS_OF_A_KIND)
    panels: list[Panel] = [
        (height(len(belief.T)), partial(_belief, run, f, belief))
        for f, belief in list(enumerate(run.marginals()))[few]
    ]
    panels.append((height(run.action_count), partial(_actions, run)))
    for m, size in list(enumerate(run.outcome_sizes))[few]:
        panels.append((height(size), partial(_outcomes, run, m)))
    panels.append((height(len(run.beliefs["G"].T)), partial(_policies, run)))
    panels.append((1.0, partial(_terms, run)))
    if "gamma" in run.beliefs:
        panels.append((0.7, partial(_precision, run)))
    counts = [name for name in run.beliefs if name == "e" or name[:2] in ("a_", "b_", "d_")]
    return panels + [(1.1, partial(_counts, run, name)) for name in counts[few]]


def _belief(run: DiscreteRun, factor: int, belief: np.ndarray, axes: Axes) -> None:
    described, truth = run.labels["states"][factor], run.true_states(factor)
    _shade(axes, belief, left=-0.5)
    if truth is not None:
        axes.plot(truth, "o", color=RED, ms=4, mec="white", mew=0.5, label="true state")
    title = f"Belief in {described['name'] or f'factor {factor}'}"
    _rows(
        axes,
        title,
        len(belief.T),
        described["labels"],
    )


def _actions(run: DiscreteRun, axes: Axes) -> None:
    axes.plot(run.move_times, run.actions, ">", color=BLACK, ms=5)
    _rows(axes, "Action", run.action_count, run.labels.get("actions"), grid=True)


def _outcomes(run: DiscreteRun, modality: int, axes: Axes) -> None:
    described = run.labels["outcomes"][modality]
    axes.plot(run.outcomes[:, modality], "s", color=COLOURS[2], ms=4)
    title = f"Observed {described['name'] or f'modality {modality}'}"
    _rows(axes, title, run.outcome_sizes[modality], described["labels"], grid=True)


def _policies(run: DiscreteRun, axes: Axes) -> None:
    posterior, names = run.beliefs["policy_posterior"], run.labels.get("policies")
    rows = np.sort(np.argsort(-posterior.max(0), kind="stable")[:_MOST_ROWS])
    _shade(axes, run.by_observation(posterior[:, rows])[:-1], left=0)
    key = axes.figure.colorbar(axes.images[0], cax=axes.inset_axes((1.02, 0, 0.015, 1)))
    key.set_label("probability")
    title = "Posterior over policies, before each move"
    if len(rows) < len(posterior.T):
        title += f" (the likeliest {len(rows)} of {len(posterior.T):,})"
    _rows(axes, title, len(rows), [names[row] if names else str(row) for row in rows])


def _terms(run: DiscreteRun, axes: Axes) -> None:
    for name in Terms._fields:
        if (averaged := (run.beliefs[name] * run.beliefs["policy_posterior"]).sum(1)).any():
            _line(axes, run, averaged, name)
    _finish(axes, "Terms of -G, averaged over the policies", "nats")


def _precision(run: DiscreteRun, axes: Axes) -> None:
    _line(axes, run, run.beliefs["gamma"], None)
    axes.ticklabel_format(axis="y", useOffset=False)
    _finish(axes, "Precision", "gamma")


def _counts(run: DiscreteRun, name: str, axes: Axes) -> None:
    values, (title, labels) = run.beliefs[name], run.count_labels(name)
    growth = (values[-1] - values[0]).ravel()
    for flat in np.sort(np.argsort(-growth, kind="stable")[:_MOST_COUNTS]):
        cell = np.unravel_index(flat, values.shape[1:])
        label = ", ".join(own[i] if own else str(i) for own, i in zip(labels, cell, strict=True))
        axes.plot(run.move_times, values[:, *cell], lw=1.2, label=plain(label))
    _finish(
        axes,
        f"Fastest-growing counts of {title}",
        "count",
    )


def _shade(axes: Axes, probabilities: np.ndarray, left: float) -> None:
    times, rows = probabilities.shape
    extent = (left, left + times, rows - 0.5, -0.5)
    axes.imshow(
        probabilities.T,
        _SHADES,
        vmin=0,
        vmax=1,
        aspect="auto",
        interpolation="nearest",
        extent=extent,
    )


def _line(axes: Axes, run: DiscreteRun, values: np.ndarray, label: str | None) -> None:
    """Draw a value for each move, with a gap between trials."""
    padded = run.by_observation(values)
    axes.plot(np.arange(len(padded)) + 0.5, padded, marker=".", lw=1, label=label)


def _rows(
    axes: Axes, title: str, count: int, labels: Sequence[str] | None, grid: bool = False
) -> None:
    axes.set_ylim(count - 0.5, -0.5)
    if count <= _MOST_ROWS:
        axes.set_yticks(range(count), map(plain, labels or range(count)))
    else:
        axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    if grid:
        axes.grid(axis="y", color=GREY, lw=0.3)
    _finish(axes, title, "")


def _finish(axes: Axes, title: str, unit: str) -> None:
    axes.set_title(plain(title), fontsize="medium")
    axes.set_ylabel(unit)
    if axes.get_legend_handles_labels()[1]:
        axes.legend(fontsize="small", loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
