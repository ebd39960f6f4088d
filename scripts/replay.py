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
@click.option("--fits", type=shared.FILE, help="Each subject's parameters, as in fits.csv.")
@click.option("--out", required=True, type=shared.FILE)
def command(
    data: tuple[Path, ...],
    agent: str | None,
    settings: dict,
    fits: Path | None,
    out: Path,
    **options: Any,
) -> None:
    """Write each trial's probabilities, log-likelihood and beliefs under an agent."""
    from aifgym import fitting

    if agent is None and fits is None:
        raise AifgymError("Name an agent with --agent, or give --fits.")
    agent_file = agent and agent.rpartition(":")[0]
    episodes = inputs.read(data, options, [out], [fits, agent_file])
    shared.refuse_keywords(settings, "fits")
    replayed = fitting.replay(agent, episodes, fits, **settings)
    replayed.to_csv(out)
    total = replayed.log_likelihood.sum()
    click.echo(f"Log-likelihood under {replayed.model.name}: {total:.3f}. Wrote {out}")
