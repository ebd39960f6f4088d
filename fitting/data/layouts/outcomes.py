"""A table's rewards and outcomes, as what each arm was seen to pay."""

import re

import numpy as np
import pandas as pd

from aifgym.errors import AifgymError, option
from aifgym.fitting.data import cells
from aifgym.fitting.data.headers import likely_header, no_such_column
from aifgym.fitting.data.table import Table

_NINES = (99, 999, 9999, 99999)
# These only fill in the advice of an error.
_WIN = re.compile(r"wins?|won|gains?|reward(ed)?|correct|success|hit|yes", re.I)
_LOSS = re.compile(
    r"los(e|t|s|ses)|(no|non|un).?(win|reward(ed)?)|incorrect|wrong|fail\w*|no", re.I
)


def read_outcomes(table: Table, keys: list[str], chosen: np.ndarray) -> np.ndarray:
    """Return (rows, arms) outcomes, with NaN where one was not shown.

    `keys` are the arms' own columns, if there are any, and `chosen` marks each row's arm.
    """
    made = np.asarray(chosen.any(axis=1))
    outcomes = table.numbers(keys) if keys else np.full(chosen.shape, np.nan)
    arms_of = {"reward": chosen} if "reward" in table else {}
    if "forgone" in table and chosen.shape[1] == 2:
        arms_of["forgone"] = chosen[:, ::-1]
    elif "forgone" in table and not keys:
        raise table.error("forgone", 0, "it needs exactly two arms. Use outcome_1 to outcome_K.")
    columns = table.numbers(list(arms_of), skip=~made).T if arms_of else ()
    for (key, arms), column in zip(arms_of.items(), columns, strict=True):
        outcomes = _with_column(table, key, outcomes, arms, column[:, None])
    shown = (~np.isnan(outcomes)).sum(axis=1)
    _refuse_rows_cut_short(table, made, shown)
    if keys or arms_of:
        _refuse_outcomes_elsewhere(table, [*arms_of, *keys], made, shown)
    return _without_missing_codes(table, outcomes)


def reward_question(table: Table) -> str:
    """Return the message for a table with no reward, with the column or sum that looks like one."""
    headers = list(table.headers.values())
    guess = likely_header("reward", headers)
    loss = next((key for key in table.columns if re.fullmatch(r"(\w+_)?los(s|ses|t)", key)), None)
    if guess and loss:
        is_negative = any(text.startswith(("-", "\u2212")) for text in pd.unique(table.text(loss)))
        guess += ("+" if is_negative else "-") + table.headers[loss]
    columns = {role: text for role, text in table.reading.columns.items() if text}
    return no_such_column(table.name, "reward", headers, columns, guess)


def refuse_worded_rewards(table: Table, made: np.ndarray) -> None:
    """Raise, with the `recode` to paste, if the rewards are a few words in place of numbers."""
    texts = pd.unique(table.text("reward")[made]) if "reward" in table else []
    words = [x for x in texts[:20] if cells.folded(x) not in ("", "true", "false")]
    if not words or len(texts) > 6 or any(cells.is_number(x) or x[0] == "#" for x in words):
        return
    values = {x: 1 if _WIN.fullmatch(x) else 0 if _LOSS.fullmatch(x) else "NUMBER" for x in words}
    advice = table.reading.advise("recode", {"reward": values})
    problem = f"{words[0]!r} is not a number. Give each word its value, as with {advice}."
    table.refuse("reward", made & (table.text("reward") == words[0]), problem)


def _with_column(
    table: Table, key: str, outcomes: np.ndarray, arms: np.ndarray, given: np.ndarray
) -> np.ndarray:
    """Add the outcome that a column gives for the masked arm of each row."""
    outcomes = np.where(arms & np.isnan(outcomes), given, outcomes)
    table.refuse(
        key,
        (arms & ~np.isnan(given) & ~np.isclose(outcomes, given)).any(axis=1),
        f"it differs from the {'chosen' if key == 'reward' else 'other'} arm's outcome. Check the "
        f"order of the arms ({option('arms')}), or if it means something else, pass "
        f"{table.advise_role(key, '')}.",
    )
    return outcomes


def _refuse_rows_cut_short(table: Table, made: np.ndarray, shown: np.ndarray) -> None:
    """Some programs drop a row's last blanks, so a short row is refused only if it stands out."""
    if not table.is_short.any():
        return
    steps = table.text("step") if "step" in table else np.zeros(len(table))
    fewest = pd.Series(shown).where(made & ~table.is_short).groupby(steps).transform("min")
    cut = made & table.is_short & (shown < fewest.to_numpy())
    if cut.any():
        raise AifgymError(
            f"{table.place(int(cut.argmax()))}: the row is cut short, and lacks an outcome. "
            "Complete it, or if the outcome was not shown, write NA."
        )


def _refuse_outcomes_elsewhere(
    table: Table, keys: list[str], made: np.ndarray, shown: np.ndarray
) -> None:
    """An outcome on the row after its choice would be dropped, or pass for a trial of its own."""
    reading, choices = table.reading, table.text("choice")
    after_bare = np.append(False, (made & (shown == 0))[:-1])
    # Rows with trial numbers of their own are trials, as a number that recurs is refused.
    if "trial" not in table and "" not in reading.missing and after_bare.any():
        filled = np.any([~table.blank(key) for key in keys], axis=0)
        loose = after_bare & filled & table.blank("choice")
        shares = pd.Series(loose).where(after_bare).groupby(table.text("subject")).transform("mean")
        table.refuse(
            keys[0],
            loose & (shares > 0.8).to_numpy(),
            "it has no choice, and follows a choice with no outcome. If it is no trial, pass "
            f"{reading.advise('keep', {table.headers['choice']: '*'})}. If it is a miss, pass "
            f"{reading.advise('missing', [''])}.",
        )
        echoes = after_bare & made & filled & (choices == np.roll(choices, 1))
        table.refuse(
            keys[0],
            echoes & (echoes.sum() > max(0.9 * (made & filled).sum(), 5)),
            "each choice comes twice, first with no outcome. To read it once, pass "
            f"{reading.advise('keep', {table.headers[keys[0]]: '*'})}.",
        )
    if not shown[made].any():
        raise table.error(
            keys[0],
            int(made.argmax()),
            f"no choice has an outcome. If they are on later rows, use {option('later')}. If the "
            f"task has none, pass {table.advise_role(keys[0].partition('_')[0], '')}.",
        )


def _without_missing_codes(table: Table, outcomes: np.ndarray) -> np.ndarray:
    """A run of nines, far beyond all other outcomes, is a code for a missing one."""
    nines = np.isin(np.abs(outcomes), _NINES)
    others = outcomes[~nines & ~np.isnan(outcomes)]
    if not nines.any() or len(np.unique(others)) < 2:
        return outcomes
    coded = nines & (np.abs(outcomes) > 10 * np.abs(others).max())
    codes = map(cells.code, table.reading.missing)
    declared = [float(text) for text in codes if re.fullmatch(r"-?9+", text)]
    if len(undeclared := np.argwhere(coded & ~np.isin(outcomes, declared))):
        value = f"{outcomes[tuple(undeclared[0])]:g}"
        raise AifgymError(
            f"{table.place(undeclared[0, 0])}: the outcome {value} looks like a code for a missing "
            f"one, as the others are {others.min():g} to {others.max():g}. If it is, pass "
            f"{table.reading.advise('missing', [value])}. If it is real, rescale the outcomes."
        )
    return np.where(coded, np.nan, outcomes)
