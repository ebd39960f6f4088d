"""Rules about who is who."""

import re
import unicodedata

import numpy as np
import pandas as pd

from aifgym.errors import AifgymError, listing, option
from aifgym.fitting.data import cells
from aifgym.fitting.data.files import bids
from aifgym.fitting.data.files.gathering import PARTITION
from aifgym.fitting.data.problems import StructureError, check_each
from aifgym.fitting.data.reading import FILE_NAME, Blank
from aifgym.fitting.data.roles.joining import VISIT
from aifgym.fitting.data.roles.keys import is_role
from aifgym.fitting.data.roles.screens import without_choice
from aifgym.fitting.data.roles.table import Table
from aifgym.fitting.data.steps.trials import Trials

_LIKE_AN_ID = re.compile(
    r"(participant|subject|subj|sub|worker|prolific|person|user|animal|pp?|s)_?"
    r"((p|private_|public_)?id|nr|num|number|no|code)?|id"
)
_NO_ID = re.compile("screen|phase|cond|task|type|stage|block|run|round|game|stim")
_IN_NO_ORDER = re.compile(r"[0-9a-f]{32}")  # as Parquet's writers name the parts of a table


def ids_are_not_under_another_header(trials: Trials) -> None:
    """Before each file passes for one person's, no column may look like several people's ids."""
    table = trials.as_saved
    if "subject" in trials.reading.columns or all("subject" in part for part in trials.parts):
        return
    if table.choice_keys[0] in table:  # other rows may say anything, such as END OF FILE
        table = table.take(trials.kept & ~without_choice(trials.all_rows))
    # Ids mostly come first. Where no trial's number recurs, that column is something else.
    is_counted = "trial" in table and len(pd.unique(table.text("trial"))) == len(table)
    for position, key in enumerate(table.columns):
        named_so = bool(_LIKE_AN_ID.fullmatch(key))
        placed_so = position == 0 and not is_counted and not _NO_ID.search(key)
        if not is_role(key) and (named_so or placed_so) and _holds_ids(table, key, named_so):
            raise StructureError(
                f"{table.name} has no column subject, and a file may not be one person's. Say "
                f"which it is, as in {table.advise_role('subject', Blank('HEADER'))}. If each file "
                f"is one person's, pass {table.advise_role('subject', '')}."
            )


def _holds_ids(table: Table, key: str, named_so: bool) -> bool:
    rows = pd.DataFrame({"file": table.text("subject"), "id": table.text(key)})[~table.blank(key)]
    people = rows.groupby(["file", "id"], sort=False)
    in_stretches = people.ngroup().is_monotonic_increasing and people.size().min() > 1
    several_in_a_file = people.ngroups > rows["file"].nunique() and (named_so or in_stretches)
    one_in_several_files = people.ngroups > rows["id"].nunique() and named_so
    return (several_in_a_file or one_in_several_files) and people.ngroups <= len(rows) / 2


def all_are_listed(trials: Trials) -> None:
    """A table of subjects has a row for everyone whose trials are read."""
    if people := trials.people:
        table, unlisted = trials.as_saved, people.text("subject") == ""
        unlisted &= ~without_choice(table) if trials.layout == "bandit" else True
        if absent := set(table.text("subject")[unlisted]) - {""}:
            listed = listing(sorted(absent))
            raise AifgymError(f"{people.name} has no row for the subjects {listed}. Add them.")


def columns_agree_with_the_list(trials: Trials) -> None:
    """A column that both the trials and the table of subjects have is the same in both."""
    if not (people := trials.people):
        return

    def agrees(key: str) -> None:
        own, listed = trials.as_saved.folded(key), people.folded(key)
        problem = f"it is not as in {people.name}. Correct or rename one."
        trials.as_saved.refuse(key, (own != listed) & (own != "") & (listed != ""), problem)

    check_each(
        agrees, [key for key in people.columns if key != "subject" and key in trials.as_saved]
    )


def visits_are_told_apart(trials: Trials) -> None:
    """One subject's files, such as before/a.csv and after/a.csv, may not be one history."""
    table, parts = trials.as_saved, trials.parts
    if len(parts) == 1 or "session" in trials.reading.columns:
        return
    keys = ["subject", *(key for key in ("session", "block") if key in table)]
    places = pd.DataFrame({key: table.text(key) for key in keys} | {"part": table.sheet_of_row})
    places = places[places["subject"] != ""].drop_duplicates()
    places["first"] = places.groupby(keys)["part"].transform("first")
    for place in places[places["part"] != places["first"]].itertuples():
        first, again = table.sheets[place.first], table.sheets[place.part]
        # The numbers of its trials put the parts of a partitioned table back in order.
        if "trial" in table and all(map(PARTITION.fullmatch, again.file.folders or [""])):
            continue
        if "trial" not in table and _IN_NO_ORDER.search(again.label):
            raise StructureError(
                f"Nothing says whether {first.name} or {again.name} came first. Name a column that "
                f"orders the trials, as in {table.advise_role('trial', Blank('HEADER'))}."
            )
        is_unnamed = "subject" not in {*parts[place.part].columns, *trials.reading.columns}
        is_apart = first.file.folders != again.file.folders or VISIT.search(again.label)
        is_false_start = "trial" not in table and 2 * len(first.frame) < len(again.frame)
        if is_unnamed or is_apart or is_false_start or np.array_equal(first.cells, again.cells):
            as_people = f" If they are two people, pass {table.advise_role('subject', FILE_NAME)}."
            raise AifgymError(
                f"{first.name} and {again.name} give their subject the same name "
                f"({place.subject}). If learning restarts in each, pass "
                f"{table.advise_role('session', FILE_NAME)}. If it goes on, pass "
                f"{table.advise_role('block', FILE_NAME)} and {option('carry_over', True)}."
                f"{as_people if is_unnamed and not bids.is_events(again.file.path) else ''} If one "
                "is a copy or a false start, leave it out."
            )


def ids_differ_clearly(trials: Trials) -> None:
    """A slip in an id would split one learner's history in two."""
    table, first_spelling = trials.table, dict[str, str]()
    for name in map(cells.name, table.factorised("subject")[1]):
        plain = re.sub(r"\.+0?$", "", unicodedata.normalize("NFKC", name).casefold())
        if (earlier := first_spelling.setdefault(plain, name)) != name:
            problem = f"{name} is very like {earlier}. Spell them alike, or more differently."
            table.refuse("subject", table.names("subject") == name, problem)
