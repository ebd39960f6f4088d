"""The episode file: one .npz of plain arrays with JSON metadata. See docs/episode-file.md."""

import json
import math
import zipfile
from typing import Any, NamedTuple, cast

import numpy as np

from aifgym.errors import AifgymError
from aifgym.files import PathLike, replacing
from aifgym.metadata import Metadata
from aifgym.spaces import assemble, at_path, integer_range, leaves
from aifgym.steps import PER_OBSERVATION, Steps
from aifgym.task import MISSED, Task

FORMAT_VERSION = 1
MAX_FILE_BYTES = 16 * 2**30

_REQUIRED = ("actions", "rewards", "terminated", "truncated", "scored")
_OPTIONAL = ("available", "log_probs", "order")
_GROUPS = ("infos", "beliefs", "columns")


class Contents(NamedTuple):
    """What an episode file holds: the arguments of `Episodes.from_steps`."""

    task: Task
    steps: Steps
    lengths: np.ndarray
    runs: np.ndarray
    subjects: tuple[str, ...]
    restarts: bool
    metadata: Metadata


def write_file(path: PathLike, episodes: Contents) -> None:
    """Write an episode file, leaving any earlier one whole if that fails."""
    steps = episodes.steps
    arrays = {"lengths": episodes.lengths, "runs": episodes.runs}
    arrays |= {n: a for n in _REQUIRED + _OPTIONAL if (a := getattr(steps, n)) is not None}
    for index, (where, _) in enumerate(leaves(episodes.task.observation_space)):
        arrays[f"observations.{index}"] = at_path(steps.observations, where)
    for group in _GROUPS:
        for index, array in enumerate(getattr(steps, group).values()):
            arrays[f"{group}.{index}"] = array.astype(str) if array.dtype == object else array
    header = {
        "format_version": FORMAT_VERSION,
        "task": episodes.task.to_json(),
        "subjects": episodes.subjects,
        "restarts": episodes.restarts,
        "names": {group: list(getattr(steps, group)) for group in _GROUPS},
        "about": episodes.metadata,
    }
    arrays["metadata"] = np.array(json.dumps(header, default=jsonable).encode())
    if (size := sum(array.nbytes for array in arrays.values())) > MAX_FILE_BYTES:
        raise AifgymError(f"{_past_limit(size)}. Save the runs in parts, with Episodes.select.")
    with replacing(path) as temporary, temporary.open("wb") as file:
        np.savez(file, allow_pickle=False, **arrays)


def read_file(path: PathLike) -> Contents:
    """Return the checked contents of an episode file, or raise an error that says what is wrong."""
    try:
        with zipfile.ZipFile(path) as archive:
            _refuse_false_sizes(archive)
        with np.load(path, allow_pickle=False) as arrays:
            return _read(arrays)
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise AifgymError(f"Cannot read {path}: {error.strerror}.") from error
    except _LaterFormatError as error:
        raise AifgymError(f"{path} {error}") from None
    # A damaged archive fails in zipfile, zlib, NumPy, JSON or Gymnasium, each in its own way.
    except Exception as error:
        raise AifgymError(
            f"{path} is truncated, damaged or not an episode file ({error}). "
            "Copy it again, or save it again with Episodes.save."
        ) from error


class _LaterFormatError(Exception):
    pass


def _refuse_false_sizes(archive: zipfile.ZipFile) -> None:
    """Compare what each array claims with what the file holds, before anything is allocated."""
    members = archive.infolist()
    if (size := sum(member.file_size for member in members)) > MAX_FILE_BYTES:
        raise AifgymError(_past_limit(size))
    for member in members:
        with archive.open(member) as file:
            np.lib.format.read_magic(file)
            shape, _, dtype = np.lib.format.read_array_header_1_0(file)
        # Deflate shrinks data at most 1032-fold.
        held = min(member.file_size, 1032 * min(member.compress_size, archive.start_dir))
        if math.prod(shape) * max(dtype.itemsize, 1) > held:
            raise AifgymError(f"{member.filename} claims the shape {shape}, more than it holds")


