"""Stimuli that change places: option_k stood at position k, and the arms are the stimuli."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from aifgym.envs.bandit import MAX_ARMS
from aifgym.errors import AifgymError, listing
from aifgym.fitting.data import cells
from aifgym.fitting.data.editing import missed_rows
from aifgym.fitting.data.headers import column_key
from aifgym.fitting.data.table import Table


def with_choices_as_positions(table: Table) -> Table:
    """Return the table with positions for choices, if its choices name the stimuli themselves."""
    suffixes = table.suffixes("option")
    suffixes = sorted(filter(str.isdecimal, suffixes), key=cells.natural_order) or suffixes
    if len(suffixes) < 2:
        return table
    shown = np.stack([cells.each(cells.folded, table.text(f"option_{s}")) for s in suffixes], 1)
    made, choices = ~missed_rows(table), cells.each(cells.folded, table.text("choice"))
    matches = shown == choices[:, None]
    could_be_positions = set(choices[made]) <= {*suffixes, *map(str, range(len(suffixes) + 1))}
    if set(map(cells.folded, table.reading.arms)) <= set(shown.ravel()) and not could_be_positions:
        table = replace(table, reading=replace(table.reading, arms=[]))
    if could_be_positions or matches[made].any(axis=1).mean() < 0.5:
        return table
    table.refuse(
        "choice", made & ~matches.any(axis=1), _neither(table, made & ~matches.any(axis=1))
    )
    positions = np.where(made, np.array(suffixes, object)[matches.argmax(axis=1)], "")
    reading = replace(table.reading, arms=suffixes, missing=[""])
    return replace(table.with_column("choice", positions), reading=reading)


def _neither(table: Table, rows: np.ndarray) -> str:
    advice = table.reading.advise("missing", [table.text("choice")[rows.argmax()]])
    return f"it is none of this row's options. Correct it, or if it is a miss, pass {advice}."


def stimuli_of(table: Table, keys: Sequence[str]) -> list[str]:
    """Return every stimulus in the columns of the options, in their natural order."""
    every = cells.labels_of(np.concatenate([pd.unique(table.labels(key)) for key in keys]))
    stimuli = sorted(set(every) - {""}, key=cells.natural_order)
    if not 2 <= len(stimuli) <= MAX_ARMS:
        advice = table.reading.advise("columns", {"option": ""})
        raise AifgymError(
            f"The options of {table.name} are {len(stimuli):,} stimuli, and 2 to {MAX_ARMS:,} can "
            f"be arms. If they are no stimuli, pass {advice}."
        )
    positions = [key.removeprefix("option_") for key in keys]
    for kind in ("outcome", "available"):
        if named := set(table.suffixes(kind)) & set(map(column_key, stimuli)) - set(positions):
            raise AifgymError(
                f"{table.name} has options, so {kind}_{min(named)} must go by position, as in "
                f"{listing(f'{kind}_{position}' for position in positions)}."
            )
    return stimuli


def arms_at_positions(options: Sequence[np.ndarray], stimuli: Sequence[str]) -> np.ndarray:
    """Return (rows, positions): the arm that stood at each position, or -1 where none did."""
    index_of = {label.casefold(): index for index, label in enumerate(stimuli)}
    columns = [cells.each(lambda x: index_of.get(cells.folded(x), -1), one, int) for one in options]
    return np.stack(columns, axis=1)


def by_arm(values: np.ndarray, offered: np.ndarray, arms: int) -> np.ndarray:
    """Return (rows, arms) floats from values by position, with NaN for an arm that has none."""
    spread = np.full((len(values), arms), np.nan)
    rows, positions = np.nonzero((offered >= 0) & ~np.isnan(values))
    spread[rows, offered[rows, positions]] = values[rows, positions]
    return spread


def by_position(values: np.ndarray, offered: np.ndarray, empty: float) -> np.ndarray:
    """Return (rows, positions) from values by arm, with `empty` where no stimulus stood."""
    return np.where(offered >= 0, np.take_along_axis(values, offered, axis=1), empty)
