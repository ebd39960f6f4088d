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
    own_steps: int  # that this evaluation took, with any confirmation
    error: float  # the score's standard error
    confirmed: bool  # whether fresh episodes then showed it to be at the target


class Played(NamedTuple):
    """One agent on one seed."""

    rewards: list[np.ndarray]  # of each evaluation episode
    curve: Sequence[tuple[int, float]] = ()  # the last step and the return of training episodes
    train_steps: int = 0
    evaluations: Sequence[Evaluation] = ()
    seconds: float = 0.0
    unfinished: int = 0  # the evaluation episodes that were cut off, as they would never end

    @property
    def score(self) -> float:
        """The mean return of the evaluation episodes."""
        return float(np.mean([episode.sum() for episode in self.rewards]))

    @property
    def error(self) -> float:
        """The standard error of the score, which one episode does not give."""
        returns = np.array([episode.sum() for episode in self.rewards])
        spread = (returns - returns[0]).std(ddof=1) if len(returns) > 1 else np.nan
        return float(spread / np.sqrt(len(returns)))

    @property
    def all_steps(self) -> int:
        """The steps taken in the world, in training and in every evaluation."""
        along_the_way = sum(evaluation.own_steps for evaluation in self.evaluations)
        return self.train_steps + along_the_way + sum(map(len, self.rewards))

    def first_reaching(self, other_target: float | None = None) -> Evaluation | None:
        """Return the first evaluation along the way that was confirmed at the target, if any.

        No other target was confirmed, so one is refused unless luck can have played no part.
        """
        if other_target is None:
            return next((found for found in self.evaluations if found.confirmed), None)
        first = next((found for found in self.evaluations if found.score >= other_target), None)
        if first and any(found.error != 0 for found in self.evaluations):
            raise AifgymError(
                f"An evaluation may have come to {other_target:g} by luck. Run the tournament with "
                f"{option('target', other_target)}, which confirms that on fresh episodes."
            )
        return first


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
        """The chance that a run of one agent beats a run of another, with a tie counting half.

        It is taken over all pairs of their seeds, and `seeds` is the smaller number of those.
        """
        scores = {name: [run.score for run in x.runs.values()] for name, x in self.entries.items()}
        rows = []
        for pair in itertools.permutations(scores, 2):
            own, other = (np.array(scores[name]) for name in pair)
            rows.append((*pair, min(len(own), len(other)), *_with_interval(_beats, own, other)))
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
        """The training that each agent needed before it was confirmed to reach `target`.

        `steps` and `cpu_seconds` are those of the median seed, or the slower of the middle two.
        If that seed never got there, `steps` is NaN: it needs `more_than` the steps that it had,
        and more than its `cpu_seconds`.

        Args:
            target: a return. By default it is the one that `benchmark` was given. Another is
                refused if the evaluations were random, as nothing has confirmed it.
        """
        target = self.target if target is None else number("target", target)
        if target is None or self.evaluation_curves().empty:
            raise AifgymError(f"Run the tournament with {option('target')}, to count steps to it.")
        other = None if target == self.target else target
        rows = [
            {"agent": name, "target": target} | _reach(entry, other)
            for name, entry in self.entries.items()
        ]
        return pd.DataFrame(rows).sort_values("steps", kind="stable", ignore_index=True)

    def episode_curves(self) -> pd.DataFrame:
        """At each step, the mean reward and the number of the evaluation episodes still going.

        Each seed counts alike, though one whose episodes are short has played more of them.
        """
        frames = []
        for name, entry in self.entries.items():
            episodes = [rewards for run in entry.runs.values() for rewards in run.rewards]
            step = np.concatenate([np.arange(len(rewards)) for rewards in episodes])
            played = np.array([len(run.rewards) for run in entry.runs.values()])
            weights = (played.mean() / played).repeat(played)[np.cumsum(step == 0) - 1]
            counts = np.bincount(step, weights)
            mean = np.bincount(step, weights * np.concatenate(episodes)) / counts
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
            reach = _reach(entry)
            row |= {"steps_to_reach": reach["steps"], "seeds_reached": reach["reached"]}
        if any(run.unfinished for own in self.entries.values() for run in own.runs.values()):
            row["unfinished_episodes"] = sum(run.unfinished for run in entry.runs.values())
        return row | {
            "episodes_a_seed": round(np.mean([len(run.rewards) for run in entry.runs.values()])),
            "train_steps_a_seed": max(run.train_steps for run in entry.runs.values()),
            "tuning_steps": entry.tuning_steps,
            "seconds": entry.seconds,
            "settings": " ".join(f"{key}={value}" for key, value in entry.settings.items()),
        }


def _reach(entry: Entry, other_target: float | None = None) -> dict[str, float]:
    outcomes = []
    for run in entry.runs.values():
        first = run.first_reaching(other_target)
        outcomes.append((first is None, first or run.evaluations[-1]))
    fell_short, median = sorted(outcomes)[len(outcomes) // 2]
    return {
        "seeds": len(outcomes),
        "reached": sum(not short for short, _ in outcomes),
        "steps": np.nan if fell_short else median.steps,
        "more_than": median.steps if fell_short else np.nan,
        "cpu_seconds": median.cpu_seconds,
    }


def _beats(own: np.ndarray, other: np.ndarray, axis: int = -1) -> np.ndarray:
    """The Mann-Whitney U, as a share of all pairs. Each row is a sample."""
    count, others = own.shape[-1], other.shape[-1]
    ranks = stats.rankdata(np.concatenate([own, other], -1), axis=-1)[..., :count]
    return (ranks.sum(axis) - count * (count + 1) / 2) / (count * others)


def _with_interval(
    statistic: Callable[..., Any], *samples: np.ndarray
) -> tuple[float, float, float]:
    """Each sample is resampled apart from the others. One seed gives no interval."""
    if min(map(len, samples)) < 2:
        return statistic(*samples), np.nan, np.nan
    batch = max(1, 10**6 // sum(map(len, samples)))
    found = stats.bootstrap(
        samples, statistic, n_resamples=_RESAMPLES, batch=batch, method="percentile", rng=0
    )
    return statistic(*samples), *found.confidence_interval
