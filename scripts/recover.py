from pathlib import Path
from typing import Any

import click

from aifgym.scripts import estimating, inputs, output
from aifgym.scripts import options as shared

_TABLES = ("recovery", "parameters", "trade_offs", "confusion", "inversion")
_OWN_OPTIONS = ("generate", "models", "repeats", "fits", "from_prior")


@click.command("recover")
@click.argument("data", nargs=-1, required=True, type=Path)
@inputs.read_options
@estimating.fit_options
@click.option("--generate", help="The models to simulate. By default, all that are fitted.")
@click.option("--repeats", default=1, help="Simulated datasets a subject.")
@click.option("--fits", type=shared.FILE, help="The true parameters. By default DATA is fitted.")
@click.option("--from-prior", is_flag=True, help="Draw the true parameters from their priors.")
def command(data: tuple[Path, ...], **options: Any) -> None:
    """Simulate from known parameters and fit again, to see what can be recovered."""
    from aifgym import fitting

    out = options["out"]
    output.require_writable(out)
    outputs = [out / f"{name}.csv" for name in _TABLES]
    episodes = inputs.read(data, options, outputs, [options["fits"]])
    with estimating.job(options) as keywords:
        keywords |= {name: options[name] for name in _OWN_OPTIONS}
        found = fitting.recover(episodes, world=inputs.make_world(options), **keywords)
        confusion, inversion = found.confusion().reset_index(), found.inversion().reset_index()
        tables = (found.table, found.parameters(), found.trade_offs(), confusion, inversion)
        output.write_tables(out, dict(zip(_TABLES, tables, strict=True)))
    output.show(found.parameters())
    output.show(confusion)
    output.write_report_and_figures(out, found)
    click.echo(f"\nWrote {len(found.table):,} fits in recovery.csv, and report.html, in {out}")
