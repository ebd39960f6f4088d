"""A table of choices played in a world, which need not show its outcomes as a table does."""

from collections.abc import Mapping, Sequence

import gymnasium as gym
import numpy as np

from aifgym.agents import Model
from aifgym.envs.outcomes import is_bandit
from aifgym.episodes import Episodes
from aifgym.errors import AifgymError, as_typed, listing, option
from aifgym.fitting.data.columns import trial_starts
from aifgym.fitting.simulation.transcript import Transcript
from aifgym.fitting.simulation.trials import (
    ANY_NUMBER,
    declared_by,
    repeats_the_reward,
    shown_after,
    with_space,
)
from aifgym.fitting.simulation.worlds import Answer
from aifgym.spaces import Observation
from aifgym.task import Task

_FEW_KINDS = 6  # of outcome, which a world must then match exactly
_RARE_SHARE = 0.02  # of outcomes, below which a trial run of the world may not meet one
_MOST_RATIO = 4.0  # between the sizes, or the spreads, of many kinds of outcome


class TableInWorld:
    """How a world's answers are written into a table's observations.

    Outcomes come from the world, and are shown as the design says. An input or feedback comes from
    the world if that is a key of its observation. Otherwise an input stays as the subject had it.
    """

    def __init__(self, data: Episodes, world: Task, models: Sequence[Model]) -> None:
        self.world, self.inputs = world, declared_by(models, "inputs")
        theirs = getattr(world.observation_space, "spaces", {})
        ours = data.task.observation_space.spaces.keys() - {"outcomes", "shown"}
        self.from_world: dict[str, np.ndarray | None] = {}  # for labels, the data's index of each
        for name in sorted(ours & set(theirs if isinstance(theirs, Mapping) else ())):
            self.from_world[name] = _label_indices(data.task, world, name)
            if self.from_world[name] is None:
                labels = world.facts.get("labels", {}).get(name)
                data = with_space(data, name, _scalar(theirs[name], data.task, name), labels)
        self.from_reward = [n for n in declared_by(models, "feedback") if n not in self.from_world]
        for name in self.from_reward:
            if not repeats_the_reward(data, name):
                raise AifgymError(
                    f"The agent's feedback {name} is not in the world's observations, "
                    f"{world.observation_space}. Give the world a Dict observation with that key."
                )
            data = with_space(data, name, ANY_NUMBER)
        _require_same_trials(data, world, [n for n in self.inputs if n not in self.from_world])
        self.design = data

    def transcript(self, design: Episodes) -> Transcript:
        """Return a transcript of `design`, which has some or repeated runs of the whole design."""
        return TableTranscript(design, self)

    def column(self, seen: Observation, name: str) -> np.ndarray:
        """Return one key of the world's observations, in the data's codes."""
        indices = self.from_world[name]
        return seen[name] if indices is None else indices[seen[name]]


