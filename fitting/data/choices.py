"""Deciding which choice codes are which arms, and refusing to guess where it matters."""

import re
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from aifgym.envs.bandit import MAX_ARMS
from aifgym.episodes import MISSED
from aifgym.errors import AifgymError, listing, whole_number
from aifgym.fitting.data.cells import code
from aifgym.fitting.data.headers import column_key
from aifgym.fitting.data.table import Table

# Where no column says how many arms there are, a code with less than this share of an even split
# of the choices may well be a miss.
_RARE = 0.2
_WHOLE_NUMBER = re.compile(r"-?\d+")
_MISS_WORDS = re.compile(
    r"^(miss|none|no.?resp|time.?out|(too.?)?(late|slow)$|omi[st]|invalid|\W+$)", re.I
)


class Choices:
    """The cells of a choice column, with missed trials blank."""

    def __init__(self, table: Table, missing: Sequence[Any]) -> None:
        self.table = table
        indices, distinct = pd.factorize(table.names_or_blanks("choice"))
        misses = {"", *(code(text).casefold() for text in missing)}
        spellings: dict[str, str] = {}
        for text in map(code, distinct):
            spellings.setdefault(text.casefold(), "" if text.casefold() in misses else text)
        canonical = [spellings[code(text).casefold()] for text in distinct]
        self.codes: np.ndarray = np.array(canonical, dtype="object")[indices]
        self.seen = sorted(set(spellings.values()) - {""}, key=natural_order)
        self.numbered = all(_WHOLE_NUMBER.fullmatch(text) for text in self.seen)
        if not self.seen:
            raise AifgymError(f"{table.name} has no choice that is not blank or a missing code.")

    def indices(self, arms: Sequence[str]) -> np.ndarray:
        index_of = {arm.casefold(): index for index, arm in enumerate(arms)}
        if others := [text for text in self.seen if text.casefold() not in index_of]:
            self._ask(others[0], f"is not one of the arms ({listing(arms)})")
        found, distinct = pd.factorize(self.codes)
        return np.array([index_of.get(text.casefold(), MISSED) for text in distinct])[found]

    def arms_for_columns(self, count: int) -> list[str]:
        """The codes that stand for `count` numbered columns, in their order."""
        if numbers := [text for text in self.seen if _WHOLE_NUMBER.fullmatch(text)]:
            return self._numbered_arms(numbers, count)
        labels = [text for text in self.seen if not _MISS_WORDS.search(text)]
        if all(len(text) == 1 and text.isascii() and text.isalpha() for text in labels):
            letters = [chr(ord("a") + index) for index in range(count)]
            if {text.lower() for text in labels} <= set(letters):
                return [x.upper() for x in letters] if "".join(labels).isupper() else letters
        if len(labels) != count or len({text.rstrip("0123456789") for text in labels}) != 1:
            self._ask_order(
                f"the labels {listing(labels)} do not say which numbered column is whose"
            )
        return labels

    def arms_from_codes(self, rewards: np.ndarray, count: int | None) -> list[str]:
        """The arms, where only the chosen arm's reward is given and their order does not matter."""
        self._ask_about_likely_misses(rewards)
        if self.numbered and len(self.seen) > 2:
            self._check_sequence()
        if len(self.seen) < 2 or count not in (None, len(self.seen)):
            self._ask_order(
                f"the choices are {listing(self.seen)}, for {count or 'at least 2'} arms"
            )
        whole_number("The number of distinct choices", len(self.seen), most=MAX_ARMS)
        return self.seen

    def named_by(self, suffixes: Sequence[str]) -> list[str] | None:
        """The arms, if columns are named after the labels, as outcome_left is."""
        if self.numbered or not any(column_key(text) in suffixes for text in self.seen):
            return None
        spelling = {column_key(text): text for text in self.seen}
        if idle := [suffix for suffix in suffixes if suffix not in spelling]:
            self._ask_order(
                f"there is a column for {idle[0]}, which nobody chose. It may be an arm"
            )
        return [spelling[suffix] for suffix in suffixes]

    def _numbered_arms(self, numbers: list[str], count: int) -> list[str]:
        from_zero, from_one = ([str(n + first) for n in range(count)] for first in (0, 1))
        if "0" in numbers and str(count) in numbers:
            rarer = min(("0", str(count)), key=lambda text: (self.codes == text).sum())
            why = f"could be an arm or a miss, as both 0 and {count} occur for {count} arms"
            self._ask(rarer, why)
        if "0" not in numbers and str(count) not in numbers:
            self.indices(from_one)  # a code that fits neither way gets the more exact message
            self._ask_order(f"{listing(numbers)} could count from 0 or from 1")
        return from_zero if "0" in numbers else from_one

    def _ask_about_likely_misses(self, rewards: np.ndarray) -> None:
        rewards_vary = len(np.unique(rewards[self.codes != ""])) > len(self.seen)
        for text in [self.seen[0], self.seen[-1]] if self.numbered else self.seen[:MAX_ARMS]:
            share, own = (self.codes == text).mean(), rewards[self.codes == text]
            # A miss tends to have no reward, or always the same one.
            constant = len(own) > 2 and len(np.unique(own)) == 1
            unvarying = np.isnan(own).all() or (constant and (own[0] <= 0 or rewards_vary))
            rare = share < _RARE / len(self.seen)
            if _MISS_WORDS.search(text) or (len(self.seen) > 2 and (rare or unvarying)):
                self._ask(text, f"could be an arm or a miss ({share:.1%} of the rows have it)")

    def _check_sequence(self) -> None:
        first, subjects = 0 if self.seen[0] == "0" else 1, self.table.text("subject")
        users = [set(subjects[self.codes == text]) for text in (self.seen[0], self.seen[-1])]
        if first == 0 and not users[0] & users[1]:
            self._ask_order("some subjects' choices may count from 0, and others' from 1")
        negative_last = sorted(self.seen, key=lambda text: (text[0] == "-", int(text)))
        for expected, text in enumerate(negative_last, first):
            if text != str(expected):
                self._ask(text, "could be an arm or a miss, as it is out of sequence")

    def _ask(self, text: str, why: str) -> NoReturn:
        raise self.table.error(
            "choice",
            int((self.codes == text).argmax()),
            f"the code {text} {why}. If it is a miss, pass --missing={text}. Otherwise list every "
            "arm's code, in order, with --arms.",
        )

    def _ask_order(self, why: str) -> NoReturn:
        raise self.table.error(
            "choice",
            int((self.codes != "").argmax()),
            f"{why}. List every arm's code, in order, with --arms, as in --arms 1,2,3.",
        )


def natural_order(text: str) -> list[Any]:
    """Sorts arm2 before arm10."""
    parts = re.split(r"((?:^-)?[0-9]{1,18})", text.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]
