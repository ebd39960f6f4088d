"""The compiled computations on bundles of lanes. A bundle's lanes all belong to one run."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.sharding import Sharding

from aifgym.agents.engine.compiling import compiled, cpu, one_kernel, over_lanes
from aifgym.fitting.optimising import optimiser
from aifgym.fitting.optimising.coordinates import Coordinates
from aifgym.fitting.optimising.likelihood import Derivatives, Likelihood, Run, StepTable
from aifgym.fitting.optimising.optimiser import Descent
from aifgym.spaces import Numbers


class Bundle(NamedTuple):
    """Lanes that go through one run's steps together, or several such bundles stacked."""

    first: Numbers
    length: Numbers
    models: Numbers  # (lanes,)
    lanes: Numbers | Descent  # their points, or their descents


class Kernels:
    """Each kernel takes the steps, the coordinates and some bundles.

    `evaluate` gives log-likelihoods. `by_step` also takes an array as long as its rows should be,
    and gives log-probabilities. `descend` also takes a number of steps, and gives descents and
    which lanes met an undefined gradient. `in_reverse` does the same, and takes that array too.
    `advance` takes one step, for lanes that are descents with their derivatives already found.
    Only the `varying` parameters differ between lanes, so whatever an agent computes from the
    others alone is computed once a bundle.
    """

    def __init__(self, likelihood: Likelihood, varying: tuple[int, ...], device: Sharding) -> None:
        self._likelihood, self._varying, self._on_cpu = likelihood, varying, device is cpu()
        self.evaluate = compiled(partial(self._over_bundles, self._evaluate), device)
        self.descend = compiled(partial(self._over_bundles, self._descend), device)
        self.in_reverse = compiled(partial(self._over_bundles, self._in_reverse), device)
        self.advance = compiled(partial(self._over_bundles, self._advance), device)
        self.by_step = compiled(partial(self._over_bundles, self._by_step), device)

    def _evaluate(self, run: Run, coordinates: Coordinates, points: Array) -> Array:
        def value(own: Array) -> Array:
            return self._likelihood.value(run, self._values(coordinates, own))

        total = self._each_lane(value, coordinates.values(points, jnp))
        return jnp.where(jnp.isfinite(total), total, -jnp.inf)

    def _by_step(self, run: Run, coordinates: Coordinates, points: Array, like: Array) -> Array:
        def log_probs(own: Array) -> Array:
            return self._likelihood.by_step(run, self._values(coordinates, own), len(like))

        return self._each_lane(log_probs, coordinates.values(points, jnp))

    def _descend(
        self, run: Run, coordinates: Coordinates, descent: Descent, steps: Array
    ) -> tuple[Descent, Array]:
        def derivatives(own: Array, jacobian: Array) -> Derivatives:
            tangents = {index: jacobian[index] for index in self._varying}
            values = self._values(coordinates, own)
            return self._likelihood.derivatives(run, values, tangents, jacobian.shape[1])

        at_lanes = partial(self._each_lane, derivatives)
        return self._steps_down(at_lanes, run, coordinates, descent, steps)

    def _in_reverse(
        self, run: Run, coordinates: Coordinates, descent: Descent, steps: Array, like: Array
    ) -> tuple[Descent, Array]:
        def gradient(own: Array) -> tuple[Array, dict[int, Array]]:
            values = self._values(coordinates, own)
            return self._likelihood.gradient(run, values, self._varying, len(like))

        def at_lanes(values: Array, jacobians: Array) -> Derivatives:
            total, by_value = self._each_lane(gradient, values)
            rows = jnp.stack(list(by_value.values()), 1)[..., None]
            return Derivatives(total, (rows * jacobians[:, list(by_value)]).sum(1), None)

        return self._steps_down(at_lanes, run, coordinates, descent, steps)

    def _steps_down(
        self,
        derivatives: Callable[[Array, Array], Derivatives],
        run: Run,
        coordinates: Coordinates,
        descent: Descent,
        steps: Array,
    ) -> tuple[Descent, Array]:
        """`derivatives` takes the lanes' values, and those values' derivatives along the axes."""

        def step(carried: tuple[Array, Descent, Array]) -> tuple[Array, Descent, Array]:
            taken, old, undefined = carried
            # One axis sets each parameter, so one derivative along all gives the whole Jacobian.
            # It stays outside the lanes' kernel, which XLA would not fuse with a sum this large.
            of_points, ones = partial(coordinates.values, xp=jnp), jnp.ones_like(old.trial)
            values, rates = jax.jvp(of_points, (old.trial,), (ones,))
            found = derivatives(values, coordinates.sets * rates[..., None])
            is_possible = jnp.isfinite(found.value) & ~old.done
            undefined |= is_possible & ~jnp.isfinite(found.gradient).all(1)
            return taken + 1, self._advance(run, coordinates, (old, found)), undefined

        def unfinished(carried: tuple[Array, Descent, Array]) -> Array:
            return (carried[0] < steps) & ~carried[1].done.all() & (run.length > 0)

        first = jnp.array(0), descent, jnp.zeros_like(descent.done)
        return jax.lax.while_loop(unfinished, step, first)[1:]

    def _advance(
        self, run: Run, coordinates: Coordinates, lanes: tuple[Descent, Derivatives]
    ) -> Descent:
        return self._each_lane(partial(_advance_lane, run.length), coordinates, *lanes)

    def _values(self, coordinates: Coordinates, own: Array) -> list[Array]:
        shared = coordinates.constant[0]
        return [(own if i in self._varying else shared)[i] for i in range(len(shared))]

    def _each_lane(self, function: Callable[..., Any], *lanes: object) -> Any:
        return (one_kernel(over_lanes(function)) if self._on_cpu else jax.vmap(function))(*lanes)

    def _over_bundles(
        self,
        function: Callable,
        steps: StepTable,
        table: Coordinates,
        bundles: Bundle,
        *more: Array,
    ) -> Any:
        def one(bundle: Bundle) -> Any:
            longest = None if self._on_cpu else bundles.length.max()
            run = Run(steps, bundle.first, bundle.length, longest)
            return function(run, table.of_lanes(bundle.models), bundle.lanes, *more)

        # A CPU is fastest on what fits its cache, and a GPU on everything at once.
        return jax.lax.map(one, bundles) if self._on_cpu else jax.vmap(one)(bundles)


kernels_for = lru_cache(maxsize=64)(Kernels)


def _advance_lane(rows: Array, lane: Coordinates, old: Descent, found: Derivatives) -> Descent:
    """Add the prior, and take the optimiser's step on minus their sum."""
    # Each axis has a prior of its own, so one derivative of the gradient is the Hessian's diagonal.
    prior = jax.value_and_grad(partial(lane.log_prior, xp=jnp))
    (density, gradient), (_, bend) = jax.jvp(prior, (old.trial,), (jnp.ones_like(old.trial),))
    if (fisher := found.fisher) is not None:
        # Where the fit is very bad, the estimate is too steep by about the loss of a typical row.
        fisher /= jnp.maximum(1.0, -found.value / (2 * rows))
        fisher += jnp.maximum(-bend, 0.0) * jnp.eye(len(bend))
    return optimiser.advance(old, -found.value - density, -found.gradient - gradient, fisher)
