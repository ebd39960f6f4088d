"""Simulating trials whose number of steps follows the choices, as when a balloon is pumped.

The design then has a row a trial. A simulated subject takes each step of a trial in that one row,
and a copy of the row is kept after each.
"""

from dataclasses import replace
from operator import itemgetter
from typing import NamedTuple

import jax
import numpy as np

from aifgym.agents.engine.decisions import Decision
from aifgym.envs.outcomes import trial_outcomes
from aifgym.episodes import Episodes, index_within, last_steps, rows_before_steps
from aifgym.errors import AifgymError
from aifgym.fitting.data import cells
from aifgym.fitting.data.columns import trial_starts
from aifgym.fitting.simulation.lockstep import Player, each_round
from aifgym.fitting.simulation.table_in_world import TableInWorld, TableTranscript
from aifgym.fitting.simulation.worlds import Answer, Worlds

_MOST_TIMES_LONGER, _MOST_STEPS_ANYWAY = 10, 2000  # for a trial, than the longest in the data


def has_open_trials(data: Episodes) -> bool:
    """Return whether the trials that were not missed differ in their number of steps."""
    starts = trial_starts(data)
    return len(np.unique(_sizes(starts)[~data.missed[starts]])) > 1


class _Sign(NamedTuple):
    """Values of a column of the world's, or of the choice, by which the end of a trial is known."""

    column: str | None  # None for the choice
    values: np.ndarray
    go_on: bool = False  # whether these are the values with which a trial does not end

    def ends(self, seen: np.ndarray) -> np.ndarray:
        return np.isin(np.ravel(seen), self.values, invert=self.go_on)


class _Taken(NamedTuple):
    """Some steps that were simulated."""

    trials: np.ndarray
    decisions: Decision
    log_probs: np.ndarray


class OpenTrials:
    """What the data say of their trials: what ends one, and after which steps an outcome is shown.

    Attributes:
        signs: any one of which ends a trial.
        shows: by whether a step ends its trial, and by its choice, whether its outcome is shown.
    """

    def __init__(self, table: TableInWorld) -> None:
        self.table, data = table, table.design
        starts, steps, made = trial_starts(data), data.steps, ~data.missed
        ends, shown = np.roll(starts, -1), trial_outcomes(data)[1]
        chosen = steps.actions[:, None] == np.arange(shown.shape[1])
        for name in (name for name in table.inputs if name not in table.from_world):
            remedy = f"Give the world a Dict observation with the key {name}."
            require_fixed_in_trials(
                data, steps.observations[name][data.observation_rows], name, remedy
            )
        if (
            (made & ~steps.scored).any()
            or (shown & ~chosen)[made].any()
            or steps.available is not None
        ):
            raise AifgymError(
                "These trials differ in their number of steps, so a simulation cannot keep their "
                "forced choices, unavailable arms or forgone outcomes. Leave out those columns, "
                "and give the agent an input that tells it the same."
            )
        self.signs = _signs_of_an_end(table, starts)
        self.most_steps = max(_MOST_TIMES_LONGER * int(_sizes(starts).max()), _MOST_STEPS_ANYWAY)
        kinds, count = (ends * shown.shape[1] + steps.actions)[made], 2 * shown.shape[1]
        met, seen = (np.bincount(kinds, x, count) for x in (None, shown[made].any(axis=1)))
        self.shows = np.where(met > 0, seen > 0, seen.any()).reshape(2, -1)

    def transcript(self, design: Episodes) -> "OpenTranscript":
        """Return a transcript of `design`, which has some or repeated runs of the whole design."""
        return OpenTranscript(design, self)


