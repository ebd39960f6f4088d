"""Rules about the choices and the arms."""

import numpy as np
import pandas as pd

from aifgym.errors import AifgymError, listing, option
from aifgym.fitting.data import cells
from aifgym.fitting.data.problems import StructureError
from aifgym.fitting.data.reading import Blank, typed
from aifgym.fitting.data.roles.screens import SCREEN
from aifgym.fitting.data.steps.trials import Trials

_NO_ACCIDENT = 7  # times that two codes should have met, and never did


def decisions_side_by_side_are_clear(trials: Trials) -> None:
    """Numbered choices are neither one choice in one-hot form, nor trials that can end early."""
    table, keys = trials.rows, trials.rows.choice_keys
    if len(keys) == 1:
        return
    codes = np.stack([table.labels(key) for key in keys], axis=1)
    if np.isin(codes, ["0", "1", ""]).all() and ((codes == "1").sum(axis=1) < 2).all():
        raise AifgymError(
            f"In {table.name}, {listing(table.headers[key] for key in keys)} look like one choice "
            "that is coded one-hot. Put the chosen arm's code in one column, named choice."
        )
    if "reward" in table and "" not in table.reading.missing:
        paid = (table.folded("reward") != "0") & ~table.missed("reward")
        table.refuse(
            keys[-1],
            paid & (codes[:, -1] == "") & (codes[:, 0] != ""),
            "it is blank, yet the trial has a reward. If trials can end early, give each decision "
            "a row, with a column step. If it is a miss, pass "
            f"{table.reading.advise('missing', [''])}.",
        )


def codes_are_arms(trials: Trials) -> None:
    """No code that may stand for a miss, or for something that is no choice, becomes an arm."""
    choices, reading = trials.choices, trials.reading
    if not (doubts := choices.doubts):
        return
    reasons = listing((f"the code {code} {why}" for code, why in doubts.items()), 8)
    answers = []
    if len(choices.arms) > 1:
        verb = "it is a miss" if len(doubts) == 1 else "they are misses"
        answers.append(f"If {verb}, pass {reading.advise('missing', list(doubts))}.")
    could_be_arms = (choices.by_codes_alone and "forgone" not in trials.table) or reading.arms
    if could_be_arms and not trials.signs_of_screens and not _kinds_of_row(trials):
        every = choices.seen if choices.by_codes_alone else [*choices.arms, *doubts]
        answers.append(f"If every code is an arm, pass {option('arms', typed(every))}.")
    answers.append(f"If such rows are no trials, say which are, with {option('keep')}.")
    raise choices.error(f"{reasons}. {' '.join(answers)}", next(iter(doubts)))


def there_are_two_arms(trials: Trials) -> None:
    """One code alone is no choice, as where a go/no-go task leaves the other blank."""
    choices, table = trials.choices, trials.table
    if len(choices.arms) > 1 or choices.doubts:
        return
    arms = option("arms", [*typed(choices.arms), Blank("OTHER")])
    start = "List"
    if table.blank("choice").any():
        waiting = table.reading.advise("recode", {"choice": {"": "wait"}})
        start = f"If a blank is the choice not to respond, pass {waiting}. If it is a miss, list"
    raise choices.error(
        f"every choice is {choices.arms[0]}. {start} the other arms too, as in {arms}."
    )


