"""Options that several subcommands share."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

from aifgym.errors import AifgymError

_WORDS = {"true": True, "false": False, "none": None}
FILE = click.Path(dir_okay=False, path_type=Path)
FOLDER = click.Path(file_okay=False, path_type=Path)


def value(text: str) -> Any:
    """A number, true or false, a list with commas between, or else the text itself."""
    if "," in text and not text.startswith("["):
        return [value(part) for part in text.split(",")]
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    for read in (int, float, json.loads):
        try:
            return read(text)
        except ValueError:
            continue
    return text


def pairs(*names: str, help: str, convert: Callable[[str], Any] = value) -> Any:
    """A repeatable NAME=VALUE option, which arrives as a dict."""

    def parse(context: click.Context, option: click.Parameter, texts: Sequence[str]) -> dict:
        if unpaired := [text for text in texts if "=" not in text]:
            raise click.BadParameter(f"write NAME=VALUE, not {unpaired[0]!r}.")
        split = (text.split("=", 1) for text in texts)
        return {name.strip(): convert(text.strip()) for name, text in split}

    return click.option(*names, multiple=True, metavar="NAME=VALUE", callback=parse, help=help)


def together(*decorators: Any) -> Any:
    def decorate(function: Any) -> Any:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


seed = click.option("--seed", default=0)
world_settings = pairs("--world-set", help="An option of the world, as in feedback=partial.")
reading = together(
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
estimating = together(
    click.option("--models", help="Names or file.py:name, with commas. On bandits, m1 to m4."),
    click.option(
        "--method", default="mle", type=click.Choice(["mle", "map", "hierarchical", "mcmc"])
    ),
    pairs("--fix", help="Hold a parameter, as in beta=1."),
    pairs("--bounds", help="A parameter's bounds, as in tau=0,50."),
    pairs("--tie", convert=str, help="Give a parameter another's value, as in delta=gamma."),
    click.option("--free", multiple=True, metavar="NAME", help="Also fit this parameter."),
    pairs("--set", "options", help="An option of the models that have it, as in depth=3."),
    click.option("--effort", default=1, help="Multiplies the number of starts."),
    seed,
    click.option("--dask", metavar="ADDRESS", help="A Dask scheduler to run on, or 'local'."),
    click.option("--out", required=True, type=FOLDER),
)


def refuse_keywords(settings: dict[str, Any], *keywords: str) -> None:
    if taken := [name for name in settings if name in keywords]:
        raise AifgymError(f"{taken[0]} is not a setting of the agent. See --help for the options.")
