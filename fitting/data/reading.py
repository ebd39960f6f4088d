"""The keywords that say how to read a table, checked and spelt in one way."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from aifgym.errors import AifgymError, option
from aifgym.fitting.data.cells import as_cell, as_text

Code = str | float | None
"""A cell's value as a user types it. None and "" are a blank."""
Codes = Code | Iterable[Code]
"""One value, or several."""
ANYTHING = "*"
"""The value in `keep` that matches every cell but a blank."""
FILE_NAME = "<file>"
"""The header in `columns` that stands for the name of each row's file or sheet."""
SPACE_BAR = "<space>"
"""What a cell of one space becomes where it is a key. A user may write either."""

_EXAMPLES = {
    "columns": {"choice": "response"},
    "keep": {"screen": "pick"},
    "recode": {"reward": {"win": 1, "lose": 0}},
}


class Blank(str):
    """A word in some advice, in whose place the user must write their own."""

    def __repr__(self) -> str:
        return str(self)


@dataclass(frozen=True)
class Reading:
    """The keywords of `read_data` that concern a table's form, with every value as text."""

    columns: dict[str, str] = field(default_factory=dict)
    keep: dict[str, list[str]] = field(default_factory=dict)
    later: list[str] = field(default_factory=list)
    recode: dict[str, dict[str, str]] = field(default_factory=dict)
    missing: list[str] = field(default_factory=list)
    arms: list[str] = field(default_factory=list)
    carry_over: bool = False
    decimal: str | None = None
    sheet: list[str] = field(default_factory=list)
    encoding: str | None = None
    task: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> "Reading":
        """Return the reading among the keywords that `read_data` was given."""
        if (decimal := given.get("decimal")) not in (None, ".", ","):
            raise AifgymError(f"The decimal mark must be '.' or ',', not {decimal!r}.")
        columns, keep, recode = (_entries(name, given.get(name)) for name in _EXAMPLES)
        missing, arms, later, task = (
            [] if given.get(name) is None else _texts(given[name], split=True)
            for name in ("missing", "arms", "later", "task")
        )
        if later and not keep:
            raise AifgymError(f"{option('later')} needs {option('keep')}, to say which are trials.")
        return cls(
            columns={name: as_text(header) for name, header in columns},
            keep={name: _texts(values) for name, values in keep},
            recode={
                name: {old: as_text(new) for old, new in _entries("recode", changes)}
                for name, changes in recode
            },
            later=later,
            missing=missing,
            arms=arms,
            carry_over=bool(given.get("carry_over")),
            decimal=decimal,
            sheet=_texts(given.get("sheet") or ()),
            encoding=given.get("encoding"),
            task=task,
        )

    def given(self) -> dict[str, object]:
        """Return the keywords that are not at their defaults."""
        return {keyword: value for keyword, value in vars(self).items() if value}

    def refuse_for(self, kind: str, *keywords: str) -> None:
        """Raise if any of these keywords was given, as they mean nothing for this kind of data."""
        if given := [keyword for keyword in keywords if keyword in self.given()]:
            raise AifgymError(f"{option(given[0])} cannot be used with {kind}. Leave that out.")

    def advise(self, keyword: str, addition: Mapping[str, object] | list[str]) -> str:
        """Return a keyword to paste, with what the user has given already and `addition`."""
        earlier = getattr(self, keyword)
        if not isinstance(addition, Mapping):
            return option(keyword, typed([*earlier, *addition]))
        merged = earlier | dict(addition)
        for name, changes in addition.items():
            if isinstance(changes, Mapping):
                merged[name] = earlier.get(name, {}) | dict(changes)
        return option(keyword, merged)


def typed(codes: Iterable[str]) -> list[int | str]:
    """Return codes as a user would type them in Python, with whole numbers unquoted."""
    return [int(text) if re.fullmatch(r"0|-?[1-9]\d{0,14}", text) else text for text in codes]


def _text(code: object) -> str:
    return SPACE_BAR if (text := as_cell(code)) == " " else text


def _texts(codes: Codes, split: bool = False) -> list[str]:
    """One value or several as a list of texts. With `split`, "a,b" is two values."""
    if isinstance(codes, str):
        codes = codes.split(",") if split else [codes]
    return [_text(code) for code in (codes if isinstance(codes, Iterable) else [codes])]


def _entries(keyword: str, mapping: object) -> list[tuple[str, Any]]:
    """The pairs of a keyword that must be a dict, with each name as text."""
    if not isinstance(mapping, Mapping | None):
        example = option(keyword, _EXAMPLES[keyword])
        raise AifgymError(f"{keyword} is written as in {example}, not with {mapping!r}.")
    return [(_text(name), value) for name, value in (mapping or {}).items()]
