"""The options of the subcommands that fit, and the job that they describe."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from aifgym.errors import import_extra
from aifgym.scripts.options import FOLDER, pairs, seed, together

_FITTING = ("method", "fix", "bounds", "tie", "free", "options", "effort", "seed")

fit_options = together(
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


@contextmanager
def job(options: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Yield the keywords of a fit that can resume. Its chunks are deleted once it succeeds."""
    from aifgym.fitting.methods.jobs import CHUNK_SUFFIX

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
