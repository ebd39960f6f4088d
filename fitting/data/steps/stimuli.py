"""Stimuli that change places: option_k stood at position k, and the arms are the stimuli."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from aifgym.envs.outcomes import MAX_ARMS
from aifgym.episodes import MISSED
from aifgym.errors import AifgymError, listing
from aifgym.fitting.data import cells
from aifgym.fitting.data.roles.keys import column_key
from aifgym.fitting.data.roles.table import Table


def with_choices_as_positions(table: Table) -> Table:
    """Return the table with positions for choices, if its choices name the stimuli themselves."""
    keys, reading = table.numbered("option"), table.reading
    if len(keys) < 2:
        return table
    made, choices = ~table.missed(), table.folded("choice")
    if set(choices[made]) <= set(map(str, range(len(keys) + 1))):
        return table
    shown = np.stack([table.folded(key) for key in keys], axis=1)
    matches = shown == choices[:, None]
    if not matches[made].any():
        # The choices are labels of positions, and `arms` orders those, unless it lists stimuli.
        of_stimuli = set(map(cells.folded, reading.arms)) <= set(shown.ravel())
        return replace(table, reading=replace(reading, arms=[])) if of_stimuli else table
    if (strays := made & ~matches.any(axis=1)).any():
        advice = reading.advise("missing", [table.text("choice")[strays.argmax()]])
        problem = f"it is none of this row's options. Correct it, or for a miss, pass {advice}."
        table.refuse("choice", strays, problem)
    numbers = [key.removeprefix("option_") for key in keys]
    positions = np.where(made, np.array(numbers, object)[matches.argmax(axis=1)], "")
    return replace(table.with_column("choice", positions), reading=replace(reading, arms=numbers))


def stimuli_of(table: Table, keys: Sequence[str]) -> list[str]:
    """Return every stimulus in the columns of the options, in their natural order."""
    every = cells.labels_of(np.concatenate([pd.unique(table.labels(key)) for key in keys]))
    stimuli = sorted(set(every) - {""}, key=cells.natural_order)
    if not 2 <= len(stimuli) <= MAX_ARMS:
        advice = table.advise_role("option", "")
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


def as_arms(
    table: Table,
    keys: list[str],
    labels: list[str],
    actions: np.ndarray,
    outcomes: np.ndarray,
    available: np.ndarray | None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """Return the actions, outcomes and availability of the positions as those of the stimuli."""
    cells.refuse_large(table.name, len(table), len(labels))
    offered = arms_at_positions([table.text(key) for key in keys], labels)
    made = np.flatnonzero(actions != MISSED)
    arms = np.full(len(table), MISSED)
    arms[made] = offered[made, actions[made]]
    table.refuse(
        "choice", (actions != MISSED) & (arms < 0), "the option at this position is blank."
    )
    seen = by_arm(outcomes, offered, len(labels))
    seen[made, arms[made]] = outcomes[made, actions[made]]  # if one stimulus stood at both places
    is_open = np.ones(offered.shape) if available is None else np.where(available, 1.0, np.nan)
    available = by_arm(is_open, offered, len(labels)) == 1
    return arms, seen, None if available.all() else available


def arms_at_positions(options: Sequence[np.ndarray], stimuli: Sequence[str]) -> np.ndarray:
    """Return (rows, positions): the arm that stood at each position, or -1 where none did."""
    index_of = {cells.folded(label): index for index, label in enumerate(stimuli)}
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
