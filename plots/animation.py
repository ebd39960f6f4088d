"""The point mass in the plane, as a GIF."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.patches import Ellipse
from PIL import Image

from aifgym.agents.point_mass.base import is_point_mass
from aifgym.episodes import Episodes
from aifgym.errors import AifgymError
from aifgym.files import PathLike, replacing
from aifgym.plots.canvas import BLUE, GREEN, RED, finish, panels
from aifgym.plots.trace import Trace
from aifgym.task import Task

FRAMES, FRAME_MILLISECONDS = 100, 60


def check_animation(task: Task, path: PathLike) -> None:
    if not is_point_mass(task) or task.action_space.shape != (2,):
        raise AifgymError(
            "Only a 2D point mass can be animated. For other worlds, use --plot or RecordVideo."
        )
    if Path(path).suffix.lower() != ".gif":
        raise AifgymError(f"An animation is a GIF, so name it {Path(path).with_suffix('.gif')}.")


def animate(episodes: Episodes, path: PathLike, episode: int = 0) -> None:
    """Write the mass, its target, and the belief with its two-sigma ellipse."""
    check_animation(episodes.task, path)
    frames = list(_frames(Trace(episodes, episode)))
    palette = frames[len(frames) // 2].quantize(64)
    first, *rest = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
    options = {"duration": FRAME_MILLISECONDS, "loop": 0, "optimize": False}
    with replacing(path) as temporary:
        first.save(temporary, "GIF", save_all=True, append_images=rest, **options)


def _frames(trace: Trace) -> Iterator[Image.Image]:
    """The axes are drawn once, and each frame adds only what moves."""
    figure, (axes,) = panels(1, size=(5.0, 4.6))
    canvas: Any = figure.canvas
    moving = _stage(axes, trace)
    canvas.draw()
    background = canvas.copy_from_bbox(figure.bbox)
    for step in np.unique(np.linspace(0, len(trace.time) - 1, FRAMES).astype(int)):
        _move(moving, trace, step)
        canvas.restore_region(background)
        for artist in moving.values():
            axes.draw_artist(artist)
        yield Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")


def _stage(axes: Any, trace: Trace) -> dict[str, Any]:
    """Set the axes up, and return the artists that will move."""
    moving = {
        "path": axes.plot([], [], color=BLUE, lw=1)[0],
        "target": axes.plot([], [], "*", color=GREEN, ms=16, label="target")[0],
        "mass": axes.plot([], [], "o", color=BLUE, ms=8, label="mass")[0],
        "clock": axes.text(0.02, 0.98, "", transform=axes.transAxes, va="top"),
    }
    extent = [trace.position, trace.target]
    if "mean" in trace.beliefs:
        moving["belief"] = axes.plot([], [], "+", color=RED, ms=9, label="belief")[0]
        extent.append(trace.beliefs["mean"])
    if trace.sigma is not None:
        ellipse = Ellipse((0, 0), 0, 0, color=RED, alpha=0.2, label="two sigma")
        moving["ellipse"] = axes.add_patch(ellipse)
        extent += [trace.beliefs["mean"] + sign * 2 * trace.sigma for sign in (-1, 1)]
    axes.update_datalim(np.concatenate(extent))
    axes.set_aspect("equal", adjustable="datalim")
    axes.autoscale_view()
    finish(axes, trace.title, "axis 1", "axis 2")
    axes.legend(loc="lower right", fontsize="small")
    return moving


def _move(artists: dict[str, Any], trace: Trace, step: int) -> None:
    artists["path"].set_data(*trace.position[: step + 1].T)
    artists["target"].set_data(*trace.target[step, :, None])
    artists["mass"].set_data(*trace.position[step, :, None])
    friction = "" if trace.friction is None else f"   friction {trace.friction[step]:g}"
    artists["clock"].set_text(f"{trace.time[step]:.1f} s{friction}")
    if "belief" in artists:
        artists["belief"].set_data(*trace.beliefs["mean"][step, :, None])
    if "ellipse" in artists:
        artists["ellipse"].set(**trace.ellipse(step))
