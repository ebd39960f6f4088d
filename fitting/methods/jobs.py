"""Long jobs in chunks: on any executor, with progress, and saved as they finish."""

import hashlib
import multiprocessing
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Protocol

import cloudpickle
import jax
import numpy as np
from tqdm import tqdm

import aifgym
from aifgym.errors import AifgymError
from aifgym.files import PathLike, replacing, saved_arrays

NamedArrays = dict[str, np.ndarray]
"""What a chunk computes, and what is saved of it."""
CHUNK_SUFFIX = ".chunk.npz"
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
        saving = self.checkpoints is not None and len(chunks) > 1
        paths = [self._path(chunk) if saving else None for chunk in chunks]
        results = [saved_arrays(path) if path else {} for path in paths]
        sizes = [chunk.size for chunk in chunks]
        resumed = sum(size for size, found in zip(sizes, results, strict=True) if found)
        todo = {index: chunk for index, chunk in enumerate(chunks) if not results[index]}
        with tqdm(
            desc=label, total=sum(sizes), initial=resumed, unit=unit, disable=not self.progress
        ) as bar:
            for index, result in self._finished(todo):
                if path := paths[index]:
                    with replacing(path) as temporary:
                        np.savez(temporary, allow_pickle=False, **result)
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

    def _path(self, chunk: Chunk) -> Path:
        leaves, structure = jax.tree.flatten((aifgym.__version__, chunk.identity()))
        digest = hashlib.sha256(str(structure).encode())
        for leaf in map(np.asarray, leaves):
            digest.update(f"{leaf.dtype}{leaf.shape}".encode() + leaf.tobytes())
        return Path(self.checkpoints or "", digest.hexdigest()[:32] + CHUNK_SUFFIX)


def _run_pickled(pickled: bytes) -> NamedArrays:
    run: Callable[[], NamedArrays] = cloudpickle.loads(pickled)
    return run()
