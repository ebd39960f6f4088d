"""Spreading compiled calls over the cores."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
_FACTORISING = threading.Lock()


def cores() -> int:
    """Return the number of cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_threads(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Iterator[Result]:
    """Map over so many threads, in order. Compiled code releases the GIL."""
    items = list(items)
    if min(len(items), threads) == 1:
        return map(function, items)
    return _pool(threads).map(function, items)


def one_at_a_time(function: Callable[[Item], Result]) -> Callable[[Item], Result]:
    """Return the function, made to wait while any other such function runs.

    A batch of matrix factorisations waits for XLA's own threads. Two at once can take all of those,
    and then wait for ever.
    """

    def call(item: Item) -> Result:
        with _FACTORISING:
            return function(item)

    return call


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    """Kept, because a sampler's calls take hardly longer than starting a thread does."""
    return ThreadPoolExecutor(threads)
