"""Figures that need no display and leave Matplotlib's global state alone."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from aifgym.errors import unknown_name
from aifgym.files import PathLike, replacing

# Okabe and Ito's colours, which stay distinct to colour-blind readers.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999999")
BLUE, RED, GREEN, *_, BLACK, GREY = COLOURS
MAX_LEGEND_ENTRIES = 12


def panels(
    count: int, columns: int = 1, size: tuple[float, float] = (5.0, 2.8), title: str = ""
) -> tuple[Figure, list[Any]]:
    """A figure with `count` axes, each of about `size` inches."""
    columns = min(columns, count)
    rows = -(-count // columns)
    figure = Figure((size[0] * columns, size[1] * rows + 0.3 * bool(title)), layout="constrained")
    FigureCanvasAgg(figure)
    if title:
        figure.suptitle(plain(title))
    axes = [figure.add_subplot(rows, columns, index + 1) for index in range(count)]
    for one in axes:
        one.set_prop_cycle(color=COLOURS * 3, linestyle=np.repeat(["-", "--", ":"], len(COLOURS)))
        one.spines[["top", "right"]].set_visible(False)
    return figure, axes


def finish(axes: Any, title: str, x: str = "", y: str = "") -> None:
    axes.set(title=plain(title), xlabel=plain(x), ylabel=plain(y))
    if 0 < len(labels := axes.get_legend_handles_labels()[1]) <= MAX_LEGEND_ENTRIES:
        axes.legend(fontsize="small", ncols=1 + (len(labels) > 3), framealpha=0.8)


def band(axes: Any, x: Any, low: Any, high: Any, colour: str, label: str | None = None) -> None:
    axes.fill_between(x, low, high, color=colour, alpha=0.2, lw=0, label=label)


def legend_below(axes: Any, columns: int) -> None:
    """For axes whose lines leave no corner free."""
    axes.legend(fontsize="small", ncols=columns, loc="upper center", bbox_to_anchor=(0.5, -0.2))


def plain(text: object) -> str:
    """Keep users' text from being read as mathematics."""
    return str(text).replace("$", r"\$")


def figure_format(path: PathLike) -> str:
    suffix, known = Path(path).suffix.lower().lstrip("."), ("png", "pdf", "svg", "jpg", "jpeg")
    if suffix not in known:
        raise unknown_name("figure format", suffix, known)
    return suffix


def save_figure(figure: Figure, path: PathLike) -> None:
    with replacing(path) as temporary:
        figure.savefig(temporary, format=figure_format(path))
