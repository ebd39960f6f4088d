"""What subcommands print and leave in their output folder."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from aifgym.errors import AifgymError
from aifgym.files import replacing, write_table
from aifgym.scripts.results_folder import results_folder as results_folder


def show(table: Any) -> None:
    click.echo("\n" + table.to_string(index=False, float_format="{:.2f}".format, na_rep=""))


def require_writable(folder: Path) -> None:
    """Fail before the work, not after it."""
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise AifgymError(f"Cannot write in {folder}: {existing} is not a writable folder.")


@contextmanager
def noting_leftovers(folder: Path, patterns: Sequence[str]) -> Iterator[None]:
    """Name the files that the block did not write anew. They are never ours to delete."""
    before = {path: path.stat() for pattern in patterns for path in folder.glob(pattern)}
    yield
    if left := [path.name for path, stat in before.items() if os.path.samestat(stat, path.stat())]:
        click.echo(f"Left from before, and not part of these results: {', '.join(left)}")


def write_tables(folder: Path, tables: Mapping[str, Any]) -> None:
    for name, table in tables.items():
        if table is not None:
            write_table(table, folder / f"{name}.csv")


def write_report_and_figures(folder: Path, result: Any, **parts: Any) -> None:
    from aifgym.plots import write_report

    for name, image in write_report(result, folder / "report.html", **parts).items():
        with replacing(folder / f"{name}.png") as temporary:
            temporary.write_bytes(image)
