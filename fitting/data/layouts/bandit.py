"""Tables of choices among arms: a bandit's trials, and any task that a lab saves in that way."""

import re
from dataclasses import replace

import gymnasium as gym
import numpy as np

from aifgym.envs.outcomes import bandit_spaces, is_bandit, reward_facts, trial_outcomes
from aifgym.episodes import MISSED, Episodes, Steps, last_steps, rows_before_steps
from aifgym.errors import AifgymError, listing
from aifgym.fitting.data.columns import column_values, count_trials, has_column, trial_starts
from aifgym.fitting.data.roles.keys import column_key
from aifgym.fitting.data.steps import stimuli
from aifgym.fitting.data.steps.arms import advise_order, arm_keys, have_an_order
from aifgym.fitting.data.steps.decisions import missed_trials
from aifgym.fitting.data.steps.trials import Trials
from aifgym.metadata import Metadata
from aifgym.task import Task

ACTION, EPISODE = "choice", "block"


def read(trials: Trials, world: gym.Env | None) -> Episodes:
    """Return a step for each decision, whose observation is what each arm was seen to pay."""
    table, arrangement, choices = trials.table, trials.arrangement, trials.choices
    actions, outcomes = choices.actions, trials.outcomes.values
    available_keys, option_keys = choices.keys("available"), choices.keys("option")
    flags = [table.flags(key, blank=None) for key in available_keys]
    available = np.stack(flags, axis=1) if flags else None
    used = {"choice", "forced", "forgone", *trials.outcomes.keys, *available_keys, *option_keys}
    rows, carried = arrangement.rows, arrangement.carried(table, used)
    metadata: Metadata = {"arms": choices.arms}
    if option_keys:
        carried |= {key: table.text(key)[rows] for key in option_keys}
        shown = stimuli.stimuli_of(table, option_keys)
        metadata = {"arms": shown, "positions": choices.arms, "option_columns": option_keys}
        actions, outcomes, available = stimuli.as_arms(
            table, option_keys, shown, actions, outcomes, available
        )
    if trials.outcomes.keys in ([], ["forgone"]):
        metadata["no_reward"] = table.lacks("reward")

    missed = missed_trials(table, arrangement.trials, actions == MISSED)
    outcomes[missed & (actions != MISSED)] = np.nan
    actions[missed] = MISSED
    scored = ~table.flags("forced", blank=False) & ~missed
    if available is not None:
        scored &= available.sum(axis=1) > 1
        # A missed trial may offer nothing, but its probabilities still have to be defined.
        available = (available | ~available.any(axis=1, keepdims=True))[rows]
    task, steps = bandit_steps(actions[rows], outcomes[rows], arrangement.lengths, scored[rows])
    steps = replace(steps, available=available, order=arrangement.order, columns=carried)
    return arrangement.episodes(task, steps, **metadata)


def bandit_steps(
    actions: np.ndarray, outcomes: np.ndarray, lengths: np.ndarray, scored: np.ndarray
) -> tuple[Task, Steps]:
    """Return the task and steps of these choices. `outcomes` is (steps, arms), NaN if hidden."""
    shown, outcomes = ~np.isnan(outcomes), np.nan_to_num(outcomes)
    spaces = bandit_spaces(outcomes.shape[1], min(outcomes.min(), 0), max(outcomes.max(), 1))
    # An episode's first observation shows nothing.
    shape = (len(actions) + len(lengths), outcomes.shape[1])
    after = rows_before_steps(lengths) + 1
    observations = {"outcomes": np.zeros(shape), "shown": np.zeros(shape, np.int8)}
    observations["outcomes"][after], observations["shown"][after] = outcomes, shown
    rewards = np.where(actions == MISSED, 0.0, outcomes[np.arange(len(actions)), actions])
    ends = last_steps(lengths)
    steps = Steps(observations, actions, rewards, ends, np.zeros_like(ends), scored)
    return Task(*spaces, reward_facts(outcomes)), steps


def suits(data: Episodes) -> bool:
    """Return whether the observations are those of a bandit, perhaps with more beside."""
    return is_bandit(data.task)


def columns(data: Episodes) -> dict[str, np.ndarray] | None:
    """Return `choice`, each arm's outcome and availability, and `forced`."""
    steps, outcomes = data.steps, outcome_table(data)
    made = steps.actions != MISSED
    extras = data.task.observation_space.keys() - {"outcomes", "shown"}
    if data.task.action_space.start != 0 or not all(has_column(data, key) for key in extras):
        return None
    paid = np.nan_to_num(outcomes[made, steps.actions[made]])
    if not np.array_equal(paid, steps.rewards[made]):
        return None
    actions, available = steps.actions, steps.available
    labels = data.metadata.get("arms")
    if (offered := _offered(data)) is not None:
        labels = [key.removeprefix("option_") for key in data.metadata["option_columns"]]
        actions = np.where(made, (offered == actions[:, None]).argmax(axis=1), MISSED)
        outcomes = stimuli.by_position(outcomes, offered, np.nan)
        available = None if available is None else stimuli.by_position(available, offered, 0)
        available = None if available is None or available.all() else available
    found = {"choice": actions if labels is None else np.array([*labels, ""], object)[actions]}
    if (forced := made & ~steps.scored).any():
        found["forced"] = forced.astype(int)
    suffixes = _suffixes(labels or [], outcomes.shape[1])
    if not np.isnan(outcomes).all():
        found |= {f"outcome_{name}": one for name, one in zip(suffixes, outcomes.T, strict=True)}
    if available is not None:
        flags = available.astype(int).T
        found |= {f"available_{name}": one for name, one in zip(suffixes, flags, strict=True)}
    return found


