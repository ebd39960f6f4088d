"""Which choice codes are which arms, and which are in doubt."""

import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

from aifgym.envs.outcomes import MAX_ARMS
from aifgym.episodes import MISSED
from aifgym.errors import AifgymError, listing, option, whole_number
from aifgym.fitting.data import cells
from aifgym.fitting.data.reading import SPACE_BAR, Blank, typed
from aifgym.fitting.data.roles.keys import column_key
from aifgym.fitting.data.roles.table import Table

# Where no column says how many arms there are, a code with less than this share of an even split
# of the choices may well be a miss.
_RARE = 0.2
_WHOLE_NUMBER = re.compile(r"-?\d{1,15}")
_RATING = re.compile("rating|slider|scale|likert|confiden|estimat|predict", re.I)


def given_arms(arms: Sequence[str]) -> list[str]:
    """Return the codes that the user listed as the arms, which must be two or more, and differ."""
    labels = [cells.code(arm) for arm in arms]
    if len({cells.folded(label) for label in labels} - {""}) != len(labels) or len(labels) < 2:
        raise AifgymError(
            f"{option('arms')} takes two codes or more, each once, not {listing(arms)}."
        )
    return labels


def arm_keys(name: str, kind: str, suffixes: Sequence[str], labels: Sequence[str]) -> list[str]:
    """Return the key of each arm's column of one kind, or nothing if there are no such columns.

    `suffixes` are those of the table's keys that start with `kind`, and `name` is for errors.
    """
    numbers = sorted(int(suffix) for suffix in suffixes if suffix.isdecimal() and len(suffix) < 9)
    if numbers in ([*range(len(labels))], [*range(1, len(labels) + 1)]):
        return [f"{kind}_{suffix}" for suffix in sorted(filter(str.isdecimal, suffixes), key=int)]
    named = [column_key(label) for label in labels]
    if set(named) <= set(suffixes) and len(numbers) in (0, len(labels)):
        return [f"{kind}_{name}" for name in named]
    if numbers or set(named) & set(suffixes):
        raise AifgymError(
            f"{name} has the columns {listing(f'{kind}_{s}' for s in suffixes)}, for the arms "
            f"{listing(labels)}. Give each arm one, from {kind}_1 to {kind}_{len(labels)}."
        )
    return []


def have_an_order(labels: Sequence[str]) -> bool:
    """Return whether labels say by themselves which is first, as 1, 2 or A, B or arm1, arm2 do."""
    letters = [chr(ord("a") + index) for index in range(len(labels))]
    stems = {label.rstrip("0123456789") for label in labels}
    return len(stems) == 1 or [label.lower() for label in labels] == letters


def advise_order(first: str, labels: Sequence[str]) -> str:
    """Return how to say which of the labels goes with the column `first`, and so on."""
    if len(labels) != 2:
        return f"List {listing(labels, 40)} in their order, as in {option('arms', Blank('CODES'))}."
    orders = (labels, labels[::-1])
    return " ".join(f"If {first} is for {x[0]}, pass {option('arms', typed(x))}." for x in orders)


