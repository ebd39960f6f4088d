"""`aifgym recover`: parameter and model recovery, with a report."""

from pathlib import Path

import click

from aifgym.errors import AifgymError
from aifgym.scripts import estimating, inputs, output
from aifgym.scripts import options as shared
from aifgym.scripts.results_folder import results_folder

_TABLES = ("recovery", "parameters", "trade_offs", "confusion", "inversion")


@click.command("recover")
@click.argument("data", nargs=-1, required=True, type=Path)
@inputs.read_options
@estimating.fit_options
@shared.figures
@click.option("--generate", help="The models to simulate. By default, all that are fitted.")
@click.option("--repeats", default=1, help="Simulated datasets a subject.")
@click.option("--fits", type=shared.FILE, help="The true parameters. By default DATA is fitted.")
@click.option("--from-prior", is_flag=True, help="Draw the true parameters from their priors.")
def command(
    data: tuple[Path, ...],
    generate: str | None,
    models: str | None,
    repeats: int,
    fits: Path | None,
    from_prior: bool,
    figures: tuple[str, ...],
    out: Path,
    **options: object,
) -> None:
    """Simulate from known parameters and fit again, to see what can be recovered."""
    from aifgym import fitting
    from aifgym.fitting.estimates import reading_of

    if (out / "fits.csv").exists():
        raise AifgymError(
            f"{out} holds the results of a fit, whose report this would replace. Name another "
            "folder with --out."
        )
    outputs = [out / f"{name}.csv" for name in _TABLES]
    with (
        estimating.job(options | {"out": out}) as keywords,
        results_folder(out, "recover") as folder,
    ):
        episodes = inputs.read(
            data, options, outputs, [fits], reading=reading_of(fits) if fits else {}
        )
        keywords |= {"fits": fits, "from_prior": from_prior, "world": inputs.make_world(options)}
        found = fitting.recover(episodes, generate, models, repeats, **keywords)
        confusion, inversion = found.confusion().reset_index(), found.inversion().reset_index()
        tables = (found.table, found.parameters(), found.trade_offs(), confusion, inversion)
        output.write_tables(folder, dict(zip(_TABLES, tables, strict=True)))
        output.write_report_and_figures(folder, found, figures)
    output.show(found.parameters())
    output.show(confusion)
    click.echo(f"\nWrote {len(found.table):,} fits in recovery.csv, and report.html, in {out}")
