"""What episodes say of their own origin."""

from collections.abc import Mapping, Sequence
from typing import Any, TypedDict


class Metadata(TypedDict, total=False):
    """Plain values, which are saved with the episodes. Any of them may be absent."""

    # Of a recording or a simulation:
    env: dict[str, Any]  # its id, options and time limit
    agent: str
    options: dict[str, Any]
    parameters: dict[str, Any]  # each a number, or a list of one a run
    labels: Mapping[str, Any]  # the agent's names for the entries of its beliefs
    seed: int | None
    agent_seed: int
    repeats: int
    # Of a table:
    reading: dict[str, Any]  # the keywords that `read_data` was given
    arms: list[str]
    positions: list[str]  # the responses, where each picked an option that was shown there
    option_columns: Sequence[str]  # the columns that say which option was at each position
    no_reward: str  # what to ask if an agent needs the rewards, which the table lacks
    rows: list[int]  # how many there were, and how many were kept
    not_read: int  # files that were passed over
    levels: dict[str, list]  # of each carried column that has its own order
    decimal: str | None  # the mark in carried columns' numbers, or None if the files differ
    observed: dict[str, list]  # for each column put in the observations, its kind and labels
