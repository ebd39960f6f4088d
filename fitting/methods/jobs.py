"""Long jobs in chunks: on any executor, with progress, and saved as they finish."""

import multiprocessing
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from dataclasses import dataclass
from itertools import islice
from typing import Protocol

import cloudpickle
import jax
import numpy as np
from tqdm import tqdm

import aifgym
from aifgym.checkpoints import Checkpoint
from aifgym.errors import AifgymError
from aifgym.files import PathLike

NamedArrays = dict[str, np.ndarray]
"""What a chunk computes, and what is saved of it."""
_MOST_IN_FLIGHT = 256


class Chunk(Protocol):
    """A part of a job that can run anywhere, and be saved."""

    @property
    def size(self) -> int:
        """Its share of the progress bar."""

    def identity(self) -> tuple:
        """Everything that the result depends on, as a tree of arrays and plain values."""

    def run(self) -> NamedArrays:
        """Do the work."""


@dataclass(frozen=True)
class Runner:
    """Where chunks run, where finished ones are kept, and whether a progress bar shows."""

    executor: Executor | None = None
    checkpoints: PathLike | None = None
    progress: bool = False

    def __post_init__(self) -> None:
        context = getattr(self.executor, "_mp_context", None)
        if (
            isinstance(context, multiprocessing.context.BaseContext)
            and context.get_start_method() == "fork"
        ):
            raise AifgymError(
                "JAX hangs in a forked process. Make the executor with "
                "ProcessPoolExecutor(mp_context=multiprocessing.get_context('spawn'))."
            )

    def run(self, chunks: Sequence[Chunk], label: str, unit: str = "fit") -> list[NamedArrays]:
        """Return the chunks' results in order, computing only those that were not saved."""
        checkpoints = [self._checkpoint(chunk) if len(chunks) > 1 else None for chunk in chunks]
        results = [checkpoint.load() if checkpoint else {} for checkpoint in checkpoints]
        sizes = [chunk.size for chunk in chunks]
        resumed = sum(size for size, found in zip(sizes, results, strict=True) if found)
        todo = {index: chunk for index, chunk in enumerate(chunks) if not results[index]}
        with tqdm(
            desc=label, total=sum(sizes), initial=resumed, unit=unit, disable=not self.progress
        ) as bar:
            for index, result in self._finished(todo):
                if checkpoint := checkpoints[index]:
                    checkpoint.save(result)
                results[index] = result
                bar.update(sizes[index])
        return results

    def _finished(self, todo: dict[int, Chunk]) -> Iterator[tuple[int, NamedArrays]]:
        if self.executor is None:
            yield from ((index, chunk.run()) for index, chunk in todo.items())
            return
        waiting = iter(todo.items())
        running: dict[Future, int] = {}
        try:
            while True:
                for index, chunk in islice(waiting, _MOST_IN_FLIGHT - len(running)):
                    # cloudpickle also carries agents defined in a notebook or a user's file.
                    pickled = cloudpickle.dumps(chunk.run)
                    running[self.executor.submit(_run_pickled, pickled)] = index
                if not running:
                    return
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    yield running.pop(future), future.result()
        finally:
            for future in running:
                future.cancel()

    def _checkpoint(self, chunk: Chunk) -> Checkpoint | None:
        if self.checkpoints is None:
            return None
        # Only the values count, and not how the arrays lie in memory or which of them are shared.
        leaves, structure = jax.tree.flatten(chunk.identity())
        values = [(f"{x.dtype}{x.shape}", x.tobytes()) for x in map(np.asarray, leaves)]
        return Checkpoint(self.checkpoints, (aifgym.__version__, str(structure), values))


def _run_pickled(pickled: bytes) -> NamedArrays:
    run: Callable[[], NamedArrays] = cloudpickle.loads(pickled)
    return run()
