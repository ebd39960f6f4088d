"""`aifgym run`: an agent in a world, with its recording, figure or animation."""

from pathlib import Path
from typing import Any

import click

from aifgym.errors import AifgymError
from aifgym.scripts import options as shared


@click.command("run")
@click.argument("env")
@click.argument("agent")
@click.option("--runs", default=1, help="Independent learners.")
@click.option("--episodes", default=1, help="Episodes a run.")
@shared.seed
@shared.pairs("--set", "settings", help="A parameter or option of the agent.")
@shared.world_settings
@click.option("--out", type=shared.FILE, help="An .npz episode file.")
@click.option("--plot", type=shared.FILE, help="A figure of the first run: PNG, PDF or SVG.")
@click.option("--animate", type=shared.FILE, help="A GIF of the first episode.")
def command(
    env: str, agent: str, runs: int, episodes: int, seed: int, settings: dict, **others: object
) -> None:
    """Run AGENT in the world ENV. `aifgym list` shows both."""
    import aifgym
    from aifgym.rollouts.loop import make_env

    options: dict[str, Any] = others
    world = make_env(env, **options["world_set"])
    out, plot, animate = options["out"], options["plot"], options["animate"]
    shared.refuse_keywords(settings, "runs", "episodes", "seed", "steps", "details")
    _check_outputs(out, plot)
    stage = animate and _world_to_draw(world, env, options["world_set"], animate)
    played = aifgym.rollout(world, agent, runs, episodes, seed, steps=bool(out), **settings)
    returns = played.returns
    click.echo(
        f"Mean return {returns.mean():.4f} over {len(returns):,} episodes, from "
        f"{returns.min():.4f} to {returns.max():.4f}"
    )
    if out:
        played.save(out)
    if plot or animate:
        # The first run again, with the beliefs that a large rollout does not keep.
        own = {name: x[0] for name, x in played.parameters.items() if isinstance(x, list)}
        first = aifgym.rollout(world, agent, 1, episodes, seed, details=True, **settings | own)
        if plot:
            aifgym.plots.save_figure(aifgym.plots.plot_episodes(first), plot)
        if animate:
            aifgym.plots.animate(first, animate, world=stage)
    for path in filter(None, (out, plot, animate)):
        click.echo(f"Wrote {path}")


def _check_outputs(out: Path | None, plot: Path | None) -> None:
    if out and out.suffix.lower() != ".npz":
        raise AifgymError(f"An episode file is an .npz, so name it {out.with_suffix('.npz')}.")
    if plot:
        from aifgym.plots.canvas import figure_format

        figure_format(plot)


def _world_to_draw(world: Any, name: str, world_options: dict, path: Path) -> Any:
    """The world again, rendering, or None for a point mass, which we draw ourselves."""
    from aifgym.agents.point_mass.base import is_point_mass
    from aifgym.plots.animation import check_animation
    from aifgym.rollouts.loop import make_env
    from aifgym.task import Task

    stage = None
    if not is_point_mass(task := Task.of(world)):
        if "rgb_array" not in world.metadata.get("render_modes", ()):
            raise AifgymError(f"{name} cannot render images. Use --plot instead.")
        stage = make_env(name, **world_options | {"render_mode": "rgb_array"})
        stage.reset(seed=0)
        stage.render()  # a missing package shows now, and not after the runs
    check_animation(task, path, stage)
    return stage
