"""Named columns from one or more sheets, with errors that name the file, row and column."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from aifgym.errors import AifgymError, listing, unknown_name
from aifgym.fitting.data import cells
from aifgym.fitting.data.headers import (
    column_key,
    header_keys,
    is_role,
    no_such_column,
    split_header,
)
from aifgym.fitting.data.reading import Reading
from aifgym.fitting.data.sheets import Sheet


@dataclass(frozen=True)
class Table:
    """Columns of text by key: a header's plain form, or the role that the user gave it."""

    columns: dict[str, np.ndarray]
    headers: dict[str, str]  # how the user spells each key
    sheets: list[tuple[str, str | None]]  # each one's name and decimal mark
    sheet_of_row: np.ndarray  # in increasing order
    row_numbers: np.ndarray
    is_short: np.ndarray  # the rows that end before the header does
    reading: Reading
    levels: Mapping[str, list[str]]  # the declared order of a column's labels, by header

    @classmethod
    def of_sheet(cls, sheet: Sheet, markers: Sequence[str], roles: Mapping[str, str]) -> "Table":
        """Return a sheet's rows. `markers` and `roles` find its header, as in `split_header`."""
        header, body = split_header(sheet, markers, roles)
        columns, headers = {}, {}
        for position, key in enumerate(header_keys(sheet.name, list(header), roles)):
            text = header[position]
            if key in columns and is_role(key):
                raise AifgymError(f"{sheet.name}: a second column is named {text}. Rename one.")
            if key in columns:
                key, text = f"{key}_column_{position + 1}", f"{text}_column_{position + 1}"
            if key:
                columns[key], headers[key] = body.cells[:, position], text
        origin = [(sheet.name, sheet.decimal)], np.zeros(len(body.cells), int), body.row_numbers
        is_short = body.widths < len(header)
        return cls(columns, headers, *origin, is_short, Reading(dict(roles)), sheet.levels)

    @classmethod
    def joined(cls, tables: Sequence["Table"]) -> "Table":
        """Return tables of one sheet each, end to end. A column that one lacks is blank there."""
        if len(tables) == 1:
            return tables[0]
        headers: dict[str, str] = {}
        for table in tables:
            headers |= {key: text for key, text in table.headers.items() if key not in headers}
        columns = {}
        for key, text in headers.items():
            if (lacking := [table for table in tables if key not in table]) and is_role(key):
                raise AifgymError(f"{lacking[0].name} has no column {text}, which others have.")
            parts = (table.columns.get(key, np.full(len(table), "", object)) for table in tables)
            columns[key] = np.concatenate(list(parts))
        return cls(
            columns,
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
        return listing([name for name, _ in self.sheets], 2)

    def __contains__(self, key: str) -> bool:
        return key in self.columns

    def __len__(self) -> int:
        return len(self.sheet_of_row)

    def take(self, rows: np.ndarray) -> "Table":
        """Return the given rows, by mask or by increasing index."""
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
        columns = {key: column for key, column in self.columns.items() if key not in keys}
        return replace(self, columns=columns, headers={key: self.headers[key] for key in columns})

    def find(self, name: str) -> str:
        """Return the key of the column that the user calls `name`, by its role or its header."""
        keys = {column_key(text): key for key, text in self.headers.items()}
        if (wanted := column_key(name)) not in self and wanted not in keys:
            raise unknown_name(f"column of {self.name}", name, self.headers.values())
        return wanted if wanted in self else keys[wanted]

    def carried_name(self, key: str) -> str:
        """Return what a column is called once read: its header, unless it was given a role."""
        return self.headers[key] if column_key(self.headers[key]) == key else key

    def levels_of(self, key: str) -> list[str]:
        """Return the order that was declared for a column's labels, if any."""
        return self.levels.get(self.headers[key], [])

    def suffixes(self, prefix: str) -> list[str]:
        """Return what follows `prefix` and an underscore in the keys that start so."""
        return [key[len(prefix) + 1 :] for key in self.columns if key.startswith(f"{prefix}_")]

    def numbered(self, prefix: str) -> list[str]:
        """Return the keys such as `prefix`_1 and `prefix`_2, in the order of their numbers."""
        keys = (f"{prefix}_{suffix}" for suffix in self.suffixes(prefix) if suffix.isdecimal())
        return sorted(keys, key=cells.natural_order)

    def place(self, row: int) -> str:
        """Return a row's file and number, for a message."""
        return f"{self.sheets[self.sheet_of_row[row]][0]}, row {self.row_numbers[row]}"

    def error(self, key: str, row: int, problem: str) -> AifgymError:
        """Return the error for one cell."""
        return AifgymError(f"{self.place(row)}, column {self.headers[key]}: {problem}")

    def refuse(self, key: str, rows: np.ndarray, problem: str) -> None:
        """Raise for the first of the masked `rows`, if any."""
        if rows.any():
            raise self.error(key, int(rows.argmax()), problem)

    def advise_role(self, role: str, header: str) -> str:
        """Return the `columns` to paste that gives a role to a header, or with "" to none."""
        return self.reading.advise("columns", {role: header})

    def text(self, key: str) -> np.ndarray:
        """Return a column's cells, or raise if the table has no such column."""
        if key not in self:
            headers = list(self.headers.values())
            raise AifgymError(no_such_column(self.name, key, headers, self.reading.columns, None))
        return self.columns[key]

    def folded(self, key: str) -> np.ndarray:
        """Return a column in the form in which codes are compared."""
        return cells.each(cells.folded, self.text(key))

    def blank(self, key: str) -> np.ndarray:
        """Return which of a column's cells are empty, or say NA or the like."""
        return cells.each(lambda text: text.lower() in cells.BLANKS, self.text(key), bool)

    def missed(self, key: str = "choice") -> np.ndarray:
        """Return which of a column's cells are blank, or have one of the codes in `missing`."""
        misses = {"", *map(cells.folded, self.reading.missing)}
        return cells.each(lambda text: cells.folded(text) in misses, self.text(key), bool)

    def names(self, key: str) -> np.ndarray:
        """Return a column of text that must not be blank, such as ids."""
        self.refuse(key, self.text(key) == "", "it is blank. Fill it in, or delete the row.")
        cells.refuse_spreadsheet_errors(self.text(key), partial(self.error, key))
        return cells.each(cells.name, self.text(key))

    def labels(self, key: str) -> np.ndarray:
        """Return a column of codes, each in one spelling, with "" for blanks."""
        cells.refuse_spreadsheet_errors(self.text(key), partial(self.error, key))
        return cells.labels_of(self.text(key))

    def numbers(self, keys: Sequence[str], skip: np.ndarray | None = None) -> np.ndarray:
        """Return (rows, keys) floats, with NaN for blanks and for the masked rows in `skip`."""
        grid = np.stack([self.text(key) for key in keys], axis=1)
        if skip is not None:
            grid[skip] = ""
        values = np.empty(grid.shape)
        edges = np.searchsorted(self.sheet_of_row, range(len(self.sheets) + 1))
        for (_, decimal), first, last in zip(self.sheets, edges, edges[1:], strict=False):

            def blame(index: int, problem: str, first: int = first) -> AifgymError:
                return self.error(keys[index % len(keys)], first + index // len(keys), problem)

            values[first:last] = cells.numbers(grid[first:last], decimal, blame)
        return values

    def flags(self, key: str, blank: bool | None) -> np.ndarray:
        """Return a column of 1 and 0 as booleans. A blank means `blank`, or is an error for None.

        If there is no such column, every row is a blank.
        """
        if key not in self and blank is not None:
            return np.full(len(self), blank)
        return cells.flags(self.text(key), blank, partial(self.error, key))
