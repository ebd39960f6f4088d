from pathlib import Path
from typing import Any

import click

from aifgym.errors import AifgymError
from aifgym.scripts import options as shared
from aifgym.scripts import output


@click.command("benchmark")
@click.argument("env")
@click.option(
    "--agents", required=True, help="Names or file.py:name, with commas; also ppo, a2c, dqn, sac."
)
@click.option("--seeds", default=20, help="Evaluation seeds, the same for every agent.")
@click.option("--deep-seeds", type=int, help="Fewer seeds for Stable-Baselines3.")
@click.option("--episodes", default=1, help="Evaluation episodes a seed.")
@click.option(
    "--train-steps", default=30_000, help="A seed, for agents that learn across episodes."
)
@shared.pairs("--set", "settings", help="An agent's setting, as in m1.alpha=0.2.")
@shared.pairs("--tune", help="Values to try on other seeds, as in m1.alpha=0.1,0.2,0.4.")
@click.option("--tune-seeds", default=10)
@shared.seed
@shared.world_settings
@click.option("--out", required=True, type=shared.FOLDER)
def command(
    env: str, agents: str, settings: dict, tune: dict, world_set: dict, out: Path, **options: Any
) -> None:
    """Compare agents in the world ENV, on the same seeds."""
    import aifgym
    from aifgym.rollouts.loop import make_env

    output.require_writable(out)
    grids = {name: x if isinstance(x, list) else [x] for name, x in tune.items()}
    options |= {"settings": _by_agent(settings), "tune": _by_agent(grids), "progress": True}
    standings = aifgym.benchmark(make_env(env, **world_set), agents, **options)
    _write(standings, out)
    if failures := standings.failures:
        lines = (f"{name} failed, and is left out: {why}" for name, why in failures.items())
        raise AifgymError("\n".join(lines))


def _write(standings: Any, out: Path) -> None:
    from aifgym import plots

    tables = {
        "scores": standings.scores,
        "summary": standings.summary(),
        "improvement": standings.improvement(),
        "training": standings.training_curves(),
        "within_episode": standings.episode_curves(),
    }
    output.write_tables(out, tables)
    plots.save_figure(plots.plot_scores(standings), out / "scores.png")
    plots.save_figure(plots.plot_learning(standings), out / "learning.png")
    output.show(tables["summary"])
    click.echo(f"\nWrote scores.csv, with its tables and figures, in {out}")


def _by_agent(values: dict[str, Any]) -> dict[str, dict[str, Any]]:
    nested: dict[str, dict[str, Any]] = {}
    for key, value in values.items():
        agent, _, name = key.rpartition(".")
        if not agent:
            raise AifgymError(f"Say whose setting {key} is, as in m1.{key}.")
        nested.setdefault(agent, {})[name] = value
    return nested
