"""A tournament's results, summarised as Agarwal et al. (2021) recommend."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

IQM = "iqm (higher is better)"
_RESAMPLES = 5000
_interquartile_mean = partial(stats.trim_mean, proportiontocut=0.25)


class Played(NamedTuple):
    """One agent on one seed."""

    rewards: list[np.ndarray]  # of each evaluation episode
    curve: list[tuple[int, float]]  # steps used, and the return, at each training episode's end
    train_steps: int

    @property
    def score(self) -> float:
        return float(np.mean([episode.sum() for episode in self.rewards]))


class Entry(NamedTuple):
    runs: dict[int, Played]  # by seed
    settings: dict[str, Any]
    tuning_steps: int
    seconds: float


@dataclass(frozen=True, repr=False)
class Standings:
    entries: dict[str, Entry]
    failures: dict[str, str]  # why, for each agent that failed
    optimum: float | None
    world: str

    @property
    def scores(self) -> pd.DataFrame:
        rows = [
            (name, seed, run.score)
            for name, entry in self.entries.items()
            for seed, run in entry.runs.items()
        ]
        return pd.DataFrame(rows, columns=["agent", "seed", "return"])

    def summary(self) -> pd.DataFrame:
        """The interquartile mean return with its 95% bootstrap interval, and what it cost."""
        rows = [self._summary_row(name, entry) for name, entry in self.entries.items()]
        return pd.DataFrame(rows).sort_values(IQM, ascending=False, ignore_index=True)

    def improvement(self) -> pd.DataFrame:
        """How often one agent beats another on the same seed, with a tie counting half."""
        wide, rows = self.scores.pivot(index="seed", columns="agent", values="return"), []
        for pair in itertools.permutations(self.entries, 2):
            own, other = wide[list(pair)].dropna().to_numpy().T
            rows.append((*pair, len(own), *_with_interval(np.mean, (np.sign(own - other) + 1) / 2)))
        columns = ["agent", "over", "seeds", "probability (higher is better)", "low", "high"]
        return pd.DataFrame(rows, columns=columns)

    def training_curves(self) -> pd.DataFrame:
        rows = [
            (name, seed, *point)
            for name, entry in self.entries.items()
            for seed, run in entry.runs.items()
            for point in run.curve
        ]
        return pd.DataFrame(rows, columns=["agent", "seed", "steps", "return"])

    def episode_curves(self) -> pd.DataFrame:
        """The mean reward at each step of the evaluation episodes that last that long."""
        frames = []
        for name, entry in self.entries.items():
            episodes = [rewards for run in entry.runs.values() for rewards in run.rewards]
            step = np.concatenate([np.arange(len(rewards)) for rewards in episodes])
            mean = np.bincount(step, np.concatenate(episodes)) / np.bincount(step)
            curve = {"agent": name, "step": np.arange(len(mean)) + 1, "reward": mean}
            frames.append(pd.DataFrame(curve))
        return pd.concat(frames, ignore_index=True)

    def __repr__(self) -> str:
        failed = "".join(f"\n{name} failed: {why}" for name, why in self.failures.items())
        return self.summary().to_string(index=False, float_format="{:.2f}".format) + failed

    def _summary_row(self, name: str, entry: Entry) -> dict[str, Any]:
        scores = np.array([run.score for run in entry.runs.values()])
        centre, low, high = _with_interval(_interquartile_mean, scores)
        row = {"agent": name, "seeds": len(scores), IQM: centre, "low": low, "high": high}
        row["mean"] = scores.mean()
        if self.optimum is not None:
            row["regret (lower is better)"] = self.optimum - scores.mean()
        return row | {
            "train_steps_a_seed": max(run.train_steps for run in entry.runs.values()),
            "tuning_steps": entry.tuning_steps,
            "seconds": entry.seconds,
            "settings": " ".join(f"{key}={value}" for key, value in entry.settings.items()),
        }


def _with_interval(statistic: Callable[..., Any], sample: np.ndarray) -> tuple[float, float, float]:
    """One seed gives no interval."""
    if len(sample) < 2:
        return statistic(sample), np.nan, np.nan
    batch = max(1, 10**6 // len(sample))
    found = stats.bootstrap(
        [sample], statistic, n_resamples=_RESAMPLES, batch=batch, method="percentile", rng=0
    )
    return statistic(sample), *found.confidence_interval
