"""Named columns from one or more sheets, with errors that name the file, row and column."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from aifgym.errors import AifgymError, listing, unknown_name
from aifgym.files import from_spreadsheet_text
from aifgym.fitting.reading import cells
from aifgym.fitting.reading.sheets import Sheet

MAX_TITLE_ROWS = 50
AXIS = r"(\d+|[xyz])"
ALIASES = {"subjid": "subject", "outcome": "reward"}  # hBayesDM's names
_ROLES = ("subject", "choice", "reward", "forgone", "trial", "block", "context", "forced")
_NUMBERED_ROLES = ("outcome", "available", "position", "velocity", "target", "force")


def column_key(header: str) -> str:
    """ "Outcome 1", "outcome1" and "OUTCOME_1" are one name."""
    spaced = re.sub(r"(?<=[a-z])(?=\d)", "_", header.casefold())
    return re.sub(r"[\W_]+", "_", spaced).strip("_") or header


@dataclass(frozen=True)
class Table:
    columns: dict[str, np.ndarray]  # text cells by key
    headers: dict[str, str]  # how the user spells each key
    sheets: list[Sheet]
    sheet_of_row: np.ndarray
    row_in_sheet: np.ndarray

    @classmethod
    def of(
        cls, sheets: Sequence[Sheet], markers: Sequence[str], mapping: Mapping[str, str]
    ) -> "Table":
        """The header is the first row with one of `markers`. `mapping` gives roles to headers."""
        renames = _renames(mapping)
        parts = [_split_header(sheet, markers, renames) for sheet in sheets]
        if len(parts) > 1:
            _name_subjects_after_files([part for part in parts if "subject" not in part[1]])
        headers = {key: text for *_, own in reversed(parts) for key, text in own.items()}
        for body, columns, _ in parts:
            for key in (key for key in headers.keys() - columns.keys() if _is_role(key)):
                raise AifgymError(
                    f"{body.name} has no column {headers[key]}, which other files have."
                )
        sizes = [len(body.cells) for body, *_ in parts]
        joined = {
            key: np.concatenate(
                [
                    columns.get(key, np.full(len(body.cells), "", object))
                    for body, columns, _ in parts
                ]
            )
            for key in dict.fromkeys(key for _, columns, _ in parts for key in columns)
        }
        rows = np.concatenate([np.arange(size) for size in sizes])
        bodies = [body for body, *_ in parts]
        return cls(
            joined,
            {"subject": "subject"} | headers,
            bodies,
            np.repeat(np.arange(len(parts)), sizes),
            rows,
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

            parts.append(
                cells.numbers(grid[first : first + len(sheet.cells)], sheet.decimal, blame)
            )
            first += len(sheet.cells)
        return np.concatenate(parts)

    def flags(self, key: str, blank: bool | None) -> np.ndarray:
        return cells.flags(self.text(key), blank, partial(self.error, key))

    def suffixes(self, prefix: str) -> list[str]:
        return [
            key.removeprefix(f"{prefix}_") for key in self.columns if key.startswith(f"{prefix}_")
        ]


def _name_subjects_after_files(parts: list[tuple]) -> None:
    owners: dict[str, str] = {}
    for body, columns, _ in parts:
        name = Path(body.name).stem
        if name in owners:
            raise AifgymError(
                f"{owners[name]} and {body.name} have no subject column, and the same name. "
                "Add that column, or give each subject's file its own name."
            )
        owners[name], columns["subject"] = body.name, np.full(len(body.cells), name, object)


def _is_role(key: str) -> bool:
    return key in _ROLES or bool(re.fullmatch(rf"({'|'.join(_NUMBERED_ROLES)})(_{AXIS})?", key))


def _renames(mapping: Mapping[str, str]) -> dict[str, str]:
    if not isinstance(mapping, Mapping):
        raise AifgymError(f"columns must be a dict, as in {{'choice': 'key'}}, not {mapping!r}.")
    renames: dict[str, str] = {}
    for role, header in mapping.items():
        key = ALIASES.get(column_key(role), column_key(role))
        if not _is_role(key) and key.partition("_")[0] not in _NUMBERED_ROLES:
            raise unknown_name("column role", role, [*_ROLES, *(f"{r}_1" for r in _NUMBERED_ROLES)])
        if renames.setdefault(column_key(str(header)), key) != key:
            raise AifgymError(f"The column {header} is given two roles. Give it one.")
    return renames


def _split_header(
    sheet: Sheet, markers: Sequence[str], renames: dict[str, str]
) -> tuple[Sheet, dict[str, np.ndarray], dict[str, str]]:
    index = _header_row(sheet, markers, renames)
    header, body = sheet.cells[index], sheet.rows(np.s_[index + 1 :])
    body = body.rows((body.cells != header).any(axis=1))  # files joined end to end repeat it
    if not len(body.cells):
        raise AifgymError(f"{sheet.name} has a header but no rows.")
    last = np.flatnonzero(header != "")[-1]
    for row, column in np.argwhere(body.cells[:, last + 1 :] != ""):
        raise body.error(
            row,
            last + column + 2,
            "the row has more cells than the header. Put text or numbers that hold the separator "
            "in quotation marks.",
        )
    keys = [column_key(text) for text in header]
    for wanted in renames.keys() - keys:
        raise unknown_name(f"column of {sheet.name}", wanted, filter(None, keys))
    taken = {*keys, *renames.values()}
    columns, headers = {}, {}
    for position, (key, text) in enumerate(zip(keys, header, strict=True)):
        if key in renames:
            key = renames[key]
        elif key in renames.values():
            key = f"other_{key}"
        elif key in ALIASES and ALIASES[key] not in taken:
            key = ALIASES[key]
        if key in columns and _is_role(key):
            raise sheet.error(index, position + 1, f"a second column is named {text}. Rename one.")
        if key in columns:
            key = text = f"{text}_{position + 1}"
        if key:
            columns[key], headers[key] = body.cells[:, position], text
    return body, columns, headers


def _header_row(sheet: Sheet, markers: Sequence[str], renames: dict[str, str]) -> int:
    top = sheet.cells[:MAX_TITLE_ROWS]
    for index, row in enumerate(top):
        keys = {renames.get(key, key) for key in map(column_key, row)} - {""}
        if len(keys) > 1 and keys & set(markers):
            return index
    widest = top[(top != "").sum(axis=1).argmax()]
    if all(cells.is_number(text) for text in widest if text):
        raise AifgymError(
            f"{sheet.name} has no header. If it holds one-hot choices, give its outcomes file "
            "with --outcomes; otherwise add a row that names the columns."
        )
    raise AifgymError(
        f"{sheet.name} has no column {markers[0]}, only {listing(filter(None, widest), 20)}. "
        f"Rename one, or map it with --column {markers[0]}=NAME."
    )
