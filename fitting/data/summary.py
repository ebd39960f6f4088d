"""What a dataset holds, in words, so that a misreading is seen before it is fitted."""

import numpy as np
import pandas as pd

from aifgym.episodes import Episodes
from aifgym.errors import listing
from aifgym.fitting.data.cells import BLANKS
from aifgym.fitting.data.columns import count_trials, trial_starts
from aifgym.fitting.data.layouts import layouts_of
from aifgym.fitting.data.roles.keys import STRUCTURE

_RESTARTING = ("session", "block", "context")
_BLANKS = {form(text) for text in BLANKS for form in (str.lower, str.upper)} | {"NaN"}


def summarise(data: Episodes) -> dict[str, str]:
    """Return short lines by name: the rows, subjects, trials and episodes, and the layout's own.

    A trial of several decisions counts once.
    """
    steps, first = data.steps, trial_starts(data)
    trials = data.sum_by_run(first).astype(int)
    lines = _rows(data) | {"subjects": f"{len(data.subjects)} ({listing(data.subjects, 5)})"}
    if "session" in steps.columns:
        sessions = pd.Series(steps.columns["session"]).groupby(data.run_of_step).nunique()
        lines["sessions"] = _counts(sessions.to_numpy())
    lines["trials"] = f"{_counts(trials)}; {count_trials(first, steps.scored):,} scored"
    if not first.all():
        lines["decisions"] = f"{len(first):,}; {steps.scored.sum():,} scored"
    if len(data) > len(data.subjects):
        goes_on = ["block"] if data.metadata.get("reading", {}).get("carry_over") else []
        causes = [key for key in _RESTARTING if key in steps.columns and key not in goes_on]
        afresh = f"; learning starts afresh in each ({listing(causes)})"
        lines["episodes"] = f"{len(data):,}{afresh if data.restarts and causes else ''}"
    lines |= layouts_of(data)[0].describe(data)
    if others := [name for name in steps.columns if name not in STRUCTURE]:
        lines["other columns"] = listing((name + _blanks(data, name) for name in others), 8)
    return lines


def _rows(data: Episodes) -> dict[str, str]:
    lines = {}
    if unread := data.metadata.get("not_read"):
        lines["files not read"] = f"{unread:,}"
    if rows := data.metadata.get("rows"):
        lines["rows"] = f"{rows[0]:,}; {rows[1]:,} kept"
        lines |= {"rows not kept": f"{rows[0] - rows[1]:,}"} if rows[0] > rows[1] else {}
    return lines


def _blanks(data: Episodes, name: str) -> str:
    column = data.steps.columns[name]
    count = pd.Series(column, dtype=object).isin(_BLANKS).sum()
    return f" ({count:,} blank)" if count else ""


def _counts(by_subject: np.ndarray) -> str:
    least, most = by_subject.min(), by_subject.max()
    return f"{by_subject.sum():,}, {least if least == most else f'{least} to {most}'} a subject"
