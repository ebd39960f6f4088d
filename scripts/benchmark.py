"""`aifgym benchmark`: a tournament, with its tables and figures."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from aifgym.checkpoints import delete_checkpoints
from aifgym.errors import AifgymError
from aifgym.scripts import options as shared
from aifgym.scripts import output
from aifgym.scripts.results_folder import chunks_folder, results_folder

if TYPE_CHECKING:
    from aifgym.rollouts import Standings


@click.command("benchmark")
@click.argument("env")
@click.option(
    "--agents",
    required=True,
    help="Names or file.py:name, with commas; also ppo, a2c, dqn, sac. To enter one twice, "
    "name it: m1,slow=m1.",
)
@click.option("--seeds", default=20, help="Evaluation seeds, the same for every agent.")
@click.option("--deep-seeds", type=int, help="Fewer seeds for Stable-Baselines3.")
@click.option(
    "--episodes", type=int, help="Evaluation episodes a seed. By default, enough for a fair mean."
)
@click.option(
    "--train-steps", default=30_000, help="A seed, for agents that learn across episodes."
)
@click.option("--keep-learning", is_flag=True, help="Do not freeze learning in evaluation.")
@click.option("--target", type=float, help="Count the training steps to reach this return.")
@click.option("--evaluate-every", type=int, help="Training steps between evaluations.")
@click.option("--stop-at-target", is_flag=True, help="End a seed's training at the target.")
@shared.pairs("--set", "settings", help="An agent's setting, as in m1.alpha=0.2.")
@shared.pairs("--tune", help="Values to try on other seeds, as in m1.alpha=0.1,0.2,0.4.")
@click.option("--tune-seeds", default=10, help="Seeds to try each combination on.")
@shared.seed
@shared.world_settings
@shared.figures
@click.option("--out", required=True, type=shared.FOLDER)
def command(
    env: str,
    agents: str,
    settings: dict[str, Any],
    tune: dict[str, Any],
    world_set: dict[str, Any],
    figures: tuple[str, ...],
    out: Path,
    **options: object,
) -> None:
    """Compare agents in the world ENV, on the same seeds. Run it again to resume."""
    import aifgym
    from aifgym.rollouts.loop import make_env

    grids = {name: x if isinstance(x, list) else [x] for name, x in tune.items()}
    keywords: dict[str, Any] = {"settings": _by_agent(settings), "tune": _by_agent(grids)}
    keywords |= {"checkpoints": chunks_folder(out), "progress": True} | options
    with results_folder(out, "benchmark") as folder:
        standings = aifgym.benchmark(make_env(env, **world_set), agents, **keywords)
        tables = _write(standings, folder, figures)
    for name in ("summary", "steps_to_reach"):
        if name in tables:
            output.show(tables[name])
    click.echo(f"\nWrote scores.csv, with its tables and figures, in {out}")
    if failures := standings.failures:  # the others' runs stay, for when these are mended
        lines = (f"{name} failed, and is left out: {why}" for name, why in failures.items())
        raise AifgymError("\n".join(lines))
    delete_checkpoints(chunks_folder(out))


def _write(standings: "Standings", folder: Path, formats: tuple[str, ...]) -> dict[str, Any]:
    from aifgym import plots

    tables = {
        "scores": standings.scores,
        "summary": standings.summary(),
        "improvement": standings.improvement(),
        "training": standings.training_curves(),
        "within_episode": standings.episode_curves(),
    }
    if not (evaluations := standings.evaluation_curves()).empty:
        tables["evaluations"] = evaluations
    if standings.target is not None:
        tables["steps_to_reach"] = standings.steps_to_reach()
    output.write_tables(folder, tables)
    for name, plot in (("scores", plots.plot_scores), ("learning", plots.plot_learning)):
        figure = plot(standings)
        for kind in ("png", *formats):
            plots.save_figure(figure, folder / f"{name}.{kind}")
    return tables


def _by_agent(values: dict[str, Any]) -> dict[str, dict[str, Any]]:
    nested: dict[str, dict[str, Any]] = {}
    for key, value in values.items():
        agent, _, name = key.rpartition(".")
        if not agent:
            raise AifgymError(f"Say whose setting {key} is, as in m1.{key}.")
        nested.setdefault(agent, {})[name] = value
    return nested
