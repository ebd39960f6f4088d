"""Policies, as [policy][step][factor] controls, and the tree of their shared beginnings."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from aifgym.errors import AifgymError, whole_number

MAX_DEPTH = 100
MAX_POLICIES = 2**20
MAX_TABLE_SIZE = 2**26


class Level(NamedTuple):
    """The distinct beginnings of one length: each extends a `parent` by `controls[control]`."""

    parent: np.ndarray
    control: np.ndarray
    controls: np.ndarray


class PolicyTree(NamedTuple):
    levels: list[Level]
    leaf_of_policy: np.ndarray

    @classmethod
    def of(cls, policies: np.ndarray, numbers_per_belief: int) -> "PolicyTree":
        levels, node = [], np.zeros(len(policies), int)
        for step in policies.swapaxes(0, 1):
            controls, control = np.unique(step, axis=0, return_inverse=True)
            branches = max(len(policies), (int(node.max()) + 1) * len(controls))
            refuse_large("The table of policies by states", branches * numbers_per_belief)
            keys, node = np.unique(node * len(controls) + control.ravel(), return_inverse=True)
            levels.append(Level(*np.divmod(keys, len(controls)), controls))
        return cls(levels, node)


def enumerate_policies(actions: np.ndarray, depth: int, numbers_per_belief: int) -> np.ndarray:
    """Every sequence of `depth` rows of `actions`."""
    count = len(actions) ** whole_number("depth", depth, most=MAX_DEPTH)
    _refuse_many(count, f"{len(actions)} actions to a depth of {depth}")
    refuse_large("The table of policies by states", count * numbers_per_belief)
    places = len(actions) ** np.arange(depth)[::-1]
    return actions[np.arange(count)[:, None] // places % len(actions)]


def checked_policies(policies: Any, controls: Sequence[int]) -> np.ndarray:
    """With one factor, a step may be a plain number."""
    _refuse_many(len(policies), "The list")
    try:
        array = np.asarray(policies)
    except ValueError as error:
        raise AifgymError("All policies must have the same number of steps.") from error
    if array.ndim == 2 and len(controls) == 1:
        array = array[..., None]
    if (
        array.ndim != 3
        or array.shape[2] != len(controls)
        or array.dtype.kind not in "iu"
        or not array.size
    ):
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


def refuse_large(what: str, *sizes: int) -> None:
    if (size := math.prod(sizes)) > MAX_TABLE_SIZE:
        raise AifgymError(
            f"{what} would hold {size:,} numbers, past the limit of {MAX_TABLE_SIZE:,}. "
            "Use fewer states, outcomes or policies."
        )


def _refuse_many(count: int, source: str) -> None:
    if count > MAX_POLICIES:
        raise AifgymError(
            f"{source} gives {count:,} policies, past the limit of {MAX_POLICIES:,}. "
            "Plan less deep, or list the policies that matter."
        )