class Choices:
    """A table's choices.

    Attributes:
        codes: one for each row, which is blank for a miss.
        arms: their codes, in the order of any columns that there are for each arm.
        by_codes_alone: whether nothing but the codes that occur says what the arms are.
        doubts: for each code that may be no arm, the reason. Such a code counts as a miss here.
        actions: each row's arm, from 0, or MISSED.
    """

    def __init__(self, table: Table) -> None:
        self._table, self.doubts = table, dict[str, str]()
        self.codes = np.where(table.missed(), "", table.labels("choice"))
        self.seen = sorted(set(pd.unique(self.codes)) - {""}, key=cells.natural_order)
        if not self.seen:
            raise AifgymError(f"{table.name} has no choice that is not blank or a missing code.")
        self._numbers = list(filter(_WHOLE_NUMBER.fullmatch, self.seen))
        declared = given_arms(table.reading.arms) if table.reading.arms else self._of_the_columns()
        self.arms, self.by_codes_alone = declared or self._of_the_codes(), not declared
        cells.refuse_large(table.name, len(table), len(self.arms))
        index_of = {cells.folded(arm): index for index, arm in enumerate(self.arms)}
        for text in (text for text in self.seen if cells.folded(text) not in index_of):
            self.doubts.setdefault(text, f"is not one of the arms ({listing(self.arms)})")
        self.actions = cells.each(lambda x: index_of.get(cells.folded(x), MISSED), self.codes, int)
        self.made = self.actions != MISSED
        self.chosen = self.actions[:, None] == np.arange(len(self.arms))

    def keys(self, kind: str) -> list[str]:
        """Return the key of each arm's column of one kind, such as "outcome", if there are any."""
        suffixes = [x for x in self._table.suffixes(kind) if kind != "option" or x.isdecimal()]
        return arm_keys(self._table.name, kind, suffixes, self.arms)

    def error(self, problem: str, code: str = "") -> AifgymError:
        """Return the error for the first row that has this code, or any."""
        row = (self.codes == code if code else self.codes != "").argmax()
        return self._table.error("choice", int(row), problem)

    def _of_the_columns(self) -> list[str] | None:
        table = self._table
        for kind in ("option", "outcome", "available"):
            if len(keys := table.numbered(kind)) == 1:
                raise AifgymError(
                    f"{table.name} has {keys[0]} alone. Give every arm such a column, or pass "
                    f"{table.advise_role(kind, '')}."
                )
            if keys:
                return self._counted(len(keys)) if self._numbers else self._labelled(keys)
            suffixes, spelling = table.suffixes(kind), {column_key(x): x for x in self.seen}
            if kind != "option" and self._numbers != self.seen and spelling.keys() & suffixes:
                arms = [spelling.get(suffix, suffix) for suffix in suffixes]
                if idle := [suffix for suffix in suffixes if suffix not in spelling]:
                    raise self.error(
                        f"there is a column for {listing(idle)}, which nobody chose. If these are "
                        f"the arms, pass {option('arms', typed(arms))}."
                    )
                return arms
        return None

    def _labelled(self, keys: list[str]) -> list[str]:
        labels = [text for text in self.seen if not cells.MISS_WORDS.search(text)]
        letters = [chr(ord("a") + index) for index in range(len(keys))]
        if {text.lower() for text in labels} <= set(letters):
            return [x.upper() for x in letters] if "".join(labels).isupper() else letters
        if len(labels) == len(keys) and have_an_order(labels):
            return labels
        headers = [self._table.headers[key] for key in keys]
        why = f"the labels do not say which numbered column is whose ({listing(headers)})."
        raise self.error(f"{why} {advise_order(headers[0], labels)}")

    def _counted(self, count: int) -> list[str]:
        from_zero, from_one = ([str(n + first) for n in range(count)] for first in (0, 1))
        ends = [text for text in ("0", str(count)) if text in self._numbers]
        if len(ends) == 2:
            ends.sort(key=lambda text: -(self.codes == text).sum())
            why = f"could be an arm or a miss, as 0 and {count} occur for {count} arms"
            self.doubts[ends[1]] = why
        if not ends and set(self.seen) <= set(from_one):
            answers = " or ".join(option("arms", typed(x)) for x in (from_zero, from_one))
            raise self.error(f"{listing(self.seen)} could count from 0 or from 1. Pass {answers}.")
        return from_zero if ends[:1] == ["0"] else from_one

    def _of_the_codes(self) -> list[str]:
        """With no column for each arm, their order is no matter, but a miss may pass for one."""
        self._refuse_ratings()
        whole_number("The number of distinct choices", len(self.seen), most=MAX_ARMS)
        for text in self.seen:
            if cells.MISS_WORDS.search(text) or (text == SPACE_BAR and len(self.seen) > 2):
                self.doubts[text] = "could be an arm or a miss"
        is_numbered = self._numbers == self._sure
        if is_numbered and len(self._sure) > 2:
            in_turn = sorted(self._numbers, key=lambda text: (text[0] == "-", int(text)))
            for expected, text in enumerate(in_turn, int("0" not in in_turn)):
                if text != str(expected):
                    self.doubts[text] = "could be an arm or a miss, as it is out of sequence"
        sure: list[str] = []
        while len(self._sure) > 2 and sure != (sure := self._sure):  # a doubt makes a new end
            self._doubt_rare_or_unvarying([sure[0], sure[-1]] if is_numbered else sure)
        if len(self._sure) > 2 and "forgone" in self._table and not self.doubts:
            rarest = min(self._sure, key=lambda text: (self.codes == text).sum())
            self.doubts[rarest] = "makes more than the two arms that forgone needs"
        return self._sure

    @property
    def _sure(self) -> list[str]:
        return [text for text in self.seen if text not in self.doubts]

    def _refuse_ratings(self) -> None:
        numbers = list(filter(cells.is_number, self.seen))
        wholes = sorted(map(int, self._numbers))
        is_scale = len(wholes) > 10 and (wholes[-1] in (99, 100) or np.median(np.diff(wholes)) > 1)
        is_named = len(numbers) > 4 and _RATING.search(self._table.headers["choice"])
        if is_scale or is_named or (len(numbers) > 5 and numbers != self._numbers):
            raise self.error(
                f"these {len(numbers):,} values look like numbers, such as ratings, and not like "
                "arms. Only choices among arms can be read. If each is an arm, list them all, as "
                f"in {option('arms', Blank('CODES'))}."
            )

    def _doubt_rare_or_unvarying(self, suspects: Sequence[str]) -> None:
        """A miss tends to be rare, and to have no reward or always the same one."""
        table, made = self._table, pd.Series(self.codes).isin(self._sure).to_numpy()
        rewards = np.arange(len(table))
        if "reward" in table:
            with suppress(AifgymError):  # which is reported by itself
                rewards = table.numbers(["reward"], ~made)[:, 0]
        by_code = pd.Series(rewards).groupby(self.codes).agg(["size", "count", "min", "max"])
        rewards_vary = len(np.unique(rewards[made])) > len(self._sure)
        rare = _RARE / len(self._sure)
        for text, size, count, least, most in by_code.loc[list(suspects)].itertuples():
            constant = count == size > 2 and least == most and (most <= 0 or rewards_vary)
            if (share := size / len(table)) < rare or count == 0 or constant:
                self.doubts[text] = f"could be an arm or a miss ({share:.1%} of the rows)"
