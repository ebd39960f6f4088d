"""Likelihood on choices that a fit has not seen."""

from typing import Any, cast

import numpy as np
import pandas as pd

from aifgym.episodes import Episodes
from aifgym.errors import AifgymError, number
from aifgym.fitting.data.columns import trial_starts
from aifgym.fitting.data.sources import DataSource, as_episodes
from aifgym.fitting.estimates import subject_values
from aifgym.fitting.fit import fit
from aifgym.fitting.methods.preparation import Models
from aifgym.fitting.replay import Replay
from aifgym.fitting.results import HIGHER
from aifgym.users_code import code_read_once


@code_read_once()
def held_out(
    models: Models,
    data: DataSource,
    share: float = 0.25,
    blocks: bool = False,
    **fit_options: object,
) -> pd.DataFrame:
    """Fit without each subject's last `share` of trials, or of `blocks`, and score those.

    The agent still learns from every trial; only the parameters are kept from seeing them.
    Returns a row for each subject and model.
    """
    data = as_episodes(data)
    later = _later(data, number("share", share, 0.01, 0.99), blocks)
    scored, keywords = data.steps.scored, cast(dict[str, Any], fit_options)
    fitted = fit(models, data.with_steps(scored=scored & ~later), **keywords)
    test, frames = data.with_steps(scored=scored & later), []
    for model in fitted.models:
        found = subject_values(fitted, test, model)
        replayed = Replay(found.model, found.data, found.step_values)
        columns = {
            "subject": replayed.data.subjects,
            "model": model.name,
            "held_out_choices": replayed.data.choice_counts,
            "held_out_log_likelihood" + HIGHER: replayed.log_likelihood,
        }
        frames.append(pd.DataFrame(columns))
    return pd.concat(frames).sort_index(kind="stable").reset_index(drop=True)


def summed_by_model(held_out: pd.DataFrame) -> pd.DataFrame:
    """Return the table of `held_out` with a row for each model."""
    return held_out.drop(columns="subject").groupby("model", sort=False).sum().reset_index()


def _later(data: Episodes, share: float, blocks: bool) -> np.ndarray:
    """Which steps are held out. A trial's decisions stay together, as do a block's."""
    columns, by_run = data.steps.columns, data.run_of_step
    if not blocks:
        units = [trial_starts(data).cumsum()]
    elif "block" in columns:
        units = [columns[key] for key in ("session", "block") if key in columns]
    elif data.restarts:
        raise AifgymError("These data have no block column. Hold out later trials instead.")
    else:
        units = [data.episode_of_step]
    position = pd.Series(data.step_in_run).groupby([by_run, *units]).transform("min")
    rank = position.groupby(by_run).rank(method="dense")
    count = rank.groupby(by_run).transform("max")
    if count.min() < 2:
        step = count.argmin()
        unit = "block" if blocks else "trial"
        raise AifgymError(
            f"Subject {data.subjects[by_run[step]]} has one {unit}, so none can be held out."
        )
    return (rank > count - np.clip((share * count).round(), 1, count - 1)).to_numpy()
