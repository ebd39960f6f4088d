"""Randomness for worlds and agents, drawn outside them.

A seed names a sequence of rows of uniform numbers, and each reset or step uses one row. So a seed
gives the same episode alone, in a vector environment and in a compiled rollout.

Rows come in blocks. Block `b` of every seed is cut from one PCG64 stream, seed after seed, so a
thousand consecutive seeds cost one generator call instead of a thousand generators.
"""

import secrets
from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import Any

import numpy as np

from aifgym.errors import whole_number
from aifgym.spaces import Numbers

BLOCK_ROWS = 64


class Stream(IntEnum):
    """Keeps the users of one seed independent: an agent must not foresee its world's noise."""

    WORLD = 1
    AGENT = 2
    SIMULATION = 3
    PRIOR = 4
    POSTERIOR = 5


def checked_seed(seed: object) -> int:
    """Return the seed, or a fresh one for None."""
    return secrets.randbits(62) if seed is None else whole_number("seed", seed, least=0)


def generator(stream: Stream, *key: int) -> np.random.Generator:
    """Return a generator that is independent of those of other streams and keys."""
    return np.random.default_rng(np.random.SeedSequence(stream.value, spawn_key=key))


def uniform_block(stream: Stream, seeds: Sequence[int], block: int, width: int) -> np.ndarray:
    """Return block number `block` of each seed, shaped (seeds, BLOCK_ROWS, width).

    Single precision is ample for noise, and halves the cost of a vector environment's step.
    """
    if len(seeds) > 1 and not (isinstance(seeds, range) and seeds.step == 1):
        return np.concatenate([uniform_block(stream, [seed], block, width) for seed in seeds])
    # The high bits of a very large seed pick the stream, so that positions never wrap.
    era, position = divmod(int(seeds[0]), 2**96)
    source = generator(stream, int(block), era)
    # Each 64-bit draw gives two numbers.
    source.bit_generator.advance(position * BLOCK_ROWS * width // 2)  # type: ignore[attr-defined]
    return source.random((len(seeds), BLOCK_ROWS, width), np.float32)


def make_normal(uniforms: np.ndarray, sigma: float) -> None:
    """Turn an even number of uniforms, along the first axis, into as many normals (Box-Muller).

    Unlike NumPy's own sampler this uses a fixed number of uniforms, which the blocks rely on. It
    works in place, because fresh arrays of this size cost more than the arithmetic.
    """
    first, second = np.split(uniforms, 2)
    radius, angle = 1.0 - first, 2.0 * np.pi * second
    np.log(radius, out=radius)
    radius *= -2.0
    np.sqrt(radius, out=radius)
    radius *= sigma
    for part, wave in ((first, np.cos), (second, np.sin)):
        wave(angle, out=part)
        part *= radius


class NoiseRows:
    """The rows of one seed, or of several in lockstep, one at a time.

    `prepare` turns a block of uniforms into the sequence of rows to hand out.
    """

    def __init__(
        self,
        stream: Stream,
        seeds: Sequence[int],
        width: int,
        prepare: Callable[[np.ndarray], Any],
    ) -> None:
        self._stream, self._seeds, self._width, self._prepare = stream, seeds, width, prepare
        self._used = 0
        self._rows: Any = None

    def take(self) -> Numbers:
        """Return the next row."""
        block, row = divmod(self._used, BLOCK_ROWS)
        if row == 0 or self._rows is None:
            self._rows = self._prepare(uniform_block(self._stream, self._seeds, block, self._width))
        self._used += 1
        return self._rows[row]

    def apart(self) -> list["NoiseRows"]:
        """Return each seed's own rows, from where these have got to."""
        each = [NoiseRows(self._stream, [seed], self._width, self._prepare) for seed in self._seeds]
        for rows in each:
            rows._used = self._used
        return each


class SlotNoise:
    """The rows of consecutive seeds that each advance at their own pace."""

    def __init__(self, stream: Stream, seeds: range, width: int) -> None:
        self._stream, self._seeds = stream, seeds
        self._used = np.zeros(len(seeds), int)
        self._blocks = np.empty((len(seeds), BLOCK_ROWS, width))

    def take(self, slots: np.ndarray) -> np.ndarray:
        """Return a row for every slot. Only those in the mask `slots` are fresh and used up."""
        blocks, rows = np.divmod(self._used, BLOCK_ROWS)
        due = slots & (rows == 0)
        for block in set(blocks[due].tolist()):
            which = np.flatnonzero(due & (blocks == block))
            seeds = self._seeds if len(which) == len(due) else [self._seeds[i] for i in which]
            self._blocks[which] = uniform_block(self._stream, seeds, block, self._blocks.shape[2])
        self._used += slots
        return self._blocks[np.arange(len(rows)), rows]
