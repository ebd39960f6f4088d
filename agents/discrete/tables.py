"""Passing beliefs through a product of conditional tables.

    P(x_1, ..., x_K) = sum_s T_1[x_1 | s] ... T_K[x_K | s] belief(s)

With the tables B this moves a belief, and with A it predicts the joint outcome. It is done by
variable elimination, or from a list of the combinations that are possible, whichever costs less.

A table is [x][the state of each parent...][variant], where a variant is a control, and a last axis
of 1 serves them all. Beliefs are (joint states, nodes), and results (joint x by variant, nodes).
"""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from operator import add, mul
from types import ModuleType
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from aifgym.episodes import index_within, spans, starts_of
from aifgym.spaces import Numbers

MAX_ENTRIES = 2**23
# As a sum of products grows it is written out, reduced, looped, and last left to a library. A step
# of the first three kinds can be one kernel, which saves more than a small model's arithmetic.
_SHORT_SUM = 8
_WRITTEN_OUT_WORK, _REDUCED_WORK, _LIBRARY_WORK = 1000, 4000, 30_000
_GATHER_COST = 4  # against one multiplication in a matrix product

LinearMap = Callable[[Numbers], Numbers]


class Pattern(NamedTuple):
    """What is known of a table before its numbers are."""

    parents: tuple[int, ...]
    support: np.ndarray  # shaped as the table: where it may be positive
    is_identity: bool = False


def array_module(*arrays: object) -> ModuleType:
    """Return NumPy if it can do the work, which spares XLA from folding large constants."""
    return jnp if any(isinstance(array, jax.Array) for array in arrays) else np


def spread(table: Numbers, axes: Sequence[int], count: int) -> Numbers:
    """Move the table's last axes to the places `axes` among `count`, for broadcasting."""
    lead = table.ndim - len(axes)
    table = table.transpose(*range(lead), *(lead + np.argsort(axes)).tolist())
    sizes = dict(zip(sorted(axes), table.shape[lead:], strict=True))
    return table.reshape(*table.shape[:lead], *(sizes.get(axis, 1) for axis in range(count)))


def product(matrix: Numbers, beliefs: Numbers) -> Numbers:
    """Return matrix @ beliefs, for beliefs of two axes."""
    rows = list(range(2, 1 + matrix.ndim))
    return _contract(matrix, [*rows, 0], beliefs, [0, 1], [*rows, 1])


