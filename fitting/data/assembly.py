"""Building Episodes from what the readers found."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from aifgym.envs.bandit import bandit_spaces, reward_facts
from aifgym.episodes import MISSED, Episodes, Steps, last_steps, spans, starts_of
from aifgym.fitting.data.ordering import Layout
from aifgym.fitting.data.table import Table
from aifgym.task import Task


def bandit_episodes(
    actions: np.ndarray,
    outcomes: np.ndarray,
    lengths: np.ndarray,
    runs: np.ndarray,
    subjects: Any,
    arms: Sequence[str],
    **others: Any,
) -> Episodes:
    """`outcomes` is (trials, arms), with NaN where not shown. `others` are fields of Steps."""
    shown, outcomes = ~np.isnan(outcomes), np.nan_to_num(outcomes)
    spaces = bandit_spaces(len(arms), min(outcomes.min(), 0), max(outcomes.max(), 1))
    task = Task(*spaces, reward_facts(outcomes))
    # An episode's first observation shows nothing.
    shape = (len(actions) + len(lengths), len(arms))
    after = spans(starts_of(lengths + 1) + 1, lengths)
    observations: dict[str, np.ndarray] = {
        "outcomes": np.zeros(shape),
        "shown": np.zeros(shape, np.int8),
    }
    observations["outcomes"][after], observations["shown"][after] = outcomes, shown
    rewards = np.where(actions == MISSED, 0.0, outcomes[np.arange(len(actions)), actions])
    ends = last_steps(lengths)
    steps = Steps(observations, actions, rewards, ends, np.zeros_like(ends), **others)
    return Episodes.from_steps(
        task, steps, lengths, runs, subjects, restarts=True, metadata={"arms": list(arms)}
    )


def carried_columns(table: Table, layout: Layout, used: Collection[str]) -> dict[str, np.ndarray]:
    others = (key for key in table.columns if key not in used and key not in layout.columns)
    names = {key: key if key.startswith("other_") else table.headers[key] for key in others}
    return layout.columns | {name: table.text(key)[layout.rows] for key, name in names.items()}
