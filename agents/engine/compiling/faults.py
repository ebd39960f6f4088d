"""Following each silently wrong number through a function, to see which results it spoils.

Beside every array goes one of the same shape, with a fault for each entry, or 0. A fault that a
`where` leaves aside, or that is multiplied by 0, spoils nothing. JAX's checkify has no such notion,
does not know mode="drop", and has no test of overflow.
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from aifgym.agents.engine.compiling.devices import Tree
from aifgym.agents.engine.compiling.hazards import READS, Hazard, Operation, hazards_of
from aifgym.agents.engine.compiling.origins import Origin, is_in_jax, origin_of

MEANT = 1
"""Not a fault, but the mark of a whole number that is past the end on purpose.

A write at such an index is skipped. A read is a fault, but below GRAVE.
"""
GRAVE = 2**60
_HAZARDS = 2**20  # a fault is GRAVE or not, plus this many times its occasion, plus its hazard

_MOVING = {"reshape", "broadcast_in_dim", "squeeze", "transpose", "slice", "rev", "pad", "tile"}
_MOVING |= {"concatenate", "split", "stack", "unstack"}
_MIXING = {"sort", "top_k", "cumsum", "cumprod", "cummax", "cummin", "cumlogsumexp", "lu", "qr"}
_MIXING |= {"cholesky", "triangular_solve", "custom_linear_solve", "conv_general_dilated", "fft"}
_ABSORBING = {"mul": 0, "and": 0, "or": True}  # one operand with this value settles the result


class Followed(NamedTuple):
    """An array, and the fault of each entry."""

    value: Array
    faults: Array


class Follower:
    """Applies functions to arrays with their faults, and lists the `hazards` of users' code."""

    def __init__(self) -> None:
        self.hazards: list[Hazard] = []

    def apply(
        self, function: Callable[..., Tree], arguments: tuple, faults: tuple, occasion: Array
    ) -> tuple[Tree, Tree]:
        """Return the function's results and their faults. New ones record the `occasion`."""
        traced, shapes = jax.make_jaxpr(function, return_shape=True)(*arguments)
        inputs = map(Followed, jax.tree.leaves(arguments), jax.tree.leaves(faults))
        results = _Walk(self.hazards, (occasion + 1) * _HAZARDS, None).through(traced, *inputs)
        values, found = (
            jax.tree.unflatten(jax.tree.structure(shapes), x) for x in zip(*results, strict=True)
        )
        return values, found

    def cause(self, fault: int) -> tuple[Hazard, int]:
        """Return the hazard from which a fault came, and on which occasion."""
        occasion, hazard = divmod(int(fault) % GRAVE, _HAZARDS)
        return self.hazards[hazard], occasion - 1


def no_faults(arrays: Tree) -> Tree:
    """Return the faults of arrays that are right."""
    return jax.tree.map(lambda array: jnp.zeros(jnp.shape(array), int), arrays)


def worst(faults: object) -> Array:
    """Return the gravest fault in any of a tree of arrays."""
    return _joined(*(x.max(initial=0) for x in jax.tree.leaves(faults)))


class _Walk(NamedTuple):
    hazards: list[Hazard]
    stamp: Array  # the part of a new fault that tells its occasion
    caller: Origin | None  # within a function of JAX's, whose trace remembers only its first call

    def through(self, traced: Any, *inputs: Followed) -> list[Followed]:
        jaxpr, constants = getattr(traced, "jaxpr", traced), getattr(traced, "consts", ())
        given = [*(Followed(jnp.asarray(x), no_faults(x)) for x in constants), *inputs]
        known = dict(zip([*jaxpr.constvars, *jaxpr.invars], given, strict=True))

        def read(variable: Any) -> Followed:
            if not hasattr(variable, "val"):
                return known[variable]
            literal = jnp.asarray(variable.val, variable.aval.dtype)
            return Followed(literal, no_faults(literal))

        for equation in jaxpr.eqns:
            results = self._equation(equation, list(map(read, equation.invars)))
            known.update(zip(equation.outvars, results, strict=True))
        return list(map(read, jaxpr.outvars))

    def _equation(self, equation: Any, inputs: list[Followed]) -> list[Followed]:
        name, params = equation.primitive.name, equation.params
        if name == "cond":
            branches = [partial(self.through, branch) for branch in params["branches"]]
            return _spoiled(lax.switch(inputs[0].value, branches, *inputs[1:]), inputs[0].faults)
        if name == "scan":
            return self._scan(equation, inputs)
        if name == "while":
            return self._while(params, inputs)
        origin = self.caller or origin_of(equation)
        if name != "reduce" and (called := params.get("jaxpr", params.get("call_jaxpr"))):
            is_jaxs = is_in_jax(getattr(called, "jaxpr", called).debug_info.func_filename)
            return self._replace(caller=origin if is_jaxs else None).through(called, *inputs)
        values = [x.value for x in inputs]
        results = equation.primitive.bind(*values, **params)
        results = results if equation.primitive.multiple_results else [results]
        operation, faults = Operation(equation, values, results), [x.faults for x in inputs]
        found = _passed_on(operation, faults)
        if results and origin and origin.is_users:
            found[0] = _joined(found[0], *self._new_faults(operation, origin, faults))
        return list(map(_followed, results, found))

    def _new_faults(self, operation: Operation, origin: Origin, faults: list[Array]) -> list[Array]:
        found = []
        for hazard, spoiled in hazards_of(operation, origin):
            if hazard not in self.hazards:
                self.hazards.append(hazard)
            fault = self.stamp + self.hazards.index(hazard)
            meant = worst(faults[operation.index_places]) == MEANT
            lesser = 0 if hazard.kind == "write" else fault
            found.append(spoiled * jnp.where(meant, lesser, GRAVE + fault))
        return found

    def _scan(self, equation: Any, inputs: list[Followed]) -> list[Followed]:
        params = equation.params
        body = getattr(params["jaxpr"], "jaxpr", params["jaxpr"])
        # What is scanned over has an axis more than the body sees, and comes last.
        carried = _count_alike(equation.outvars, body.outvars)
        unscanned = _count_alike(equation.invars, body.invars)
        fixed = inputs[: unscanned - carried]

        def turn(carry: list[Followed], row: list[Followed]) -> tuple[list, list]:
            results = self.through(params["jaxpr"], *fixed, *carry, *row)
            return results[:carried], results[carried:]

        parts = inputs[len(fixed) : unscanned], inputs[unscanned:]
        last, rows = lax.scan(turn, *parts, params["length"], params["reverse"])
        return last + rows

    def _while(self, params: dict[str, Any], inputs: list[Followed]) -> list[Followed]:
        of_test, both = params["cond_nconsts"], params["cond_nconsts"] + params["body_nconsts"]

        def test(carry: list[Followed]) -> Followed:
            return self.through(params["cond_jaxpr"], *inputs[:of_test], *carry)[0]

        def turn(carry: list[Followed]) -> list[Followed]:
            results = self.through(params["body_jaxpr"], *inputs[of_test:both], *carry)
            return _spoiled(results, test(carry).faults)

        def goes_on(carry: list[Followed]) -> Array:
            return test(carry).value.any()

        def kept_where_done(carry: list[Followed]) -> list[Followed]:
            """Under vmap, the test has an entry for each of the first axes of what is carried."""
            going = test(carry).value
            return jax.tree.map(
                lambda new, old: jnp.where(going.T, new.T, old.T).T, turn(carry), carry
            )

        is_batched = params["cond_jaxpr"].out_avals[0].shape
        last = lax.while_loop(goes_on, kept_where_done if is_batched else turn, inputs[both:])
        return _spoiled(last, test(last).faults)


