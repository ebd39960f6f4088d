"""The compiled computations on groups of lanes. A group's lanes all belong to one run."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from aifgym.agents.engine.compiling.devices import compiled, cpu
from aifgym.agents.engine.compiling.fusion import one_kernel
from aifgym.agents.engine.compiling.lanes import over_lanes
from aifgym.agents.engine.decisions import Decision
from aifgym.fitting.optimising import optimiser
from aifgym.fitting.optimising.coordinates import LOGIT_RANGE, Coordinates, logits
from aifgym.fitting.optimising.likelihood import Likelihood, Run
from aifgym.fitting.optimising.optimiser import Descent


class Group(NamedTuple):
    first: Any
    length: Any
    models: Any  # (lanes,)
    lanes: Any  # points, or a Descent


class Kernels:
    """`evaluate` takes (rows, coordinates, groups), and `descend` a number of steps too.

    Only the `varying` parameters differ between lanes, so whatever an agent computes from the
    others alone is computed once a group.
    """

    def __init__(self, likelihood: Likelihood, varying: tuple[int, ...], device: Any) -> None:
        self._likelihood, self._varying, self._on_cpu = likelihood, varying, device is cpu()
        self.evaluate = compiled(partial(self._over_groups, self._evaluate), device)
        self.descend = compiled(partial(self._over_groups, self._descend), device)

    def each_run(self, runs: Run, coordinates: Coordinates, points: Array) -> tuple[Array, Array]:
        """The log-likelihood and its gradient at one point for each run. Not compiled."""

        def one_run(first: Array, length: Array, point: Array) -> tuple[Array, Array]:
            run = Run(runs.rows, first, length, runs.longest)
            return self._derivatives(run, coordinates.constant, coordinates, point)[:2]

        return self._each_lane(one_run, runs.first, runs.length, points)

    def _evaluate(self, run: Run, coordinates: Coordinates, points: Array) -> Array:
        def value(lane: Coordinates, point: Array) -> Array:
            values = self._values(coordinates.constant[0], lane.values(point, jnp))
            return self._likelihood.value(run, values)

        total = self._each_lane(value, coordinates, points)
        return jnp.where(jnp.isfinite(total), total, -jnp.inf)

    def _descend(self, run: Run, coordinates: Coordinates, descent: Descent, steps: Any) -> Descent:
        derivatives = partial(self._derivatives, run, coordinates.constant[0])

        def step(carried: tuple[Any, Descent]) -> tuple[Any, Descent]:
            taken, old = carried
            found = self._each_lane(derivatives, coordinates, old.trial)
            return taken + 1, self._each_lane(
                partial(_advance, run.length), coordinates, old, *found
            )

        def unfinished(carried: tuple[Any, Descent]) -> Array:
            return (carried[0] < steps) & ~carried[1].done.all()

        return jax.lax.while_loop(unfinished, step, (0, descent))[1]

    def _derivatives(self, run: Run, shared: Array, lane: Coordinates, point: Array) -> Any:
        values = partial(lane.values, xp=jnp)
        jacobian = jax.jacfwd(values)(point)
        slopes = {index: jacobian[index] for index in self._varying}
        mixed = self._values(shared, values(point))
        return self._likelihood.derivatives(run, mixed, slopes, len(point))

    def _values(self, shared: Array, own: Array) -> list[Array]:
        return [(own if i in self._varying else shared)[i] for i in range(len(shared))]

    def _each_lane(self, function: Callable[..., Any], *lanes: Any) -> Any:
        return (one_kernel(over_lanes(function)) if self._on_cpu else jax.vmap(function))(*lanes)

    def _over_groups(
        self, function: Callable, rows: Decision, table: Coordinates, groups: Group, *others: Any
    ) -> Any:
        def one(group: Group) -> Any:
            longest = None if self._on_cpu else groups.length.max()
            run = Run(rows, group.first, group.length, longest)
            return function(run, table.of_lanes(group.models), group.lanes, *others)

        # A CPU is fastest on what fits its cache, and a GPU on everything at once.
        return jax.lax.map(one, groups) if self._on_cpu else jax.vmap(one)(groups)


kernels_for = lru_cache(maxsize=64)(Kernels)


def _advance(
    rows: Array, lane: Coordinates, old: Descent, total: Array, slope: Array, fisher: Array
) -> Descent:
    """Add the prior, and take the optimiser's step on minus their sum."""
    # Where the fit is very bad, the estimate is too steep by about the loss of a typical row.
    fisher /= jnp.maximum(1.0, -total / (2 * rows))
    stiffness = LOGIT_RANGE * lane.prior_precision
    return optimiser.advance(
        old,
        -total - lane.log_prior(old.trial, jnp),
        stiffness * (logits(old.trial) - lane.prior_mean) - slope,
        fisher + LOGIT_RANGE * stiffness * jnp.eye(len(slope)),
    )