class TableTranscript(Transcript):
    """A transcript of a table of choices."""

    def __init__(self, design: Episodes, table: TableInWorld) -> None:
        super().__init__(design, table.world, table.inputs)
        self._table, self._arms = table, np.arange(design.task.action_space.n)

    def write_first(self, rows: np.ndarray, observations: Observation) -> None:
        """Write the world's columns as episodes begin, at the steps `rows`."""
        self._write_columns(self.before[rows], observations, np.ones(len(rows), bool))

    def write(self, rows: np.ndarray, actions: np.ndarray, answer: Answer) -> None:
        """Write the actions taken at the steps `rows`, and as much as the subject was shown."""
        after, made = self.before[rows] + 1, ~self.missed[rows]
        taken = actions[:, None] == self.design.task.action_space.start + self._arms
        shown = self._shown(rows, taken & made[:, None])
        outcomes, known = self._outcomes(answer, taken)
        if (shown & ~known).any():
            raise AifgymError(
                "The subjects saw outcomes that the world does not show. For our bandit, set "
                f"{_world_options(feedback='full')}, and use no wrapper that changes actions."
            )
        self.observations["outcomes"][after] = np.where(shown, outcomes, 0.0)
        self.observations["shown"][after] = shown
        self.actions[rows[made]] = actions[made]
        paid = (shown & taken).any(axis=1) & made
        self.rewards[rows[paid]] = answer.rewards[paid]
        for name in self._table.from_reward:
            self.observations[name][after] = self.rewards[rows]
        self._write_columns(after, answer.observations, made)

    def episodes(self) -> Episodes:
        """Return what has been written, unless the world has changed the design."""
        played = super().episodes()
        for name in self._table.from_world.keys() & set(self._table.inputs):
            if _is_fixed_in_episodes(self.design, name) and not _is_fixed_in_episodes(played, name):
                raise AifgymError(
                    f"{name} never changes within a block or context of the data, but the world "
                    "changes it. Make the world follow options['inputs'] in its reset, or give "
                    "the schedule as the columns probability_1, probability_2 and so on."
                )
        return played

    def _shown(self, rows: np.ndarray, taken: np.ndarray) -> np.ndarray:
        steps, first = self.design.steps, self.design.task.action_space.start
        was_chosen = steps.actions[rows, None] == first + self._arms
        return shown_after(
            steps.observations["shown"][self.before[rows] + 1] > 0, was_chosen, taken
        )

    def _outcomes(self, answer: Answer, taken: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each arm's outcome, and which are known. Where none is shown, the reward stands in."""
        rewards = answer.rewards[:, None]
        if not is_bandit(self._table.world):
            return rewards, taken
        shown = answer.observations["shown"] > 0
        silent = ~shown.any(axis=1, keepdims=True)
        outcomes = np.where(silent, rewards, answer.observations["outcomes"])
        return outcomes, np.where(silent, taken, shown)

    def _write_columns(self, places: np.ndarray, seen: Observation, made: np.ndarray) -> None:
        for name in self._table.from_world:
            kept, values = self.observations[name], self._table.column(seen, name)
            # A missed trial has no feedback, but the next choice still has its inputs.
            which = slice(None) if name in self._table.inputs else made
            kept[places[which]] = np.reshape(values, (len(places), *kept.shape[1:]))[which]


def _require_same_trials(data: Episodes, world: Task, recorded_inputs: Sequence[str]) -> None:
    starts = trial_starts(data)
    ours = int(np.diff(np.flatnonzero(starts), append=len(starts)).max())
    # A world that states its feedback is a bandit, unless it says that its trials are longer.
    theirs = world.facts.get("decisions_per_trial", 1 if "feedback" in world.facts else ours)
    if ours != theirs:
        raise AifgymError(
            f"The number of choices in a trial is {ours} in the data, but {theirs} in the world. "
            "Give the world of this task, such as TwoStep-v0 for the two-step task."
        )
    if "state" in recorded_inputs and not starts.all():
        raise AifgymError(
            "The state that a trial reaches depends on its earlier choices, and the world does "
            "not show it. Give the world a Dict observation with the key state."
        )


def _label_indices(data: Task, world: Task, name: str) -> np.ndarray | None:
    """For each of the world's values of a column with labels, the index of the data's label."""
    ours, theirs = data.facts.get("labels", {}).get(name), world.levels(name)
    if ours is None:
        return None
    if name not in world.facts.get("labels", {}) and 0 < len(theirs or ()) <= len(ours):
        return np.arange(len(ours))
    if theirs is None or not set(theirs) <= set(ours):
        raise AifgymError(
            f"{name} is one of {listing(ours)} in the data, but the world gives "
            f"{world.observation_space[name] if theirs is None else listing(theirs)}. Make it "
            "give the index of one of those labels, from 0."
        )
    return np.array([ours.index(label) for label in theirs])


def _scalar(space: gym.Space, data: Task, name: str) -> gym.Space:
    """The world's space for a column, which may hold its one number in an array."""
    if space.shape == data.observation_space[name].shape:
        return space
    if not isinstance(space, gym.spaces.Box) or space.low.size != 1:
        raise AifgymError(f"{name} is one number in the data, but {space} in the world.")
    return gym.spaces.Box(space.low.reshape(()), space.high.reshape(()), (), space.dtype.type)


def _is_fixed_in_episodes(data: Episodes, name: str) -> bool:
    values = data.steps.observations[name][data.observation_rows]
    later = data.step_in_episode > 0
    return bool((values == np.roll(values, 1, axis=0))[later].all())


def require_like_outcomes(ours: np.ndarray, theirs: np.ndarray, are_earned: bool) -> None:
    """Raise unless a sample of the world's outcomes is of the data's kind.

    Parameters that were fitted to one scale of reward would mean something else on another.
    Outcomes that `are_earned` over several steps may be of kinds that no subject reached.
    """
    kinds = np.unique(ours)
    has_few_kinds = len(kinds) <= 2 or len(kinds) <= min(_FEW_KINDS, len(ours) / 5)
    if are_earned and len(kinds) > 2:
        has_few_kinds = has_few_kinds and _same_kinds(ours, theirs)
    if len(ours) and not (_same_kinds if has_few_kinds else _same_scale)(ours, theirs):
        fix = "means and sd"
        if len(kinds) == 2:
            fix = _world_options(win=kinds[1].item(), loss=kinds[0].item())
        raise AifgymError(
            f"The data's outcomes are {_described(ours)}, but the world's are "
            f"{_described(theirs)}, so the fitted parameters would mean something else there. Use "
            f"a world that pays as the experiment did: for our bandit, set {fix}."
        )


def _same_kinds(ours: np.ndarray, theirs: np.ndarray) -> bool:
    kinds, counts = np.unique(ours.astype(np.float32), return_counts=True)
    our_kinds, their_kinds = set(kinds), set(np.unique(theirs.astype(np.float32)))
    if min(len(our_kinds), len(their_kinds)) == 1:
        return our_kinds <= their_kinds or their_kinds <= our_kinds
    return set(kinds[counts > _RARE_SHARE * len(ours)]) <= their_kinds <= our_kinds


def _same_scale(ours: np.ndarray, theirs: np.ndarray) -> bool:
    ratios = np.sqrt([np.mean(theirs**2) / np.mean(ours**2), theirs.var() / ours.var()])
    alike = (ratios > 1 / _MOST_RATIO).all() and (ratios < _MOST_RATIO).all()
    near = abs(ours.mean() - theirs.mean()) < 2 * max(ours.std(), theirs.std())
    return bool(alike and near) and len(np.unique(theirs)) > 2


def _described(outcomes: np.ndarray) -> str:
    if len(kinds := np.unique(outcomes)) <= _FEW_KINDS:
        return listing(f"{kind:g}" for kind in kinds)
    return (
        f"{kinds[0]:.3g} to {kinds[-1]:.3g} (mean {outcomes.mean():.3g}, sd {outcomes.std():.3g})"
    )


def _world_options(**options: str | float) -> str:
    """Return options of a world as the user can paste them, in Python or in the command."""
    in_python = ", ".join(f"{name}={value!r}" for name, value in options.items())
    return as_typed(in_python, option("world_set", options))
