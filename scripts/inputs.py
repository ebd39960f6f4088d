"""From the shared options to what the library takes: a world, data and a job."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from aifgym.errors import AifgymError, import_extra
from aifgym.files import refuse_overwriting

_READING = ("outcomes", "subjects", "columns", "arms", "carry_over", "decimal", "sheet")
_FITTING = ("method", "fix", "bounds", "tie", "free", "options", "effort", "seed")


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
    from aifgym.fitting.reading.sources import source_files

    given = [*source_files(sources), options["outcomes"], options["subjects"], *others]
    refuse_overwriting(outputs, filter(None, given))
    missing = [code for codes in options["missing"] for code in codes.split(",")]
    keywords = {name: options[name] for name in _READING}
    data = read_data(sources, missing=missing, world=make_world(options), **keywords)
    for name, fact in summarise(data).items():
        click.echo(f"{name:>14}: {fact}")
    return data


@contextmanager
def job(options: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Yield the keywords of a fit that can resume. Its chunks are deleted once it succeeds."""
    from aifgym.fitting.jobs import CHUNK_SUFFIX

    chunks = options["out"] / ".chunks"
    keywords = {name: options[name] for name in _FITTING}
    keywords |= {"checkpoints": chunks, "progress": True}
    if options["dask"] is None:
        yield keywords
    else:
        address = None if options["dask"] == "local" else options["dask"]
        with import_extra("distributed", "dask").Client(address) as client:
            yield keywords | {"executor": client.get_executor(pure=False)}
    for chunk in chunks.glob(f"*{CHUNK_SUFFIX}"):
        chunk.unlink()
    if chunks.is_dir() and not any(chunks.iterdir()):
        chunks.rmdir()
