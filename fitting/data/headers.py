"""Finding a sheet's header, and the role of each column."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from difflib import get_close_matches

import numpy as np

from aifgym.errors import AifgymError, listing, option, unknown_name
from aifgym.fitting.data import cells
from aifgym.fitting.data.reading import FILE_NAME
from aifgym.fitting.data.sheets import MAX_TITLE_ROWS, NotATableError, Sheet

ALIASES = {"subjid": "subject", "outcome": "reward"}  # hBayesDM's names
ID_KEYS = ("subject", "participant_id", "participant", "subject_id", "subjid", "id")
"""The headers that a list or a table of subjects may have for their ids."""

_ROLES = ["subject", "session", "block", "context", "trial", "step"]
_ROLES += ["choice", "reward", "forgone", "forced"]
_NUMBERED = "choice|outcome|available|option|position|velocity|target|force"
# These only raise a question, or fill in its advice. No column gets a role by its likeness.
_LIKELY_HEADERS = {
    "choice": r"(\w+_)?(choice|chosen|resp|response|keys?|key_press(ed)?|deck|pick|action)",
    "subject": r"(participant|subject|subj|sub|worker|prolific|person|user|animal|pp?|s)_?"
    r"((p|private_|public_)?id|nr|num|number|no|code)?|id",
    "reward": r"(\w+_)?(points?|pay(off|out)?|feedback|rew|reward(ed)?|outcome|wins?|won|gains?)",
}


def column_key(header: str) -> str:
    """Return a header's plain form, in which "Outcome 1" and "outcome1" are both outcome_1."""
    spaced = re.sub(r"(?<=[a-z])(?=\d)", "_", header.casefold())
    return re.sub(r"[\W_]+", "_", spaced).strip("_") or header


def is_role(key: str) -> bool:
    """Return whether the reader gives a meaning to the column with this key."""
    return key in _ROLES or bool(re.fullmatch(rf"({_NUMBERED})(_(\d+|[xyz]))?", key))


def role_key(name: str) -> str:
    """Return the key of a name in `columns`, which is a role or a name that an agent uses."""
    key = ALIASES.get(column_key(name), column_key(name))
    near = get_close_matches(key, _ROLES, cutoff=0.82)
    if not key or (near and not is_role(key) and not key.startswith(f"{near[0]}_")):
        raise unknown_name("column role", name, _ROLES)
    return key


def likely_header(role: str, headers: Iterable[str]) -> str | None:
    """Return the first header that is a common name for the role, if any is."""
    pattern = _LIKELY_HEADERS.get(role, role)
    return next((text for text in headers if re.fullmatch(pattern, column_key(text))), None)


def no_such_column(
    name: str,
    role: str,
    headers: Sequence[str],
    columns: Mapping[str, str],
    guess: str | None,
) -> str:
    """Return the message for a table that lacks a role, with a mapping to paste."""
    remedy = f"If it is {guess}, pass" if guess else "Say which it is with"
    advice = option("columns", {**columns, role: guess or "NAME"})
    return f"{name} has no column {role}, only {listing(headers, 20)}. {remedy} {advice}."


def sum_terms(text: str, headers: Collection[str]) -> list[tuple[int, str]] | None:
    """Return the sign and header of each term of "gain+loss", or None if it is no such sum."""
    keys = set(map(column_key, headers))
    if text.casefold() in map(str.casefold, headers):
        return None
    # A hyphen may be part of a header, so it is tried as a minus last.
    for operator in (r"(\+|(?<=\s)-(?=\s))", r"([+-])"):
        first, *rest = (part.strip() for part in re.split(operator, text))
        parts = ["+", first, *rest] if first else rest
        terms = list(map(column_key, parts[1::2]))
        if rest and keys >= set(terms) and len(set(terms)) == len(terms):
            signs = [1 if sign == "+" else -1 for sign in parts[::2]]
            return list(zip(signs, parts[1::2], strict=True))
    return None


