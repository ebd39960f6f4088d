"""Rules about the order in which each subject met the trials."""

from functools import partial

import numpy as np
import pandas as pd

from aifgym.errors import listing, option
from aifgym.fitting.data.problems import check_each
from aifgym.fitting.data.reading import FILE_NAME, Blank
from aifgym.fitting.data.roles.joining import onsets
from aifgym.fitting.data.roles.keys import STRUCTURE, is_role
from aifgym.fitting.data.steps.decisions import missed_trials
from aifgym.fitting.data.steps.ordering import changes, refuse_blanks
from aifgym.fitting.data.steps.trials import Trials

_MOST_LOST = 2  # of a trial's other choices, before a miss raises a question


def places_are_filled(trials: Trials) -> None:
    """Each column that says where a row belongs has a value in every row."""
    keys = [key for key in STRUCTURE if key in trials.table]
    check_each(partial(refuse_blanks, trials.table), keys)


def each_trial_comes_once(trials: Trials) -> None:
    """No two rows have the same place."""
    table, twins = trials.table, trials.arrangement.twins
    if not len(twins):
        return
    first, second = twins[twins[:, 1].argmin()]
    differing = [key for key, column in table.columns.items() if column[first] != column[second]]
    others = [table.headers[key] for key in differing if not is_role(key)]
    in_one_file = table.sheet_of_row[first] == table.sheet_of_row[second]
    header = Blank("HEADER") if in_one_file else FILE_NAME
    advice = table.advise_role("session" if "block" in table else "block", header)
    table.refuse(
        "trial",
        np.isin(np.arange(len(table)), twins[:, 1]),
        f"trial {table.text('trial')[second]} of subject {table.text('subject')[second]} is a "
        f"duplicate of {table.place(first)}. Delete one, or name the session, block, context or "
        f"step that tells them apart, as in {advice}."
        + (f" They differ in {listing(others)}." if others and in_one_file else ""),
    )


def blocks_come_in_turn(trials: Trials) -> None:
    """There are two forms in which the order of learning could be read in two ways."""
    table, places = trials.table, trials.arrangement
    if "block" not in table or len(places.twins):
        return
    in_time, visit, block = places.in_time, places.visits, places.blocks
    is_first = changes([visit, block], in_time)
    begins = in_time[is_first]
    if not table.reading.carry_over:
        again = begins[pd.DataFrame({"visit": visit, "block": block}).iloc[begins].duplicated()]
        others = {name: text for name, text in table.reading.columns.items() if name != "block"}
        as_context = option("columns", others | {"context": table.headers["block"]})
        table.refuse(
            "block",
            np.isin(np.arange(len(table)), again),
            "this block comes back after another. Give each block its own number, or if learning "
            f"goes on in it, pass {as_context}.",
        )
    elif (np.diff(in_time)[~is_first[1:]] == 1).all():
        early = begins[1:][(np.diff(begins) < 0) & (np.diff(visit[begins]) == 0)]
        table.refuse(
            "block",
            np.isin(np.arange(len(table)), early),
            "the blocks are not in the order of their numbers. Sort the rows, or number the "
            "trials through the session, to say which came first.",
        )


def onsets_rise(trials: Trials) -> None:
    """Events that have left their BIDS file may be out of order, or of several runs."""
    table = trials.table
    if "onset" in table and "duration" in table and "trial" not in table:
        groups = [table.sheet_of_row, *table.groups("subject", "session", "block", "context")]
        table.refuse(
            "onset",
            (onsets(table).groupby(groups).diff() < 0).to_numpy(),
            "it is earlier than in the row before. If it gives the order of the trials, pass "
            f"{table.advise_role('trial', table.headers['onset'])}. If the rows do, pass "
            f"{table.advise_role('onset', '')}.",
        )


def blocks_have_several_trials(trials: Trials) -> None:
    """E-Prime calls its outermost list Block, even where that is the list of trials."""
    table, places = trials.table, trials.arrangement
    is_many = len(places.lengths) == len(table) >= 10 * len(places.subjects)
    if is_many and places.restarts and "block" in table:
        advice = table.advise_role("block", "")
        problem = f"learning would restart on every trial. If this only counts them, pass {advice}."
        raise table.error("block", 0, problem)


def a_miss_loses_few_choices(trials: Trials) -> None:
    """A trial with a miss is skipped whole, which is wrong if `step` only counts rows."""
    table, reading = trials.table, trials.reading
    if "step" not in table or "" in reading.missing:
        return
    numbers, missed = trials.arrangement.trials, table.missed()
    lost = np.bincount(numbers, missed_trials(table, numbers, missed) & ~missed)[numbers]
    table.refuse(
        "choice",
        missed & (lost > _MOST_LOST),
        f"this miss would drop up to {lost.max():.0f} other choices of its trial. To score each "
        f"row by itself, pass {reading.advise('columns', {'step': '', 'trial': ''})}. To drop "
        f"them, pass {reading.advise('missing', [''])}.",
    )
