"""Playing the data's design in a world: the same episodes, steps, offers, forced and missed trials.

Many episodes go side by side, one in each slot, so that one compiled call serves them all. The
world's time passes on a missed trial too: it takes the player's choice, and its answer is hidden.
"""

from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from operator import itemgetter
from typing import Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from aifgym.agents.agent import State
from aifgym.agents.engine.compiling import compiled, to_numpy
from aifgym.agents.engine.decisions import Decision
from aifgym.agents.engine.failures import misreading
from aifgym.agents.engine.playback import divergence_at, place_of, rows_of_values, soundness
from aifgym.agents.engine.runtime import Runtime
from aifgym.episodes import MISSED, Episodes, starts_of
from aifgym.errors import AifgymError
from aifgym.fitting.data.columns import trial_starts
from aifgym.fitting.simulation.transcript import Transcript
from aifgym.fitting.simulation.worlds import Worlds
from aifgym.spaces import Numbers, map_arrays

_WORK_A_CALL = 2**22  # numbers computed, over all slots


class Player(Protocol):
    """Whoever chooses. `rows` has the step of the design that each slot has reached."""

    most_slots: int

    def choose(self, rows: np.ndarray) -> np.ndarray:
        """Return an action for each slot."""

    def learn(self, rows: np.ndarray, due: np.ndarray) -> None:
        """Let the slots in the mask `due` learn from their rows, which are now written."""


def play_design(transcript: Transcript, worlds: Worlds, player: Player, seed: int) -> None:
    """Fill in the transcript with the player's choices and the worlds' answers."""
    ticks = _last_ticks(transcript.design)
    for rows, last_rows in each_round(transcript, worlds, player, seed):
        _play_round(transcript, worlds, player, ticks, rows, last_rows)


