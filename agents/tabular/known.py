"""What a user knows of a world: the observations that are preferred, or the transitions."""

from collections.abc import Callable, Iterator, Mapping
from typing import TypeAlias

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from aifgym.agents.agent import State, Step
from aifgym.agents.tabular.induction import Successors, successors_of
from aifgym.agents.tabular.learned import Pair, Prediction, Prior, Rows, mean_gain
from aifgym.agents.tabular.numbering import Numbering
from aifgym.errors import AifgymError
from aifgym.spaces import Numbers, Observation

Preferences: TypeAlias = ArrayLike | Mapping[int, float] | Callable[[Observation], float]
"""The worth of each observation: an array, a dict whose other entries are 0, or a function."""
Dynamics: TypeAlias = ArrayLike | Mapping | Callable[[Observation, Numbers], Observation]
"""B[next][state][action]; a table like a Gymnasium toy world's `P`; or a function of an
observation and an action, which returns the next observation or a list of (probability, next)."""


class KnownWorld:
    """The transitions are given. It learns where episodes end, and rewards unless `preferred`.

    Until it has been there, it takes a state that nothing leads out of for an episode's end.
    """

    def __init__(
        self, dynamics: Dynamics, states: Numbering, actions: Numbering, preferred: Numbers | None
    ) -> None:
        self.given, self.terminal = _read_dynamics(dynamics, states, actions)
        self.preferred, self.end = preferred, states.size
        self.slots = self.given.states.shape[-1]
        self.widths = [self.slots]

    def start(self) -> State:
        """Return the belief before anything is seen."""
        shape = self.given.states.shape
        return {
            "_counts": jnp.zeros(shape, jnp.int32),
            "_reward": jnp.zeros(shape),
            "_noisy": jnp.zeros(shape, bool),
            "_terminal": jnp.asarray(self.terminal),
            "_width": self.slots,
        }

    def predict(self, state: State, rows: Rows, width: int, prior: Prior) -> Prediction:
        """Return the prediction for the states in `rows`."""
        after, chances = (jnp.asarray(array)[rows] for array in self.given)
        successors = Successors(jnp.where(state["_terminal"][after], self.end, after), chances)
        if self.preferred is not None:
            worth = self.preferred * jnp.where(state["_terminal"], prior.horizon, 1)
            reward = Successors(after, chances).expected(worth)
            return Prediction(successors, reward, jnp.zeros_like(reward), jnp.zeros_like(reward))
        counts = state["_counts"][rows]
        rewards = jnp.where(counts > 0, state["_reward"][rows], prior.reward)
        gains = (state["_noisy"][rows] | (counts < 2)) * mean_gain(jnp.maximum(counts, 0.5))
        return Prediction(
            successors, *((chances * x).sum(-1) for x in (rewards, gains, counts == 0))
        )

    def learn(self, state: State, pair: Pair, after: Array, step: Step) -> State:
        """Return the belief once `pair` has led to the state `after`, by this `step`."""
        successors, chances = (jnp.asarray(array)[pair] for array in self.given)
        matches = (successors == after) & (chances > 0)
        cell = (*pair, jnp.where(matches.any(), matches.argmax(), self.slots))  # or else skipped
        count, error = state["_counts"][cell], step.reward - state["_reward"][cell]
        return state | {
            "_counts": state["_counts"].at[cell].add(1),
            "_reward": state["_reward"].at[cell].add(error / (count + 1)),
            "_noisy": state["_noisy"].at[cell].max((count > 0) & (error != 0)),
            "_terminal": state["_terminal"].at[after].set(step.terminated),
        }


def read_preferences(preferences: Preferences, states: Numbering) -> np.ndarray:
    """Return the worth of each state, in the order of their numbers."""
    worth: object = preferences
    if callable(preferences):
        worth = [preferences(observation) for observation in states.values()]
    elif isinstance(preferences, Mapping):
        given = {states.number_of(_whole(key)): value for key, value in preferences.items()}
        worth = [given.get(state, 0.0) for state in range(states.size)]
    return _array("preferences", worth, (states.size,), states.sizes).ravel()


def _read_dynamics(
    dynamics: Dynamics, states: Numbering, actions: Numbering
) -> tuple[Successors, np.ndarray]:
    """Return the successors, and which states are thought to end an episode."""
    terminal = np.zeros(states.size, bool)
    if callable(dynamics) or isinstance(dynamics, Mapping):
        pairs: list[dict[int, float]] = []
        for entries in _entries(dynamics, states, actions):
            chances: dict[int, float] = {}
            pairs.append(chances)
            for chance, observation, *reward_and_end in entries:
                after = states.number_of(observation)
                chances[after] = chances.get(after, 0.0) + chance
                terminal[after] |= any(reward_and_end[1:])
        slots = max(1, *map(len, pairs))
        rows = [[*pair.items(), *[(0, 0.0)] * (slots - len(pair))] for pair in pairs]
        table = np.reshape(rows, (states.size, actions.size, slots, 2))
        given = Successors(table[..., 0].astype(int), table[..., 1])
    else:
        given = successors_of(
            _array("dynamics", dynamics, (states.size, states.size, actions.size))
        )
    sums = given.probabilities.sum(-1)
    if (improper := ~(abs(sums - 1) < 1e-6) | (given.probabilities < 0).any(-1)).any():
        state, action = np.argwhere(improper)[0]
        raise AifgymError(
            f"In dynamics, the chances after action {action} in state {state} (counting from 0) "
            f"sum to {sums[state, action]:g}. They must sum to 1, and none may be negative. "
            "An array's axes are [next state][state][action]."
        )
    stays = (given.states == np.arange(states.size)[:, None, None]) | (given.probabilities == 0)
    return given, terminal | stays.all((1, 2))


def _entries(dynamics: Mapping | Callable, states: Numbering, actions: Numbering) -> Iterator[list]:
    """Yield each pair's list of (probability, next observation, ...)."""
    every_action = list(actions.values())
    for observation in states.values():
        for action in every_action:
            if callable(dynamics):
                found = dynamics(observation, action)
                is_list = isinstance(found, list) and all(isinstance(x, tuple) for x in found)
                yield found if is_list else [(1.0, found)]
            else:
                yield _entry(_entry(dynamics, observation), action)


def _entry(table: Numbers, key: Observation) -> Numbers:
    """Keys are text once they have been through JSON, as in an episode file."""
    try:
        return table[str(key) if isinstance(table, Mapping) and key not in table else key]
    except (LookupError, TypeError):
        raise AifgymError(
            f"dynamics has no entry for {key!r}. A table needs dynamics[observation][action] for "
            "every pair of whole numbers; for other spaces, give a function."
        ) from None


def _whole(key: object) -> int:
    if not str(key).removeprefix("-").isdecimal():
        raise AifgymError(
            f"The keys of preferences must be whole numbers, not {key!r}. For other observations, "
            "give a function that takes one and returns its worth."
        )
    return int(str(key))


def _array(name: str, given: object, *shapes: tuple[int, ...]) -> np.ndarray:
    try:
        array = np.asarray(given, float)
    except (TypeError, ValueError):
        raise AifgymError(f"{name} must be an array of numbers, a dict or a function.") from None
    if array.shape not in shapes:
        raise AifgymError(f"{name} has the shape {array.shape}, but this world needs {shapes[-1]}.")
    if not np.isfinite(array).all():
        raise AifgymError(f"{name} must hold finite numbers only.")
    return array
