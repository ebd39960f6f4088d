"""Recorded behaviour: runs of episodes of steps, whether simulated or from real subjects."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from aifgym.episode_file import Contents, read_file, write_file
from aifgym.errors import AifgymError, listing
from aifgym.files import PathLike
from aifgym.metadata import Metadata
from aifgym.spaces import Numbers
from aifgym.steps import Steps as Steps
from aifgym.task import MISSED as MISSED
from aifgym.task import Task


@dataclass(frozen=True, eq=False, repr=False)
class Episodes:
    """Runs of episodes. A run is one learner, as a subject is in real data.

    `returns`, `lengths` and `runs` have one entry an episode, run after run.
    """

    task: Task
    subjects: tuple[str, ...]  # one name a run
    runs: np.ndarray  # the index of the run that each episode belongs to
    lengths: np.ndarray
    returns: np.ndarray
    kept_steps: Steps | None
    restarts: bool = False  # whether each episode starts from nothing, whatever the agent
    metadata: Metadata = field(default_factory=Metadata)

    @classmethod
    def from_steps(
        cls,
        task: Task,
        steps: Steps,
        lengths: Numbers,
        runs: Numbers,
        subjects: Iterable[object] | None = None,
        restarts: bool = False,
        metadata: Metadata | None = None,
    ) -> "Episodes":
        """Return episodes of these `lengths`, each in one of the `runs`."""
        lengths, runs = np.asarray(lengths, int), np.asarray(runs, int)
        if not len(lengths):
            raise AifgymError("There is no step to keep. Run at least one step first.")
        names = range(runs[-1] + 1) if subjects is None else subjects
        returns = np.add.reduceat(steps.rewards, starts_of(lengths))
        return cls(
            task, tuple(map(str, names)), runs, lengths, returns, steps, restarts, metadata or {}
        )

    @classmethod
    def of_equal_runs(
        cls, task: Task, runs: int, lengths: np.ndarray, returns: np.ndarray, steps: Steps | None
    ) -> "Episodes":
        """Runs that are named by their number, and have as many episodes each."""
        run_of_episode = np.arange(runs).repeat(len(returns) // runs)
        return cls(task, tuple(map(str, range(runs))), run_of_episode, lengths, returns, steps)

    @property
    def steps(self) -> Steps:
        """Every step. This raises if only the returns were kept."""
        if self.kept_steps is None:
            raise AifgymError(
                "Only the returns of these episodes were kept. Roll out fewer runs, or pass "
                "steps=True to keep every step whatever their size."
            )
        return self.kept_steps

    @property
    def parameters(self) -> dict[str, Any]:
        """The parameters of the agent that made the recording, if it was one of ours."""
        return dict(self.metadata.get("parameters", {}))

    @property
    def settings(self) -> dict[str, Any]:
        """Its options too: the keywords that make `replay` use the very same agent."""
        return self.metadata.get("options", {}) | self.parameters

    @property
    def arm_labels(self) -> list[str]:
        """The codes that the data use for Discrete actions. A recording's are the gym actions."""
        space = self.task.action_space
        return self.metadata.get("arms") or [str(space.start + arm) for arm in range(space.n)]

    @property
    def finished(self) -> np.ndarray:
        """Whether each episode reached its end; one that did not has only part of a return."""
        last = np.cumsum(self.lengths) - 1
        return self.steps.terminated[last] | self.steps.truncated[last]

    @property
    def run_lengths(self) -> np.ndarray:
        """The number of steps in each run."""
        return np.bincount(self.runs, self.lengths).astype(int)

    @property
    def choice_counts(self) -> np.ndarray:
        """The number of scored steps in each run."""
        return self.sum_by_run(self.steps.scored).astype(int)

    @property
    def run_of_step(self) -> np.ndarray:
        """The index of each step's run."""
        return np.repeat(self.runs, self.lengths)

    @property
    def episode_of_step(self) -> np.ndarray:
        """The index of each step's episode."""
        return np.arange(len(self)).repeat(self.lengths)

    @property
    def missed(self) -> np.ndarray:
        """Whether each step is a trial on which nothing was chosen."""
        steps = self.steps
        if self.task.can_miss:
            return steps.actions == MISSED
        # Where any number may be an action, a miss is NaN.
        return np.isnan(steps.actions).all(axis=tuple(range(1, steps.actions.ndim)))

    @property
    def step_in_episode(self) -> np.ndarray:
        """Each step's place in its episode, from 0."""
        return index_within(self.lengths)

    @property
    def step_in_run(self) -> np.ndarray:
        """Each step's place in the order in which its subject met them."""
        return index_within(self.run_lengths) if self.steps.order is None else self.steps.order

    @property
    def observation_rows(self) -> np.ndarray:
        """For each step, the row of the observation before it. The next row is the one after."""
        return rows_before_steps(self.lengths)

    def sum_by_run(self, per_step: np.ndarray) -> np.ndarray:
        """Return each run's sum of an array that has an entry for each step."""
        return np.add.reduceat(per_step, starts_of(self.run_lengths), dtype=float)

    def episode(self, index: int = 0) -> Steps:
        """Return the steps of one episode."""
        if not -len(self) <= index < len(self):
            raise AifgymError(f"There is no episode {index}: there are {len(self)}, from 0.")
        index %= len(self)
        return self._episode_at(index, self.lengths[:index].sum())

    def each_episode(self) -> Iterator[Steps]:
        """Return an iterator over the steps of each episode."""
        return map(self._episode_at, range(len(self)), starts_of(self.lengths))

    def _episode_at(self, index: int, first: int) -> Steps:
        last = first + self.lengths[index]
        return self.steps.take(slice(first, last), slice(first + index, last + index + 1))

    def first_steps(self, episodes: np.ndarray, counts: np.ndarray) -> Steps:
        """Return the first `counts` steps of the episodes with these indices, end to end."""
        return self.steps.take(
            spans(starts_of(self.lengths)[episodes], counts),
            spans(starts_of(self.lengths + 1)[episodes], counts + 1),
        )

    def select(self, runs: Sequence[int] | np.ndarray) -> "Episodes":
        """Return the given runs, by index and in the given order. An index may repeat."""
        runs = np.asarray(runs, int)
        counts = np.bincount(self.runs)
        chosen = spans(starts_of(counts)[runs], counts[runs])
        lengths = self.lengths[chosen]
        swept = {k: [v[r] for r in runs] for k, v in self.parameters.items() if type(v) is list}
        swept = {name: x[0] if len(set(x)) == 1 else x for name, x in swept.items()}
        return replace(
            self,
            subjects=tuple(self.subjects[run] for run in runs),
            runs=np.repeat(np.arange(len(runs)), counts[runs]),
            lengths=lengths,
            returns=self.returns[chosen],
            kept_steps=self.first_steps(chosen, lengths),
            metadata=self.metadata | ({"parameters": self.parameters | swept} if swept else {}),
        )

    def with_steps(self, **changes: Numbers) -> "Episodes":
        """Return a copy with these fields of its steps replaced."""
        steps = replace(self.steps, **changes)
        returns = np.add.reduceat(steps.rewards, starts_of(self.lengths))
        return replace(self, kept_steps=steps, returns=returns)

    def save(self, path: PathLike) -> None:
        """Write one .npz file, which `aifgym.load_episodes` reads."""
        about = self.subjects, self.restarts, self.metadata
        write_file(path, Contents(self.task, self.steps, self.lengths, self.runs, *about))

    def __len__(self) -> int:
        return len(self.lengths)

    def __repr__(self) -> str:
        unfinished = 0 if self.kept_steps is None else int((~self.finished).sum())
        note = f", {unfinished} unfinished" if unfinished else ""
        return (
            f"<Episodes: {len(self.subjects)} runs ({listing(self.subjects, 3)}), "
            f"{len(self)} episodes{note}, {self.lengths.sum()} steps>"
        )


def load_episodes(path: PathLike) -> Episodes:
    """Read an episode file. Nothing in it is ever run, and no environment is made."""
    return Episodes.from_steps(*read_file(path))


def starts_of(lengths: np.ndarray) -> np.ndarray:
    """For lengths (2, 3), return (0, 2)."""
    return np.cumsum(lengths) - lengths


def index_within(lengths: np.ndarray) -> np.ndarray:
    """For lengths (2, 3), return (0, 1, 0, 1, 2)."""
    return np.arange(lengths.sum()) - np.repeat(starts_of(lengths), lengths)


def spans(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Return the indices of consecutive rows from each start."""
    return np.repeat(starts, lengths) + index_within(lengths)


def rows_before_steps(lengths: np.ndarray) -> np.ndarray:
    """Return the row of the observation before each step. For (2, 3), that is (0, 1, 3, 4, 5)."""
    return spans(starts_of(lengths + 1), lengths)


def last_steps(lengths: np.ndarray) -> np.ndarray:
    """Return a mask of the last step of each episode."""
    ends = np.zeros(lengths.sum(), bool)
    ends[np.cumsum(lengths) - 1] = True
    return ends
