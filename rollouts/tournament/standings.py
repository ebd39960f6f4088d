"""A tournament's results, summarised as Agarwal et al. (2021) recommend."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from aifgym.errors import AifgymError, number, option

IQM = "iqm (higher is better)"
_RESAMPLES = 5000
_interquartile_mean = partial(stats.trim_mean, proportiontocut=0.25)


class Evaluation(NamedTuple):
    """A learner's mean return part of the way through its training."""

    steps: int
    score: float
    cpu_seconds: float  # spent in training so far
    own_steps: int  # that this evaluation took


class Played(NamedTuple):
    """One agent on one seed."""

    rewards: list[np.ndarray]  # of each evaluation episode
    curve: Sequence[tuple[int, float]] = ()  # the last step and the return of training episodes
    train_steps: int = 0
    evaluations: Sequence[Evaluation] = ()
    seconds: float = 0.0

    @property
    def score(self) -> float:
        """The mean return of the evaluation episodes."""
        return float(np.mean([episode.sum() for episode in self.rewards]))

    @property
    def all_steps(self) -> int:
        """The steps taken in the world, in training and in every evaluation."""
        along_the_way = sum(evaluation.own_steps for evaluation in self.evaluations)
        return self.train_steps + along_the_way + sum(map(len, self.rewards))

    def first_reaching(self, target: float) -> Evaluation | None:
        """Return the first evaluation along the way whose score is at least `target`, if any."""
        return next((found for found in self.evaluations if found.score >= target), None)


class Entry(NamedTuple):
    """One agent's runs, the settings that it played with, and what they cost."""

    runs: dict[int, Played]  # by seed
    settings: dict[str, object]
    tuning_steps: int
    seconds: float


@dataclass(frozen=True, repr=False)
class Standings:
    """What `benchmark` returns. Its methods give the results as tables."""

    entries: dict[str, Entry]
    failures: dict[str, str]  # why, for each agent that failed
    optimum: float | None
    world: str
    target: float | None = None

    @property
    def scores(self) -> pd.DataFrame:
        """Each agent's mean evaluation return on each seed."""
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
        """The return of each training episode, while exploring, and the steps used by its end."""
        rows = [
            (name, seed, *point)
            for name, entry in self.entries.items()
            for seed, run in entry.runs.items()
            for point in run.curve
        ]
        return pd.DataFrame(rows, columns=["agent", "seed", "steps", "return"])

    def evaluation_curves(self) -> pd.DataFrame:
        """The mean return at each evaluation along the way, and the training spent by then."""
        rows = [
            (name, seed, point.steps, point.score, point.cpu_seconds)
            for name, entry in self.entries.items()
            for seed, run in entry.runs.items()
            for point in run.evaluations
        ]
        return pd.DataFrame(rows, columns=["agent", "seed", "steps", "return", "cpu_seconds"])

    def steps_to_reach(self, target: float | None = None) -> pd.DataFrame:
        """The training that each agent needed before an evaluation first reached `target`.

        `steps` and `cpu_seconds` are those of the median seed, or the slower of the middle two.
        If that seed never got there, `steps` is NaN: it needs `more_than` the steps that it had,
        and more than its `cpu_seconds`.

        Args:
            target: a return. By default it is the one that `benchmark` was given.
        """
        target = self.target if target is None else number("target", target)
        if target is None or self.evaluation_curves().empty:
            raise AifgymError(f"Run the tournament with {option('target')}, to count steps to it.")
        rows = [{"agent": name} | _reach(entry, target) for name, entry in self.entries.items()]
        return pd.DataFrame(rows).sort_values("steps", kind="stable", ignore_index=True)

    def episode_curves(self) -> pd.DataFrame:
        """At each step, the mean reward and the number of the evaluation episodes still going."""
        frames = []
        for name, entry in self.entries.items():
            episodes = [rewards for run in entry.runs.values() for rewards in run.rewards]
            step = np.concatenate([np.arange(len(rewards)) for rewards in episodes])
            counts = np.bincount(step)
            mean = np.bincount(step, np.concatenate(episodes)) / counts
            curve = {"agent": name, "step": np.arange(len(mean)) + 1, "reward": mean}
            frames.append(pd.DataFrame(curve | {"episodes": counts}))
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
        if any(run.curve for own in self.entries.values() for run in own.runs.values()):
            by_seed = [np.mean(run.curve, axis=0)[1] for run in entry.runs.values() if run.curve]
            row["mean_while_learning"] = np.mean(by_seed) if by_seed else np.nan
        if self.target is not None:
            reach = _reach(entry, self.target)
            row |= {"steps_to_reach": reach["steps"], "seeds_reached": reach["reached"]}
        return row | {
            "train_steps_a_seed": max(run.train_steps for run in entry.runs.values()),
            "tuning_steps": entry.tuning_steps,
            "seconds": entry.seconds,
            "settings": " ".join(f"{key}={value}" for key, value in entry.settings.items()),
        }


def _reach(entry: Entry, target: float) -> dict[str, float]:
    outcomes = []
    for run in entry.runs.values():
        first = run.first_reaching(target)
        outcomes.append((first is None, first or run.evaluations[-1]))
    fell_short, median = sorted(outcomes)[len(outcomes) // 2]
    return {
        "target": target,
        "seeds": len(outcomes),
        "reached": sum(not short for short, _ in outcomes),
        "steps": np.nan if fell_short else median.steps,
        "more_than": median.steps if fell_short else np.nan,
        "cpu_seconds": median.cpu_seconds,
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
