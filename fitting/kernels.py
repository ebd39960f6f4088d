"""The compiled computations on groups of lanes. A group's lanes all belong to one run."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from aifgym.agents.compiling import compiled, cpu, one_kernel
from aifgym.fitting import optimiser
from aifgym.fitting.coordinates import LOGIT_RANGE, Coordinates, logits
from aifgym.fitting.likelihood import Likelihood, Run
from aifgym.fitting.optimiser import Descent
from aifgym.fitting.rows import Rows


class Group(NamedTuple):
    first: Any
    length: Any
    models: Any  # (lanes,)
    lanes: Any  # points, or a Descent


class Kernels:
    """`evaluate` takes (rows, coordinates, groups), and `descend` a number of steps too."""

    def __init__(self, likelihood: Likelihood, device: Any) -> None:
        self.likelihood, self._device = likelihood, device
        self._fused = one_kernel if device is cpu() else lambda function: function
        self.evaluate = self._over_groups(self._evaluate)
        self.descend = self._over_groups(self._descend)

    def each_run(self, runs: Run, coordinates: Coordinates, points: Array) -> tuple[Array, Array]:
        """The log-likelihood and its gradient at one point for each run. Not compiled."""
        one_lane = jax.vmap(self._derivatives, (Run(None, 0, 0), None, 0))  # type: ignore[arg-type]
        total, gradient, _ = self._fused(one_lane)(runs, coordinates, points[:, None])
        return total[:, 0], gradient[..., 0]

    def _evaluate(self, run: Run, coordinates: Coordinates, points: Array) -> Array:
        total = self._fused(self.likelihood.value)(coordinates.values(points, jnp).T, run)
        return jnp.where(jnp.isfinite(total), total, -jnp.inf)

    def _descend(self, run: Run, coordinates: Coordinates, descent: Descent, steps: Any) -> Descent:
        def step(carried: tuple[Any, Descent]) -> tuple[Any, Descent]:
            taken, old = carried
            found = self._fused(self._derivatives)(run, coordinates, old.trial)
            return taken + 1, self._fused(_advance)(run.length, coordinates, old, *found)

        def unfinished(carried: tuple[Any, Descent]) -> Array:
            return (carried[0] < steps) & ~carried[1].done.all()

        return jax.lax.while_loop(unfinished, step, (0, descent))[1]

    def _derivatives(self, run: Run, coordinates: Coordinates, points: Array) -> Any:
        def along(axis: Array) -> Any:
            direction = jnp.broadcast_to(axis, points.shape)
            return jax.jvp(lambda x: coordinates.values(x, jnp).T, (points,), (direction,))

        values, slopes = jax.vmap(along, out_axes=(None, 0))(jnp.eye(points.shape[1]))
        return self.likelihood.derivatives(values, slopes, run)

    def _over_groups(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(rows: Rows, table: Coordinates, groups: Group, *others: Any) -> Any:
            on_cpu = self._device is cpu()

            def one(group: Group) -> Any:
                run = Run(rows, group.first, group.length, None if on_cpu else groups.length.max())
                return function(run, table.of_lanes(group.models), group.lanes, *others)

            # A CPU is fastest on what fits its cache, and a GPU on everything at once.
            return jax.lax.map(one, groups) if on_cpu else jax.vmap(one)(groups)

        return compiled(call, self._device)


kernels_for = lru_cache(maxsize=64)(Kernels)


def _advance(
    rows: Array, coordinates: Coordinates, old: Descent, total: Array, slope: Array, fisher: Array
) -> Descent:
    """Add the prior, and take the optimiser's step on minus their sum."""
    # Where the fit is very bad, the estimate is too steep by about the loss of a typical row.
    fisher /= jnp.maximum(1.0, -total / (2 * rows))
    stiffness = LOGIT_RANGE * coordinates.prior_precision
    return jax.vmap(optimiser.advance)(
        old,
        -total - coordinates.log_prior(old.trial, jnp),
        stiffness * (logits(old.trial) - coordinates.prior_mean) - slope.T,
        fisher.T + LOGIT_RANGE * stiffness[..., None] * jnp.eye(len(slope)),
    )