def distinct_rows(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct rows of small whole numbers in order, and each row's place among them."""
    place, first = np.zeros(len(rows), int), np.zeros(1, int)
    for column in rows.T:
        if column.any():
            keys = place * (column.max() + 1) + column
            _, first, place = np.unique(keys, return_index=True, return_inverse=True)
    return rows[first], place


class Elimination:
    """Multiplies the tables in one at a time, and sums out each state once none needs it."""

    def __init__(self, shape: tuple[int, ...], patterns: Sequence[Pattern]) -> None:
        self.shape, self.patterns = shape, patterns
        self.variants = max((pattern.support.shape[-1] for pattern in patterns), default=1)
        self.sizes = tuple(len(pattern.support) for pattern in patterns)
        self.rows = math.prod(self.sizes) * self.variants
        # The axes are numbered: the states, each table's x, the variant, and the node.
        self._variant, self._node = len(shape) + len(patterns), len(shape) + len(patterns) + 1
        self._moving = [k for k, pattern in enumerate(patterns) if not pattern.is_identity]
        self._held = [self._axes_held(done) for done in range(len(self._moving) + 1)]
        sizes = (*shape, *self.sizes, self.variants, 1)
        touched = [{*self._held[i], *self._table_axes(k)} for i, k in enumerate(self._moving)]
        self.cost = math.prod(shape) + sum(math.prod(sizes[i] for i in axes) for axes in touched)
        self.largest = max(math.prod(sizes[i] for i in axes) for axes in self._held)

    def values_of(self, row: Numbers) -> Sequence[Numbers]:
        """Return each table's x in a row of the result, where there is one variant."""
        return jnp.unravel_index(row, self.sizes)

    def bind(self, tables: Sequence[Numbers]) -> LinearMap:
        """Return the map that these tables make."""

        def apply(beliefs: Numbers) -> Numbers:
            unused = tuple(f for f in range(len(self.shape)) if f not in self._held[0])
            result = beliefs.reshape(*self.shape, -1).sum(unused)
            for done, k in enumerate(self._moving):
                table = tables[k] if self._variant in self._table_axes(k) else tables[k][..., 0]
                result = _contract(table, self._table_axes(k), result, *self._held[done : done + 2])
            renamed = {
                p.parents[0]: self._x(k) for k, p in enumerate(self.patterns) if p.is_identity
            }
            order = np.argsort([renamed.get(axis, axis) for axis in self._held[-1]])
            result = result.transpose(order.tolist()).reshape(
                math.prod(self.sizes), -1, beliefs.shape[1]
            )
            shape = (len(result), self.variants, beliefs.shape[1])
            return jnp.broadcast_to(result, shape).reshape(self.rows, -1)

        return apply

    def _x(self, k: int) -> int:
        return len(self.shape) + k

    def _table_axes(self, k: int) -> list[int]:
        pattern = self.patterns[k]
        return [self._x(k), *pattern.parents, *[self._variant] * (pattern.support.shape[-1] > 1)]

    def _axes_held(self, done: int) -> list[int]:
        """Return the axes of the running result after this many tables."""
        finished = self._moving[:done]
        needed = {f for k, p in enumerate(self.patterns) if k not in finished for f in p.parents}
        made = {axis for k in finished for axis in self._table_axes(k) if axis >= len(self.shape)}
        return [*sorted(needed | made), self._node]


class Listing:
    """Holds an entry for each combination of a state, a variant and x's that is possible.

    With `every_row`, the result has a row for each joint x, and else only for the possible ones.
    """

    def __init__(
        self, shape: tuple[int, ...], patterns: Sequence[Pattern], every_row: bool
    ) -> None:
        self.states = math.prod(shape)
        self.variants = max((pattern.support.shape[-1] for pattern in patterns), default=1)
        source, self._cells, values = _possible_entries(shape, patterns, self.variants)
        self.state, self.variant = np.divmod(source, self.variants)
        if every_row:
            sizes = [len(pattern.support) for pattern in patterns]
            self.x, count = np.ravel_multi_index(tuple(values.T), sizes), math.prod(sizes)
        else:
            self._values, self.x = distinct_rows(values)
            count = len(self._values)
        self.rows = self.largest = count * self.variants
        self._row = self.x * self.variants + self.variant
        self._gathering = _GATHER_COST * int(np.bincount(self._row).max())
        self.cost = self.rows * min(self._gathering, self.states)

    def values_of(self, row: Numbers) -> Sequence[Numbers]:
        """Return each table's x in a row of the result, where there is one variant."""
        return list(jnp.asarray(self._values)[row])

    def probabilities(self, tables: Sequence[Numbers], entries: np.ndarray) -> Numbers:
        """Return the probability of each of the `entries`, and 0 for an entry of -1."""
        pairs = zip(tables, self._cells, strict=True)
        return reduce(
            mul, (table.ravel()[cells[entries]] for table, cells in pairs), 1.0 * (entries >= 0)
        )

    def bind(self, tables: Sequence[Numbers]) -> LinearMap:
        """Return the map that these tables make."""
        if self.states <= max(self._gathering, _SHORT_SUM):
            entries = np.full((self.rows, self.states), -1)
            entries[self._row, self.state] = np.arange(len(self.state))
            matrix = self.probabilities(tables, entries)
            return lambda beliefs: product(matrix, beliefs)
        entries = grouped(self._row, self.rows)
        weights, sources = self.probabilities(tables, entries)[..., None], self.state[entries]

        def apply(beliefs: Numbers) -> Numbers:
            if entries.size * beliefs.shape[1] > _LIBRARY_WORK:
                return (weights * jnp.asarray(beliefs)[sources]).sum(1)
            return _sum_of_products(weights.swapaxes(0, 1), jnp.asarray(beliefs)[sources.T])

        return apply


def count_possible(shape: tuple[int, ...], patterns: Sequence[Pattern]) -> float:
    """Return how many entries a `Listing` would hold."""
    choices = (
        spread(p.support.sum(0, float), (*p.parents, len(shape)), len(shape) + 1) for p in patterns
    )
    return float(reduce(mul, choices, np.ones((*shape, 1))).sum())


def cheapest(
    shape: tuple[int, ...], patterns: Sequence[Pattern], every_row: bool, row_cost: int = 0
) -> Elimination | Listing:
    """Return the quicker way to apply the tables, if each row of the result costs `row_cost`."""

    def cost(way: Elimination | Listing) -> int:
        return way.cost + row_cost * way.rows

    ways: list[Elimination | Listing] = [Elimination(shape, patterns)]
    if count_possible(shape, patterns) <= min(cost(ways[0]) / _GATHER_COST, MAX_ENTRIES):
        ways.append(Listing(shape, patterns, every_row))
    return min(ways, key=cost)


def grouped(keys: np.ndarray, count: int) -> np.ndarray:
    """Return a row for each key below `count`, of the places that hold it, padded with -1."""
    order, sizes = np.argsort(keys, kind="stable"), np.bincount(keys, minlength=count)
    table = np.full((count, max(sizes.max(), 1)), -1)
    table[keys[order], index_within(sizes)] = order
    return table


def _possible_entries(
    shape: tuple[int, ...], patterns: Sequence[Pattern], variants: int
) -> tuple[np.ndarray, list[np.ndarray], np.ndarray]:
    """Return each entry's state by variant, its flat cell in each table, and its x in each."""
    source = np.arange(math.prod(shape) * variants)
    cells: list[np.ndarray] = []
    for parents, support, _ in patterns:
        columns = np.arange(support[0].size).reshape(support.shape[1:])
        columns = spread(columns, (*parents, len(shape)), len(shape) + 1)
        column = np.broadcast_to(columns, (*shape, variants)).ravel()[source]
        by_column = support.reshape(len(support), -1).T
        counts, values = by_column.sum(1), np.nonzero(by_column)[1]
        repeats = counts[column]
        x = values[spans(starts_of(counts)[column], repeats)]
        source, column, *cells = (np.repeat(kept, repeats) for kept in (source, column, *cells))
        cells.append(x * len(by_column) + column)
    xs = [cell // p.support[0].size for cell, p in zip(cells, patterns, strict=True)]
    return source, cells, np.array(xs, int).reshape(len(xs), len(source)).T


def _contract(
    table: Numbers, table_axes: list[int], other: Numbers, other_axes: list[int], kept: list[int]
) -> Numbers:
    """Return the einsum of two arrays, whose axes are named by numbers."""
    sizes = dict(zip([*table_axes, *other_axes], [*table.shape, *other.shape], strict=True))
    summed = [axis for axis in sizes if axis not in kept]
    if summed and math.prod(sizes.values()) > _LIBRARY_WORK:
        return jnp.einsum(table, table_axes, other, other_axes, kept)
    place = {axis: index for index, axis in enumerate([*summed, *kept])}
    table = spread(table, [place[axis] for axis in table_axes], len(place))
    other = spread(other, [place[axis] for axis in other_axes], len(place))
    if len(summed) == 1:
        return _sum_of_products(table, other)
    return (table * other).sum(tuple(range(len(summed))))


def _sum_of_products(left: Numbers, right: Numbers) -> Numbers:
    """Return (left * right).sum(0), in the form that XLA runs fastest at that size."""
    shape = np.broadcast_shapes(left.shape, right.shape)
    if shape[0] <= _SHORT_SUM and math.prod(shape) <= _WRITTEN_OUT_WORK:
        return reduce(add, (left[i] * right[i] for i in range(shape[0])))
    if shape[0] > 1 and _REDUCED_WORK < math.prod(shape) <= _LIBRARY_WORK:

        def add_one(total: Numbers, pair: tuple[Numbers, Numbers]) -> tuple[Numbers, None]:
            return total + pair[0] * pair[1], None

        return jax.lax.scan(add_one, jnp.zeros(shape[1:]), (left, right))[0]
    return (left * right).sum(0)
