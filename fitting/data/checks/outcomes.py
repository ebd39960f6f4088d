"""Rules about rewards and outcomes."""

import re
from itertools import product

import numpy as np
import pandas as pd

from aifgym.errors import AifgymError, option
from aifgym.fitting.data import cells
from aifgym.fitting.data.checks.rows import TOTALS
from aifgym.fitting.data.roles.editing import later_cells, sums_of, terms_of
from aifgym.fitting.data.roles.table import Table
from aifgym.fitting.data.steps.outcomes import refuse_words
from aifgym.fitting.data.steps.trials import Trials

_STRAY_BLANKS = 0.05  # as a share of a subject's choices; so few are no kind of outcome
_STRAY_ZEROS = 0.1  # as a share of a subject's blanks; so few may be slips
_FEW_BLANKS = 4  # of one subject, where others do have zeros


def sums_are_whole(trials: Trials) -> None:
    """No term of a sum is blank while another is not."""
    table = trials.rows
    for signs in sums_of(table).values():
        blanks = np.isnan(terms_of(table, signs))
        partly = dict(zip(signs, (blanks & ~blanks.all(axis=1, keepdims=True)).T, strict=True))
        zeros = {table.headers[key]: {"": 0} for key, rows in partly.items() if rows.any()}
        advice = table.reading.advise("recode", zeros)
        problem = f"it is blank, but the rest of the sum is not. If that means 0, pass {advice}."
        for key, rows in partly.items():
            table.refuse(key, rows, problem)


def none_is_left_on_a_dropped_row(trials: Trials) -> None:
    """Outcomes that follow trials which have a blank or a stand-in for one are not dropped."""
    table, kept = trials.all_rows, trials.kept
    if kept.all():
        return
    keys = [key for key in table.columns if re.fullmatch(r"reward|forgone|outcome_.+", key)]
    later, subjects = set(map(table.find, trials.reading.later)), table.text("subject")
    left = {}
    for key in (key for key in [*keys, *sums_of(table).get("reward", ())] if key not in later):
        blank = table.blank(key)
        own = pd.Series(table.text(key)).where(kept & ~blank)
        lacking = kept & (blank | (own.groupby(subjects).transform("nunique").to_numpy() < 2))
        is_followed = np.isin(np.arange(len(table)), later_cells(table, key, kept)[1])
        # A break that shows a running total is rarer than this.
        is_common = pd.Series(is_followed).where(lacking).groupby(subjects).transform("mean") > 0.2
        if (rows := lacking & is_followed & is_common.to_numpy()).any():
            left[key] = rows
    advice = table.reading.advise("later", [table.headers[key] for key in left])
    for key, rows in left.items():
        problem = "the values seem to be on rows that are not kept. If each belongs to the trial"
        table.refuse(key, rows, f"{problem} before it, pass {advice}.")


def rewards_are_numbers(trials: Trials) -> None:
    """A few words in place of numbers need a value each."""
    refuse_words(trials.table)


def columns_agree(trials: Trials) -> None:
    """`reward` and `forgone` say what the arms' own columns do."""
    table, outcomes = trials.table, trials.outcomes
    if outcomes.keys == list(outcomes.given):  # the arms have no columns
        return
    for key, given in outcomes.given.items():
        table.refuse(
            key,
            np.any(np.abs(outcomes.as_written - given) > 1e-5 * np.abs(given) + 1e-8, axis=1),
            f"it differs from the {'chosen' if key == 'reward' else 'other'} arm's outcome. Check "
            f"the order of the arms ({option('arms')}), or if it means something else, pass "
            f"{table.advise_role(key, '')}.",
        )


def no_row_is_cut_short(trials: Trials) -> None:
    """Some programs drop a row's last blanks, so a short row is refused only if it stands out."""
    table, made = trials.table, trials.choices.made
    if not table.is_short.any():
        return
    steps, shown = table.groups("step") or np.zeros(len(table)), trials.outcomes.counts
    fewest = pd.Series(shown).where(made & ~table.is_short).groupby(steps).transform("min")
    if (cut := made & table.is_short & (shown < fewest.to_numpy())).any():
        raise AifgymError(
            f"{table.place(int(cut.argmax()))}: the row is cut short, and lacks an outcome. "
            "Complete it, or if the outcome was not shown, write NA."
        )


def each_is_on_its_choices_row(trials: Trials) -> None:
    """An outcome on the row after its choice would be dropped, or pass for a trial of its own."""
    table, reading = trials.table, trials.reading
    keys, made = trials.outcomes.keys, trials.choices.made
    after_bare = np.append(False, (made & (trials.outcomes.counts == 0))[:-1])
    # Rows with trial numbers of their own are trials, as a number that recurs is refused.
    if not keys or "trial" in table or "" in reading.missing or not after_bare.any():
        return
    filled, choices = np.any([~table.blank(key) for key in keys], axis=0), table.text("choice")
    loose = after_bare & filled & table.blank("choice")
    shares = pd.Series(loose).where(after_bare).groupby(table.text("subject")).transform("mean")
    table.refuse(
        keys[0],
        loose & (shares > 0.8).to_numpy(),
        "it has no choice, and follows a choice with no outcome. If it is no trial, pass "
        f"{reading.advise('keep', {table.headers['choice']: '*'})} and "
        f"{reading.advise('later', [table.headers[key] for key in keys])}. If it is a miss, pass "
        f"{reading.advise('missing', [''])}.",
    )
    echoes = after_bare & made & filled & (choices == np.roll(choices, 1))
    table.refuse(
        keys[0],
        echoes & (echoes.sum() > max(0.9 * (made & filled).sum(), 5)),
        "each choice comes twice, first with no outcome. To read it once, pass "
        f"{reading.advise('keep', {table.headers[keys[0]]: '*'})}.",
    )


