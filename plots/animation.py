"""An episode as a GIF: a point mass with the agent's belief, or any world as it renders itself."""

from collections.abc import Iterator
from operator import itemgetter
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from matplotlib.patches import Ellipse
from PIL import Image

from aifgym.agents.point_mass.base import is_point_mass
from aifgym.episodes import Episodes
from aifgym.errors import AifgymError
from aifgym.files import PathLike, replacing
from aifgym.plots.canvas import BLUE, GREEN, RED, finish, panels
from aifgym.plots.trace import Trace
from aifgym.spaces import at_path, leaves, map_arrays
from aifgym.task import Task

FRAMES, FRAME_MILLISECONDS = 100, 60


def check_animation(task: Task, path: PathLike, world: gym.Env | None = None) -> None:
    """Raise unless `animate` could write an episode of this task there."""
    if not is_point_mass(task) and getattr(world, "render_mode", None) != "rgb_array":
        raise AifgymError(
            "To animate this world, give it as world=gym.make(..., render_mode='rgb_array')."
        )
    if Path(path).suffix.lower() != ".gif":
        raise AifgymError(f"An animation is a GIF, so name it {Path(path).with_suffix('.gif')}.")


def animate(
    episodes: Episodes, path: PathLike, episode: int = 0, world: gym.Env | None = None
) -> None:
    """Write one episode as a GIF of at most 100 frames.

    A point mass is drawn with its target, and with the belief and its two-sigma range. For any
    other task, the recorded actions are played again in `world`, which draws the frames.
    """
    check_animation(episodes.task, path, world)
    if world is None or is_point_mass(episodes.task):
        frames, milliseconds = list(_frames(Trace(episodes, episode))), FRAME_MILLISECONDS
        palette = frames[len(frames) // 2].quantize(64)
        frames = [frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames]
    else:
        frames = list(_rendered(episodes, episode, world))
        milliseconds = max(FRAME_MILLISECONDS, 1000 // world.metadata.get("render_fps", 4))
    options = {"duration": milliseconds, "loop": 0, "optimize": False}
    with replacing(path) as temporary:
        frames[0].save(temporary, "GIF", save_all=True, append_images=frames[1:], **options)


def _moments(count: int) -> list[int]:
    return np.unique(np.linspace(0, count - 1, FRAMES).astype(int)).tolist()


def _rendered(episodes: Episodes, episode: int, world: gym.Env) -> Iterator[Image.Image]:
    """The run's earlier episodes are played too, as they use up the world's random numbers."""
    shown = _moments(len(episodes.episode(episode).actions) + 1)
    episode %= len(episodes)
    run, seed = int(episodes.runs[episode]), episodes.metadata.get("seed")
    first = int((episodes.runs == run).argmax())
    for index in range(first, episode + 1):
        steps = episodes.episode(index)
        seen, _ = world.reset(seed=seed + run if index == first and type(seed) is int else None)
        for t in range(len(steps.actions) + 1):
            if t:
                action = steps.actions[t - 1]
                seen, *_ = world.step(action if action.ndim else action.item())
            _require_as_recorded(world, seen, map_arrays(itemgetter(t), steps.observations))
            if index == episode and t in shown:
                yield Image.fromarray(np.asarray(world.render()))


def _require_as_recorded(world: gym.Env, seen: Any, recorded: Any) -> None:
    space = world.observation_space
    for path, _ in leaves(space):
        if not np.allclose(at_path(seen, path), at_path(recorded, path), atol=1e-5):
            raise AifgymError(
                "This world does not repeat the recording. Give the one that it was played in, and "
                "record with aifgym.rollout, which keeps the seed."
            )


def _frames(trace: Trace) -> Iterator[Image.Image]:
    """The axes are drawn once, and each frame adds only what moves."""
    figure, (axes,) = panels(1, size=(5.0, 4.6))
    canvas: Any = figure.canvas
    moving = _stage(axes, trace)
    canvas.draw()
    background = canvas.copy_from_bbox(figure.bbox)
    for step in _moments(len(trace.time)):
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
    extent = [_in_plane(trace, trace.position), _in_plane(trace, trace.target)]
    if "mean" in trace.beliefs:
        moving["belief"] = axes.plot([], [], "+", color=RED, ms=9, label="belief")[0]
        extent.append(_in_plane(trace, trace.beliefs["mean"]))
    if trace.sigma is not None:
        ellipse = Ellipse((0, 0), 0, 0, color=RED, alpha=0.2, label="two sigma")
        moving["ellipse"] = axes.add_patch(ellipse)
        ends = (trace.beliefs["mean"] + sign * 2 * trace.sigma for sign in (-1, 1))
        extent += [_in_plane(trace, end) for end in ends]
    axes.update_datalim(np.concatenate(extent))
    if trace.axes > 1:
        axes.set_aspect("equal", adjustable="datalim")
    axes.autoscale_view()
    labels = ("axis 1 (m)", "axis 2 (m)") if trace.axes > 1 else ("time (s)", "position (m)")
    finish(axes, trace.title, *labels)
    return moving


def _in_plane(trace: Trace, positions: np.ndarray) -> np.ndarray:
    """The first two axes or, with only one, the time and that."""
    return positions[:, :2] if trace.axes > 1 else np.column_stack([trace.time, positions])


def _move(artists: dict[str, Any], trace: Trace, step: int) -> None:
    artists["path"].set_data(*_in_plane(trace, trace.position)[: step + 1].T)
    artists["target"].set_data(*_in_plane(trace, trace.target)[step, :, None])
    artists["mass"].set_data(*_in_plane(trace, trace.position)[step, :, None])
    friction = "" if trace.friction is None else f"   friction {trace.friction[step]:g}"
    artists["clock"].set_text(f"{trace.time[step]:.1f} s{friction}")
    if "belief" in artists:
        artists["belief"].set_data(*_in_plane(trace, trace.beliefs["mean"])[step, :, None])
    if "ellipse" in artists:
        artists["ellipse"].set(**trace.ellipse(step))
