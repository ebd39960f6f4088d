"""`aifgym simulate`: new datasets from each subject's fitted parameters."""

from pathlib import Path

import click

from aifgym.errors import AifgymError
from aifgym.files import write_table
from aifgym.scripts import inputs
from aifgym.scripts import options as shared


@click.command("simulate")
@click.argument("fits", type=shared.FILE)
@click.option(
    "--data",
    required=True,
    multiple=True,
    type=Path,
    help="The behaviour that was fitted. It is read as it was for the fit.",
)
@inputs.read_options
@click.option("--model", help="A name or file.py:name. By default, the best in FITS by BIC.")
@click.option("--repeats", default=1, help="Simulated datasets a subject.")
@shared.seed
@click.option(
    "--layout", default="table", type=click.Choice(["table", "original"]), help="Of a CSV."
)
@click.option("--out", required=True, type=shared.FILE, help="A .csv, or an .npz episode file.")
def command(
    fits: Path,
    data: tuple[Path, ...],
    model: str | None,
    repeats: int,
    seed: int,
    layout: str,
    out: Path,
    **options: object,
) -> None:
    """Simulate datasets from each subject's parameters in FITS, in that subject's own design."""
    from aifgym import fitting
    from aifgym.fitting.data.layouts.study import outcomes_path
    from aifgym.fitting.estimates import reading_of

    if out.suffix.lower() not in ((".csv",) if layout == "original" else (".csv", ".npz")):
        names = f"{out.stem}.csv, or for an episode file {out.stem}.npz with no --layout"
        raise AifgymError(f"Name the output {names}.")
    outputs = [out, outcomes_path(out)] if layout == "original" else [out]
    episodes = inputs.read(data, options, outputs, [fits], reading=reading_of(fits))
    world = inputs.make_world(options)
    simulated = fitting.simulate(fits, episodes, repeats, model=model, world=world, seed=seed)
    if layout == "original":
        fitting.write_study(simulated, out)
    elif out.suffix.lower() == ".npz":
        simulated.save(out)
    else:
        write_table(fitting.trial_table(simulated), out)
    written, agent = " and ".join(map(str, outputs)), simulated.metadata["agent"]
    click.echo(f"Simulated {len(simulated.subjects):,} datasets from {agent}. Wrote {written}")