def _read(arrays: Any) -> Contents:
    header = json.loads(arrays["metadata"].item())
    if header["format_version"] > FORMAT_VERSION:
        raise _LaterFormatError(
            f"has format version {header['format_version']}, and this aifgym reads up to version "
            f"{FORMAT_VERSION}. Upgrade aifgym to open it."
        )
    task = Task.from_json(header["task"])
    count = len(list(leaves(task.observation_space)))
    parts = {name: arrays[name] for name in _REQUIRED}
    parts |= {name: arrays[name] for name in _OPTIONAL if name in arrays}
    for group in _GROUPS:
        parts[group] = {n: arrays[f"{group}.{i}"] for i, n in enumerate(header["names"][group])}
    observations = (arrays[f"observations.{index}"] for index in range(count))
    steps = Steps(assemble(task.observation_space, observations), **parts)
    lengths, runs = arrays["lengths"], arrays["runs"]
    _check_layout(lengths, runs, len(header["subjects"]), len(steps.rewards))
    _check_steps(task, steps, len(steps.rewards), len(lengths))
    about = bool(header["restarts"]), cast(Metadata, dict(header["about"]))
    return Contents(task, steps, lengths, runs, tuple(header["subjects"]), *about)


def _check_layout(lengths: np.ndarray, runs: np.ndarray, subjects: int, total: int) -> None:
    if not (
        lengths.ndim == 1
        and lengths.shape == runs.shape
        and lengths.dtype.kind == runs.dtype.kind == "i"
        and ((lengths > 0) & (lengths <= total)).all()
        and lengths.sum() == total > 0
        and np.array_equal(np.unique(runs), np.arange(subjects))
        and (np.diff(runs) >= 0).all()
    ):
        raise AifgymError("its episode lengths, runs and subjects do not agree")


def _check_steps(task: Task, steps: Steps, total: int, episodes: int) -> None:
    def expect(name: str, array: np.ndarray | None, shape: tuple, kinds: str) -> None:
        if array is not None and (array.shape != shape or array.dtype.kind not in kinds):
            raise AifgymError(f"{name} is {array.dtype} of shape {array.shape}, not shape {shape}")

    for where, space in leaves(task.observation_space):
        shape = (total + episodes, *space.shape)
        expect("observations", at_path(steps.observations, where), shape, "biuf")
    expect("actions", steps.actions, (total, *task.action_space.shape), "biuf")
    expect("available", steps.available, (total, getattr(task.action_space, "n", 0)), "b")
    for name, kinds in {"rewards": "f", "log_probs": "f", "order": "i"}.items():
        expect(name, getattr(steps, name), (total,), kinds)
    for name in ("terminated", "truncated", "scored"):
        expect(name, getattr(steps, name), (total,), "b")
    for group in _GROUPS:
        rows = total + episodes * (group in PER_OBSERVATION)
        for name, array in getattr(steps, group).items():
            expect(name, array, (rows, *array.shape[1:]), "biufUS")
    if (integers := integer_range(task.action_space)) is not None:
        index = steps.actions - integers[0]
        valid = ((index >= 0) & (index < integers[1])).reshape(total, -1).all(axis=1)
        blank = (steps.actions == MISSED) | np.isnan(steps.actions)
        missed = blank.reshape(total, -1).all(axis=1) & ~steps.scored
        if not (valid | missed).all():
            raise AifgymError(f"step {np.argmin(valid | missed)} has an action outside its space")


def _past_limit(size: int) -> str:
    return f"{size / 2**30:.1f} GiB of arrays is past the limit of {MAX_FILE_BYTES // 2**30} GiB"


def jsonable(value: object) -> object:
    """Return an array as lists, and any other object as its description, for JSON."""
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else repr(value)
