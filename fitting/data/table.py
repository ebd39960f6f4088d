"""Named columns from one or more sheets, with errors that name the file, row and column."""

import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from aifgym.episodes import index_within
from aifgym.errors import AifgymError, listing
from aifgym.files import from_spreadsheet_text
from aifgym.fitting.data import cells
from aifgym.fitting.data.headers import Part, checked_renames, is_role, split_header
from aifgym.fitting.data.sheets import Sheet


@dataclass(frozen=True)
class Table:
    columns: dict[str, np.ndarray]  # text cells by key
    headers: dict[str, str]  # how the user spells each key
    sheets: list[Sheet]
    sheet_of_row: np.ndarray
    row_in_sheet: np.ndarray
    is_short: np.ndarray  # the rows that end before the header does

    @classmethod
    def of(
        cls, sheets: Sequence[Sheet], markers: Sequence[str], mapping: Mapping[str, str]
    ) -> "Table":
        """The header is the first row with one of `markers`. `mapping` gives roles to headers."""
        renames = checked_renames(mapping)
        parts = [split_header(sheet, markers, renames) for sheet in sheets]
        if len(parts) > 1:
            _name_subjects_after_files([part for part in parts if "subject" not in part.columns])
        headers = {key: text for part in reversed(parts) for key, text in part.headers.items()}
        keys = dict.fromkeys(key for part in parts for key in part.columns)
        sizes = np.array([len(part.body.cells) for part in parts])
        return cls(
            columns={
                key: np.concatenate([_column(p, key, headers) for p in parts]) for key in keys
            },
            headers={"subject": "subject"} | headers,
            sheets=[part.body for part in parts],
            sheet_of_row=np.repeat(np.arange(len(parts)), sizes),
            row_in_sheet=index_within(sizes),
            is_short=np.concatenate([part.is_short for part in parts]),
        )

    @property
    def name(self) -> str:
        return listing([sheet.name for sheet in self.sheets], 2)

    def __contains__(self, key: str) -> bool:
        return key in self.columns

    def __len__(self) -> int:
        return len(self.sheet_of_row)

    def place(self, row: int) -> str:
        sheet = self.sheets[self.sheet_of_row[row]]
        return f"{sheet.name}, row {sheet.row_numbers[self.row_in_sheet[row]]}"

    def error(self, key: str, row: int, problem: str) -> AifgymError:
        return AifgymError(f"{self.place(row)}, column {self.headers[key]}: {problem}")

    def refuse(self, key: str, rows: np.ndarray, problem: str) -> None:
        """Raise for the first of the masked `rows`, if any."""
        if rows.any():
            raise self.error(key, int(rows.argmax()), problem)

    def text(self, key: str) -> np.ndarray:
        if key not in self:
            raise AifgymError(
                f"{self.name} has no column {key}, only "
                f"{listing(self.headers[k] for k in self.columns)}. Rename one, or map it with "
                f"--column {key}=NAME."
            )
        return self.columns[key]

    def names(self, key: str) -> np.ndarray:
        """Text that must not be blank, such as ids."""
        self.refuse(key, self.text(key) == "", "it is blank. Fill it in, or delete the row.")
        return self.names_or_blanks(key)

    def names_or_blanks(self, key: str) -> np.ndarray:
        indices, distinct = pd.factorize(self.text(key))
        # A Mac may spell an accented letter in two characters.
        names = [unicodedata.normalize("NFC", from_spreadsheet_text(name)) for name in distinct]
        return np.array(names, object)[indices]

    def numbers(self, keys: Sequence[str], skip: np.ndarray | None = None) -> np.ndarray:
        """Return (rows, keys), with NaN for blanks and for the masked rows in `skip`."""
        grid = np.stack([self.text(key) for key in keys], axis=1)
        if skip is not None:
            grid[skip] = ""
        parts, first = [], 0
        for sheet in self.sheets:  # each file has its own decimal mark

            def blame(index: int, problem: str, first: int = first) -> AifgymError:
                return self.error(keys[index % len(keys)], first + index // len(keys), problem)

            own = grid[first : first + len(sheet.cells)]
            parts.append(cells.numbers(own, sheet.decimal, blame))
            first += len(sheet.cells)
        return np.concatenate(parts)

    def flags(self, key: str, blank: bool | None) -> np.ndarray:
        return cells.flags(self.text(key), blank, partial(self.error, key))

    def suffixes(self, prefix: str) -> list[str]:
        return [
            key.removeprefix(f"{prefix}_") for key in self.columns if key.startswith(f"{prefix}_")
        ]


def _column(part: Part, key: str, headers: dict[str, str]) -> np.ndarray:
    if key in part.columns:
        return part.columns[key]
    if is_role(key):
        raise AifgymError(f"{part.body.name} has no column {headers[key]}, which other files have.")
    return np.full(len(part.body.cells), "", object)


def _name_subjects_after_files(parts: list[Part]) -> None:
    owners: dict[str, str] = {}
    for body, columns, *_ in parts:
        name = Path(body.name).stem
        if name in owners:
            raise AifgymError(
                f"{owners[name]} and {body.name} have no subject column, and the same name. "
                "Add that column, or give each subject's file its own name."
            )
        owners[name], columns["subject"] = body.name, np.full(len(body.cells), name, object)