def _count_alike(outer: Sequence[Any], inner: Sequence[Any]) -> int:
    return sum(x.aval.shape == y.aval.shape for x, y in zip(outer, inner, strict=True))


def _joined(*faults: Array) -> Array:
    return reduce(jnp.maximum, faults, jnp.zeros((), int))


def _unmarked(faults: Array) -> Array:
    return jnp.where(faults == MEANT, 0, faults)


def _followed(value: Array, faults: Array) -> Followed:
    kept = faults if jnp.issubdtype(value.dtype, jnp.integer) else _unmarked(faults)
    return Followed(value, jnp.broadcast_to(kept, value.shape))


def _spoiled(results: Sequence[Followed], faults: Array) -> list[Followed]:
    return [Followed(x.value, _joined(x.faults, _unmarked(worst(faults)))) for x in results]


def _passed_on(operation: Operation, faults: list[Array]) -> list[Array]:
    """The faults that each result takes from the inputs. If in doubt, it takes them all."""
    name, inputs, results = operation.name, operation.inputs, operation.results
    params = operation.equation.params
    if name in _MOVING:
        moved = operation.again(*faults)
        return list(moved) if operation.equation.primitive.multiple_results else [moved]
    if name in READS or operation.writes:
        return [_indexed(operation, faults)]
    if name == "select_n":
        return [_selected(inputs, faults)]
    if name == "dot_general":
        return [_multiplied(operation, faults)]
    if name in _ABSORBING and (name != "or" or results[0].dtype == bool):
        settles = [
            (x == _ABSORBING[name]) & (f <= MEANT) for x, f in zip(inputs, faults, strict=True)
        ]
        return [jnp.where(settles[0] | settles[1], 0, _joined(*faults))]
    if name.startswith(("reduce_", "arg")) and "axes" in params:
        return [faults[0].max(tuple(params["axes"]), initial=0)]
    shapes = {x.shape for x in (*inputs, *results) if x.shape}
    is_elementwise = name not in _MIXING and len(shapes) == 1 and all(x.shape for x in results)
    return [_joined(*faults) if is_elementwise else worst(faults)] * len(results)


def _selected(inputs: Sequence[Array], faults: list[Array]) -> Array:
    """A wrong choice among equal cases does no harm."""
    which, first, *others = inputs
    differ = reduce(jnp.logical_or, (first != other for other in others), jnp.array(False))
    of_choice = jnp.where(differ, _unmarked(faults[0]), 0)
    return _joined(lax.select_n(which, *faults[1:]), of_choice)


def _multiplied(operation: Operation, faults: list[Array]) -> Array:
    wrong = [(x > MEANT).astype(float) for x in faults]
    counts = [(x != 0) + own for x, own in zip(operation.inputs, wrong, strict=True)]
    product = partial(operation.again, preferred_element_type=None)
    return (product(wrong[0], counts[1]) + product(counts[0], wrong[1]) > 0) * worst(faults)


def _indexed(operation: Operation, faults: list[Array]) -> Array:
    places, name = operation.index_places, operation.name
    of_index = _unmarked(worst(faults[places]))
    moved = list(faults)
    moved[places] = operation.inputs[places]
    if name.startswith("scatter"):
        params = operation.equation.params
        replaces = name == "scatter" and params["update_jaxpr"] is None
        scatter = lax.scatter if replaces else lax.scatter_max
        found = scatter(
            moved[0], moved[1], moved[2], params["dimension_numbers"], mode=params["mode"]
        )
    else:
        found = operation.again(*moved, fill_value=0)
    return _joined(found, of_index * operation.would_change() if operation.writes else of_index)
