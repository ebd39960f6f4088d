"""What `keep`, `later`, `recode` and sums of columns do to a table."""

import logging
import re

import numpy as np
import pandas as pd

from aifgym.errors import AifgymError, listing, unknown_name
from aifgym.fitting.data import cells
from aifgym.fitting.data.headers import role_key, sum_terms
from aifgym.fitting.data.reading import ANYTHING
from aifgym.fitting.data.table import Table

logger = logging.getLogger("aifgym")


def edited(table: Table) -> Table:
    """Return the table's trials, recoded and with their sums, as its reading says."""
    sums = {
        role_key(role): {table.find(header): sign for sign, header in terms}
        for role, text in table.reading.columns.items()
        if (terms := sum_terms(text, table.headers.values()))
    }
    if table.reading.keep:
        outcomes = [key for key in table.columns if re.fullmatch(r"reward|forgone|outcome_.+", key)]
        table = _trials(table, [*outcomes, *sums.get("reward", ())])
    for name in table.reading.recode:
        table = _recoded(table, name)
    for key, signs in sums.items():
        table = table.with_column(key, _sum(table, signs))
    return table


def _trials(table: Table, outcomes: list[str]) -> Table:
    """The kept rows, with the values in `later` moved up to them."""
    kept = _kept_rows(table)
    # A trial that is not kept, such as a practice trial, still owns the rows that follow it.
    is_trial = kept | ~table.blank("choice") if "choice" in table else kept
    owners = np.maximum.accumulate(np.where(is_trial, np.arange(len(table)), -1))
    later = list(map(table.find, table.reading.later))
    for key in dict.fromkeys([*later, *outcomes]):
        sources = np.flatnonzero(~is_trial & ~table.blank(key))
        if key in later:
            table = _moved_up(table, key, sources, owners[sources])
        elif len(sources):
            _refuse_left_behind(table, key, kept, owners[sources])
    return table.take(kept)


def _kept_rows(table: Table) -> np.ndarray:
    kept = np.ones(len(table), bool)
    for name, values in table.reading.keep.items():
        key = table.find(name)
        column = table.folded(key)
        present = set(column)
        # The command cannot tell one value with a comma from two values.
        wanted = [",".join(values)] if cells.folded(",".join(values)) in present else values
        for value in wanted:
            if value != ANYTHING and cells.folded(value) not in present:
                raise unknown_name(f"value of {name}", value, pd.unique(table.text(key)))
        matches = pd.Series(column).isin([cells.folded(value) for value in wanted]).to_numpy()
        if ANYTHING in wanted and ANYTHING not in present:
            matches = matches | (column != "")
        has_any = np.bincount(table.sheet_of_row, matches | (column != "")) > 0
        if not has_any.all():
            raise AifgymError(f"{table.sheets[has_any.argmin()][0]} has nothing in column {name}.")
        kept &= matches
    if not kept.any():
        raise AifgymError(f"No row of {table.name} has {table.reading.advise('keep', {})}.")
    subjects = table.text("subject")
    if lost := sorted(set(subjects) - set(subjects[kept]) - {""}, key=cells.natural_order):
        logger.warning(f"No row is kept of the subjects {listing(lost)}.")
    return kept


def _moved_up(table: Table, key: str, sources: np.ndarray, trials: np.ndarray) -> Table:
    """Copy a column's cell in each of the rows `sources` to its row in `trials`."""
    column = table.text(key).copy()
    column[trials] = table.text(key)[sources]
    stray = (trials < 0) | (table.sheet_of_row[trials] != table.sheet_of_row[sources])
    stray |= column[trials] != table.text(key)[sources]
    if stray.any():
        problem = "this value does not follow a trial of its own. Put each on its trial's row."
        raise table.error(key, sources[stray.argmax()], problem)
    return table.with_column(key, column)


def _refuse_left_behind(table: Table, key: str, kept: np.ndarray, followed: np.ndarray) -> None:
    """Ask before dropping outcomes that follow trials which have a blank or a stand-in for one."""
    subjects, blank = table.text("subject"), table.blank(key)
    own = pd.Series(table.text(key)).where(kept & ~blank)
    lacking = kept & (blank | (own.groupby(subjects).transform("nunique").to_numpy() < 2))
    is_followed = np.isin(np.arange(len(table)), followed)
    # A break that shows a running total is rarer than this.
    is_common = pd.Series(is_followed).where(lacking).groupby(subjects).transform("mean") > 0.2
    table.refuse(
        key,
        lacking & is_followed & is_common.to_numpy(),
        "the values seem to be on rows that are not kept. If each belongs to the trial before it, "
        f"pass {table.reading.advise('later', [table.headers[key]])}.",
    )


def _recoded(table: Table, name: str) -> Table:
    changes = {cells.folded(old): new for old, new in table.reading.recode[name].items()}
    key = table.find(name)
    column = cells.each(lambda text: changes.get(cells.folded(text), text), table.text(key))
    return table.with_column(key, column)


def _sum(table: Table, signs: dict[str, int]) -> np.ndarray:
    values = table.numbers(list(signs), skip=table.missed() if "choice" in table else None)
    for key, blank in zip(signs, np.isnan(values).T, strict=True):
        advice = table.reading.advise("recode", {table.headers[key]: {"": 0}})
        problem = f"it is blank, but the rest of the sum is not. If that means 0, pass {advice}."
        table.refuse(key, blank & ~np.isnan(values).all(axis=1), problem)
    indices, totals = pd.factorize(values @ list(signs.values()))
    # With an exponent, no total can be taken for digits in groups.
    texts = [f"{total:.0f}" if total.is_integer() else f"{total:.16e}" for total in totals.tolist()]
    return np.array([*texts, ""], object)[indices]