class OpenTranscript(TableTranscript):
    """A transcript with a row a trial, which holds the step that the trial has reached."""

    def __init__(self, design: Episodes, trials: OpenTrials) -> None:
        starts = trial_starts(design)
        super().__init__(_first_steps(design, starts), trials.table)
        self._trials, self._taken = trials, list[_Taken]()
        silent = ~np.logical_or.reduceat(trial_outcomes(design)[1].any(1), np.flatnonzero(starts))
        self._is_silent = (np.bincount(self.design.episode_of_step, ~silent) == 0).repeat(
            self.design.lengths
        )
        self._kept_inputs = [n for n in self._table.inputs if n not in self._table.from_world]
        self._ends = np.zeros(len(self.before), bool)

    def play(self, worlds: Worlds, player: Player, seed: int) -> None:
        """Let the player choose, and the worlds answer, until every trial is over."""
        for rows, last_rows in each_round(self, worlds, player, seed):
            live, spent = np.ones(len(rows), bool), np.zeros(len(rows), int)
            while live.any():
                chosen = player.choose(rows)
                answer = worlds.step(self.worlds_actions(chosen), live)
                ends = live & self._ends_a_trial(chosen, answer)
                self._require_going_on(rows[live & answer.ended & (rows < last_rows)], spent)
                due = ends | (live & ~self.missed[rows])  # a missed trial passes as one step
                self._ends[rows] = ends
                self.write(rows[due], chosen[due], jax.tree.map(itemgetter(due), answer))
                player.learn(rows, due)
                self._keep(rows[due])
                live &= ~(ends & (rows == last_rows))
                rows, spent = rows + (ends & live), np.where(ends, 0, spent + live)

    def write(self, rows: np.ndarray, actions: np.ndarray, answer: Answer) -> None:
        """Write the actions taken in the trials `rows`, and what followed."""
        self.rewards[rows[~self.missed[rows]]] = 0
        super().write(rows, actions, answer)
        before, recorded = self.before[rows], self.design.steps.observations
        for name in self._kept_inputs:
            self.observations[name][before + 1] = recorded[name][before + self._ends[rows]]

    def decisions(self, rows: np.ndarray) -> Decision:
        """Return the present step of the trials `rows`."""
        found, ends = super().decisions(rows), self._ends[rows]
        step = found.step
        return found._replace(
            step=step._replace(terminated=step.terminated & ends, truncated=step.truncated & ends)
        )

    def episodes(self) -> Episodes:
        """Return the steps that were taken, numbered by their own trials."""
        taken = jax.tree.map(lambda *parts: np.concatenate(parts), *self._taken)
        taken = jax.tree.map(itemgetter(np.argsort(taken.trials, kind="stable")), taken)
        design, trials, step = self.design, taken.trials, taken.decisions.step
        lengths = np.bincount(design.episode_of_step[trials])
        steps = design.steps.take(trials, np.zeros(len(trials) + len(design), int))
        for name, array in steps.observations.items():
            array[rows_before_steps(lengths) + 1] = step.observation[name]
            array[rows_before_steps(lengths)] = taken.decisions.before[name]
        in_time = np.lexsort((design.step_in_run[trials], design.run_of_step[trials]))
        order = np.empty_like(in_time)
        order[in_time] = index_within(np.bincount(design.run_of_step[trials]))
        steps = replace(
            steps,
            actions=step.action,
            rewards=step.reward,
            terminated=step.terminated,
            truncated=step.truncated,
            log_probs=taken.log_probs,
            infos={},
            columns=steps.columns
            | {"step": _step_labels(design, index_within(np.bincount(trials)))},
            order=order,
            file_rows=None,
        )
        return replace(design, lengths=lengths, kept_steps=steps).with_steps()

    def _shown(self, rows: np.ndarray, taken: np.ndarray) -> np.ndarray:
        silent = self._is_silent[rows] | self.missed[rows]
        return taken & self._trials.shows[self._ends[rows].astype(int)] & ~silent[:, None]

    def _ends_a_trial(self, chosen: np.ndarray, answer: Answer) -> np.ndarray:
        found = (
            sign.ends(
                self._table.column(answer.observations, sign.column) if sign.column else chosen
            )
            for sign in self._trials.signs
        )
        return np.any([answer.ended, *found], axis=0)

    def _require_going_on(self, cut_short: np.ndarray, spent: np.ndarray) -> None:
        if len(cut_short):
            raise AifgymError(
                f"The world's episode ends after {self.design.step_in_episode[cut_short[0]] + 1} "
                f"trials, but the data's go on for up to {self.design.lengths.max()}. Give it at "
                "least that many, and no limit on its steps."
            )
        if spent.max() > self._trials.most_steps:
            raise AifgymError(
                f"A simulated trial has not ended after {self._trials.most_steps:,} steps. Make "
                "the world end its trials as the experiment did."
            )

    def _keep(self, rows: np.ndarray) -> None:
        """Copy these rows, and make each the next step of its trial if that goes on."""
        self._taken.append(_Taken(rows, self.decisions(rows), self.log_probs[rows]))
        self.starts[rows] = self._resumes[rows] = False
        going_on = self.before[rows[~self._ends[rows]]]
        for array in self.observations.values():
            array[going_on] = array[going_on + 1]