def split_header(
    sheet: Sheet, markers: Sequence[str], columns: Mapping[str, str]
) -> tuple[np.ndarray, Sheet]:
    """Return the header's cells, and the rows below it.

    The header is the first row with a key that one of the patterns in `markers` matches, or with
    the header that `columns` gives for such a key.
    """
    index = _header_row(sheet, markers, columns)
    header, body = sheet.cells[index], sheet.rows(np.s_[index + 1 :])
    width = np.flatnonzero(header != "")[-1] + 1
    # Files that were joined end to end repeat their header.
    again = body.cells[:, width - 1] == header[width - 1]
    again[again] = (body.cells[again] == header).all(axis=1)
    body = body.rows(~again) if again.any() else body
    if not len(body.cells):
        raise AifgymError(f"{sheet.name} has a header but no rows.")
    if _has_row_names(body, width):
        header, width = np.append("", header[:-1]).astype(object), width + 1
    if len(beyond := np.argwhere(body.cells[:, width:] != "")):
        raise body.error(
            beyond[0, 0],
            width + beyond[0, 1] + 1,
            "the row has more cells than the header. Put text or numbers that hold the separator "
            "in quotation marks.",
        )
    return header[:width], body


def header_keys(name: str, header: Sequence[str], columns: Mapping[str, str]) -> list[str]:
    """Return each column's key. One that has lost its role to `columns` becomes other_<role>."""
    keys, roles = [column_key(text) for text in header], set(map(role_key, columns))
    changes = {alias: role for alias, role in ALIASES.items() if role not in {*keys, *roles}}
    for role, text in columns.items():
        pattern = re.escape(role_key(role))
        if not text and re.fullmatch(_NUMBERED, column_key(role)):
            pattern = rf"{column_key(role)}(_\w+)?"  # {"option": ""} is for every option_k
        changes |= {key: f"other_{key}" for key in keys if re.fullmatch(pattern, key)}
    renamed: dict[str, str] = {}
    for role, text in columns.items():
        if text in ("", FILE_NAME) or sum_terms(text, header):
            continue
        if column_key(text) not in keys:
            raise unknown_name(f"column of {name}", text, filter(None, header))
        if renamed.setdefault(column_key(text), role_key(role)) != role_key(role):
            raise AifgymError(f"The column {text} is given two roles. Give it one.")
    return [(changes | renamed).get(key, key) for key in keys]


def _has_row_names(body: Sheet, width: int) -> bool:
    """R's write.table numbers the rows, in a first column that its header leaves out."""
    if body.cells.shape[1] != width + 1 or (body.cells[:, width] == "").all():
        return False
    names = body.cells[:, 0]
    numbered = all(map(str.isdecimal, names)) and len(set(names)) == len(names)
    # Between commas, the extra cell could as well come from a decimal comma.
    return numbered and bool((body.widths > width).all()) and body.decimal != "."


def _header_row(sheet: Sheet, markers: Sequence[str], columns: Mapping[str, str]) -> int:
    pattern, top = re.compile("|".join(markers)), sheet.cells[:MAX_TITLE_ROWS]
    mapped = {
        column_key(text) for role, text in columns.items() if pattern.fullmatch(role_key(role))
    }
    most = 1
    for index, row in enumerate(top):
        keys = set(map(column_key, row)) - {""}
        # A trial's row may say "choice" too, but has numbers, and a row as full above it.
        is_data = len(keys) <= most and any(map(cells.is_number, row))
        if len(keys) > 1 and not is_data and (keys & mapped or any(map(pattern.fullmatch, keys))):
            return index
        most = max(most, len(keys))
    filled = top != ""
    header = top[filled.sum(axis=1).argmax()]
    widest = list(filter(None, header))
    if all(map(cells.is_number, widest)):
        raise NotATableError(
            f"{sheet.name} has no header. Add a row that names the columns, or if it holds one-hot "
            f"choices, give their outcomes with {option('outcomes', 'FILE')}."
        )
    if columns.get(markers[0]):
        raise NotATableError(unknown_name(f"column of {sheet.name}", columns[markers[0]], widest))
    # The key that ends the instructions is in few rows, and the trials' key is in most.
    guess = likely_header(markers[0], header[np.argsort(-filled.sum(axis=0), kind="stable")])
    raise NotATableError(no_such_column(sheet.name, markers[0], widest, columns, guess))
