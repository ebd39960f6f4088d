"""Named columns from one or more sheets, with errors that name the file, row and column."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pandas as pd

from aifgym.errors import AifgymError, listing, unknown_name
from aifgym.fitting.data import cells
from aifgym.fitting.data.files.sheet import Sheet
from aifgym.fitting.data.problems import StructureError
from aifgym.fitting.data.reading import Blank, Reading
from aifgym.fitting.data.roles.keys import column_key, header_keys, is_role, position_of

_TWIN = r"_column_\d+$"  # ends the key of a column whose header is like an earlier one


@dataclass(frozen=True)
class Table:
    """Columns of text by key: a header's plain form, or the role that the user gave it."""

    columns: dict[str, np.ndarray]
    headers: dict[str, str]  # how the user spells each key
    sheets: Sequence[Sheet]
    sheet_of_row: np.ndarray  # in increasing order
    row_numbers: np.ndarray
    is_short: np.ndarray  # the rows that end before the header does
    reading: Reading
    levels: Mapping[str, list[str]]  # by header, as for `Sheet`
    # By key. Many rules look at one column, and this is most of their work.
    _factorised: dict[str, tuple] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, sheet: Sheet, reading: Reading | None = None) -> "Table":
        """Return the rows of a sheet that has its header."""
        reading, names, grid = reading or Reading(), list(sheet.frame), sheet.cells
        columns: dict[str, np.ndarray] = {}
        headers: dict[str, str] = {}
        for place, key in enumerate(header_keys(names, reading.columns)):
            text, twin = names[place], f"_column_{place + 1}"
            if key in columns and is_role(key):
                exact = f", or pass {reading.advise('columns', {key: Blank('HEADER')})}"
                remedy = "Rename one" + (exact if text != headers[key] else "")
                raise AifgymError(f"{sheet.name}: a second column is named {text}. {remedy}.")
            if key in columns:
                key, text = key + twin, text + twin * (text in headers.values())
            if key:
                columns[key], headers[key] = grid[:, place], text
        origin = [sheet], np.zeros(len(grid), int), sheet.frame.index.to_numpy()
        return cls(columns, headers, *origin, sheet.widths < len(names), reading, sheet.levels)

    @classmethod
    def joined(cls, tables: Sequence["Table"]) -> "Table":
        """Return tables of one sheet each, end to end. A column that one lacks is blank there."""
        if len(tables) == 1:
            return tables[0]
        headers: dict[str, str] = {}
        for table in tables:
            headers |= {key: text for key, text in table.headers.items() if key not in headers}
        blanks = np.full(max(map(len, tables)), "", object)
        return cls(
            {
                k: np.concatenate([x.columns.get(k, blanks[: len(x)]) for x in tables])
                for k in headers
            },
            headers,
            [table.sheets[0] for table in tables],
            np.repeat(np.arange(len(tables)), [len(table) for table in tables]),
            np.concatenate([table.row_numbers for table in tables]),
            np.concatenate([table.is_short for table in tables]),
            tables[0].reading,
            {header: own for table in tables for header, own in table.levels.items()},
        )

    @property
    def name(self) -> str:
        """The names of its first few sheets, for a message."""
        return listing([sheet.name for sheet in self.sheets], 2)

    def __contains__(self, key: str) -> bool:
        return key in self.columns

    def __len__(self) -> int:
        return len(self.sheet_of_row)

    def take(self, rows: np.ndarray) -> "Table":
        """Return the given rows, by mask or by index. Each sheet's must stay together."""
        return replace(
            self,
            columns={key: column[rows] for key, column in self.columns.items()},
            sheet_of_row=self.sheet_of_row[rows],
            row_numbers=self.row_numbers[rows],
            is_short=self.is_short[rows],
        )

    def with_column(self, key: str, column: np.ndarray | str, header: str | None = None) -> "Table":
        """Return the table with a column added or replaced. One text fills the whole column."""
        column = np.full(len(self), column, object) if isinstance(column, str) else column
        headers = self.headers | {key: header or self.headers.get(key, key)}
        return replace(self, columns=self.columns | {key: column}, headers=headers)

    def without(self, keys: Collection[str]) -> "Table":
        """Return the table without these columns."""
        if not keys:
            return self
        columns = {key: column for key, column in self.columns.items() if key not in keys}
        return replace(self, columns=columns, headers={key: self.headers[key] for key in columns})

    def find(self, name: str) -> str:
        """Return the key of the column that the user calls `name`, by its role or its header."""
        key, headers = column_key(name), list(self.headers.values())
        if key in self and (column_key(self.headers[key]) != key or is_role(key)):
            return key
        if (place := position_of(name, headers)) is None:
            raise StructureError(unknown_name(f"column of {self.name}", name, headers))
        return list(self.headers)[place]

    def carried_name(self, key: str) -> str:
        """Return what a column is called once read: its header, unless it was given a role."""
        is_plain = column_key(self.headers[key]) in (key, re.sub(_TWIN, "", key))
        return self.headers[key] if is_plain else key

    def levels_of(self, key: str) -> list[str]:
        """Return the order that a pandas Categorical declared for a column's labels, if any."""
        return self.levels.get(self.headers[key], [])

    def suffixes(self, prefix: str) -> list[str]:
        """Return what follows `prefix` and an underscore in the keys that start so."""
        return [key[len(prefix) + 1 :] for key in self.columns if key.startswith(f"{prefix}_")]

    def numbered(self, prefix: str) -> list[str]:
        """Return the keys such as `prefix`_1 and `prefix`_2, in the order of their numbers."""
        keys = (f"{prefix}_{suffix}" for suffix in self.suffixes(prefix) if suffix.isdecimal())
        return sorted(keys, key=cells.natural_order)

    @property
    def choice_keys(self) -> list[str]:
        """The keys of its choices: one, or one for each decision of a trial."""
        keys = self.numbered("choice")
        return ["choice"] if "choice" in self or len(keys) < 2 else keys

    def groups(self, *keys: str) -> list[np.ndarray]:
        """Return those of these columns that it has, by which to group its rows."""
        return [self.columns[key] for key in keys if key in self]

    def place(self, row: int) -> str:
        """Return a row's file and number, for a message."""
        return f"{self.sheets[self.sheet_of_row[row]].name}, row {self.row_numbers[row]}"

    def error(self, key: str, row: int, problem: str) -> AifgymError:
        """Return the error for one cell."""
        return AifgymError(f"{self.place(row)}, column {self.headers[key]}: {problem}")

    def refuse(self, key: str, rows: np.ndarray, problem: str) -> None:
        """Raise for the first of the masked `rows`, if any, and say how many there are."""
        if count := np.count_nonzero(rows):
            others = f" There are {count:,} such rows." if count > 1 else ""
            raise self.error(key, int(rows.argmax()), problem + others)

    def advise_role(self, role: str, header: str) -> str:
        """Return the `columns` to paste that gives a role to a header, or with "" to none."""
        return self.reading.advise("columns", {role: header})

    def lacks(self, key: str) -> str:
        """Return the words for a role that no column has."""
        advice = self.advise_role(key, Blank("HEADER"))
        return f"{self.name} has no column {key}. Say which it is, as in {advice}."

    def text(self, key: str) -> np.ndarray:
        """Return a column's cells, or raise if the table has no such column."""
        if key not in self:
            given = self.reading.columns.get(key)
            raise StructureError(
                unknown_name(f"column of {self.name}", given, self.headers.values())
                if given
                else self.lacks(key)
            )
        return self.columns[key]

    def factorised(self, key: str) -> tuple[np.ndarray, np.ndarray]:
        """Return the index of each of a column's cells among its distinct texts, and those."""
        if key not in self._factorised:
            self._factorised[key] = pd.factorize(self.text(key))
        return self._factorised[key]

    def each(self, key: str, convert: Callable[[str], object], dtype: type = object) -> np.ndarray:
        """Return `convert` of every cell of a column, calling it once for each distinct text."""
        indices, texts = self.factorised(key)
        return np.fromiter(map(convert, texts), dtype, len(texts))[indices]

    def folded(self, key: str) -> np.ndarray:
        """Return a column in the form in which codes are compared."""
        return self.each(key, cells.folded)

    def blank(self, key: str) -> np.ndarray:
        """Return which of a column's cells are empty, or say NA or the like."""
        return self.each(key, lambda text: text.lower() in cells.BLANKS, bool)

    def missed(self, key: str = "choice") -> np.ndarray:
        """Return which of a column's cells are blank, or have one of the codes in `missing`."""
        misses = {"", *map(cells.folded, self.reading.missing)}
        return self.each(key, lambda text: cells.folded(text) in misses, bool)

    def names(self, key: str) -> np.ndarray:
        """Return a column of text that must not be blank, such as ids."""
        problem = "it is blank. Fill it in, or delete the row."
        self.refuse(key, self.each(key, "".__eq__, bool), problem)
        self.refuse_spreadsheet_errors(key)
        return self.each(key, cells.name)

    def labels(self, key: str) -> np.ndarray:
        """Return a column of codes, each in one spelling, with "" for blanks."""
        self.refuse_spreadsheet_errors(key)
        indices, texts = self.factorised(key)
        return cells.labels_of(texts)[indices]

    def refuse_spreadsheet_errors(self, key: str) -> None:
        """Raise if a column holds #REF! or the like."""
        indices, texts = self.factorised(key)
        cells.refuse_spreadsheet_errors(
            texts, lambda index, problem: self.error(key, int((indices == index).argmax()), problem)
        )

    def numbers(self, keys: Sequence[str], skip: np.ndarray | None = None) -> np.ndarray:
        """Return (rows, keys) floats, with NaN for blanks and for the masked rows in `skip`."""
        grid = np.stack([self.text(key) for key in keys], axis=1)
        if skip is not None:
            grid[skip] = ""
        values = np.empty(grid.shape)
        edges = np.searchsorted(self.sheet_of_row, range(len(self.sheets) + 1))
        for sheet, first, last in zip(self.sheets, edges, edges[1:], strict=False):

            def blame(index: int, problem: str, first: int = first) -> AifgymError:
                return self.error(keys[index % len(keys)], first + index // len(keys), problem)

            values[first:last] = cells.numbers(grid[first:last], sheet.decimal, blame)
        return values

    def flags(self, key: str, blank: bool | None) -> np.ndarray:
        """Return a column of 1 and 0 as booleans. A blank means `blank`, or is an error for None.

        If there is no such column, every row is a blank.
        """
        if key not in self and blank is not None:
            return np.full(len(self), blank)
        return cells.flags(self.text(key), blank, partial(self.error, key))
