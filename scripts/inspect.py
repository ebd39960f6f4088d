"""`aifgym inspect`: what files hold, before they are read as trials."""

from pathlib import Path

import click

from aifgym.scripts import inputs


@click.command("inspect")
@click.argument("source", nargs=-1, required=True, type=Path)
@inputs.file_options
def command(source: tuple[Path, ...], task: list[str], sheet: list[str], encoding: str) -> None:
    """Show each column of SOURCE with its commonest values, for each group of like files."""
    from aifgym.fitting.data.inspection import inspect

    click.echo(inspect(source, task=task, sheet=sheet, encoding=encoding))
