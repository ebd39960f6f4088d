"""Likelihood on choices that a fit has not seen."""

from typing import Any

import numpy as np
import pandas as pd

from aifgym.episodes import Episodes
from aifgym.errors import AifgymError, number
from aifgym.fitting.data.sources import read_data
from aifgym.fitting.estimates import subject_values
from aifgym.fitting.fit import fit
from aifgym.fitting.replay import Replay
from aifgym.fitting.results import HIGHER


def held_out(
    models: Any, data: Any, share: float = 0.25, blocks: bool = False, **fit_options: Any
) -> pd.DataFrame:
    """Fit without each subject's last `share` of trials, or of `blocks`, and score those.

    The agent still learns from every trial; only the parameters are kept from seeing them.
    Returns a row for each subject and model.
    """
    data = read_data(data)
    later = _later(data, number("share", share, 0.01, 0.99), blocks)
    scored = data.steps.scored
    fitted = fit(models, data.with_steps(scored=scored & ~later), **fit_options)
    test, frames = data.with_steps(scored=scored & later), []
    for model in fitted.models:
        replayed = Replay(*subject_values(fitted, test, model)[:3])
        columns = {
            "subject": replayed.data.subjects,
            "model": model.name,
            "held_out_choices": replayed.data.choice_counts,
            "held_out_log_likelihood" + HIGHER: replayed.log_likelihood,
        }
        frames.append(pd.DataFrame(columns))
    return pd.concat(frames).sort_index(kind="stable").reset_index(drop=True)


def summed_by_model(held_out: pd.DataFrame) -> pd.DataFrame:
    return held_out.drop(columns="subject").groupby("model", sort=False).sum().reset_index()


def _later(data: Episodes, share: float, blocks: bool) -> np.ndarray:
    position = pd.Series(data.step_in_run)
    by_run = data.run_of_step
    if blocks:
        if data.restarts and "block" not in data.steps.columns:
            raise AifgymError("These data have no block column. Hold out later trials instead.")
        block = data.steps.columns.get("block", np.repeat(np.arange(len(data)), data.lengths))
        position = position.groupby([by_run, block]).transform("min")
    rank = position.groupby(by_run).rank(method="dense")
    count = rank.groupby(by_run).transform("max")
    if count.min() < 2:
        step = count.argmin()
        unit = "block" if blocks else "trial"
        raise AifgymError(
            f"Subject {data.subjects[by_run[step]]} has one {unit}, so none can be held out."
        )
    return (rank > count - np.clip((share * count).round(), 1, count - 1)).to_numpy()
