"""Writing files so that an earlier file stays whole and users' text stays text."""

import os
import re
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from aifgym.errors import AifgymError

if TYPE_CHECKING:
    import pandas as pd

PathLike = str | os.PathLike[str]

# A spreadsheet runs a cell that starts like a formula. A leading quote makes it text; text that
# already has one gets another, so that reading can undo exactly what writing did.
_FORMULA = re.compile(r"'*\s*[=+\-@]|'*[\t\r]")
_SIGNED_NUMBER = re.compile(r"[+-][\d.,]*([eE][+-]?\d+)?")


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path that takes the place of `path` only if the block succeeds."""
    target = Path(path)
    if target.is_dir():
        raise AifgymError(f"{target} is a folder. Name a file to write.")
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary = target.with_name(f".{uuid.uuid4().hex}{target.suffix}")
    try:
        yield temporary
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


def refuse_overwriting(outputs: Iterable[PathLike | None], inputs: Iterable[PathLike]) -> None:
    sources = [source for source in inputs if Path(source).exists()]
    for output in outputs:
        if output and Path(output).exists() and any(map(Path(output).samefile, sources)):
            raise AifgymError(f"{output} is also an input. Write the output somewhere else.")


def write_table(table: "pd.DataFrame", path: PathLike) -> None:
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


def as_spreadsheet_text(cell: Any) -> Any:
    risky = isinstance(cell, str) and _FORMULA.match(cell) and not _SIGNED_NUMBER.fullmatch(cell)
    return f"'{cell}" if risky else cell


def from_spreadsheet_text(cell: str) -> str:
    return cell[1:] if as_spreadsheet_text(cell[1:]) == cell and cell else cell
