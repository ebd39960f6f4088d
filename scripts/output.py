"""What subcommands print and leave in their output folder."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from aifgym.files import replacing, write_table

if TYPE_CHECKING:
    import pandas as pd

    from aifgym.fitting import Fit, PredictiveCheck, Recovery


def show(table: "pd.DataFrame") -> None:
    """Print a table, with its numbers rounded for reading."""
    click.echo("\n" + table.to_string(index=False, float_format="{:.2f}".format, na_rep=""))


def write_tables(folder: Path, tables: Mapping[str, "pd.DataFrame | None"]) -> None:
    """Write each table that is there as a CSV under its name."""
    for name, table in tables.items():
        if table is not None:
            write_table(table, folder / f"{name}.csv")


def write_report_and_figures(
    folder: Path,
    result: "Fit | Recovery",
    formats: Sequence[str] = (),
    check: "PredictiveCheck | None" = None,
    held_out: "pd.DataFrame | None" = None,
) -> None:
    """Write report.html, and each of its figures beside it as a PNG and in the other `formats`."""
    from aifgym.plots import save_figure, write_report

    for name, drawn in write_report(result, folder / "report.html", check, held_out).items():
        with replacing(folder / f"{name}.png") as temporary:
            temporary.write_bytes(drawn.png)
        for kind in formats:
            save_figure(drawn.figure, folder / f"{name}.{kind}")
