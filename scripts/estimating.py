"""The options of the subcommands that fit, and the job that they describe."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import click

from aifgym.checkpoints import delete_checkpoints
from aifgym.errors import import_extra
from aifgym.scripts.options import FOLDER, pairs, seed, together
from aifgym.scripts.results_folder import chunks_folder

_KEYWORDS = (
    *("method", "fix", "bounds", "priors", "tie", "free", "options"),
    *("effort", "level", "chains", "warmup", "draws", "seed", "chunk_size", "progress"),
)


def _prior(text: str) -> str | list[float]:
    """A median and a spread, or else a density's name and arguments as they were typed."""
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        return text


fit_options = together(
    click.option(
        "--models", help="Names or file.py:name, with commas. By default, the task's usual."
    ),
    click.option(
        "--method", help="mle (the default), map, hierarchical (the default with effects) or mcmc."
    ),
    pairs("--fix", help="Hold a parameter, as in beta=1."),
    pairs("--bounds", help="A parameter's bounds, as in tau=0,50."),
    pairs("--prior", "--priors", "priors", convert=_prior, help="As in 'alpha=beta(2,2)'."),
    pairs("--tie", convert=str, help="Give a parameter another's value, as in delta=gamma."),
    click.option("--free", multiple=True, metavar="NAME", help="Also fit this parameter."),
    pairs("--set", "options", help="An option of the models that have it, as in depth=3."),
    click.option("--effort", default=1, help="Multiplies the starts, or the effective draws."),
    click.option("--level", default=0.9, help="The coverage of intervals."),
    click.option("--chains", default=4, help="For mcmc: the number of chains."),
    click.option("--warmup", default=300, help="For mcmc: the draws that each chain discards."),
    click.option("--draws", type=int, help="For mcmc: draws a chain. By default, until converged."),
    seed,
    click.option("--chunk-size", type=int, help="For mle and map: the subjects in a chunk."),
    click.option("--checkpoints", type=FOLDER, help="Keep chunks here, and not in OUT/.chunks."),
    click.option("--progress/--no-progress", default=True, help="Whether to show a progress bar."),
    click.option("--dask", metavar="ADDRESS", help="A Dask scheduler to run on, or 'local'."),
    click.option("--out", required=True, type=FOLDER, help="The folder for the results."),
)
"""Adds an option for each keyword of `fit` that a recovery takes too."""


@contextmanager
def job(options: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """Yield the keywords of a fit that can resume. OUT/.chunks is emptied once it succeeds."""
    keywords = {name: options[name] for name in _KEYWORDS}
    keywords["checkpoints"] = options["checkpoints"] or chunks_folder(options["out"])
    if options["dask"] is None:
        yield keywords
    else:
        address = None if options["dask"] == "local" else options["dask"]
        with import_extra("distributed", "dask").Client(address) as client:
            yield keywords | {"executor": client.get_executor(pure=False)}
    delete_checkpoints(chunks_folder(options["out"]))
