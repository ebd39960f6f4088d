"""An agent's state is any pytree, and each of its arrays is named by its path."""

from typing import TypeVar

import jax
from jax import Array
from jax.tree_util import KeyPath, SequenceKey, keystr

from aifgym.errors import AifgymError
from aifgym.spaces import Numbers

OwnState = TypeVar("OwnState")
"""A state as its agent writes it: an array, or any nesting of dicts, tuples and NamedTuples."""
State = dict[str, Numbers]
"""Named arrays: the usual kind of state, and the form in which the engine holds every kind."""


def entries(state: object, hidden: bool = True) -> State:
    """Return a state's arrays, in JAX's order, under names such as "q" and "critic.values".

    Args:
        hidden: whether to include those at or under a key that starts with an underscore.
    """
    found: State = {}
    for path, leaf in jax.tree.leaves_with_path(state):
        keys = _keys(path)
        if (name := ".".join(keys)) in found:
            raise AifgymError(f"Two entries of the agent's state are called {name!r}. Rename one.")
        if hidden or not any(key.startswith("_") for key in keys):
            found[name] = leaf
    return found


def is_key(value: object) -> bool:
    """Return whether an entry of a state is a random key."""
    return isinstance(value, Array) and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key)


def _keys(path: KeyPath) -> list[str]:
    keys = [keystr((key,), simple=True) for key in path]
    return keys if path and not isinstance(path[0], SequenceKey) else ["state", *keys]
