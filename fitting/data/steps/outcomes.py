"""A table's rewards and outcomes, as what each arm was seen to pay."""

import re

import numpy as np
import pandas as pd

from aifgym.fitting.data import cells
from aifgym.fitting.data.reading import Blank
from aifgym.fitting.data.roles.table import Table
from aifgym.fitting.data.steps.arms import Choices

_NINES = (99, 999, 9999, 99999)
_MOST_WORDS = 6


class Outcomes:
    """Arrays are (rows, arms), with NaN where an outcome was not shown.

    Attributes:
        keys: every column that gives an outcome.
        given: what `reward` and `forgone` say, each of its own arm.
        as_written: what all the columns say. Those of the arms come first.
        nines: where that is a run of nines far beyond all others, as a code for a missing one is.
        values: the outcomes without such of those as the user has called missing.
    """

    def __init__(self, table: Table, choices: Choices) -> None:
        refuse_words(table)
        by_arm, chosen = choices.keys("outcome"), choices.chosen
        outcomes = table.numbers(by_arm) if by_arm else np.full(chosen.shape, np.nan)
        arms_of = {"reward": chosen} if "reward" in table else {}
        if "forgone" in table and chosen.shape[1] == 2:
            arms_of["forgone"] = chosen[:, ::-1]
        elif "forgone" in table and not by_arm and not choices.doubts:
            raise table.error(
                "forgone", 0, "it needs exactly two arms. Use outcome_1 to outcome_K."
            )
        self.keys, self.given = [*arms_of, *by_arm], {}
        columns = table.numbers(list(arms_of), skip=~choices.made).T if arms_of else ()
        for (key, arms), column in zip(arms_of.items(), columns, strict=True):
            self.given[key] = np.where(arms, column[:, None], np.nan)
            outcomes = np.where(np.isnan(outcomes), self.given[key], outcomes)
        self.as_written, self.nines = outcomes, np.isin(np.abs(outcomes), _NINES)
        others = outcomes[~self.nines & ~np.isnan(outcomes)] if self.nines.any() else outcomes[:0]
        is_varied = len(np.unique(others)) > 1
        self.nines &= is_varied and np.abs(outcomes) > 10 * np.abs(others).max()
        codes = map(cells.code, table.reading.missing)
        declared = [float(text) for text in codes if re.fullmatch(r"-?9+", text)]
        self.values = np.where(self.nines & np.isin(outcomes, declared), np.nan, outcomes)

    @property
    def counts(self) -> np.ndarray:
        """How many outcomes each row has."""
        return (~np.isnan(self.as_written)).sum(axis=1)


def refuse_words(table: Table) -> None:
    """Raise, with the form of a `recode`, if the rewards are a few words in place of numbers."""
    made = ~table.missed()
    texts = pd.unique(table.text("reward")[made]) if "reward" in table else []
    words = [x for x in texts[:20] if cells.folded(x) not in ("", "true", "false")]
    if (
        words
        and len(texts) <= _MOST_WORDS
        and not any(cells.is_number(x) or x[0] == "#" for x in words)
    ):
        advice = table.reading.advise("recode", {"reward": dict.fromkeys(words, Blank("NUMBER"))})
        problem = f"{words[0]!r} is not a number. Give each word its value, as in {advice}."
        raise table.error(
            "reward", int((made & (table.text("reward") == words[0])).argmax()), problem
        )
