from pathlib import Path
from typing import Any

import click

from aifgym.files import replacing
from aifgym.scripts import estimating, inputs, output
from aifgym.scripts import options as shared

_TABLES = ("fits", "comparison", "group", "held_out", "learning_curve", "stay_rates")
_OPTIONAL_FILES = (*(f"{name}.csv" for name in _TABLES[2:]), "predictive.png", "posterior_*.nc")


@click.command("fit")
@click.argument("data", nargs=-1, required=True, type=Path)
@inputs.read_options
@estimating.fit_options
@click.option("--starts", multiple=True, type=shared.FILE, help="A file of further start values.")
@click.option(
    "--held-out", type=click.Choice(["trials", "blocks"]), help="Also score the last quarter."
)
@click.option("--check", is_flag=True, help="Also simulate the best model, as a predictive check.")
@click.option("--draws", default=500, help="For mcmc: draws a chain.")
def command(data: tuple[Path, ...], **options: Any) -> None:
    """Fit models to each subject in DATA, and compare them."""
    from aifgym import fitting
    from aifgym.fitting.simulate import require_source

    out, world, models = options["out"], inputs.make_world(options), options["models"]
    output.require_writable(out)
    tables = [out / f"{name}.csv" for name in _TABLES]
    episodes, held_out, check = inputs.read(data, options, tables, options["starts"]), None, None
    if options["check"]:
        require_source(episodes, world)
    with output.noting_leftovers(out, _OPTIONAL_FILES):
        with estimating.job(options) as keywords:
            keywords |= {"starts": options["starts"], "draws": options["draws"]}
            if unit := options["held_out"]:
                held_out = fitting.held_out(models, episodes, blocks=unit == "blocks", **keywords)
            fit = fitting.fit(models, episodes, **keywords)
            _write_estimates(fit, out, held_out)
        if options["check"]:
            check = fitting.predictive_check(fit, world=world, seed=options["seed"])
        write_comparison(fit, out, check, held_out)


def _write_estimates(fit: Any, out: Path, held_out: Any) -> None:
    output.write_tables(out, {"fits": fit.table, "group": fit.group, "held_out": held_out})
    for name, posterior in fit.posteriors.items():
        with replacing(out / f"posterior_{name}.nc") as temporary:
            posterior.to_netcdf(str(temporary))


def write_comparison(fit: Any, out: Path, check: Any = None, held_out: Any = None) -> None:
    from aifgym.fitting.held_out import summed_by_model

    tables = {"comparison": fit.comparison()}
    if check is not None:
        tables |= {"learning_curve": check.learning_curve, "stay_rates": check.stay_rates}
    output.write_tables(out, tables)
    output.show(tables["comparison"])
    if held_out is not None:
        output.show(summed_by_model(held_out))
    click.echo("\n".join(["", *fit.cautions()]))
    output.write_report_and_figures(out, fit, check=check, held_out=held_out)
    click.echo(f"Wrote fits.csv and report.html, with their tables and figures, in {out}")
