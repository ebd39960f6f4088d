"""Many compiled runs, in chunks whose memory does not depend on how many there are."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from typing import Any

import jax
import numpy as np

from aifgym.agents.agent import State
from aifgym.agents.engine.compiling import cores, in_threads, to_numpy
from aifgym.agents.engine.runtime import Runtime
from aifgym.envs.world import World
from aifgym.episodes import Episodes, Steps
from aifgym.errors import AifgymError, as_typed
from aifgym.noise import BLOCK_ROWS, Stream, uniform_block
from aifgym.rollouts.engine.blocks import BlockRunner, Carry, Keep, block_runner, episode_length
from aifgym.spaces import leaves
from aifgym.steps import PER_OBSERVATION
from aifgym.task import Task

MAX_STEP_BYTES = 2**33
MAX_DEFAULT_STEP_BYTES = 2**30
MAX_DEFAULT_DETAIL_BYTES = 2**26
_CHUNK_BYTES = 2**25
_WIDTHS = (1, 16, 256)  # each is a compilation

Explain = Callable[[int], Exception]
"""Gives the error for a run whose beliefs diverged."""


@dataclass
class Batch:
    """Runs of one agent in one of our worlds. Run i has the seed `seed + i`."""

    runtime: Runtime
    world: World
    time_limit: int | None
    values: np.ndarray  # (runs, parameters)
    episodes: int
    seed: int

    @property
    def length(self) -> int:
        """The steps of an episode."""
        return episode_length(self.world, self.time_limit)

    def affordable(self, steps: bool | None, details: bool | None) -> Keep:
        """Decide what to keep, where the user has not."""
        rows = len(self.values) * self.episodes * (self.length + 1)
        step_bytes = bytes_of_a_step(self.runtime.task)
        if steps is None:
            steps = bool(details) or rows * step_bytes <= MAX_DEFAULT_STEP_BYTES
        detailed = Keep(True, True, self.runtime.has_likelihood(self.values))
        if steps and details is None:
            row = block_runner(self.runtime, self.world, detailed).blank_row
            details = rows * _bytes(row) <= MAX_DEFAULT_DETAIL_BYTES
        if steps and details:
            step_bytes = _bytes(block_runner(self.runtime, self.world, detailed).blank_row)
        if steps:
            refuse_large_recording(rows * step_bytes)
        return detailed if steps and details else Keep(steps, False, False)

    def run(self, keep: Keep, explain: Explain) -> Episodes:
        """Play every episode, and return what is to be kept of them."""
        kept, _ = self._play(keep, self.episodes * (self.length + 1), explain, last_states=False)
        return self._episodes(
            jax.tree.map(lambda x: x.reshape(x.shape[0] * x.shape[1], *x.shape[2:]), kept)
        )

    def train(self, steps: int, explain: Explain) -> tuple[np.ndarray, list[State]]:
        """Stop after `steps` steps, in the last episode.

        Return the (runs, episodes - 1) earlier returns, and each agent's last state.
        """
        rows = steps + self.episodes
        kept, states = self._play(Keep(False, False, False), rows, explain, last_states=True)
        return kept["returns"][:, :-1], states

    def _play(
        self, keep: Keep, rows: int, explain: Explain, last_states: bool
    ) -> tuple[dict[str, Any], list[State]]:
        runner, runs = block_runner(self.runtime, self.world, keep), len(self.values)
        kept = {name: self._allocate(name, blank) for name, blank in runner.blank_row.items()}
        width, states = self._width(runner), []
        chunks = [range(first, min(first + width, runs)) for first in range(0, runs, width)]
        run_chunk = self.runtime.for_threads(partial(self._run_chunk, runner, width, rows, kept))
        carries = in_threads(run_chunk, chunks, cores())
        for chunk, carry in zip(chunks, carries, strict=True):
            if not (sound := carry.sound[: len(chunk)]).all():
                raise explain(chunk[sound.argmin()])
            if last_states:
                states += [jax.tree.map(itemgetter(i), carry.agent) for i in range(len(chunk))]
        return kept, states

    def _width(self, runner: BlockRunner) -> int:
        """How many runs go side by side."""
        per_run = _bytes(runner.blank_carry) + BLOCK_ROWS * _bytes(runner.blank_row)
        per_run += self.runtime.work  # about a byte each, as most of them are never stored
        widths = [width for width in _WIDTHS if width == 1 or width * per_run <= _CHUNK_BYTES]
        # A few narrow chunks spread over the cores, where one wide chunk would be mostly idle.
        enough = (width for width in widths if len(self.values) <= max(1, width**2 // 2))
        return next(enough, widths[-1])

    def _rows_of(self, name: str) -> range:
        """Which of an episode's T + 1 rows hold a value of this kind."""
        if name in PER_OBSERVATION:
            return range(self.length + 1)
        special = {
            "returns": range(self.length, self.length + 1),
            "rewards": range(1, self.length + 1),
        }
        return special.get(name, range(self.length))

    def _allocate(self, name: str, blank: Any) -> Any:
        shape = (len(self.values), self.episodes * len(self._rows_of(name)))
        return jax.tree.map(lambda x: np.empty((*shape, *x.shape), x.dtype), blank)

    def _run_chunk(
        self, runner: BlockRunner, width: int, total: int, kept: dict, chunk: range
    ) -> Carry:
        values = np.resize(self.values[chunk.start : chunk.stop], (width, self.values.shape[1]))
        carry = jax.tree.map(lambda x: np.broadcast_to(x, (width, *x.shape)), runner.blank_carry)
        carry = carry._replace(sound=np.ones(width, bool))
        seeds = range(self.seed + chunk.start, self.seed + chunk.start + width)
        for block, first in enumerate(range(0, total, BLOCK_ROWS)):
            count = min(BLOCK_ROWS, total - first)
            of_world = uniform_block(Stream.WORLD, seeds, block, self.world.noise_width)
            of_agent = uniform_block(Stream.AGENT, seeds, block, self.runtime.noise_width)
            noises = self.world.noise_rows(of_world), of_agent
            ends = self.length, self.time_limit or -1
            # JAX's own arrays would have another type than the first carry, and compile again.
            carry, rows = to_numpy(runner.run(values, carry, noises, first, count, ends))
            self._store(rows, chunk, np.arange(first, first + count), kept)
        return carry

    def _store(self, rows: dict, chunk: range, numbers: np.ndarray, kept: dict) -> None:
        episode, t = np.divmod(numbers, self.length + 1)
        for name, arrays in rows.items():
            wanted = self._rows_of(name)
            which: Any = np.flatnonzero((t >= wanted.start) & (t < wanted.stop))
            if not len(which):
                continue
            first = episode[which[0]] * len(wanted) + t[which[0]] - wanted.start
            place = np.s_[chunk.start : chunk.stop, first : first + len(which)]
            if len(which) == len(numbers):
                which = slice(len(which))  # saves a copy
            for source, target in zip(*map(jax.tree.leaves, (arrays, kept[name])), strict=True):
                target[place] = source[: len(chunk), which]

    def _episodes(self, kept: dict[str, Any]) -> Episodes:
        returns, steps = kept.pop("returns"), None
        if kept:
            t = np.arange(1, self.length + 1)
            steps = Steps(
                terminated=np.tile(t == self.world.episode_steps, len(returns)),
                truncated=np.tile(t == self.time_limit, len(returns)),
                scored=np.ones(len(kept["rewards"]), bool),
                **kept,
            )
        lengths = np.full(len(returns), self.length)
        return Episodes.of_equal_runs(self.runtime.task, len(self.values), lengths, returns, steps)


def bytes_of_a_step(task: Task) -> int:
    """Return the memory that an observation, an action and a reward take."""
    spaces = [leaf for _, leaf in leaves(task.observation_space)] + [task.action_space]
    return 8 + sum(math.prod(space.shape) * space.dtype.itemsize for space in spaces)


def refuse_large_recording(size: int) -> None:
    """Raise if steps of this many bytes in all are too many to keep."""
    if size > MAX_STEP_BYTES:
        raise AifgymError(
            f"These steps would take {size / 2**30:,.1f} GiB, past the limit of "
            f"{MAX_STEP_BYTES // 2**30}. Play fewer runs at a time, or keep only their returns, "
            + as_typed("with steps=False.", "by leaving out --out.")
        )


def _bytes(arrays: Any) -> int:
    return sum(array.nbytes for array in jax.tree.leaves(arrays))
