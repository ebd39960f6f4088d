"""A folder of results, which is replaced whole or not at all.

A hidden list in the folder has a digest of each file that a command wrote. Only a file that still
matches it is ever deleted.
"""

import hashlib
import itertools
import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import click

from aifgym.errors import AifgymError
from aifgym.files import inherit_permissions

_LIST, _LOCK, _STAGING = ".aifgym-results.json", ".aifgym-lock", ".aifgym-staging"
# What a fit may have left in a folder that has no list.
_OPTIONAL_RESULTS = (
    *("group.csv", "held_out.csv", "learning_curve.csv", "stay_rates.csv"),
    *("predictive.png", "posterior_*.nc"),
)


@contextmanager
def results_folder(out: Path, command: str) -> Iterator[Path]:
    """Lock `out`, and yield a folder whose files replace its results if the block succeeds.

    A file that is in the way and is not ours, or has been edited, is moved into a folder `kept-N`.
    If the block fails, the files that it had finished go into a folder `partial-N`.
    """
    with _locked(out):
        written = _written_before(out, command)
        shutil.rmtree(staging := out / _STAGING, ignore_errors=True)
        (new := staging / "new").mkdir(parents=True)
        try:
            with _salvaging(new, out):
                yield new
            _swap(out, staging, command, written)
        finally:
            shutil.rmtree(staging, ignore_errors=True)


def chunks_folder(out: Path) -> Path:
    """Return where a command keeps the finished parts of its job, so as to resume from them."""
    return out / ".chunks"


@contextmanager
def _locked(out: Path) -> Iterator[None]:
    from filelock import FileLock, Timeout

    is_new, lock = not out.exists(), FileLock(out / _LOCK)
    try:
        out.mkdir(parents=True, exist_ok=True)
        lock.acquire(blocking=False)
    except Timeout:
        raise AifgymError(
            f"Another command is writing in {out}. Wait for it, or name another folder with --out."
        ) from None
    except OSError as error:
        raise AifgymError(
            f"Cannot write in {out}: {error.strerror}. Name a writable folder with --out."
        ) from error
    try:
        yield
    finally:
        with suppress(OSError):
            (out / _LOCK).unlink()
        lock.release()
        if is_new:
            with suppress(OSError):
                out.rmdir()  # only if the command failed, and left nothing


@contextmanager
def _salvaging(new: Path, out: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not any(path.is_file() for path in new.rglob("*")):
            raise
        new.rename(partial := _unused(out, "partial"))
        why = str(error) if isinstance(error, AifgymError | OSError) else repr(error)
        raise AifgymError(
            f"{why}\nNot every result could be written. Those that were finished are in {partial}."
        ) from error


def _unused(out: Path, stem: str) -> Path:
    return next(path for n in itertools.count(1) if not (path := out / f"{stem}-{n}").exists())


def _written_before(out: Path, command: str) -> dict[str, str]:
    """The digests of the earlier results, by name. A damaged list vouches for none."""
    try:
        listed = json.loads((out / _LIST).read_bytes())
        earlier, digests = listed["command"], dict(listed["files"])
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return {}
    inside = (name for name in digests if out.resolve() in (out / name).resolve().parents)
    digests = {name: digests[name] for name in inside if (out / name).exists()}
    if digests and earlier != command:
        raise AifgymError(
            f"{out} holds the results of `aifgym {earlier}`, which this would replace. "
            "Name another folder with --out."
        )
    return digests


def _swap(out: Path, staging: Path, command: str, written: dict[str, str]) -> None:
    new = staging / "new"
    files = sorted(path for path in new.rglob("*") if path.is_file())
    digests = {path.relative_to(new).as_posix(): _digest(path) for path in files}
    (new / _LIST).write_text(json.dumps({"command": command, "files": digests}, indent=1))
    ours, others = _in_the_way(out, digests, written)
    for name in ours:
        if name in digests:
            inherit_permissions(new / name, out / name)
    kept = _unused(out, "kept")
    _move_all_or_none(
        [(out / name, staging / "old" / name) for name in ours]
        + [(out / name, kept / name) for name in others]
        + [(new / name, out / name) for name in (*digests, _LIST)]
    )
    if others:
        click.echo(f"Edited, or not known to be ours, and so moved to {kept}: {', '.join(others)}")


def _in_the_way(
    out: Path, new: dict[str, str], written: dict[str, str]
) -> tuple[list[str], list[str]]:
    """The names of the files to delete, and of those to move aside."""
    names = [
        name for name in {**written, **new} if (out / name).is_symlink() or (out / name).exists()
    ]
    if not written and {"fits.csv", "report.html"} <= set(names):
        left = (path.name for pattern in _OPTIONAL_RESULTS for path in out.glob(pattern))
        names += [name for name in left if name not in names]
    ours = [name for name in names if name in written and _digest(out / name) == written[name]]
    return ours + [_LIST] * (out / _LIST).exists(), [name for name in names if name not in ours]


def _move_all_or_none(moves: list[tuple[Path, Path]]) -> None:
    begun = []
    try:
        for source, target in moves:
            target.parent.mkdir(parents=True, exist_ok=True)
            begun.append((source, target))
            source.rename(target)
    except BaseException:
        for source, target in reversed(begun):
            if not source.is_symlink() and not source.exists():
                target.rename(source)
        raise


def _digest(path: Path) -> str:
    if path.is_symlink() or not path.is_file():
        return ""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
