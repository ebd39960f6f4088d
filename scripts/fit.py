"""`aifgym fit`: models fitted to behaviour, with their tables, figures and report."""

import re
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from aifgym.files import replacing
from aifgym.scripts import estimating, inputs, output
from aifgym.scripts import options as shared
from aifgym.scripts.results_folder import results_folder

if TYPE_CHECKING:
    import pandas as pd

    from aifgym.fitting import Fit, PredictiveCheck

_TABLES = (
    *("fits", "comparison", "group", "effects", "by_group", "contrasts", "reliability"),
    *("held_out", "learning_curve", "stay_rates", "choice_rates"),
)
_MOST_CAUTIONS_SHOWN = 8
_UNSAFE = r'[/\\:*?"<>|]'


@click.command("fit")
@click.argument("data", nargs=-1, required=True, type=Path)
@inputs.read_options
@estimating.fit_options
@shared.figures
@click.option("--effects", multiple=True, metavar="FORMULA", help="As in 'alpha ~ group + age'.")
@click.option("--reliability", metavar="COLUMN", help="Correlate parameters across its visits.")
@click.option("--starts", multiple=True, type=shared.FILE, help="A file of further start values.")
@click.option(
    "--held-out", type=click.Choice(["trials", "blocks"]), help="Also score the last quarter."
)
@click.option("--check", is_flag=True, help="Also simulate the best model, as a predictive check.")
def command(
    data: tuple[Path, ...], out: Path, held_out: str | None, check: bool, **others: object
) -> None:
    """Fit models to each subject in DATA, and compare them."""
    from aifgym import fitting
    from aifgym.fitting.methods.preparation import find_models
    from aifgym.fitting.simulate import require_source

    options: dict[str, Any] = dict(others, out=out)
    with estimating.job(options) as keywords, results_folder(out, "fit") as folder:
        tables = [out / f"{name}.csv" for name in _TABLES]
        episodes = inputs.read(data, options, tables, options["starts"])
        world, models = inputs.make_world(options), options["models"]
        if check:
            require_source(episodes, world, find_models(models, episodes))
        keywords |= {name: options[name] for name in ("effects", "reliability", "starts")}
        scores = predicted = None
        if held_out:
            scores = fitting.held_out(models, episodes, blocks=held_out == "blocks", **keywords)
        fit = fitting.fit(models, episodes, **keywords)
        try:
            if check:
                predicted = fitting.predictive_check(fit, world=world, seed=options["seed"])
        finally:  # a check that fails must not cost the fit
            write_results(fit, folder, predicted, scores, options["figures"])
    show_results(fit, scores)
    click.echo(f"Wrote fits.csv and report.html, with their tables and figures, in {out}")


def write_results(
    fit: "Fit",
    folder: Path,
    check: "PredictiveCheck | None" = None,
    held_out: "pd.DataFrame | None" = None,
    formats: Sequence[str] = (),
) -> None:
    """Write a fit's tables, posteriors, figures and report. If one fails, the rest go on."""
    tables = {"fits": fit.table, "comparison": fit.comparison(), "held_out": held_out}
    with ExitStack() as afterwards:
        afterwards.callback(output.write_report_and_figures, folder, fit, formats, check, held_out)
        for name, posterior in fit.posteriors.items():
            afterwards.callback(_write_posterior, folder, name, posterior)
        output.write_tables(folder, tables | fit.group_tables() | (check.tables() if check else {}))


def _write_posterior(folder: Path, model: str, posterior: Any) -> None:
    # A file's name cannot hold every character that a model's can.
    with replacing(folder / f"posterior_{re.sub(_UNSAFE, '_', model)}.nc") as temporary:
        posterior.to_netcdf(str(temporary))


def show_results(fit: "Fit", held_out: "pd.DataFrame | None" = None) -> None:
    """Print the gist of a fit."""
    from aifgym.fitting.held_out import summed_by_model

    comparison = fit.comparison()
    output.show(comparison)
    if held_out is not None:
        output.show(summed_by_model(held_out))
    for table in (fit.effects, fit.by_group, fit.contrasts, fit.reliability):
        if table is not None and (is_best := table["model"] == comparison["model"][0]).any():
            click.echo("\n" + table[is_best].to_string(index=False, float_format="{:.3g}".format))
    cautions = fit.cautions()
    if (more := len(cautions) - _MOST_CAUTIONS_SHOWN) > 1:
        cautions[_MOST_CAUTIONS_SHOWN:] = [f"The report has {more} more cautions."]
    click.echo("\n".join(["", *cautions]))
