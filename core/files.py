"""Writing files so that an earlier file stays whole and users' text stays text."""

import os
import re
import shutil
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from aifgym.errors import AifgymError

if TYPE_CHECKING:
    import pandas as pd

PathLike = str | os.PathLike[str]
Cell = TypeVar("Cell")

# A spreadsheet runs a cell that starts like a formula, and one set to another separator starts a
# cell after each semicolon, tab or line break. A quote there makes it text. Text that already has
# one gets another, so that reading can undo exactly what writing did.
_CELL_START = r"(?:\A|(?<=[;\t\r\n]))"
_SIGNED_NUMBER = r"[+-][\d.,]*(?:[eE][+-]?\d+)?(?:\Z|[;\t\r\n])"
_SIGNS = r"=+\-@\uff1d\uff0b\uff0d\uff20"  # the last four are full-width
_FORMULA = rf"""(?='*(?!{_SIGNED_NUMBER})(?:[^\S\t\r\n]|")*[{_SIGNS}]|'*[\t\r])"""
_TO_QUOTE, _QUOTED = (re.compile(_CELL_START + quote + _FORMULA) for quote in ("", "'"))


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path whose contents become those of `path` only if the block succeeds.

    An earlier file keeps its permissions. A link, a pipe or a device stays what it is, and is
    written through.
    """
    given = Path(path)
    if given.is_dir():
        raise AifgymError(f"{given} is a folder. Name a file to write.")
    if given.exists() and not os.access(given, os.W_OK):
        raise AifgymError(f"{given} is read-only. Change its permissions, or name another file.")
    through = given.exists() and (not given.is_file() or given.stat().st_nlink > 1)
    target = given if through else given.resolve()
    folder = Path(tempfile.gettempdir()) if through else target.parent
    folder.mkdir(parents=True, exist_ok=True)
    temporary = folder / f".{uuid.uuid4().hex}{given.suffix}"
    try:
        temporary.touch(0o600 if target.exists() else 0o666)  # private data stay private meanwhile
        yield temporary
        if through:
            with temporary.open("rb") as written, target.open("wb") as stream:
                shutil.copyfileobj(written, stream)
        else:
            inherit_permissions(temporary, target)
            temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


def inherit_permissions(new: Path, old: Path) -> None:
    """Give a new file the mode of the one that it replaces, if any, and its owners if allowed."""
    if old.exists():
        if hasattr(os, "chown"):
            for owners in ((-1, old.stat().st_gid), (old.stat().st_uid, -1)):
                with suppress(PermissionError):
                    os.chown(new, *owners)
        shutil.copymode(old, new)


def refuse_overwriting(outputs: Iterable[PathLike | None], inputs: Iterable[PathLike]) -> None:
    """Raise if an output is one of the inputs, under any name."""
    sources = [source for source in inputs if Path(source).exists()]
    for output in outputs:
        if output and Path(output).exists() and any(map(Path(output).samefile, sources)):
            raise AifgymError(f"{output} is also an input. Write the output somewhere else.")


def write_table(table: "pd.DataFrame", path: PathLike) -> None:
    """Write a CSV in which text stays text in a spreadsheet."""
    if Path(path).suffix.lower() in (".xlsx", ".xls", ".tsv", ".npz"):
        raise AifgymError(f"This table is a CSV, so name it {Path(path).with_suffix('.csv')}.")
    safe = table.rename(columns=as_spreadsheet_text)
    for name in safe.columns[[dtype.kind == "O" for dtype in safe.dtypes]]:
        texts = safe[name].dropna().unique()
        changes = {text: new for text in texts if (new := as_spreadsheet_text(text)) != text}
        if changes:
            safe[name] = safe[name].map(changes).fillna(safe[name])
    with replacing(path) as temporary:
        safe.to_csv(temporary, index=False)


def as_spreadsheet_text(cell: Cell) -> Cell | str:
    """Return text with a quote wherever a spreadsheet could start a formula. Numbers pass."""
    return _TO_QUOTE.sub("'", cell) if isinstance(cell, str) else cell


def from_spreadsheet_text(cell: str) -> str:
    """Return the text that `as_spreadsheet_text` was given."""
    return _QUOTED.sub("", cell)
