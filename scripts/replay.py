"""`aifgym replay`: each trial's probabilities, likelihood and beliefs under an agent."""

from pathlib import Path
from typing import Any

import click

from aifgym.errors import AifgymError
from aifgym.scripts import inputs
from aifgym.scripts import options as shared


@click.command("replay")
@click.argument("data", nargs=-1, required=True, type=Path)
@inputs.read_options
@click.option("--agent", help="A name or file.py:name. With --fits, by default the best by BIC.")
@shared.pairs("--set", "settings", help="A parameter or option of the agent.")
@shared.pairs("--bounds", help="A parameter's bounds, as in tau=0,50.")
@click.option(
    "--fits",
    type=shared.FILE,
    help="Each subject's parameters, as in fits.csv. DATA is then read as it was for the fit.",
)
@click.option("--out", required=True, type=shared.FILE, help="The .csv to write.")
def command(
    data: tuple[Path, ...],
    agent: str | None,
    settings: dict[str, Any],
    bounds: dict[str, Any],
    fits: Path | None,
    out: Path,
    **options: object,
) -> None:
    """Write each trial's probabilities, log-likelihood and beliefs under an agent."""
    from aifgym import fitting
    from aifgym.fitting.estimates import reading_of

    if agent is None and fits is None:
        raise AifgymError("Name an agent with --agent, or give --fits.")
    shared.refuse_keywords(settings, "fits", "bounds", "world")
    others = [fits, agent and agent.rpartition(":")[0]]
    episodes = inputs.read(data, options, [out], others, reading=reading_of(fits) if fits else {})
    replayed = fitting.replay(agent, episodes, fits, bounds=bounds, **settings)
    replayed.to_csv(out)
    total = replayed.log_likelihood.sum()
    click.echo(f"Log-likelihood under {replayed.model.name}: {total:.3f}. Wrote {out}")
