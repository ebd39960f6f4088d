"""Rules about which files and columns there are."""

import re

from aifgym.errors import AifgymError
from aifgym.fitting.data.inspection import groups_in_brief
from aifgym.fitting.data.problems import Remark, StructureError, check_each, together
from aifgym.fitting.data.reading import FILE_NAME
from aifgym.fitting.data.roles.choosing import not_read
from aifgym.fitting.data.roles.editing import sums_of
from aifgym.fitting.data.roles.keys import is_role, role_key
from aifgym.fitting.data.steps.trials import Trials

_LIKE_A_REWARD = re.compile(
    r"(\w+_)?(points?|pay(off|out)?|feedback|rew|reward(ed)?|outcome|wins?|won|gains?)"
)


def every_file_is_read(trials: Trials) -> None:
    """No file that may have been meant as trials is left out."""
    if trials.chosen.problems:
        raise together(trials.chosen.problems)
    if trials.chosen.passed_over:
        raise Remark(not_read(trials.chosen.passed_over))


def named_columns_exist(trials: Trials) -> None:
    """Each column that a keyword names is there, and so are the choices."""
    table, reading = trials.as_saved, trials.reading
    needed = table.choice_keys if trials.layout == "bandit" else []
    needed += [role_key(role) for role, text in reading.columns.items() if text]
    check_each(table.text, [key for key in needed if key not in sums_of(table)])


def every_file_has_the_roles(trials: Trials) -> None:
    """A role that some files lack would be blank in them. Their names may give the subject."""
    columns, parts = trials.reading.columns, trials.parts
    named = {role_key(role) for role, text in columns.items() if text not in ("", FILE_NAME)}
    for key, header in trials.as_saved.headers.items():
        lacking = [part for part in parts if key not in part]
        is_needed = key in named or (is_role(key) and key != "subject")
        if is_needed and 0 < len(lacking) < len(parts):
            raise AifgymError(
                f"{lacking[0].name} has no column {header}, which others have. Add it, or give one "
                f"of these:\n{groups_in_brief(trials.chosen.sheets)}"
            )


def a_reward_is_named(trials: Trials) -> None:
    """A table needs no reward, but one under another header must not go unused."""
    table = trials.as_saved
    if "reward" in {*table.columns, *map(role_key, trials.reading.columns)}:
        return
    if not any(key.startswith("outcome_") for key in table.columns):
        is_likely = trials.asks_for_reward and any(map(_LIKE_A_REWARD.fullmatch, table.columns))
        none = f"If there is none, pass {table.advise_role('reward', '')}."
        raise (StructureError if is_likely else Remark)(f"{table.lacks('reward')} {none}")
