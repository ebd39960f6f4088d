"""Gymnasium spaces as trees of array-valued leaves, and as JSON."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
from gymnasium import spaces

from aifgym.errors import AifgymError

# Type checkers cannot follow which of these a space calls for, so the names document and no more.
Numbers: TypeAlias = Any
"""A number, a NumPy array, or a JAX array that may be traced."""
Observation: TypeAlias = Any
"""A value of an observation space: Numbers, or a dict or tuple of them."""

Space: TypeAlias = Any
"""A Gymnasium space whose kind has been checked elsewhere."""

MAX_SPACE_SIZE = 10_000_000
_ARRAY_SPACES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


def leaves(space: spaces.Space, path: tuple = ()) -> Iterator[tuple[tuple, Any]]:
    """Yield the path to each array in a value of `space`, with that array's own space."""
    if isinstance(space, spaces.Dict):
        for key in sorted(space.spaces):
            yield from leaves(space[key], (*path, key))
    elif isinstance(space, spaces.Tuple):
        for index, part in enumerate(space.spaces):
            yield from leaves(part, (*path, index))
    elif isinstance(space, _ARRAY_SPACES):
        yield path, space
    else:
        raise AifgymError(
            f"{type(space).__name__} spaces are not supported. Wrap the environment so that it "
            "uses Box, Discrete, MultiDiscrete or MultiBinary, or a Dict or Tuple of them."
        )


def at_path(value: Observation, path: tuple) -> Numbers:
    """Return the array at one of the paths that `leaves` gives."""
    for key in path:
        value = value[key]
    return value


def assemble(space: spaces.Space, arrays: Iterator[Numbers]) -> Observation:
    """Build a value of `space` from its arrays, given in the order of `leaves`."""
    if isinstance(space, spaces.Dict):
        return {key: assemble(space[key], arrays) for key in sorted(space.spaces)}
    if isinstance(space, spaces.Tuple):
        return tuple(assemble(part, arrays) for part in space.spaces)
    return next(arrays)


def map_arrays(function: Callable[..., Any], *values: Observation) -> Observation:
    """Apply `function` to the corresponding arrays of values with one structure."""
    if isinstance(values[0], dict):
        return {key: map_arrays(function, *(value[key] for value in values)) for key in values[0]}
    if isinstance(values[0], tuple):
        return tuple(map_arrays(function, *parts) for parts in zip(*values, strict=True))
    return function(*values)


def stack_values(space: spaces.Space, values: Sequence[Observation]) -> Observation:
    """Stack values of `space` along a new first axis, keeping the precision that they came in."""
    return assemble(
        space,
        (
            np.array([at_path(value, path) for value in values]).reshape(len(values), *leaf.shape)
            for path, leaf in leaves(space)
        ),
    )


def integer_range(space: spaces.Space) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the first value and the number of values of a discrete leaf, or None for a Box."""
    if isinstance(space, spaces.Discrete):
        return np.asarray(space.start), np.asarray(space.n)
    if isinstance(space, spaces.MultiDiscrete):
        return space.start, space.nvec
    if isinstance(space, spaces.MultiBinary):
        return np.zeros(space.shape, int), np.full(space.shape, 2)
    return None


def whole_number_ends(space: Space) -> tuple[int, int] | None:
    """Return the least and the greatest value of a leaf of whole numbers, and otherwise None."""
    if (integers := integer_range(space)) is not None:
        first, count = integers
        return int(first.min()), int((first + count).max()) - 1
    if isinstance(space, spaces.Box) and space.low.dtype.kind != "f":
        return int(space.low.min()), int(space.high.max())
    return None


def space_to_json(space: Space) -> dict[str, Any]:
    """Return a space as plain values."""
    if isinstance(space, spaces.Dict):
        return {"type": "Dict", "parts": {k: space_to_json(v) for k, v in space.spaces.items()}}
    if isinstance(space, spaces.Tuple):
        return {"type": "Tuple", "parts": [space_to_json(part) for part in space.spaces]}
    next(leaves(space))
    kind = next(kind for kind in _ARRAY_SPACES if isinstance(space, kind)).__name__
    described = {"type": kind, "shape": [int(n) for n in space.shape], "dtype": space.dtype.name}
    if (integers := integer_range(space)) is not None:
        return described | {"start": _compact(integers[0]), "count": _compact(integers[1])}
    return described | {"low": _compact(space.low), "high": _compact(space.high)}


def space_from_json(described: dict[str, Any]) -> spaces.Space:
    """Return the space that `space_to_json` described."""
    kind = described["type"]
    if kind == "Dict":
        return spaces.Dict({k: space_from_json(v) for k, v in described["parts"].items()})
    if kind == "Tuple":
        return spaces.Tuple([space_from_json(part) for part in described["parts"]])
    shape, dtype = tuple(described["shape"]), np.dtype(described["dtype"])
    if math.prod(shape) > MAX_SPACE_SIZE or dtype.kind not in "biuf":
        raise AifgymError(f"a space has shape {shape} and type {dtype}")

    def field(name: str) -> np.ndarray:
        return np.full(shape, described[name], dtype)

    if kind == "Box":
        return spaces.Box(field("low"), field("high"), shape, dtype.type)
    if kind == "Discrete":
        return spaces.Discrete(described["count"], start=described["start"], dtype=dtype.type)
    if kind == "MultiDiscrete":
        return spaces.MultiDiscrete(field("count"), dtype.type, start=field("start"))
    if kind == "MultiBinary":
        return spaces.MultiBinary(shape[0] if len(shape) == 1 else shape)
    raise AifgymError(f"a space has the unknown type {kind!r}")


def _compact(array: np.ndarray) -> Any:
    return array.flat[0].item() if array.size and (array == array.flat[0]).all() else array.tolist()
