"""The options of the subcommands that read data, and the data and world that they describe."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from aifgym.errors import AifgymError
from aifgym.files import PathLike, refuse_overwriting
from aifgym.scripts.options import FILE, pairs, together, world_settings

if TYPE_CHECKING:
    import gymnasium as gym

    from aifgym.episodes import Episodes

_KEYWORDS = ["outcomes", "subjects", "columns", "keep", "later", "recode", "missing", "arms"]
_KEYWORDS += ["carry_over", "decimal", "sheet", "encoding", "task"]


def _codes(context: click.Context, option: click.Parameter, texts: Sequence[str]) -> list[str]:
    """Values with commas between, from an option that may be repeated. A space alone is a key."""
    codes = (code for text in texts for code in text.split(","))
    return list(dict.fromkeys(code if code == " " else code.strip() for code in codes))


def _by_column(
    context: click.Context, option: click.Parameter, texts: Sequence[str]
) -> dict[str, list[str]]:
    values: dict[str, list[str]] = {}
    for text in texts:
        name, equals, listed = text.partition("=")
        if not equals:
            raise click.BadParameter(f"write {option.metavar}, not {text!r}.")
        values.setdefault(name.strip(), []).append(listed)
    return {name: _codes(context, option, listed) for name, listed in values.items()}


def _changes(
    context: click.Context, option: click.Parameter, texts: Sequence[str]
) -> dict[str, dict[str, str]]:
    # The space of ' :go' is the space bar, whereas that of 'a:1, b:2' is nothing.
    by_column = _by_column(context, option, [re.sub("(?<=[=,]) :", "<space>:", x) for x in texts])
    if unpaired := [text for listed in by_column.values() for text in listed if ":" not in text]:
        raise click.BadParameter(f"write OLD:NEW, as in reward=win:1,lose:0, not {unpaired[0]!r}.")
    return {
        name: {old.strip(): new.strip() for old, new in (text.rsplit(":", 1) for text in listed)}
        for name, listed in by_column.items()
    }


file_options = together(
    click.option("--task", multiple=True, callback=_codes, help="The task of a BIDS dataset."),
    click.option("--sheet", multiple=True, help="A sheet of a workbook. Repeat it for several."),
    click.option("--encoding", help="That of text files, as in shift-jis."),
)
"""Adds the options that say which files to open, and how."""

read_options = together(
    pairs(
        "--column",
        "columns",
        convert=str,
        help="A column's role, as in choice=response or reward=gain+loss.",
    ),
    click.option(
        "--keep",
        multiple=True,
        callback=_by_column,
        metavar="COLUMN=VALUES",
        help="The rows that are trials, as in screen=pick.",
    ),
    click.option(
        "--later",
        multiple=True,
        callback=_codes,
        metavar="COLUMNS",
        help="Columns whose values are on a row after their trial's.",
    ),
    click.option(
        "--recode",
        multiple=True,
        callback=_changes,
        metavar="COLUMN=OLD:NEW",
        help="Values to replace, as in reward=win:1,lose:0.",
    ),
    click.option(
        "--missing",
        multiple=True,
        callback=_codes,
        metavar="CODES",
        help="Choice codes of missed trials.",
    ),
    click.option("--arms", metavar="CODES", help="Every arm's code, in order, as in left,right."),
    click.option("--carry-over", is_flag=True, help="Let learning go on from block to block."),
    click.option("--subjects", type=FILE, help="A table of subjects, or ids for one-hot choices."),
    click.option("--outcomes", type=FILE, help="The outcomes, when the data are one-hot choices."),
    click.option("--decimal", type=click.Choice([".", ","]), help="Settles numbers such as 1,250."),
    file_options,
    click.option("--world", metavar="ENV", help="The world of a table's steps, or to simulate in."),
    world_settings,
)
"""Adds an option for each keyword of `read_data`."""


def make_world(options: Mapping[str, Any]) -> "gym.Env | None":
    """Return the environment that --world and --world-set describe, if one was given."""
    from aifgym.rollouts.loop import make_env

    if options["world"] is None and options["world_set"]:
        raise AifgymError("--world-set needs --world.")
    return make_env(options["world"], **options["world_set"]) if options["world"] else None


def read(
    sources: Sequence[Path],
    options: Mapping[str, Any],
    outputs: Sequence[Path],
    others: Sequence[PathLike | None] = (),
    reading: Mapping[str, object] | None = None,
) -> "Episodes":
    """Read the data, print what was read, and return it.

    Nothing is read if one of `outputs` would overwrite the data or the files in `others`.
    `reading` has keywords of `read_data`, such as a fit's, for the options that were not given.
    """
    from aifgym.fitting.data.files.finding import find_files
    from aifgym.fitting.data.sources import as_episodes
    from aifgym.fitting.data.summary import summarise

    files = [file.path for file in find_files(sources)]
    beside = [options["outcomes"], options["subjects"], *others]
    refuse_overwriting(outputs, [*files, *filter(None, beside)])
    is_recording = any(source.suffix.lower() == ".npz" for source in sources)
    keywords = {} if is_recording else dict(reading or {})
    keywords |= {name: options[name] for name in _KEYWORDS if options[name]}
    data = as_episodes(sources, world=make_world(options), **keywords)
    for name, line in summarise(data).items():
        click.echo(f"{name:>15}: {line}")
    return data