def require_fixed_in_trials(data: Episodes, values: np.ndarray, name: str, remedy: str) -> None:
    """Raise if `values`, with a row a step, change within a trial."""
    if (values != np.roll(values, 1, axis=0))[~trial_starts(data)].any():
        raise AifgymError(
            f"These trials differ in their number of steps, and {name} changes within a trial, so "
            f"a simulated subject cannot have it as the real one did. {remedy}"
        )


def _sizes(starts: np.ndarray) -> np.ndarray:
    return np.diff(np.flatnonzero(starts), append=len(starts))


def _first_steps(data: Episodes, starts: np.ndarray) -> Episodes:
    """The first step of each trial, but followed by what followed its last."""
    lengths, lasts = np.bincount(data.episode_of_step[starts]), np.roll(starts, -1)
    kept = np.ones(len(starts) + len(data), bool)
    kept[data.observation_rows[~starts]] = False
    steps = replace(
        data.steps.take(np.flatnonzero(starts), np.flatnonzero(kept)),
        terminated=data.steps.terminated[lasts],
        truncated=data.steps.truncated[lasts],
    )
    return replace(data, lengths=lengths, kept_steps=steps)


def _signs_of_an_end(table: TableInWorld, starts: np.ndarray) -> list[_Sign]:
    """An input's one value at every first step, or else choices and feedback that mark all ends."""
    data, made = table.design, ~table.design.missed
    seen, rows, ends = (
        data.steps.observations,
        data.observation_rows[made],
        np.roll(starts, -1)[made],
    )
    actions = data.steps.actions[made]
    signs, marked = [_Sign(None, np.setdiff1d(actions[ends], actions[~ends]))], []
    marked.append(signs[0].ends(actions))
    for name in (name for name in table.from_world if seen[name].ndim == 1):
        if name in table.inputs:
            sign = _Sign(name, seen[name][rows[:1]])
            if (sign.ends(seen[name][rows]) == starts[made]).all():
                return [sign]
        elif len(going_on := np.unique(seen[name][rows + 1][~ends])) == 1:
            signs.append(_Sign(name, going_on, go_on=True))
            marked.append(signs[-1].ends(seen[name][rows + 1]))
    inner = ends & ~last_steps(data.lengths)[made]  # an episode's last trial may have been cut off
    if np.any(marked, axis=0)[inner if inner.any() else ends].all():
        return signs
    raise AifgymError(
        "These trials differ in their number of steps, and nothing that the world shows tells "
        "when one is over. Give the agent an input, such as pumps, that is 0 at just the first "
        "step of each trial, and make it a key of the world's Dict observation."
    )


def _step_labels(design: Episodes, counted: np.ndarray) -> np.ndarray:
    """Steps are numbered from where the table's are, or else from 1."""
    firsts = set(cells.each(cells.code, design.steps.columns.get("step", np.array(["1"]))))
    return cells.each(str, counted + (firsts != {"0"}))
