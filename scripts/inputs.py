"""The options of the subcommands that read data, and the data and world that they describe."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from aifgym.errors import AifgymError
from aifgym.files import refuse_overwriting
from aifgym.scripts.options import FILE, pairs, together, world_settings

_READING = ("outcomes", "subjects", "columns", "arms", "carry_over", "decimal", "sheet")

read_options = together(
    click.option("--outcomes", type=FILE, help="The outcomes, when the data are one-hot choices."),
    click.option("--subjects", type=FILE, help="Subject ids for one-hot choices."),
    pairs("--column", "columns", convert=str, help="A column's role, as in choice=response."),
    click.option(
        "--missing", multiple=True, metavar="CODES", help="Choice codes of missed trials."
    ),
    click.option("--arms", metavar="CODES", help="Every arm's code, in order, as in left,right."),
    click.option("--carry-over", is_flag=True, help="Let learning go on from block to block."),
    click.option("--decimal", type=click.Choice([".", ","]), help="Settles numbers such as 1,250."),
    click.option("--sheet", help="Which sheet of a workbook."),
    click.option("--world", metavar="ENV", help="The world of trajectories, or to simulate in."),
    world_settings,
)


def make_world(options: dict[str, Any]) -> Any:
    from aifgym.rollouts.loop import make_env

    if options["world"] is None and options["world_set"]:
        raise AifgymError("--world-set needs --world.")
    return options["world"] and make_env(options["world"], **options["world_set"])


def read(
    sources: Sequence[Path],
    options: dict[str, Any],
    outputs: Sequence[Path],
    others: Sequence[Any] = (),
) -> Any:
    """Read the data and print what was read, unless one of `outputs` would overwrite an input."""
    from aifgym.fitting import read_data, summarise
    from aifgym.fitting.data.sources import source_files

    given = [*source_files(sources), options["outcomes"], options["subjects"], *others]
    refuse_overwriting(outputs, filter(None, given))
    missing = [code for codes in options["missing"] for code in codes.split(",")]
    keywords = {name: options[name] for name in _READING}
    data = read_data(sources, missing=missing, world=make_world(options), **keywords)
    for name, fact in summarise(data).items():
        click.echo(f"{name:>14}: {fact}")
    return data
