"""The finished parts of a long job, kept in a folder so that an interrupted job can go on."""

import zipfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from aifgym.edits import digest
from aifgym.files import PathLike, replacing

_SUFFIX = ".chunk.npz"


class Checkpoint:
    """One part's file in `folder`, named by a digest of its `identity`.

    That is everything on which the part depends, including this library's version.
    """

    def __init__(self, folder: PathLike, identity: object) -> None:
        self._path = Path(folder, digest(identity)[:32] + _SUFFIX)

    def load(self) -> dict[str, np.ndarray]:
        """Return the saved arrays, or none if the file is absent or damaged."""
        try:
            with self._path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
                return dict(arrays)
        except (OSError, ValueError, EOFError, zipfile.BadZipFile):
            return {}

    def save(self, arrays: Mapping[str, ArrayLike]) -> None:
        """Write the arrays, whole or not at all."""
        with replacing(self._path) as temporary:
            np.savez(temporary, allow_pickle=False, **arrays)


def delete_checkpoints(folder: Path) -> None:
    """Delete those in a folder, and the folder too if it holds nothing else."""
    for path in folder.glob(f"*{_SUFFIX}"):
        path.unlink(missing_ok=True)
    with suppress(OSError):
        folder.rmdir()
