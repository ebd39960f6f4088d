"""What `keep`, `later`, `recode` and sums of columns do to a table."""

import numpy as np
import pandas as pd

from aifgym.errors import AifgymError, unknown_name
from aifgym.fitting.data import cells
from aifgym.fitting.data.reading import ANYTHING, SPACE_BAR
from aifgym.fitting.data.roles.keys import role_key, sum_terms
from aifgym.fitting.data.roles.table import Table


def with_space_bar(table: Table) -> Table:
    """Return the table with each cell of one space as a blank, or else as the key of that name."""
    for key, column in table.columns.items():
        if (spaces := column == " ").any():
            text = SPACE_BAR if _is_a_key(table, key, spaces) else ""
            table = table.with_column(key, np.where(spaces, text, column))
    return table


def _is_a_key(table: Table, key: str, spaces: np.ndarray) -> bool:
    """jsPsych writes a space for that key, and SPSS writes one for a miss, which pays nothing."""
    reading = table.reading
    edits = [*reading.keep.items(), *reading.recode.items()]
    named = {value for name, values in edits if table.find(name) == key for value in values}
    if SPACE_BAR in named or key not in table.choice_keys:
        return SPACE_BAR in named
    if "" in named or SPACE_BAR in (*reading.arms, *reading.missing) or reading.later:
        return True
    if "reward" not in table or len(set(table.folded(key)) - {""}) < 2:
        return True
    return not set(table.folded("reward")[spaces]) <= {"", "0"}


def kept_rows(table: Table) -> np.ndarray:
    """Return which rows `keep` says are trials."""
    kept = np.ones(len(table), bool)
    for name in table.reading.keep:
        kept &= matching(table, name)
    if not kept.any():
        raise AifgymError(f"No row of {table.name} has {table.reading.advise('keep', {})}.")
    return kept


def matching(table: Table, name: str) -> np.ndarray:
    """Return the rows that have one of the values that `keep` lists for a column."""
    key, values = table.find(name), table.reading.keep[name]
    column = table.folded(key)
    present = set(column)
    # The command cannot tell one value with a comma from two values.
    wanted = [",".join(values)] if cells.folded(",".join(values)) in present else values
    for value in wanted:
        if value != ANYTHING and cells.folded(value) not in present:
            raise unknown_name(f"value of {name}", value, pd.unique(table.text(key)))
    matches = pd.Series(column).isin([cells.folded(value) for value in wanted]).to_numpy()
    return matches | (column != "") if ANYTHING in wanted and ANYTHING not in present else matches


def edited(table: Table, kept: np.ndarray) -> Table:
    """Return the kept rows, with their later values, recoded, and with their sums."""
    for key in map(table.find, table.reading.later):
        table = _moved_up(table, key, *later_cells(table, key, kept))
    table = table if kept.all() else table.take(kept)
    for name, changes in table.reading.recode.items():
        table = _recoded(table, table.find(name), changes)
    for key, signs in sums_of(table).items():
        indices, totals = pd.factorize(terms_of(table, signs) @ list(signs.values()))
        # With an exponent, no total can be taken for digits in groups.
        texts = [f"{x:.0f}" if x.is_integer() else f"{x:.16e}" for x in totals.tolist()]
        table = table.with_column(key, np.array([*texts, ""], object)[indices])
    return table


def later_cells(table: Table, key: str, kept: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows that are no trials but fill this column, and the trial before each."""
    # A trial that is not kept, such as a practice trial, still owns the rows that follow it.
    is_trial = kept | ~table.blank("choice") if "choice" in table else kept
    owners = np.maximum.accumulate(np.where(is_trial, np.arange(len(table)), -1))
    sources = np.flatnonzero(~is_trial & ~table.blank(key))
    return sources, owners[sources]


def _moved_up(table: Table, key: str, sources: np.ndarray, trials: np.ndarray) -> Table:
    column = table.text(key).copy()
    column[trials] = table.text(key)[sources]
    stray = (trials < 0) | (table.sheet_of_row[trials] != table.sheet_of_row[sources])
    stray |= column[trials] != table.text(key)[sources]
    if stray.any():
        problem = "this value does not follow a trial of its own. Put each on its trial's row."
        raise table.error(key, sources[stray.argmax()], problem)
    return table.with_column(key, column)


def _recoded(table: Table, key: str, changes: dict[str, str]) -> Table:
    new = {cells.folded(old): text for old, text in changes.items()}
    return table.with_column(
        key, cells.each(lambda x: new.get(cells.folded(x), x), table.text(key))
    )


def sums_of(table: Table) -> dict[str, dict[str, int]]:
    """Return, for each role that is a sum, the sign of each of its columns by key."""
    return {
        role_key(role): {table.find(header): sign for sign, header in terms}
        for role, text in table.reading.columns.items()
        if (terms := sum_terms(text, list(table.headers.values())))
    }


def terms_of(table: Table, signs: dict[str, int]) -> np.ndarray:
    """Return (rows, terms) numbers of a sum. A missed trial has none."""
    return table.numbers(list(signs), skip=table.missed() if "choice" in table else None)
