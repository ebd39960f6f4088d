"""What `keep`, `recode` and sums of columns do to a table."""

import logging
import re

import numpy as np
import pandas as pd

from aifgym.errors import AifgymError, listing, unknown_name
from aifgym.fitting.data import cells
from aifgym.fitting.data.headers import role_key, sum_terms
from aifgym.fitting.data.table import Table

ANYTHING = "*"
"""The value in `keep` that matches every cell but a blank."""
logger = logging.getLogger("aifgym")


def edited(table: Table) -> Table:
    """Return the table's trials, recoded and with their sums, as its reading says."""
    sums = {
        role_key(role): (text, [(sign, table.find(header)) for sign, header in terms])
        for role, text in table.reading.columns.items()
        if (terms := sum_terms(text, table.headers.values()))
    }
    if table.reading.keep:
        kept = _kept_rows(table)
        outcomes = [key for key in table.columns if re.fullmatch(r"reward|forgone|outcome_.+", key)]
        outcomes += [key for _, key in sums.get("reward", ("", []))[1]]
        for key in outcomes:
            table = _with_later_values(table, key, kept)
        table = table.take(kept)
    of_sums = [name for name in table.reading.recode if name.casefold() in sums]
    for name in [name for name in table.reading.recode if name not in of_sums]:
        table = _recoded(table, name)
    for key, (text, terms) in sums.items():
        table = table.with_column(key, _sum(table, terms), text)
    for name in of_sums:
        table = _recoded(table, name)
    return table


def _kept_rows(table: Table) -> np.ndarray:
    kept = np.ones(len(table), bool)
    for name, values in table.reading.keep.items():
        key = table.find(name)
        column = cells.each(cells.folded, table.text(key))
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


def _with_later_values(table: Table, key: str, kept: np.ndarray) -> Table:
    """Where a subject's outcomes are on a row of their own, move each up to its trial's row."""
    if "choice" not in table:
        return table
    column, rows = table.text(key).copy(), np.arange(len(table))
    subjects = pd.Series(table.text("subject")).replace("", None).ffill().fillna("")
    run = pd.factorize(pd.factorize(subjects)[0] + len(table) * table.sheet_of_row)[0]
    has_choice, filled = ~cells.is_blank(table.text("choice")), ~cells.is_blank(column)
    is_trial, n_kept = kept | has_choice, np.bincount(run, kept)
    own = pd.Series(column).where(kept & has_choice & filled).groupby(run)
    # A subject's own cells may be blank, or all hold one stand-in.
    lacks_own = (n_kept > 0) & (own.nunique().to_numpy() < 2)
    # A break that shows a running total is too rare to pass for such a row.
    is_common = 2 * np.bincount(run, filled & ~is_trial) > n_kept
    if not (lacks_own & is_common).any():
        return table
    sources = np.flatnonzero(filled & ~is_trial & lacks_own[run])
    trials = np.maximum.accumulate(np.where(is_trial, rows, -1))[sources]
    stray = (trials < 0) | (run[trials] != run[sources])
    stray[1:] |= (np.diff(trials) == 0) & (column[sources[1:]] != column[sources[:-1]])
    table.refuse(
        key,
        np.isin(rows, sources[stray]),
        "the trials' own rows lack this column, and this value does not follow a trial of its "
        "own. Put each value on its trial's row.",
    )
    column[trials] = column[sources]
    return table.with_column(key, column)


def _recoded(table: Table, name: str) -> Table:
    changes = {cells.folded(old): new for old, new in table.reading.recode[name].items()}
    key = table.find(name)
    column = cells.each(lambda text: changes.get(cells.folded(text), text), table.text(key))
    return table.with_column(key, column)


def _sum(table: Table, terms: list[tuple[int, str]]) -> np.ndarray:
    signs, keys = zip(*terms, strict=True)
    missed = missed_rows(table) if "choice" in table else np.zeros(len(table), bool)
    values = table.numbers(keys, skip=missed)
    for key, blank in zip(keys, np.isnan(values).T, strict=True):
        advice = table.reading.advise("recode", {table.headers[key]: {"": 0}})
        problem = f"it is blank, but the rest of the sum is not. If that means 0, pass {advice}."
        table.refuse(key, blank & ~np.isnan(values).all(axis=1), problem)
    indices, totals = pd.factorize(values @ signs)
    # With an exponent, no total can be taken for digits in groups.
    texts = [f"{total:.0f}" if total.is_integer() else f"{total:.16e}" for total in totals.tolist()]
    return np.array([*texts, ""], object)[indices]


def missed_rows(table: Table, key: str = "choice") -> np.ndarray:
    """Return the rows in which a column is blank, or has one of the codes in `missing`."""
    misses = {"", *map(cells.folded, table.reading.missing)}
    return cells.each(lambda text: cells.folded(text) in misses, table.text(key), bool)
