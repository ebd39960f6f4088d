"""Showing what files hold, so that the user can say what it means."""

import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from aifgym.errors import as_typed, listing, option
from aifgym.fitting.data import cells
from aifgym.fitting.data.files.finding import find_files, source_for
from aifgym.fitting.data.files.gathering import gather, task_of
from aifgym.fitting.data.files.sheet import Sheet, TableSource, with_header
from aifgym.fitting.data.problems import together
from aifgym.fitting.data.reading import Reading
from aifgym.fitting.data.roles.keys import wanted_headers

_COMMONEST, _LONGEST_VALUE = 6, 30
_MOST_GROUPS, _MOST_COLUMNS = 10, 60  # in an error


@dataclass(frozen=True, repr=False)
class Group:
    """Files, or sheets, that have the same columns."""

    sheets: Sequence[Sheet]

    @cached_property
    def source(self) -> list[str]:
        """What to give `read_data` for these files alone: a pattern, or else their paths."""
        return source_for(list(dict.fromkeys(sheet.file.path for sheet in self.sheets)))

    @cached_property
    def columns(self) -> pd.DataFrame:
        """A row for each column, with its kind, its blanks and its commonest values."""
        first = self.sheets[0].frame.columns
        grid = np.concatenate(
            [x.cells[:, x.frame.columns.argsort()[first.argsort().argsort()]] for x in self.sheets]
        )
        return described(zip(first, grid.T, strict=True))

    @property
    def heading(self) -> str:
        """How to read these alone, and how much they hold."""
        first, rows = self.sheets[0], sum(len(sheet.frame) for sheet in self.sheets)
        count = len({sheet.file.path for sheet in self.sheets})
        if isinstance(first.file.source, pd.DataFrame):
            return f"{first.name}: {rows:,} rows"
        in_python = repr(self.source if len(self.source) > 1 else self.source[0])
        titles = list(dict.fromkeys(sheet.title for sheet in self.sheets if sheet.title))
        sheets = as_typed(option("sheet", titles), " ".join(option("sheet", x) for x in titles))
        source = as_typed(in_python, shlex.join(self.source)) + (f" {sheets}" if titles else "")
        return f"{source}: {rows:,} rows" + (f" in {count:,} files" if count > 1 else "")

    def __repr__(self) -> str:
        return f"{self.heading}\n{as_lines(self.columns)}"


@dataclass(frozen=True, repr=False)
class Inspection:
    """What some files hold. Print it, or look at each of its `groups`."""

    groups: list[Group]
    not_read: list[str]  # each with the reason

    def __repr__(self) -> str:
        notes = ["\n  ".join(["Not read:", *self.not_read])] if self.not_read else []
        return "\n\n".join([*map(repr, self.groups), *notes])


def inspect(
    source: TableSource | Sequence[TableSource],
    *,
    task: str | Sequence[str] | None = None,
    sheet: str | Sequence[str] | None = None,
    encoding: str | None = None,
) -> Inspection:
    """Return each column's kind, blanks and commonest values, for each group of like files.

    The arguments are those of `read_data`.
    """
    reading = Reading.of({"task": task, "sheet": sheet, "encoding": encoding})
    found = gather(find_files(source), reading, wanted_headers({}))
    if not found.sheets and found.failed:
        raise together([error for _, error in found.failed])
    groups = groups_of(found.sheets)
    if found.participants:
        groups.append(Group([with_header(found.participants, lambda _: False)]))
    return Inspection(groups, [*found.passed_over, *(str(error) for _, error in found.failed)])


def groups_of(sheets: Iterable[Sheet]) -> list[Group]:
    """Return the sheets in groups, each of one format and task, and with the same columns."""
    groups: dict[tuple, list[Sheet]] = {}
    for sheet in sheets:
        key = sheet.file.path.suffix, task_of(sheet.file), *sorted(sheet.frame.columns)
        groups.setdefault(key, []).append(sheet)
    return [Group(own) for own in groups.values()]


def groups_in_brief(sheets: Iterable[Sheet]) -> str:
    """Return a few lines for an error, with each group's source and headers."""
    groups = sorted(groups_of(sheets), key=lambda group: -len(group.sheets))
    lines = [f"  {x.heading}, with {listing(x.sheets[0].frame, 8)}" for x in groups[:_MOST_GROUPS]]
    return "\n".join(lines + _more(len(groups) - _MOST_GROUPS))


def columns_in_brief(columns: Iterable[tuple[str, np.ndarray]]) -> str:
    """Return the description of some columns, for an error. Those with most values come first."""
    table = described(columns)
    shown = table.nsmallest(_MOST_COLUMNS, "blanks").sort_index()
    return "\n".join(["These are the columns:", as_lines(shown), *_more(len(table) - len(shown))])


def _more(count: int) -> list[str]:
    shows = as_typed("aifgym.inspect", "`aifgym inspect`")
    return [f"  There are {count} more, which {shows} shows."] if count > 0 else []


def described(columns: Iterable[tuple[str, np.ndarray]]) -> pd.DataFrame:
    """Return a row for each of these headers and columns of text."""
    rows = []
    for header, column in columns:
        counts = value_counts(column)
        filled = counts.drop("", errors="ignore")
        row = header, _kind(filled.index), counts.get("", 0), len(filled), commonest(filled)
        if header or len(filled):
            rows.append(row)
    return pd.DataFrame(rows, columns=["column", "kind", "blanks", "distinct", "commonest"])


def value_counts(column: np.ndarray) -> pd.Series:
    """Return how often each text occurs, commonest first. Every kind of blank counts as ""."""
    indices, distinct = pd.factorize(column)
    blanks = cells.BLANKS - {" "}  # which may be the space bar
    texts = ["" if str(x).lower() in blanks else str(x) for x in distinct]
    counts = pd.Series(np.bincount(indices, minlength=len(texts)), pd.Index(texts, object))
    return counts.groupby(level=0, sort=False).sum().sort_values(ascending=False, kind="stable")


def commonest(counts: pd.Series) -> str:
    """Return the first few of the `value_counts`, as text."""
    shown = (f"{_shown(str(text))} ({count:,})" for text, count in counts[:_COMMONEST].items())
    return ", ".join(shown) + (", ..." if len(counts) > _COMMONEST else "")


def _shown(text: str) -> str:
    short = text if len(text) <= _LONGEST_VALUE else f"{text[: _LONGEST_VALUE - 3]}..."
    is_plain = short.isprintable() and short.strip() and "," not in short
    return short if is_plain else repr(short) if text else "blank"


def _kind(texts: pd.Index) -> str:
    numbers = sum(map(cells.is_number, texts))
    if numbers < len(texts):
        return "mixed" if numbers else "text"
    is_whole = all(cells.code(text).lstrip("-").isdecimal() for text in texts)
    return "empty" if not len(texts) else "whole numbers" if is_whole else "numbers"


def as_lines(table: pd.DataFrame) -> str:
    """Return a table as indented text, with its columns aligned on the left."""
    rows = [list(table.columns), *(list(map(str, row)) for row in table.to_numpy())]
    widths = [min(40, max(map(len, column))) for column in zip(*rows, strict=True)]
    return "\n".join("  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