def each_round(
    transcript: Transcript, worlds: Worlds, player: Player, seed: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Begin an episode in each slot, and yield their first and last rows, until none is left."""
    design = transcript.design
    first_rows, slots = starts_of(design.lengths), min(worlds.most_slots, player.most_slots)
    for episodes in _rounds(design, transcript.starts[first_rows], slots):
        seeds = range(seed, seed := seed + len(episodes))
        rows = first_rows[episodes]
        inputs = partial(transcript.recorded_inputs, rows, design.lengths[episodes])
        transcript.write_first(rows, worlds.reset(seeds, inputs, transcript.starts[rows[0]]))
        yield rows, rows + design.lengths[episodes] - 1


def _play_round(
    transcript: Transcript,
    worlds: Worlds,
    player: Player,
    ticks: np.ndarray,
    rows: np.ndarray,
    last_rows: np.ndarray,
) -> None:
    design, last_ticks = transcript.design, ticks[last_rows]
    for tick in range(last_ticks.max() + 1):
        live = tick <= last_ticks
        recorded, chosen = design.steps.actions[rows], player.choose(rows)
        forced = ~design.steps.scored[rows] & ~transcript.missed[rows]
        chosen[forced] = recorded[forced]
        answer = worlds.step(transcript.worlds_actions(chosen), live)
        if (answer.ended & (tick < last_ticks)).any():
            raise AifgymError(
                f"The world's episode ends after {tick + 1} steps, but the data's go on for up to "
                f"{ticks.max() + 1}. Give it at least that many: for our bandit, with the world's "
                "option blocks, and for the two-step task, with trials."
            )
        due = ticks[rows] == tick
        transcript.write(rows[due], chosen[due], jax.tree.map(itemgetter(due), answer))
        player.learn(rows, due)
        rows = np.minimum(rows + due, last_rows)


def _rounds(design: Episodes, starts: np.ndarray, slots: int) -> list[np.ndarray]:
    """The episodes of each round. A learner keeps its slot until its episodes run out."""
    firsts = np.flatnonzero(starts)
    counts = np.diff(firsts, append=len(design))
    # Learners with the most episodes come first, so the slots still in use are always the first.
    # Then the longest, so that the episodes of a round end at about the same time.
    order = np.lexsort((-design.lengths[firsts], -counts))
    return [
        firsts[learners][counts[learners] > turn] + turn
        for learners in np.split(order, range(slots, len(order), slots))
        for turn in range(counts[learners[0]])
    ]


def _last_ticks(design: Episodes) -> np.ndarray:
    """For each step, the number of the world's step after which it is over.

    That is its own number, unless a miss cut a trial short. Where all other trials have the same
    number of decisions, the world must still be taken to the end of that trial.
    """
    if not design.task.can_miss:
        return design.step_in_episode
    firsts = np.flatnonzero(trial_starts(design))
    sizes = np.diff(firsts, append=len(design.steps.scored))
    lasts = firsts + sizes - 1
    whole = np.unique(sizes[design.steps.actions[lasts] != MISSED])
    spent = np.ones(len(design.steps.scored), int)
    if len(whole) == 1:
        spent[lasts] += np.maximum(whole[0] - sizes, 0)
    elapsed = spent.cumsum()
    return elapsed - 1 - (elapsed - spent)[starts_of(design.lengths)].repeat(design.lengths)


class RandomPlayer:
    """Chooses at random among the available actions, to see what a world pays.

    `shares` says how often to take each. By default they are equal.
    """

    most_slots = 4096

    def __init__(self, design: Episodes, random: np.random.Generator, shares: Numbers = 1) -> None:
        self._design, self._random, self._shares = design, random, shares

    def choose(self, rows: np.ndarray) -> np.ndarray:
        """Return an available action for each slot."""
        space, available = self._design.task.action_space, self._design.steps.available
        keys = self._shares / -np.log(self._random.random((len(rows), space.n)))
        return space.start + (keys if available is None else keys * available[rows]).argmax(1)

    def learn(self, rows: np.ndarray, due: np.ndarray) -> None:
        """Learn nothing."""


class AgentPlayer:
    """An agent in each slot. `values` has a row for each run of the design, or for each step."""

    def __init__(
        self,
        runtime: Runtime,
        transcript: Transcript,
        values: np.ndarray,
        random: np.random.Generator,
        most_slots: int,
    ) -> None:
        self._runtime, self._transcript, self._random = runtime, transcript, random
        self._values, self._value_rows = values, rows_of_values(transcript.design, values)
        self._choose, self._learn = _kernels(runtime)
        # Few sizes of call, so that other data seldom need another compilation.
        learners = int(transcript.starts.sum())
        wanted = 32 if learners <= 32 else 256 if learners <= 1024 else 2048
        self.most_slots = min(wanted, most_slots, max(_WORK_A_CALL // max(runtime.work, 1), 1))
        self._states = map_arrays(
            lambda blank: np.zeros((self.most_slots, *blank.shape), blank.dtype),
            runtime.blank_state,
        )

    def choose(self, rows: np.ndarray) -> np.ndarray:
        """Return the action that each slot's agent draws."""
        uniforms = self._random.random((self.most_slots, self._runtime.noise_width))
        return np.array(self._choose(self._states, *self._inputs(rows), uniforms))[: len(rows)]

    def learn(self, rows: np.ndarray, due: np.ndarray) -> None:
        """Pass the agents through their rows, and raise if one diverges or misreads the world."""
        design, inputs = self._transcript.design, self._inputs(rows)
        self._states, found = self._learn(self._states, *inputs, np.resize(due, self.most_slots))
        log_probs, sound, misread = (array[: len(rows)][due] for array in to_numpy(found))
        self._transcript.log_probs[rows[due]] = log_probs
        if misread.any():
            raise misreading(self._runtime, place_of(design, rows[due][misread.argmax()]))
        if not sound.all():
            step = rows[due][sound.argmin()]
            raise divergence_at(self._runtime, design, self._values[self._value_rows[step]], step)

    def _inputs(self, rows: np.ndarray) -> tuple[np.ndarray, Decision]:
        every_slot = np.resize(rows, self.most_slots)
        return self._values[self._value_rows[every_slot]], self._transcript.decisions(every_slot)


@lru_cache(maxsize=32)
def _kernels(runtime: Runtime) -> tuple[Callable[..., Array], Callable[..., tuple]]:
    """The world answers between the two, so each passes through the row and keeps its own half."""

    def choose(state: State, values: Array, row: Decision, uniforms: Array) -> Array:
        return runtime.sample(runtime.pass_through(values, state, row).policy, uniforms)

    def learn(state: State, values: Array, row: Decision, due: Array) -> tuple[State, tuple]:
        passage = runtime.pass_through(values, state, row)
        sound = jnp.logical_and(*soundness(runtime, passage))
        after = jax.tree.map(partial(jnp.where, due), passage.after, state)
        return after, (passage.log_prob, sound, runtime.misreads(row.step))

    return compiled(jax.vmap(choose)), compiled(jax.vmap(learn))
