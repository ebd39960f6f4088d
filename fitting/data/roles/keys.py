"""The plain form of a header, and the role that each column has."""

import re
from collections.abc import Callable, Mapping, Sequence
from difflib import get_close_matches

from aifgym.errors import AifgymError, listing, unknown_name
from aifgym.fitting.data.reading import FILE_NAME

ID_KEYS = ("subject", "participant_id", "participant", "subject_id", "subjid", "id")
"""The headers that a list or a table of subjects may have for their ids."""
STRUCTURE = ("session", "block", "context", "trial", "step")
"""The columns of a table that say where a row belongs."""
MARKERS = {
    "bandit": re.compile(r"choice(_\d+)?"),
    "point_mass": re.compile(r"force(_[01x])?"),
    "any_world": re.compile(r"next_observation(_.+)?"),
}
"""By layout, the keys that only its tables have."""

_ALIASES = {"subjid": "subject", "outcome": "reward"}  # hBayesDM's names
_ROLES = ["subject", *STRUCTURE, "choice", "reward", "forgone", "forced"]
_NUMBERED = "choice|outcome|available|option|position|velocity|target|force"


def column_key(header: str) -> str:
    """Return a header's plain form, in which "Outcome 1" and "outcome1" are both outcome_1."""
    spaced = re.sub(r"(?<=[a-z])(?=\d)", "_", header.casefold())
    return re.sub(r"[\W_]+", "_", spaced).strip("_") or header


def is_role(key: str) -> bool:
    """Return whether the reader gives a meaning to the column with this key."""
    return key in _ROLES or bool(re.fullmatch(rf"({_NUMBERED})(_(\d+|[xyz]))?", key))


def role_key(name: str) -> str:
    """Return the key of a name in `columns`, which is a role or a name that an agent uses."""
    key = _ALIASES.get(column_key(name), column_key(name))
    near = [] if is_role(key) else get_close_matches(key, _ROLES, cutoff=0.82)
    if not key or (near and not key.startswith(f"{near[0]}_")):
        raise unknown_name("column role", name, _ROLES)
    return key


def is_marker(key: str) -> bool:
    """Return whether a column with this key makes its table one of behaviour."""
    return any(pattern.fullmatch(key) for pattern in MARKERS.values())


def wanted_headers(columns: Mapping[str, str]) -> Callable[[str], bool]:
    """Return the test of a cell, by which the header of a table of behaviour is known."""
    given = {column_key(text) for role, text in columns.items() if is_marker(role_key(role))} - {""}
    return lambda text: (key := column_key(text)) in given or is_marker(key)


def position_of(name: str, headers: Sequence[str]) -> int | None:
    """Return the place of the header that the user calls `name`. Its exact spelling wins."""
    alike = [i for i, text in enumerate(headers) if column_key(text) == column_key(name)]
    found = [i for i in alike if headers[i] == name] or alike
    if len(found) > 1:
        raise AifgymError(
            f"{name} could be any of the columns {listing(headers[i] for i in found)}. Spell it "
            "exactly as one of them, or rename the others."
        )
    return found[0] if found else None


def sum_terms(text: str, headers: Sequence[str]) -> list[tuple[int, str]] | None:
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


def header_keys(headers: Sequence[str], columns: Mapping[str, str]) -> list[str]:
    """Return each column's key. One that has lost its role to `columns` becomes other_<role>."""
    keys, roles = list(map(column_key, headers)), set(map(role_key, columns))
    changes = {alias: role for alias, role in _ALIASES.items() if role not in {*keys, *roles}}
    given: dict[int, str] = {}
    for role, text in columns.items():
        pattern = re.escape(role_key(role))
        if not text and re.fullmatch(_NUMBERED, column_key(role)):
            pattern = rf"{column_key(role)}(_\w+)?"  # {"option": ""} is for every option_k
        changes |= {key: f"other_{key}" for key in keys if re.fullmatch(pattern, key)}
        is_header = text not in ("", FILE_NAME) and not sum_terms(text, headers)
        place = position_of(text, headers) if is_header else None
        if place is not None and given.setdefault(place, role_key(role)) != role_key(role):
            raise AifgymError(f"The column {text} is given two roles. Give it one.")
    return [given.get(place) or changes.get(key, key) for place, key in enumerate(keys)]
