"""How a world's discrete actions set the controls of a model's factors."""

from collections.abc import Sequence

import numpy as np

from aifgym.agents.discrete.policies import refuse_large
from aifgym.episodes import index_within
from aifgym.errors import AifgymError


def controls_of_actions(choices: tuple[int, ...], controls: Sequence[int]) -> np.ndarray:
    """Return (actions, factors), with MultiDiscrete actions counted in row-major order.

    An action has a component for each factor that has a choice; or it is one number, which counts
    their combinations, or drives them all alike.
    """
    driven = [size for size in controls if size > 1]
    components = [size for size in choices if size > 1]
    refuse_large("The table of actions", *choices, len(controls))
    if components == driven or components == [np.prod(driven)]:
        return np.indices(controls).reshape(len(controls), -1).T
    if len(components) == 1 and set(driven) == set(components):
        return np.arange(components[0])[:, None] * (np.array(controls) > 1)
    raise AifgymError(
        f"The world's actions have sizes {choices}, but the last axes of B have {tuple(controls)}. "
        "Give each component of the action a factor with as many controls."
    )


def policies_by_action(policies: np.ndarray, table: np.ndarray) -> np.ndarray:
    """A row an action, of the policies that start with it, padded with -1."""
    action_of = {tuple(controls): action for action, controls in enumerate(table.tolist())}
    firsts: list = [action_of.get(tuple(controls)) for controls in policies[:, 0].tolist()]
    if None in firsts:
        raise AifgymError(
            f"policies[{firsts.index(None)}] starts with controls that no action sets."
        )
    order, counts = np.argsort(firsts, kind="stable"), np.bincount(firsts, minlength=len(table))
    refuse_large("The table of actions by policies", len(table), int(counts.max()))
    by_action = np.full((len(table), counts.max()), -1)
    by_action[np.sort(firsts), index_within(counts)] = order
    return by_action
