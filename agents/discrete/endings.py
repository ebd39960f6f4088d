"""Which states end an episode: as the model says, or as the agent has found.

A chance of ending is held for each state of each part of the belief, in the groups that the agent
steers. A truncation is no ending.
"""

from collections.abc import Iterator, Mapping, Sequence

import jax.numpy as jnp
import numpy as np

from aifgym.agents.agent import State
from aifgym.agents.discrete.inference.base import Belief, Inference
from aifgym.spaces import Numbers


class Endings:
    """No state ends an episode. Subclasses say otherwise."""

    is_learned = False

    def start(self) -> State:
        """Return the entries that this adds to a new agent's state."""
        return {}

    def resume(self, state: State) -> State:
        """Return those entries for the start of an episode."""
        return {}

    def update(
        self, state: State, beliefs: Mapping[int, Belief], time: Numbers, terminated: Numbers
    ) -> State:
        """Return the entries that change after the step that led to `beliefs`, by group."""
        return {}

    def chances(self, state: State, group: int) -> Belief | None:
        """Return the chance that arriving in each state of a group ends the episode."""
        return None

    def evidence(self, terminated: Numbers) -> dict[int, Belief]:
        """Return, by group, each state's likelihood of the news that the episode goes on."""
        return {}


class ToldEndings(Endings):
    """An episode ends when any factor reaches one of its `terminal` states."""

    def __init__(self, steered: Mapping[int, Inference], terminal: Sequence[Sequence[int]]) -> None:
        self._ends = {g: _marked(inference, terminal) for g, inference in steered.items()}

    def chances(self, state: State, group: int) -> Belief | None:
        """Return 1 for the terminal states, and 0 for the others."""
        return self._ends.get(group)

    def evidence(self, terminated: Numbers) -> dict[int, Belief]:
        """Rule the terminal states out. An end says nothing, as the world may have other causes."""
        goes_on = 1 - 1.0 * terminated
        return {g: [1 - goes_on * ends for ends in parts] for g, parts in self._ends.items()}


class LearnedEndings(Endings):
    """A state's chance of ending is the share of arrivals there that ended the episode.

    While every episode has ended at the same step, the clock explains that, and no state does.
    """

    is_learned = True

    def __init__(self, steered: Mapping[int, Inference]) -> None:
        self._explained = {g: _marked(x, _leading_to_rest(x)) for g, x in steered.items()}

    def start(self) -> State:
        """Return counts of 0."""
        state: State = {"_earliest_end": np.iinfo(np.int32).max, "_longest_survival": 0}
        for name, explained in self._parts(self._explained):
            state |= {f"{kind}_{name}": 0 * explained for kind in ("_ends", "_arrivals", "_ending")}
        return state

    def resume(self, state: State) -> State:
        """Keep the counts, and turn them into the chances that hold for this episode."""
        kept = {name: state[name] for name in self.start()}
        by_state = state["_longest_survival"] >= state["_earliest_end"]
        for name, explained in self._parts(self._explained):
            share = state[f"_ends_{name}"] / jnp.maximum(state[f"_arrivals_{name}"], 1.0)
            kept[f"_ending_{name}"] = by_state * share * (1 - explained)
        return kept

    def update(
        self, state: State, beliefs: Mapping[int, Belief], time: Numbers, terminated: Numbers
    ) -> State:
        """Count the arrival. Several parts share an end by how well each has predicted ends."""
        earliest, longest = state["_earliest_end"], state["_longest_survival"]
        changes = {
            "_earliest_end": jnp.where(terminated, jnp.minimum(earliest, time), earliest),
            "_longest_survival": jnp.where(terminated, longest, jnp.maximum(longest, time)),
        }
        parts = dict(self._parts({g: beliefs[g] for g in self._explained}))
        rates = {n: (state[f"_ends_{n}"] + 0.01) / (state[f"_arrivals_{n}"] + 0.02) for n in parts}
        blame = {name: (belief * rates[name]).sum() for name, belief in parts.items()}
        for name, belief in parts.items():
            share = blame[name] / sum(blame.values()) if len(parts) > 1 else 1.0
            changes[f"_ends_{name}"] = state[f"_ends_{name}"] + terminated * share * belief
            changes[f"_arrivals_{name}"] = state[f"_arrivals_{name}"] + belief
        return changes

    def chances(self, state: State, group: int) -> Belief | None:
        """Return the shares as they stood when the episode began."""
        if group not in self._explained:
            return None
        return [
            state[f"_ending_{name}"] for name, _ in self._parts({group: self._explained[group]})
        ]

    def _parts(self, by_group: Mapping[int, Belief]) -> Iterator[tuple[str, Numbers]]:
        for group, parts in by_group.items():
            yield from ((f"{group}_{index}", part) for index, part in enumerate(parts))


def _marked(
    inference: Inference, states: Sequence[Sequence[int]] | Mapping[int, Numbers]
) -> Belief:
    """Return 1 in each joint state in which any factor is in one of its `states`, and else 0."""
    factors = inference.group.factors

    def in_any(part: Sequence[int]) -> np.ndarray:
        return np.any([np.isin(inference.states_of(f), states[factors[f]]) for f in part], 0)

    return [1.0 * in_any(part)[:, None] for part in inference.parts]


def _leading_to_rest(inference: Inference) -> dict[int, Numbers]:
    """Return each factor's states from which B leads only to absorbing ones, whatever is done.

    The model itself then says what follows an end there, as when a reward is paid once.
    """
    found: dict[int, Numbers] = {}
    for factor, link in zip(inference.group.factors, inference.group.transitions, strict=True):
        found[factor] = []
        if link.is_known and link.parents == (factor,) and link.support.shape[-1] > 1:
            reaches: Numbers = link.support.any(-1)
            absorbing = reaches.diagonal() & (reaches.sum(0) == 1)
            found[factor] = np.flatnonzero(~absorbing & ~reaches[~absorbing].any(0))
    return found
