"""Actions as a control for each factor, and policies as [policy][step][factor] controls."""

import math
from collections.abc import Sequence

import numpy as np

from aifgym.agents.discrete.arrays import refuse_large
from aifgym.agents.discrete.axes import Axis
from aifgym.agents.discrete.tables import distinct_rows
from aifgym.errors import AifgymError, whole_number
from aifgym.spaces import Numbers

MAX_DEPTH = 100
MAX_POLICIES = 2**20


def controls_of_actions(choices: tuple[int, ...], controls: Sequence[int]) -> np.ndarray:
    """Return (actions, factors), with MultiDiscrete actions counted in row-major order.

    An action has a component for each factor that has a choice; or it is one number, which counts
    their combinations, or drives them all alike.
    """
    driven = [size for size in controls if size > 1]
    components = [size for size in choices if size > 1]
    refuse_large("The table of actions", *choices, len(controls))
    actions = np.arange(math.prod(choices))[:, None]
    if components == driven or components == [math.prod(driven)]:
        places = [math.prod(controls[f + 1 :]) for f in range(len(controls))]
        return actions // places % controls
    if len(components) == 1 and set(driven) == set(components):
        return actions * (np.array(controls) > 1)
    raise AifgymError(
        f"The world's actions have sizes {choices}, but the last axes of B have {tuple(controls)}. "
        "Give each component of the action a factor with as many controls."
    )


def places_among(rows: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Return the place of each row of controls among the distinct `known` rows, or else -1."""
    distinct, place = distinct_rows(np.concatenate([known, rows.reshape(-1, known.shape[1])]))
    lookup = np.full(len(distinct), -1)
    lookup[place[: len(known)]] = np.arange(len(known))
    return lookup[place[len(known) :]].reshape(rows.shape[:-1])


def enumerate_policies(actions: np.ndarray, depth: int) -> np.ndarray:
    """Return every sequence of `depth` rows of `actions`, with the first step varying slowest."""
    count = len(actions) ** whole_number("depth", depth, most=MAX_DEPTH)
    _refuse_many(count, f"{len(actions)} actions to a depth of {depth}")
    refuse_large("The table of policies", count, depth, actions.shape[1])
    places = len(actions) ** np.arange(depth)[::-1]
    return actions[np.arange(count)[:, None] // places % len(actions)]


def checked_policies(policies: Numbers, controls: Sequence[int]) -> np.ndarray:
    """Return the user's policies as an array. A step may be a number if one factor has a choice."""
    if not hasattr(policies, "__len__"):
        raise AifgymError(f"policies must be a list, [policy][step][factor], not {policies!r}.")
    _refuse_many(len(policies), "The list")
    try:
        array = np.asarray(policies)
    except ValueError as error:
        raise AifgymError("All policies must have the same number of steps.") from error
    is_whole, has_choice = array.dtype.kind in "iu" and array.size, np.array(controls) > 1
    if is_whole and array.ndim == 2 and has_choice.sum() <= 1:
        array = array[..., None] * (np.arange(len(controls)) == has_choice.argmax())
    if not is_whole or array.ndim != 3 or array.shape[2] != len(controls):
        raise AifgymError(
            f"policies must be whole numbers, [policy][step][factor] for {len(controls)} "
            f"factors, not {array.dtype} of shape {array.shape}."
        )
    whole_number("The policies' number of steps", array.shape[1], most=MAX_DEPTH)
    if len(outside := np.argwhere((array < 0) | (array >= controls))):
        index = outside[0]
        raise AifgymError(
            f"policies{index.tolist()} is {array[tuple(index)]}, but B[{index[2]}] has controls "
            f"0 to {controls[index[2]] - 1}."
        )
    return array.astype(int)


def step_label(controls: Sequence[int], axes: Sequence[Axis]) -> str:
    """Return the labels of one step's controls, for the factors that have a choice."""
    chosen = [axis.label(u) for axis, u in zip(axes, controls, strict=True) if axis.size > 1]
    return "+".join(chosen) or "0"


def policy_labels(policies: np.ndarray, axes: Sequence[Axis]) -> list[str]:
    """Return a label for each policy, as in "cue, left"."""
    steps, place = distinct_rows(policies.reshape(-1, len(axes)))
    labels = np.array([step_label(step, axes) for step in steps], object)
    return [", ".join(policy) for policy in labels[place].reshape(len(policies), -1)]


def _refuse_many(count: int, source: str) -> None:
    if count > MAX_POLICIES:
        raise AifgymError(
            f"{source} gives {count:,} policies, past the limit of {MAX_POLICIES:,}. "
            "Plan less deep, list the policies that matter, or use the planner 'backward'."
        )
