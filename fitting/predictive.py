"""Predictive checks: does a fitted model behave as the people did?"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from aifgym.agents.catalogue import ModelLike
from aifgym.episodes import Episodes
from aifgym.errors import whole_number
from aifgym.fitting.data.columns import with_agent_columns
from aifgym.fitting.estimates import Fitted
from aifgym.fitting.paradigms import paradigm_of
from aifgym.fitting.replay import checked_values
from aifgym.fitting.results import Fit
from aifgym.fitting.simulation.simulator import Simulator, WorldLike
from aifgym.noise import Stream, checked_seed, generator
from aifgym.users_code import code_read_once

MAX_REPEATS = 100_000
_STEPS_AT_ONCE = 500_000  # so that memory does not grow with the repeats


class PredictiveCheck(NamedTuple):
    """Each table has the real value, and the mean and the 90% range over simulated datasets.

    Attributes:
        learning_curve: the mean reward of each trial of an episode.
        stay_rates: how often a choice is repeated, by its outcome and by the forgone one; in a
            two-step task, by the outcome and the transition.
        choice_rates: each arm's share of the choices, in each fifth of an episode.
    """

    model: str
    learning_curve: pd.DataFrame
    stay_rates: pd.DataFrame | None = None
    choice_rates: pd.DataFrame | None = None

    def tables(self) -> dict[str, pd.DataFrame]:
        """Return the tables that these data have, by name."""
        return {name: x for name, x in self._asdict().items() if isinstance(x, pd.DataFrame)}


@code_read_once()
def predictive_check(
    fit: Fit,
    model: ModelLike | None = None,
    repeats: int = 20,
    world: WorldLike | None = None,
    seed: int = 0,
) -> PredictiveCheck:
    """Simulate the whole group `repeats` times, and set its behaviour beside the real one.

    `model` is by default the best by this fit, and `world` is as for `simulate`.
    """
    count, seed = whole_number("repeats", repeats, most=MAX_REPEATS), checked_seed(seed)
    fitted = checked_values(fit, fit.data, model or fit.comparison()["model"].iloc[0])
    observers = [fitted.model, *paradigm_of(fitted.data).observers()]
    real = with_agent_columns(fitted.data, observers)
    statistics = paradigm_of(real).statistics(fitted.model)
    draws: dict[str, list[pd.Series]] = {name: [] for name in statistics}
    for dataset in _datasets(Simulator(real, observers, world), fitted, count, seed):
        for name, statistic in statistics.items():
            draws[name].append(statistic(dataset))
    tables = {name: _beside(statistic(real), draws[name]) for name, statistic in statistics.items()}
    return PredictiveCheck(fitted.model.name, **tables)


def _datasets(simulator: Simulator, fitted: Fitted, count: int, seed: int) -> Iterator[Episodes]:
    random, subjects = generator(Stream.SIMULATION, seed), len(fitted.values)
    at_once = max(_STEPS_AT_ONCE // int(fitted.data.lengths.sum()), 1)
    for done in range(0, count, at_once):
        values = np.tile(fitted.values, (min(at_once, count - done), 1))
        own_seed = int(random.integers(2**62))
        simulated = simulator.run(fitted.model, values, own_seed, fitted.step_values)
        yield from map(simulated.select, np.arange(len(values)).reshape(-1, subjects))


def _beside(real: pd.Series, simulated: Sequence[pd.Series]) -> pd.DataFrame:
    draws = pd.concat(simulated, axis=1, sort=True)
    low, high = (draws.quantile(share, axis=1) for share in (0.05, 0.95))
    columns = {"real": real, "simulated": draws.mean(axis=1), "low": low, "high": high}
    return pd.concat(columns, axis=1, sort=True).reset_index()
