"""The checks of a study's trials: one list of rules, which are all applied before any is reported.

A rule looks at the `Trials`, and raises an error that names the cause and the remedy.
"""

from aifgym.fitting.data.checks import choices, columns, order, outcomes, rows, subjects
from aifgym.fitting.data.inspection import columns_in_brief
from aifgym.fitting.data.problems import check_each
from aifgym.fitting.data.steps.trials import Trials

RULES = (
    columns.every_file_is_read,
    columns.named_columns_exist,
    columns.every_file_has_the_roles,
    subjects.ids_are_not_under_another_header,
    subjects.all_are_listed,
    subjects.columns_agree_with_the_list,
    subjects.visits_are_told_apart,
    rows.kept_values_occur,
    rows.rows_without_a_choice_are_misses,
    subjects.ids_differ_clearly,
    order.places_are_filled,
    order.each_trial_comes_once,
    order.blocks_come_in_turn,
    order.onsets_rise,
    outcomes.sums_are_whole,
    outcomes.none_is_left_on_a_dropped_row,
)
"""For a table of any layout."""

RULES_FOR_CHOICES = (
    columns.a_reward_is_named,
    rows.none_is_a_total,
    order.blocks_have_several_trials,
    order.a_miss_loses_few_choices,
    choices.decisions_side_by_side_are_clear,
    choices.codes_are_arms,
    choices.there_are_two_arms,
    choices.everyone_has_the_same_arms,
    choices.codes_come_from_one_kind_of_row,
    choices.forced_is_a_flag,
    choices.chosen_arms_are_available,
    outcomes.rewards_are_numbers,
    outcomes.columns_agree,
    outcomes.no_row_is_cut_short,
    outcomes.each_is_on_its_choices_row,
    outcomes.some_choice_has_one,
    outcomes.none_is_the_sum_of_the_rest,
    outcomes.nines_are_declared,
    outcomes.blanks_mean_not_shown,
)
"""For a table of choices among arms, besides those."""


def check(trials: Trials) -> None:
    """Raise one error with all that the rules find."""
    rules = RULES + RULES_FOR_CHOICES if trials.layout == "bandit" else RULES
    table = trials.as_saved
    saved = {key for part in trials.parts for key in part.columns}
    shown = [(table.headers[key], table.text(key)) for key in table.columns if key in saved]
    check_each(lambda rule: rule(trials), rules, lambda: columns_in_brief(shown))
