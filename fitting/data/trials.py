"""A bandit's trial table as Episodes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from aifgym.episodes import Episodes
from aifgym.errors import AifgymError, listing
from aifgym.fitting.data.assembly import bandit_episodes, carried_columns
from aifgym.fitting.data.cells import code
from aifgym.fitting.data.choices import Choices
from aifgym.fitting.data.headers import column_key
from aifgym.fitting.data.ordering import lay_out
from aifgym.fitting.data.sheets import MAX_CELLS
from aifgym.fitting.data.table import Table

_NINES = (99, 999, 9999, 99999)


def read_trials(
    table: Table, missing: Sequence[Any], arms: Sequence[Any] | None, carry_over: bool
) -> Episodes:
    layout, choices = lay_out(table, carry_over), Choices(table, missing)
    missed = choices.codes == ""
    given = None if arms is None else _checked_arms(arms)
    labels = given or _arms(table, choices, missed)
    if len(table) * len(labels) > MAX_CELLS:
        raise AifgymError(f"{table.name} has more than {MAX_CELLS:,} trials times arms. Split it.")
    actions = choices.indices(labels)
    chosen = actions[:, None] == np.arange(len(labels))
    outcome_keys = _arm_columns(table, "outcome", labels)
    available_keys = _arm_columns(table, "available", labels)
    outcomes = _without_missing_codes(table, _outcomes(table, outcome_keys, chosen), missing)
    available = _availability(table, available_keys, chosen) if available_keys else None

    used = {"subject", "choice", "reward", "forgone", "forced", *outcome_keys, *available_keys}
    rows = layout.rows
    return bandit_episodes(
        actions[rows],
        outcomes[rows],
        layout.lengths,
        layout.runs,
        layout.subjects,
        labels,
        scored=(_is_free(table, available) & ~missed)[rows],
        available=None if available is None else available[rows],
        order=layout.order,
        columns=carried_columns(table, layout, used),
    )


def _checked_arms(arms: Sequence[Any]) -> list[str]:
    labels = [code(arm) for arm in np.ravel(arms).tolist()]
    if len({label.casefold() for label in labels} - {""}) != len(labels) or len(labels) < 2:
        raise AifgymError(f"--arms must list each arm's code once, as in --arms 1,2,3, not {arms}.")
    return labels


def _arms(table: Table, choices: Choices, missed: np.ndarray) -> list[str]:
    for kind in ("outcome", "available"):
        if numbered := [suffix for suffix in table.suffixes(kind) if suffix.isdecimal()]:
            if len(numbered) < 2:
                raise AifgymError(
                    f"{table.name} has {kind}_{numbered[0]} alone. Give every arm such a column."
                )
            return choices.arms_for_columns(len(numbered))
        if named := choices.named_by(table.suffixes(kind)):
            return named
    rewards = table.numbers(["reward"], skip=missed)[:, 0]
    return choices.arms_from_codes(rewards, 2 if "forgone" in table else None)


def _arm_columns(table: Table, kind: str, labels: Sequence[str]) -> list[str]:
    """The key of each arm's column of this kind, or nothing if there are no such columns."""
    suffixes = table.suffixes(kind)
    numbers = sorted(int(suffix) for suffix in suffixes if suffix.isdecimal() and len(suffix) < 9)
    if numbers in ([*range(len(labels))], [*range(1, len(labels) + 1)]):
        return [f"{kind}_{n}" for n in numbers]
    named = [column_key(label) for label in labels]
    if set(named) <= set(suffixes) and len(numbers) in (0, len(labels)):
        return [f"{kind}_{name}" for name in named]
    if numbers or set(named) & set(suffixes):
        raise AifgymError(
            f"{table.name} has the columns {listing(f'{kind}_{s}' for s in suffixes)}, for the "
            f"arms {listing(labels)}. Give each arm one, from {kind}_1 to {kind}_{len(labels)}."
        )
    return []


