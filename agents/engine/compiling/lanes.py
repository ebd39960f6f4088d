"""`jax.vmap` for a CPU, which keeps the mapped axis innermost in every array.

vmap puts that axis first, which leaves XLA to vectorise along axes of two or four entries. Here a
function of one lane is traced, and replayed with the lanes last. An array has lanes if it has one
axis more than it had in the trace. The others are computed once for all lanes.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import jaxlib.version
from jax import Array, lax
from jax.extend.core import jaxpr_as_fun

from aifgym.agents.engine.compiling import logarithms
from aifgym.agents.engine.compiling.devices import Tree
from aifgym.agents.engine.compiling.fusion import loop_body
from aifgym.agents.engine.compiling.jaxprs import Operands, Trace, bind, equations, interpret
from aifgym.agents.engine.compiling.recomputing import computing_once

_LONG_AXIS = 64
_LANES_IN_CACHE = 64
_ELEMENTWISE = frozenset(
    """
    abs add add_any and convert_element_type div eq exp ge gt integer_pow is_finite le log lt max
    min mul ne neg not or pow select_n sqrt stop_gradient sub
    """.split()  # noqa: SIM905
)
# These name the axes that they act along, and so pass over one more at the end.
_ALONG_AXES = frozenset(
    """
    argmax concatenate cumsum reduce_and reduce_max reduce_or reduce_sum split squeeze stack unstack
    """.split()  # noqa: SIM905
)
_XLA_VECTORISES_LOGS = jaxlib.version.__version_info__ >= (0, 12)
_LOGARITHMS = {} if _XLA_VECTORISES_LOGS else {"log": logarithms.log, "log1p": logarithms.log1p}
_SCATTERS = {"scatter": lambda _, new: new, "scatter-add": lax.add, "scatter-mul": lax.mul}


def over_lanes(function: Callable[..., Tree]) -> Callable[..., Tree]:
    """As `jax.vmap(function)`. Differentiate inside `function`, and not around the result."""

    def mapped(*arguments: Any) -> Any:
        inputs = jax.tree.leaves(arguments)
        if len(inputs[0]) == 1:
            alone = function(*jax.tree.map(lambda x: x[0], arguments))
            return jax.tree.map(lambda x: jnp.asarray(x)[None], alone)
        one_lane = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape[1:], x.dtype), arguments)
        traced, shapes = jax.make_jaxpr(function, return_shape=True)(*one_lane)
        try:
            results = _with_lanes_last(traced, inputs)
        except _LanesFirstError:
            results = jax.vmap(jaxpr_as_fun(traced))(*inputs)
        return jax.tree.unflatten(jax.tree.structure(shapes), results)

    return mapped


class _LanesFirstError(Exception):
    """The function runs faster under vmap."""


def _prefers_lanes_first(equation: Any) -> bool:
    """Whether it writes at many places of a table, or has a long enough axis of its own."""
    name = equation.primitive.name
    last_axis = equation.outvars[0].aval.shape[-1:] if name in _ELEMENTWISE else ()
    writes_once = name in _SCATTERS and equation.invars[1].aval.ndim == 1
    return (name.startswith("scatter") and not writes_once) or last_axis > (_LONG_AXIS,)


def _with_lanes_last(traced: Any, inputs: Operands) -> Operands:
    if any(map(_prefers_lanes_first, equations(traced.jaxpr))):
        raise _LanesFirstError
    count = len(inputs[0])
    replay = _Replay(count if count % _LANES_IN_CACHE else _LANES_IN_CACHE)

    def one_part(inputs: Operands) -> Operands:
        results = replay.run(traced, *(jnp.moveaxis(x, 0, -1) for x in inputs))
        return [jnp.moveaxis(x, -1, 0) for x in replay.with_lanes(results, traced.jaxpr.outvars)]

    if count == replay.lanes:
        return one_part(inputs)
    parts = [x.reshape(count // replay.lanes, replay.lanes, *x.shape[1:]) for x in inputs]
    return [x.reshape(count, *x.shape[2:]) for x in lax.map(loop_body(one_part), parts)]


class _Replay:
    """Each rule takes an equation and its inputs. One that returns None leaves it to vmap."""

    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        self._rules: dict[str, Callable[..., Operands | None]] = {
            **dict.fromkeys(_ELEMENTWISE, self._elementwise),
            **dict.fromkeys(_ALONG_AXES, self._along_axes),
            **dict.fromkeys(_SCATTERS, self._scatter),
            **dict.fromkeys(_LOGARITHMS, self._logarithm),
            "gather": self._gather,
            "broadcast_in_dim": self._broadcast,
            "reshape": self._reshape,
            "dynamic_slice": self._dynamic_slice,
            "dynamic_update_slice": self._dynamic_update_slice,
            "cond": self._cond,
            "scan": self._scan,
            "while": self._while,
        }

    def run(self, traced: Trace, *inputs: Array) -> list[Array]:
        return interpret(computing_once(self._apply), traced, *inputs)

    def with_lanes(
        self, arrays: Operands, variables: Sequence, which: Sequence[bool] | None = None
    ) -> list[Array]:
        """Give lanes to all the arrays, or to those marked in `which`."""
        marks = [True] * len(arrays) if which is None else which
        return [
            self._spread(array, variable, variable.aval.shape) if marked else array
            for array, variable, marked in zip(arrays, variables, marks, strict=True)
        ]

    def _spread(self, array: Array, variable: Any, shape: tuple[int, ...]) -> Array:
        if jnp.shape(array) == (*shape, self.lanes):
            return array
        axes = [*range(variable.aval.ndim), len(shape)]
        return lax.broadcast_in_dim(array, (*shape, self.lanes), axes[: jnp.ndim(array)])

    def _apply(self, equation: Any, *inputs: Array) -> Operands:
        name, laned = equation.primitive.name, _have_lanes(inputs, equation.invars)
        if not any(laned):
            return bind(equation, *inputs)
        if name in self._rules and (results := self._rules[name](equation, *inputs)) is not None:
            return results
        axes = [-1 if has_lanes else None for has_lanes in laned]
        return jax.vmap(partial(bind, equation), axes, -1)(*inputs)

    def _elementwise(self, equation: Any, *inputs: Array) -> Operands:
        spread = partial(self._spread, shape=equation.outvars[0].aval.shape)
        return bind(equation, *map(spread, inputs, equation.invars))

    def _logarithm(self, equation: Any, array: Array) -> Operands | None:
        return [_LOGARITHMS[equation.primitive.name](array)] if array.dtype == "float64" else None

    def _along_axes(self, equation: Any, *inputs: Array) -> Operands:
        return bind(equation, *self.with_lanes(inputs, equation.invars))

    def _gather(self, equation: Any, array: Array, indices: Array) -> Operands | None:
        if jnp.ndim(indices) > equation.invars[1].aval.ndim:
            return None
        axes = equation.params["dimension_numbers"]
        axes = axes._replace(offset_dims=(*axes.offset_dims, equation.outvars[0].aval.ndim))
        sizes = (*equation.params["slice_sizes"], self.lanes)
        return bind(equation, array, indices, dimension_numbers=axes, slice_sizes=sizes)

    def _scatter(self, equation: Any, array: Array, index: Array, update: Array) -> Operands:
        """A write at one place that all lanes share, as the update of a slice."""
        axes, variables = equation.params["dimension_numbers"], equation.invars
        if jnp.ndim(index) > 1 or axes.operand_batching_dims:
            raise _LanesFirstError
        array, update = self.with_lanes([array, update], [variables[0], variables[2]])
        window = jnp.expand_dims(update, axes.inserted_window_dims)
        starts, inside = [jnp.zeros((), index.dtype)] * array.ndim, jnp.array(True)
        for place, axis in enumerate(axes.scatter_dims_to_operand_dims):
            last = array.shape[axis] - window.shape[axis]
            starts[axis] = jnp.clip(index[place], 0, last)
            inside &= starts[axis] == index[place]
        old = lax.dynamic_slice(array, starts, window.shape)
        new = _SCATTERS[equation.primitive.name](old, window)
        if equation.params["mode"] != lax.GatherScatterMode.CLIP:
            new = jnp.where(inside, new, old)
        return [lax.dynamic_update_slice(array, new, starts)]

    def _broadcast(self, equation: Any, array: Array) -> Operands:
        shape, axes = equation.params["shape"], equation.params["broadcast_dimensions"]
        return [lax.broadcast_in_dim(array, (*shape, self.lanes), (*axes, len(shape)))]

    def _reshape(self, equation: Any, array: Array) -> Operands | None:
        if equation.params["dimensions"] is not None:
            return None
        return [lax.reshape(array, (*equation.params["new_sizes"], self.lanes))]

    def _dynamic_slice(self, equation: Any, array: Array, *starts: Array) -> Operands | None:
        if not starts or any(map(jnp.ndim, starts)):
            return None
        sizes = (*equation.params["slice_sizes"], self.lanes)
        return bind(equation, array, *starts, jnp.zeros_like(starts[0]), slice_sizes=sizes)

    def _dynamic_update_slice(self, equation: Any, *inputs: Array) -> Operands | None:
        starts = inputs[2:]
        if not starts or any(map(jnp.ndim, starts)):
            return None
        arrays = self.with_lanes(inputs[:2], equation.invars[:2])
        return bind(equation, *arrays, *starts, jnp.zeros_like(starts[0]))

    def _cond(self, equation: Any, index: Array, *inputs: Array) -> Operands | None:
        if jnp.ndim(index):
            return None
        branches = [jax.jit(partial(self.run, branch)) for branch in equation.params["branches"]]
        each = [_have_lanes(branch.eval_shape(*inputs), equation.outvars) for branch in branches]
        laned = list(map(any, zip(*each, strict=True)))

        def alike(branch: Callable[..., Operands]) -> Operands:
            return self.with_lanes(branch(*inputs), equation.outvars, laned)

        return lax.switch(index, [partial(alike, branch) for branch in branches])

    def _scan(self, equation: Any, *inputs: Array) -> Operands | None:
        """Only a `fori_loop`: a scan that neither reads nor writes a sequence."""
        traced = equation.params["jaxpr"]
        outer = [x.aval.ndim for x in (*equation.invars, *equation.outvars)]
        if outer != [x.aval.ndim for x in (*traced.jaxpr.invars, *traced.jaxpr.outvars)]:
            return None
        body, first = self._loop(traced, inputs)
        return lax.fori_loop(0, equation.params["length"], lambda _, x: body(x), first)

    def _while(self, equation: Any, *inputs: Array) -> Operands | None:
        count = equation.params["cond_nconsts"]
        body, first = self._loop(equation.params["body_jaxpr"], inputs[count:])

        def goes_on(carried: Operands) -> Array:
            return self.run(equation.params["cond_jaxpr"], *inputs[:count], *carried)[0]

        if jax.eval_shape(goes_on, first).ndim:
            return None
        return lax.while_loop(goes_on, body, first)

    def _loop(
        self, traced: Any, inputs: Operands
    ) -> tuple[Callable[[Operands], Operands], Operands]:
        """The body, and the first carry with lanes on every part that they will ever reach."""
        variables, once = traced.jaxpr.outvars, jax.jit(partial(self.run, traced))
        constants, first = inputs[: -len(variables)], list(inputs[-len(variables) :])
        while True:
            laned = _have_lanes(first, variables)
            reached = _have_lanes(once.eval_shape(*constants, *first), variables)
            first = self.with_lanes(first, variables, reached)
            if _have_lanes(first, variables) == laned:
                break

        def body(carried: Operands) -> Operands:
            return self.with_lanes(once(*constants, *carried), variables, laned)

        return loop_body(body), first


def _have_lanes(arrays: Operands, variables: Sequence[Any]) -> list[bool]:
    return [jnp.ndim(x) > v.aval.ndim for x, v in zip(arrays, variables, strict=True)]
