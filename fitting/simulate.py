"""Simulated datasets from subjects' parameters."""

from collections.abc import Iterable

import numpy as np

from aifgym.agents.catalogue import ModelLike, find_model
from aifgym.episodes import Episodes
from aifgym.errors import AifgymError
from aifgym.fitting.data.columns import with_agent_columns
from aifgym.fitting.data.sources import DataSource
from aifgym.fitting.estimates import Fits
from aifgym.fitting.replay import checked_values, read_as_fitted
from aifgym.fitting.results import Fit
from aifgym.fitting.simulation.simulator import (
    Simulator,
    WorldLike,
    check_repeats,
    covariate_columns,
)
from aifgym.noise import checked_seed
from aifgym.users_code import code_read_once


@code_read_once()
def simulate(
    fits: Fits,
    data: DataSource | None = None,
    repeats: int = 1,
    *,
    model: ModelLike | None = None,
    world: WorldLike | None = None,
    seed: int = 0,
) -> Episodes:
    """Let each subject's parameters choose anew, in that subject's own design.

    Blocks, contexts, inputs, the arms on offer, and forced and missed trials stay as they were.
    Outcomes are the recorded ones where every arm's was shown, and are otherwise drawn from the
    table's schedule or from `world`. Runs go repeat after repeat, named "subject#repeat".

    Args:
        fits: a Fit, a table like fits.csv, or the original study's parameter file.
        data: the behaviour that was fitted. A Fit brings its own, and a file is read as it was.
        model: which model; by default the one with the lowest summed BIC.
        world: an environment to draw the consequences of choices from.
    """
    if data is None:
        if not isinstance(fits, Fit):
            raise AifgymError("Give the data too: simulation keeps each subject's own design.")
        data = fits.data
    fitted = checked_values(fits, read_as_fitted(data, fits, world), model)
    check_repeats(fitted.data, repeats)
    values = np.tile(fitted.values, (repeats, 1))
    simulator = Simulator(fitted.data, [fitted.model], world, keep=covariate_columns(fitted))
    return simulator.run(fitted.model, values, checked_seed(seed), fitted.step_values)


def require_source(
    data: Episodes, world: WorldLike | None, models: Iterable[ModelLike] = ()
) -> None:
    """Raise now, before a long fit, if these data could not be simulated afterwards."""
    found = [find_model(model) for model in models]
    Simulator(with_agent_columns(data, found), found, world)