def some_choice_has_one(trials: Trials) -> None:
    """A column of outcomes that is blank beside every choice is misplaced, or misnamed."""
    table, outcomes, made = trials.table, trials.outcomes, trials.choices.made
    if outcomes.keys and made.any() and not outcomes.counts[made].any():
        raise table.error(
            outcomes.keys[0],
            int(made.argmax()),
            f"no choice has an outcome. If they are on later rows, use {option('later')}. If the "
            f"task has none, pass {table.advise_role(outcomes.keys[0].partition('_')[0], '')}.",
        )


def none_is_the_sum_of_the_rest(trials: Trials) -> None:
    """A row of totals that has no label must not pass for a missed trial."""
    table, made, keys = trials.table, trials.choices.made, trials.outcomes.keys
    if made.all() or not keys:
        return
    # A miss may have any text for its reward.
    values = pd.to_numeric(pd.Series(table.text(keys[0])), errors="coerce")
    is_odd = ~made & values.notna() & ~values.isin(values[made])
    files, subjects = table.sheet_of_row, table.text("subject")
    for groups, summary in product(([files], [files, subjects]), ("sum", "mean")):
        if is_odd.any():
            totals = values.where(made).groupby(groups).transform(summary)
            is_last = ~pd.Series(made)[::-1].groupby([x[::-1] for x in groups]).cummax()[::-1]
            table.refuse(keys[0], np.isclose(values, totals, 0.01) & is_odd & is_last, TOTALS)


def nines_are_declared(trials: Trials) -> None:
    """A run of nines, far beyond all other outcomes, is a code for a missing one."""
    table, values, nines = trials.table, trials.outcomes.values, trials.outcomes.nines
    if (undeclared := nines & ~np.isnan(values)).any():
        codes, others = [f"{x:g}" for x in np.unique(values[undeclared])], values[~nines]
        raise AifgymError(
            f"{table.place(int(undeclared.any(axis=1).argmax()))}: the outcome {codes[0]} looks "
            f"like a code for a missing one, as the others are {np.nanmin(others):g} to "
            f"{np.nanmax(others):g}. If it is, pass {table.reading.advise('missing', codes)}. If "
            "it is real, rescale the outcomes."
        )


def blanks_mean_not_shown(trials: Trials) -> None:
    """Where outcomes are hardly ever 0, a blank among the others may well stand for that."""
    table, outcomes, choices = trials.table, trials.outcomes, trials.choices
    rows, made, sums = trials.rows, choices.made, sums_of(trials.rows)
    doubtful = []
    if _could_be_zeros(table, made, outcomes.as_written[choices.chosen]):
        doubtful = [key for key in outcomes.keys if key != "forgone"]
    if "forgone" in outcomes.given:
        others = outcomes.as_written[choices.chosen[:, ::-1]]
        # Tasks often hide the forgone outcome of some trials, so only one value alone is odd.
        if pd.Series(others).nunique() == 1 and _could_be_zeros(table, made, others):
            doubtful.append("forgone")
    names = [part for key in doubtful for part in sums.get(key, [key]) if part in rows]
    for name, changes in trials.reading.recode.items():
        if "" in map(cells.folded, [*changes, *changes.values()]):  # the user has spoken of blanks
            names = [key for key in names if key != rows.find(name)]
    if not names:
        return
    zero, hidden = (
        trials.reading.advise("recode", {x: {"": to} for x in names}) for to in (0, "NA")
    )
    # With one outcome a row, the other blanks are those of the arms that were not chosen.
    is_recodable = "reward" in table or outcomes.counts.max() > 1
    arms = choices.chosen[:, ::-1] if doubtful == ["forgone"] else choices.chosen
    table.refuse(
        doubtful[0],
        (arms & np.isnan(outcomes.as_written)).any(axis=1),
        "an outcome is blank, and few or none are 0. If a blank means no reward, "
        f"{f'pass {zero}' if is_recodable else 'write 0 for the chosen arm'}. If it means that "
        f"nothing was shown, so that nothing is learned, pass {hidden}.",
    )


def _could_be_zeros(table: Table, made: np.ndarray, values: np.ndarray) -> bool:
    """Whether a subject has no 0 among these outcomes of the choices, but blanks between them."""
    if not (blank := np.isnan(values)).any() or blank.all():
        return False
    subjects = pd.factorize(table.text("subject")[made])[0]
    has_zero = np.bincount(subjects, values == 0) > _STRAY_ZEROS * np.bincount(subjects, blank)
    if has_zero.all():
        return False
    # A step, a block or a last stretch with no outcomes at all is the task's design.
    groups = [x[made] for x in table.groups("subject", "session", "block", "context", "step")]
    filled = pd.Series(values).groupby(groups).bfill()
    if is_one_value := len(np.unique(values[~blank])) == 1:
        filled = filled.groupby(groups).ffill()
    counts = np.bincount(subjects, blank & filled.notna())
    few = 0 if is_one_value else np.maximum(_STRAY_BLANKS * np.bincount(subjects), 1)
    return bool((~has_zero & (counts > np.maximum(few, _FEW_BLANKS * has_zero.any()))).any())
