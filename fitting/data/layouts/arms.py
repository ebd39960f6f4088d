"""Deciding which choice codes are which arms, and asking where that is in doubt."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from aifgym.envs.outcomes import MAX_ARMS
from aifgym.episodes import MISSED
from aifgym.errors import AifgymError, listing, option, whole_number
from aifgym.fitting.data import cells
from aifgym.fitting.data.headers import column_key
from aifgym.fitting.data.reading import typed
from aifgym.fitting.data.table import Table

# Where no column says how many arms there are, a code with less than this share of an even split
# of the choices may well be a miss.
_RARE = 0.2
_WHOLE_NUMBER = re.compile(r"-?\d{1,15}")


def given_arms(arms: Sequence[str]) -> list[str]:
    """Return the codes that the user listed as the arms, which must be two or more, and differ."""
    labels = [cells.code(arm) for arm in arms]
    if len({cells.folded(label) for label in labels} - {""}) != len(labels) or len(labels) < 2:
        example = option("arms", [1, 2, 3])
        raise AifgymError(f"List each arm's code once, as in {example}, not {listing(arms)}.")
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


class Choices:
    """A table's choice column, with missed trials blank."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self.codes = np.where(table.missed(), "", table.labels("choice"))
        self.seen = sorted(set(pd.unique(self.codes)) - {""}, key=cells.natural_order)
        self.numbered = all(map(_WHOLE_NUMBER.fullmatch, self.seen))
        if not self.seen:
            raise AifgymError(f"{table.name} has no choice that is not blank or a missing code.")

    def indices(self, arms: Sequence[str]) -> np.ndarray:
        """Return each row's arm, from 0, or MISSED."""
        index_of = {cells.folded(arm): index for index, arm in enumerate(arms)}
        if others := [text for text in self.seen if cells.folded(text) not in index_of]:
            raise self._arm_or_miss(
                others[0], f"is not one of the arms ({listing(arms)})", [*arms, others[0]]
            )
        return cells.each(lambda text: index_of.get(cells.folded(text), MISSED), self.codes, int)

    def arms(self) -> list[str]:
        """Return the arms' codes, in the order of any columns that there are for each arm."""
        table = self.table
        if table.reading.arms:
            return given_arms(table.reading.arms)
        for kind in ("option", "outcome", "available"):
            if len(keys := table.numbered(kind)) == 1:
                raise AifgymError(
                    f"{table.name} has {keys[0]} alone. Give every arm such a column, or pass "
                    f"{table.advise_role(kind, '')}."
                )
            if keys:
                return self._for_numbered([table.headers[key] for key in keys])
            suffixes = table.suffixes(kind)
            named = kind != "option" and any(column_key(text) in suffixes for text in self.seen)
            if named and not self.numbered:
                return self._for_named(suffixes)
        return self._from_codes_alone()

    def _for_numbered(self, headers: list[str]) -> list[str]:
        count = len(headers)
        if numbers := list(filter(_WHOLE_NUMBER.fullmatch, self.seen)):
            return self._counted(numbers, count)
        labels = [text for text in self.seen if not cells.MISS_WORDS.search(text)]
        letters = [chr(ord("a") + index) for index in range(count)]
        if {text.lower() for text in labels} <= set(letters):
            return [x.upper() for x in letters] if "".join(labels).isupper() else letters
        if len(labels) == count and have_an_order(labels):
            return labels
        # Any label that a header such as on_left mentions is offered in that place.
        words = [column_key(header).split("_") for header in headers]
        likely = sorted(labels, key=lambda x: [column_key(x) not in own for own in words])
        why = f"the labels do not say which numbered column is whose ({listing(headers)})"
        raise self._which_order(why, likely)

    def _counted(self, numbers: list[str], count: int) -> list[str]:
        from_zero, from_one = ([str(n + first) for n in range(count)] for first in (0, 1))
        if "0" in numbers and str(count) in numbers:
            rarer = min(("0", str(count)), key=lambda text: (self.codes == text).sum())
            raise self._arm_or_miss(
                rarer, f"could be an arm or a miss, as 0 and {count} occur for {count} arms"
            )
        if "0" not in numbers and str(count) not in numbers:
            self.indices(from_one)  # a code that fits neither way gets the more exact message
            raise self._which_order(f"{listing(numbers)} could count from 0 or from 1", from_one)
        return from_zero if "0" in numbers else from_one

    def _for_named(self, suffixes: Sequence[str]) -> list[str]:
        spelling = {column_key(text): text for text in self.seen}
        arms = [spelling.get(suffix, suffix) for suffix in suffixes]
        if idle := [suffix for suffix in suffixes if suffix not in spelling]:
            raise self._which_order(f"there is a column for {idle[0]}, which nobody chose", arms)
        return arms

    def _from_codes_alone(self) -> list[str]:
        """With no column for each arm, their order is no matter, but a miss may pass for one."""
        seen = self.seen
        whole_number("The number of distinct choices", len(seen), most=MAX_ARMS)
        if worded := [text for text in seen if cells.MISS_WORDS.search(text)]:
            raise self._arm_or_miss(worded[0], "could be an arm or a miss")
        if len(seen) > 2:
            if self.numbered:
                self._check_sequence()
            self._check_rare_or_unvarying([seen[0], seen[-1]] if self.numbered else seen)
        if len(seen) < 2:
            raise self._which_order(f"every choice is {seen[0]}", [seen[0], "OTHER"])
        if len(seen) > 2 and "forgone" in self.table:
            rarest = min(seen, key=lambda text: (self.codes == text).sum())
            raise self._arm_or_miss(rarest, "makes more than the two arms that forgone needs")
        return seen

    def _check_sequence(self) -> None:
        first, subjects = 0 if self.seen[0] == "0" else 1, self.table.text("subject")
        negative_last = sorted(self.seen, key=lambda text: (text[0] == "-", int(text)))
        for expected, text in enumerate(negative_last, first):
            if text != str(expected):
                raise self._arm_or_miss(text, "could be an arm or a miss, as it is out of sequence")
        users = (set(subjects[self.codes == text]) for text in (self.seen[0], self.seen[-1]))
        if first == 0 and not set.intersection(*users):
            raise self._which_order("some subjects' choices may count from 0, and others' from 1")

    def _check_rare_or_unvarying(self, suspects: Sequence[str]) -> None:
        """A miss tends to be rare, and to have no reward or always the same one."""
        made = self.codes != ""
        has_rewards = "reward" in self.table
        rewards = (
            self.table.numbers(["reward"], ~made)[:, 0] if has_rewards else np.arange(len(made))
        )
        by_code = pd.Series(rewards).groupby(self.codes).agg(["size", "count", "min", "max"])
        rewards_vary = len(np.unique(rewards[made])) > len(self.seen)
        for text, size, count, least, most in (
            by_code.loc[list(suspects)].sort_values("count").itertuples()
        ):
            constant = count == size > 2 and least == most and (most <= 0 or rewards_vary)
            if size / len(made) < _RARE / len(self.seen) or count == 0 or constant:
                raise self._arm_or_miss(
                    text, f"could be an arm or a miss ({size / len(made):.1%} of the rows)"
                )

    def _arm_or_miss(self, text: str, why: str, arms: Sequence[str] = ()) -> AifgymError:
        table, every_arm = self.table, typed((arms or self.seen)[:20])
        return table.error(
            "choice",
            int((self.codes == text).argmax()),
            f"the code {text} {why}. If it is a miss, pass "
            f"{table.reading.advise('missing', [text])}. If it is an arm, list them all in order, "
            f"as with {option('arms', every_arm)}.",
        )

    def _which_order(self, why: str, arms: Sequence[str] = ()) -> AifgymError:
        advice = option("arms", typed((arms or self.seen)[:20]))
        return self.table.error(
            "choice",
            int((self.codes != "").argmax()),
            f"{why}. List every arm's code in order, as with {advice}.",
        )
