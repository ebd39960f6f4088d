"""Options that several subcommands share."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

from aifgym.errors import AifgymError

Decorator = Callable[[Callable[..., Any]], Any]

_WORDS = {"true": True, "false": False, "none": None}
FILE = click.Path(dir_okay=False, path_type=Path)
FOLDER = click.Path(file_okay=False, path_type=Path)


def value(text: str) -> object:
    """Return a number, a flag, a list, JSON, what "file.py:name" names, or else the text."""
    if ".py:" in text:
        from aifgym.agents.catalogue import from_file

        return from_file(text)
    if "," in text and not text.startswith(("[", "{")):
        return [value(part) for part in text.split(",")]
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    for read in (int, float, json.loads):
        try:
            return read(text)
        except ValueError:
            continue
    return text


def pairs(*names: str, help: str, convert: Callable[[str], object] = value) -> Decorator:
    """A repeatable NAME=VALUE option, which arrives as a dict."""

    def parse(context: click.Context, option: click.Parameter, texts: Sequence[str]) -> dict:
        if unpaired := [text for text in texts if "=" not in text]:
            raise click.BadParameter(f"write NAME=VALUE, not {unpaired[0]!r}.")
        split = (text.split("=", 1) for text in texts)
        return {name.strip(): convert(text.strip()) for name, text in split}

    return click.option(*names, multiple=True, metavar="NAME=VALUE", callback=parse, help=help)


def together(*decorators: Decorator) -> Decorator:
    """Return one decorator that adds all these options, in this order."""

    def decorate(function: Any) -> Any:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


seed = click.option("--seed", default=0)
figures = click.option(
    "--figures", multiple=True, type=click.Choice(["pdf", "svg"]), help="A format beside PNG."
)
world_settings = pairs("--world-set", help="An option of the world, as in feedback=partial.")


def refuse_keywords(settings: dict[str, Any], *keywords: str) -> None:
    """Refuse settings that would be taken for these keywords of the function behind a command."""
    if taken := [name for name in settings if name in keywords]:
        raise AifgymError(f"{taken[0]} is not a setting of the agent. See --help for the options.")
