"""Finding a sheet's header, and the role of each column."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from aifgym.errors import AifgymError, listing, refuse_unknown, unknown_name
from aifgym.fitting.data import cells
from aifgym.fitting.data.sheets import Sheet

MAX_TITLE_ROWS = 50
AXIS = r"(\d+|[xyz])"
ALIASES = {"subjid": "subject", "outcome": "reward"}  # hBayesDM's names
_ROLES = ("subject", "choice", "reward", "forgone", "trial", "block", "context", "forced")
_NUMBERED_ROLES = ("outcome", "available", "position", "velocity", "target", "force")


def column_key(header: str) -> str:
    """ "Outcome 1", "outcome1" and "OUTCOME_1" are one name."""
    spaced = re.sub(r"(?<=[a-z])(?=\d)", "_", header.casefold())
    return re.sub(r"[\W_]+", "_", spaced).strip("_") or header


def is_role(key: str) -> bool:
    return key in _ROLES or bool(re.fullmatch(rf"({'|'.join(_NUMBERED_ROLES)})(_{AXIS})?", key))


def checked_renames(mapping: Mapping[str, str]) -> dict[str, str]:
    if not isinstance(mapping, Mapping):
        raise AifgymError(f"columns must be a dict, as in {{'choice': 'key'}}, not {mapping!r}.")
    renames: dict[str, str] = {}
    for role, header in mapping.items():
        key = ALIASES.get(column_key(role), column_key(role))
        if not is_role(key) and key.partition("_")[0] not in _NUMBERED_ROLES:
            raise unknown_name("column role", role, [*_ROLES, *(f"{r}_1" for r in _NUMBERED_ROLES)])
        if renames.setdefault(column_key(str(header)), key) != key:
            raise AifgymError(f"The column {header} is given two roles. Give it one.")
    return renames


class Part(NamedTuple):
    """One sheet's share of a table."""

    body: Sheet
    columns: dict[str, np.ndarray]  # text cells by key
    headers: dict[str, str]  # how the user spells each key
    is_short: np.ndarray  # the rows that end before the header does


def split_header(sheet: Sheet, markers: Sequence[str], renames: dict[str, str]) -> Part:
    index = _header_row(sheet, markers, renames)
    header, body = sheet.cells[index], sheet.rows(np.s_[index + 1 :])
    body = body.rows((body.cells != header).any(axis=1))  # files joined end to end repeat it
    if not len(body.cells):
        raise AifgymError(f"{sheet.name} has a header but no rows.")
    width = np.flatnonzero(header != "")[-1] + 1
    if _has_row_names(body, width):
        header, width = np.append("", header[:-1]), width + 1
    if len(beyond := np.argwhere(body.cells[:, width:] != "")):
        raise body.error(
            beyond[0, 0],
            width + beyond[0, 1] + 1,
            "the row has more cells than the header. Put text or numbers that hold the separator "
            "in quotation marks.",
        )
    part = Part(body, {}, {}, body.widths < width)
    keys = _keys(header, renames, sheet.name)
    for position, (key, text) in enumerate(zip(keys, header, strict=True)):
        if key in part.columns and is_role(key):
            raise sheet.error(index, position + 1, f"a second column is named {text}. Rename one.")
        if key in part.columns:
            key = text = f"{text}_{position + 1}"
        if key:
            part.columns[key], part.headers[key] = body.cells[:, position], text
    return part


def _has_row_names(body: Sheet, width: int) -> bool:
    """R's write.table numbers the rows, in a first column that its header leaves out."""
    if body.cells.shape[1] != width + 1 or (body.cells[:, width] == "").all():
        return False
    names = body.cells[:, 0]
    numbered = all(map(str.isdecimal, names)) and len(set(names)) == len(names)
    # Between commas, the extra cell could as well come from a decimal comma.
    return numbered and bool((body.widths > width).all()) and body.decimal is None


def _keys(header: np.ndarray, renames: dict[str, str], sheet_name: str) -> list[str]:
    keys = [column_key(text) for text in header]
    refuse_unknown(f"column of {sheet_name}", renames, list(filter(None, keys)))
    taken = {*keys, *renames.values()}
    aliases = {alias: role for alias, role in ALIASES.items() if role not in taken}
    displaced = {role: f"other_{role}" for role in renames.values()}
    changes = aliases | displaced | renames
    return [changes.get(key, key) for key in keys]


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
