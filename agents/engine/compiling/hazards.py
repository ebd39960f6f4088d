"""The operations that JAX lets go wrong in silence, and a test of whether each has done so."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from aifgym.agents.engine.compiling.origins import Origin

READS = ("gather", "dynamic_slice")
_ARITHMETIC = {
    *("add", "sub", "mul", "neg", "abs", "square", "integer_pow"),
    *("dot_general", "conv_general_dilated", "reduce_sum", "reduce_prod", "cumsum", "cumprod"),
}
_ACCUMULATING = {
    "scatter-add": lax.scatter_add,
    "scatter-sub": lax.scatter_sub,
    "scatter-mul": lax.scatter_mul,
}
# How the names of JAX's ways to write begin. Others, as nonzero, write past the end on purpose.
_WRITERS = ("set", "add", "sub", "mul", "div", "pow", "min", "max", "apply", "segment_", "scatter")
_EXPONENTS = 64  # JAX reads only the last six bits of a whole exponent
_CLIP, _DROP = lax.GatherScatterMode.CLIP, lax.GatherScatterMode.FILL_OR_DROP


class Operation(NamedTuple):
    """One equation of a trace, as it was applied."""

    equation: Any
    inputs: Sequence[Array]
    results: Sequence[Array]

    @property
    def name(self) -> str:
        """The name of its primitive."""
        return self.equation.primitive.name

    @property
    def writes(self) -> bool:
        """Whether it writes into its first input, at an index."""
        return self.name.startswith("scatter") or self.name == "dynamic_update_slice"

    @property
    def index_places(self) -> slice:
        """Which inputs are the indices of a read or a write."""
        others = {"dynamic_slice": slice(1, None), "dynamic_update_slice": slice(2, None)}
        return others.get(self.name, slice(1, 2))

    def again(self, *inputs: Array, **changes: object) -> Array:
        """Return its result for other inputs, with any of `changes` that are its parameters."""
        params = {name: changes.get(name, x) for name, x in self.equation.params.items()}
        return self.equation.primitive.bind(*inputs, **params)

    def would_change(self) -> Array:
        """Return whether a write would change anything, were its indices brought into range."""
        return jnp.any(self.again(*self.inputs, mode=_CLIP) != self.inputs[0])


class Hazard(NamedTuple):
    """An operation whose result may be wrong, with no error."""

    kind: str  # "read", "write", "branch", "overflow", "power" or "division"
    about: object  # the shape that is indexed, or the type of the result
    origin: Origin


def hazards_of(operation: Operation, origin: Origin) -> list[tuple[Hazard, Array]]:
    """Return each hazard of an operation, with the entries of its result that it has spoiled."""
    found, result = [], operation.results[0]
    if _is_index_unguarded(operation, origin):
        kind = "write" if operation.writes else "read"
        outside = _outside(operation) & (operation.would_change() if operation.writes else True)
        found.append((Hazard(kind, operation.inputs[0].shape, origin), outside))
    if operation.name == "clamp" and "switch" in origin.through:
        found.append((Hazard("branch", None, origin), operation.inputs[1] != result))
    if _must_be_exact(result.dtype) and (wrong := _inexact(operation)) is not None:
        found.append((Hazard(wrong[0], str(result.dtype), origin), wrong[1]))
    return found


def _is_index_unguarded(operation: Operation, origin: Origin) -> bool:
    if not (operation.writes or operation.name in READS) or origin.names_a_mode:
        return False
    # Under vmap, a slice becomes a gather or a scatter that clips, though nobody asked for that.
    if {"dynamic_slice", "dynamic_update_slice"} & set(origin.through):
        return True
    if operation.name.startswith("scatter") and not origin.through[0].startswith(_WRITERS):
        return False
    return operation.equation.params.get("mode") != _CLIP


def _outside(operation: Operation) -> Array:
    """For a gather, which entries come from outside the array. Otherwise, whether any does."""
    array, indices = operation.inputs[0], operation.inputs[operation.index_places]
    params, blank = operation.equation.params, jnp.zeros(array.shape, bool)
    if operation.name == "gather":
        return operation.again(blank, *indices, mode=_DROP, fill_value=True)
    if operation.name.startswith("scatter"):
        ones = jnp.ones(operation.inputs[2].shape, int)
        numbers = params["dimension_numbers"]
        return lax.scatter_add(blank.astype(int), indices[0], ones, numbers).sum() < ones.size
    sizes = operation.inputs[1].shape if operation.writes else params["slice_sizes"]
    starts = jnp.array(indices, int)
    return jnp.any((starts < 0) | (starts > np.subtract(array.shape, sizes)))


def _must_be_exact(dtype: Any) -> bool:
    """Random numbers and hashes are made in uint32 and uint64, and wrap around on purpose."""
    return jnp.issubdtype(dtype, jnp.signedinteger) or dtype in (np.uint8, np.uint16)


def _inexact(operation: Operation) -> tuple[str, Array] | None:
    """The way in which whole numbers may differ from true arithmetic, and where they do."""
    name, inputs, result = operation.name, operation.inputs, operation.results[0]
    limits = jnp.iinfo(result.dtype)
    if name == "div":
        return "division", inputs[1] == 0
    if name == "shift_right_logical":  # JAX's integer power halves its exponent so, and >> does not
        return "power", (inputs[1] == 1) & ((inputs[0] < 0) | (inputs[0] >= _EXPONENTS))
    if name == "convert_element_type":
        source = inputs[0].dtype
        if np.can_cast(source, result.dtype) or source in (np.uint32, np.uint64):
            return None
        value = jnp.trunc(inputs[0].astype(float))
        outside = (value < float(limits.min)) | (value >= float(limits.max + 1))
        return "overflow", outside & jnp.isfinite(value)
    if (true := _in_floats(operation)) is None:
        return None
    # A result that has wrapped is off by a multiple of the type's range, which rounding never is.
    return "overflow", ~(jnp.abs(true - result.astype(float)) < 2.0 ** (limits.bits - 1))


def _in_floats(operation: Operation) -> Array | None:
    name, inputs = operation.name, operation.inputs
    if name in _ARITHMETIC:
        floats = (x.astype(float) for x in inputs)
        return operation.again(*floats, preferred_element_type=None, out_dtype=None)
    if name == "shift_left":
        return inputs[0].astype(float) * 2.0 ** inputs[1].astype(float)
    if name in _ACCUMULATING:
        (array, indices, updates), params = inputs, operation.equation.params
        arguments = array.astype(float), indices, updates.astype(float)
        return _ACCUMULATING[name](*arguments, params["dimension_numbers"], mode=params["mode"])
    return None