def _suffixes(labels: list[str], count: int) -> list[str]:
    """The arms' own labels where those can end a header, as they say whose column is whose."""
    keys = {column_key(label) for label in labels if re.fullmatch(r"\w[\w ]*", label)}
    from_zero = labels == [str(arm) for arm in range(count)]
    usable = len(keys) == count and len(set(map(str.isdecimal, labels))) == 1 and not from_zero
    return labels if usable else [str(n + 1) for n in range(count)]


def describe(data: Episodes) -> dict[str, str]:
    """Return the arms' shares, the missed and forced trials, the feedback and the rewards."""
    steps, labels, first = data.steps, data.arm_labels, trial_starts(data)
    made, (outcomes, shown) = steps.actions != MISSED, trial_outcomes(data)
    arms = np.where(made, steps.actions - data.task.action_space.start, 0)
    shares = np.bincount(arms[made], minlength=len(labels)) / max(made.sum(), 1)
    by_arm = (f"{label}: {share:.0%}" for label, share in zip(labels, shares, strict=True))
    rewards, is_paid = outcomes[shown], made & shown[np.arange(len(made)), arms]
    return {
        "arms": f"{len(labels)}, chosen {listing(by_arm)}",
        "misses": f"{(first & ~made).sum():,}",
        "no reward shown": f"{count_trials(first, made) - count_trials(first, is_paid):,}",
        "forced trials": f"{count_trials(first, made & ~steps.scored):,}",
        "feedback": feedback_kind(data) if rewards.size else "none",
        "rewards": f"{rewards.min():g} to {rewards.max():g}" if rewards.size else "none shown",
    }


def outcome_table(data: Episodes) -> np.ndarray:
    """Return each step's (steps, arms) outcomes, with NaN where one was not shown."""
    outcomes, shown = trial_outcomes(data)
    if shown.all() and (outcomes == outcomes.round()).all():
        return outcomes.astype(int)
    return np.where(shown, outcomes, np.nan)


def feedback_kind(data: Episodes) -> str:
    """Return "full" if choices show every arm on offer, "partial" if only one, or "mixed"."""
    steps, shown = data.steps, trial_outcomes(data)[1]
    made = ~data.missed
    if (shown | ~steps.offered)[made].all():
        return "full"
    return "mixed" if (shown.sum(axis=1) > 1)[made].any() else "partial"


def arm_values(data: Episodes, prefix: str) -> np.ndarray | None:
    """Return the carried columns `prefix`_1 to _K as (steps, arms), or None if there are none.

    They may also be named after the arms. With options they go by position. A blank is NaN, and
    so is the value of a stimulus that is not on offer.
    """
    prefix, arms, offered = column_key(prefix), data.arm_labels, _offered(data)
    keys = [column_key(name) for name in data.steps.columns]
    suffixes = [key.removeprefix(f"{prefix}_") for key in keys if key.startswith(f"{prefix}_")]
    labels = data.metadata.get("positions", arms)
    if len(suffixes) != len(labels) or not any(map(str.isdecimal, suffixes)):
        named_after_arms = set(map(column_key, arms)) <= set(suffixes)
        labels, offered = (arms, None) if named_after_arms else (labels, offered)
    if not (keys := arm_keys("The table", prefix, suffixes, labels)):
        return None
    is_ordered = have_an_order(labels) or "arms" in data.metadata.get("reading", {})
    if keys[0][-1].isdecimal() and offered is None and not is_ordered:
        raise AifgymError(
            f"The arms {listing(labels)} do not say whose column {keys[0]} is. "
            f"{advise_order(keys[0], labels)}"
        )
    values = [column_values(data, key) for key in keys]
    if any(one.dtype == object for one in values):
        raise AifgymError(f"The columns {listing(keys)} must hold numbers.")
    stacked = np.stack(values, axis=1)
    return stacked if offered is None else stimuli.by_arm(stacked, offered, len(arms))


def _offered(data: Episodes) -> np.ndarray | None:
    """The arm at each position at each step, if the data have options."""
    keys = data.metadata.get("option_columns")
    if not keys or not set(keys) <= set(data.steps.columns):
        return None
    return stimuli.arms_at_positions([data.steps.columns[key] for key in keys], data.arm_labels)
