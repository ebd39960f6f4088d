"""Figures that need no display and leave Matplotlib's global state alone."""

from pathlib import Path
from typing import IO, Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.transforms import offset_copy

from aifgym.errors import unknown_name
from aifgym.files import PathLike, replacing
from aifgym.spaces import Numbers

# Okabe and Ito's colours, which stay distinct to colour-blind readers.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999999")
BLUE, RED, GREEN, *_, BLACK, GREY = COLOURS
MAX_LEGEND_ENTRIES = 12
DOTS_AN_INCH = 200
_LEGEND_CHARACTERS = 64  # in a row under one panel


def panels(
    count: int, columns: int = 1, size: tuple[float, float] = (5.0, 2.8), title: str = ""
) -> tuple[Figure, list[Axes]]:
    """Return a figure and its `count` axes, each of about `size` inches."""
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


def finish(axes: Axes, title: str, x: str = "", y: str = "") -> None:
    """Give the axes a title and labels, and a legend if anything in them has a label."""
    axes.set(title=plain(title), xlabel=plain(x), ylabel=plain(y))
    if 0 < len(labels := axes.get_legend_handles_labels()[1]) <= MAX_LEGEND_ENTRIES:
        legend_below(axes, max(1, _LEGEND_CHARACTERS // (max(map(len, labels)) + 5)))


def band(
    axes: Axes, x: Numbers, low: Numbers, high: Numbers, colour: str, label: str | None = None
) -> None:
    """Shade an interval."""
    axes.fill_between(x, low, high, color=colour, alpha=0.2, lw=0, label=label)


def legend_below(axes: Axes, columns: int) -> None:
    """Put the legend under the axes' ticks and label, where it covers no data."""
    lines = max((tick.get_text().count("\n") for tick in axes.get_xticklabels()), default=0)
    drop = 16 + 12 * lines + 14 * bool(axes.get_xlabel())
    below = offset_copy(axes.transAxes, axes.get_figure(root=True), y=-drop, units="points")
    place: dict[str, Any] = {
        "loc": "upper center",
        "bbox_to_anchor": (0.5, 0),
        "bbox_transform": below,
    }
    axes.legend(fontsize="small", ncols=columns, frameon=False, columnspacing=1.2, **place)


def plain(text: object) -> str:
    """Keep users' text from being read as mathematics."""
    return str(text).replace("$", r"\$")


def figure_format(path: PathLike) -> str:
    """Return the format that a file's name asks for, unless it is none of ours."""
    suffix, known = Path(path).suffix.lower().lstrip("."), ("png", "pdf", "svg", "jpg", "jpeg")
    if suffix not in known:
        raise unknown_name("figure format", suffix, known)
    return suffix


def save_figure(figure: Figure, path: PathLike) -> None:
    """Write a figure as PDF, SVG, PNG or JPEG, by the end of its name."""
    kind = figure_format(path)
    with replacing(path) as temporary, temporary.open("wb") as file:
        write_figure(figure, file, kind)


def write_figure(figure: Figure, file: IO[bytes], kind: str) -> None:
    """Write a figure into an open file. In a PDF or an SVG, its text can be edited."""
    with matplotlib.rc_context({"pdf.fonttype": 42, "svg.fonttype": "none"}):
        figure.savefig(file, format=kind, dpi=DOTS_AN_INCH)