def everyone_has_the_same_arms(trials: Trials) -> None:
    """Two spellings of the same arms must not pass for twice as many."""
    choices, table = trials.choices, trials.table
    if not choices.by_codes_alone or len(arms := choices.arms) < 3:
        return
    actions = choices.actions[choices.made]
    as_arms = f"If every code is an arm, pass {option('arms', typed(choices.seen))}."
    visits = pd.Series(actions).groupby(
        [x[choices.made] for x in (table.sheet_of_row, *table.groups("subject", "session"))]
    )
    used = _uses(visits.ngroup().to_numpy(), actions, len(arms))
    together = _together(used)
    if arms[0] == "0" and not together[0, -1]:
        why = "some subjects' choices may count from 0, and others' from 1"
        raise choices.error(f"{why}. Make them count alike. {as_arms}")
    if len(sets := _sets(together, arms, 2)) < 2:
        # How often those who chose one arm would have chosen the other, were they like the rest.
        expected = np.outer(used.sum(axis=1) @ (used > 0), used.sum(axis=0) / used.sum())
        apart = np.argwhere(~together & (np.minimum(expected, expected.T) > _NO_ACCIDENT))
        sets = [[arms[arm]] for arm in apart[0]] if len(apart) else []
    if sets:
        spelling = table.reading.advise("recode", {"choice": {Blank("OLD"): Blank("NEW")}})
        raise choices.error(
            f"no subject's session or file has both {listing(sets[0])} and {listing(sets[1])}. If "
            f"they are two spellings of the same arms, make them one, as in {spelling}. {as_arms}"
        )


def codes_come_from_one_kind_of_row(trials: Trials) -> None:
    """What another screen logs in the column of choices, such as a sound's start, is no arm."""
    if not trials.signs_of_screens and (found := _kinds_of_row(trials)):
        (header, sets), table = found, trials.table
        keep = table.reading.advise("keep", {Blank("HEADER"): Blank("VALUE")})
        raise StructureError(
            f"In {table.name}, {listing(sets[0])} and {listing(sets[1])} never come with the same "
            f"{header}, so some rows may be no trials. Say which are, as in {keep}. If all are, "
            f"list every arm, as in {option('arms', Blank('CODES'))}."
        )


def _kinds_of_row(trials: Trials) -> tuple[str, list[list[str]]] | None:
    """A column that may name screens and parts the codes into sets, and those sets."""
    table, choices = trials.table, trials.choices
    # A word such as "timeout" has a kind of row to itself, and is asked about as a miss.
    codes = [code for code in choices.seen if not cells.MISS_WORDS.search(code)]
    if not choices.by_codes_alone or len(codes) < 3:
        return None
    for key in filter(SCREEN.search, table.columns):
        indices = pd.Index(codes).get_indexer(choices.codes)
        together = _together(
            _uses(table.text(key)[indices >= 0], indices[indices >= 0], len(codes))
        )
        if len(sets := _sets(together, codes, 1)) > 1 and max(map(len, sets)) > 1:
            return table.headers[key], sets
    return None


def _uses(units: np.ndarray, actions: np.ndarray, arms: int) -> np.ndarray:
    """How often each arm is chosen in each unit, as (units, arms)."""
    units = pd.factorize(units)[0]
    return np.bincount(units * arms + actions, minlength=(units.max(initial=0) + 1) * arms).reshape(
        -1, arms
    )


def _together(used: np.ndarray) -> np.ndarray:
    """For each pair of arms, whether both occur in some unit."""
    return (used.T > 0).astype(np.float32) @ (used > 0) > 0


def _sets(together: np.ndarray, arms: list[str], least: int) -> list[list[str]]:
    """The sets of at least so many arms, none of which is used together with another set's."""
    if together.all():
        return [arms]
    from scipy.sparse.csgraph import connected_components  # slow to import, and seldom needed

    count, labels = connected_components(together)
    sets = ([arms[arm] for arm in np.flatnonzero(labels == one)] for one in range(count))
    return [one for one in sets if len(one) >= least]


def forced_is_a_flag(trials: Trials) -> None:
    """`forced` holds 1 or 0."""
    trials.table.flags("forced", blank=False)


def chosen_arms_are_available(trials: Trials) -> None:
    """The choice and the columns of availability agree."""
    table, choices = trials.table, trials.choices
    for arm, key in enumerate(choices.keys("available")):
        problem = f"{table.headers[key]} calls the chosen arm unavailable. Correct one of the two."
        table.refuse("choice", choices.chosen[:, arm] & ~table.flags(key, blank=None), problem)
