"""What a planner is given, and what it returns.

Every planner treats an episode's end alike. The last state is held for the steps that remain:
its preference still counts at each, and nothing more is learned. A constant added to C therefore
changes no choice.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from aifgym.agents.agent import State
from aifgym.agents.discrete.inference.base import Belief, Forecast, Terms
from aifgym.spaces import Numbers


class Outlook(NamedTuple):
    """One group of factors, as it stands now."""

    group: int
    forecast: Forecast
    belief: Belief
    ending: Belief | None = None  # the chance that arriving in each state ends the episode


class Situation(NamedTuple):
    """What a plan depends on besides the beliefs."""

    time: Numbers  # the number of moves made in this episode
    weights: Terms
    precision: Numbers
    prepared: State  # holds what `Planner.prepare` returned


class Plan(NamedTuple):
    """Each policy's terms, and any `later` part of G that is not split into terms."""

    terms: Terms
    later: Numbers = 0.0

    def G(self, weights: Terms) -> Numbers:
        """Return each policy's expected free energy."""
        return self.terms.weighted(weights).G + self.later


class Planner(ABC):
    """Scores `policies` by looking `depth` steps ahead, or with the `clock`, up to step `depth`."""

    def __init__(self, policies: np.ndarray, depth: int, clock: bool) -> None:
        self.policies, self.depth, self.clock = policies, depth, clock

    @abstractmethod
    def plan(self, outlooks: Sequence[Outlook], situation: Situation) -> Plan:
        """Return the plan for these groups. Without a choice, its terms may have one entry."""

    def prepare(self, outlooks: Callable[[], Sequence[Outlook]]) -> State:
        """Return whatever can be computed once for an episode."""
        return {}

    def horizon(self, time: Numbers) -> Numbers:
        """Return how many steps the agent looks ahead at this time."""
        return self.depth - time if self.clock else self.depth