def _outcomes(table: Table, keys: list[str], chosen: np.ndarray) -> np.ndarray:
    """Return (rows, arms), with NaN where an outcome was not shown."""
    made: Any = chosen.any(axis=1)
    outcomes = table.numbers(keys) if keys else np.full(chosen.shape, np.nan)
    arms_of = {"reward": chosen} if "reward" in table or not keys else {}
    if "forgone" in table and chosen.shape[1] == 2:
        arms_of["forgone"] = chosen[:, ::-1]
    elif "forgone" in table and not keys:
        raise table.error("forgone", 0, "it needs exactly two arms. Use outcome_1 to outcome_K.")
    columns: Any = table.numbers(list(arms_of), skip=~made).T if arms_of else []
    for (key, arms), column in zip(arms_of.items(), columns, strict=True):
        outcomes = _with_column(table, key, outcomes, arms, column[:, None])
    _refuse_rows_cut_short(table, made, (~np.isnan(outcomes)).sum(axis=1))
    return outcomes


def _without_missing_codes(
    table: Table, outcomes: np.ndarray, missing: Sequence[Any]
) -> np.ndarray:
    """A run of nines, far beyond all other outcomes, is a code for a missing one."""
    nines = np.isin(np.abs(outcomes), _NINES)
    others = outcomes[~nines & ~np.isnan(outcomes)]
    if not nines.any() or len(np.unique(others)) < 2:
        return outcomes
    coded = nines & (np.abs(outcomes) > 10 * np.abs(others).max())
    declared = [float(text) for text in map(code, missing) if text.lstrip("-").isdecimal()]
    if len(undeclared := np.argwhere(coded & ~np.isin(outcomes, declared))):
        value = outcomes[tuple(undeclared[0])]
        raise AifgymError(
            f"{table.place(undeclared[0, 0])}: the outcome {value:g} looks like a code for a "
            f"missing one, as the others are {others.min():g} to {others.max():g}. If it is, pass "
            f"--missing={value:g}. If it is real, rescale the outcomes."
        )
    return np.where(coded, np.nan, outcomes)


def _with_column(
    table: Table, key: str, outcomes: np.ndarray, arms: np.ndarray, given: np.ndarray
) -> np.ndarray:
    """Add the outcome that a column gives for the masked arm of each row."""
    outcomes = np.where(arms & np.isnan(outcomes), given, outcomes)
    table.refuse(
        key,
        (arms & ~np.isnan(given) & ~np.isclose(outcomes, given)).any(axis=1),
        f"it differs from the {'chosen' if key == 'reward' else 'other'} arm's outcome. Check how "
        "the choices are coded (--arms), or rename the column if it means something else.",
    )
    return outcomes


def _refuse_rows_cut_short(table: Table, made: np.ndarray, shown: np.ndarray) -> None:
    """Some programs drop a row's last blanks, so a short row is refused only if it stands out."""
    whole = made & ~table.is_short
    cut = made & table.is_short & (shown < shown[whole].min() if whole.any() else False)
    if cut.any():
        raise AifgymError(
            f"{table.place(int(cut.argmax()))}: the row is cut short, and lacks an outcome. "
            "Complete it, or if the outcome was not shown, write NA."
        )


def _is_free(table: Table, available: np.ndarray | None) -> np.ndarray:
    """With one arm on offer there is no choice to score."""
    forced = table.flags("forced", blank=False) if "forced" in table else np.zeros(len(table), bool)
    return ~forced if available is None else ~forced & (available.sum(axis=1) > 1)


def _availability(table: Table, keys: list[str], chosen: np.ndarray) -> np.ndarray:
    available = np.stack([table.flags(key, blank=None) for key in keys], axis=1)
    for arm, key in enumerate(keys):
        problem = f"{table.headers[key]} calls the chosen arm unavailable. Correct one of the two."
        table.refuse("choice", chosen[:, arm] & ~available[:, arm], problem)
    # A missed trial may offer nothing; its probabilities still have to be defined.
    return available | ~available.any(axis=1, keepdims=True)
