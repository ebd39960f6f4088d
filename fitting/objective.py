"""The compiled likelihood of a dataset under a family of models, for any number of lanes.

A lane is one point of one model on one run. Lanes of a run are evaluated in groups that share
its data, so no lane's result depends on which others are there.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from aifgym.agents.compiling import compiled, cpu, gpu, in_threads, one_kernel, put, to_numpy
from aifgym.agents.runtime import Runtime
from aifgym.episodes import Episodes, index_within, starts_of
from aifgym.fitting import optimiser
from aifgym.fitting.coordinates import LOGIT_RANGE, Coordinates
from aifgym.fitting.likelihood import Likelihood, Run
from aifgym.fitting.optimiser import Descent
from aifgym.fitting.rows import padded, rows_of

LANES = 32
_CPU_GROUPS = 8
_TABLE_BYTES = 2**23
_MODEL_SLOTS = 16


class Group(NamedTuple):
    first: Any
    length: Any
    models: Any  # (lanes,)
    lanes: Any


class Objective:
    def __init__(self, runtime: Runtime, data: Episodes, coordinates: Coordinates) -> None:
        self.coordinates = coordinates
        self._lengths = data.run_lengths
        self._firsts = starts_of(self._lengths)
        self._device = gpu() or cpu()
        # Sizes are rounded up, so that other data and other models need no new compilation.
        rows = rows_of(data)
        row_bytes = sum(array[:1].nbytes for array in jax.tree.leaves(rows))
        capacity = _power_of_two(max(len(rows.scored), _TABLE_BYTES // row_bytes // 2))
        self._rows = put(padded(rows, capacity), self._device)
        likelihood = Likelihood(runtime, has_later_episodes=len(data) > len(data.subjects))
        moving = tuple(np.flatnonzero(coordinates.sets.any((0, 2))).tolist())
        self._evaluate, self._descend, self._each_run = _kernels(likelihood, moving, self._device)

    def log_likelihood(
        self, runs: np.ndarray, models: np.ndarray, points: np.ndarray
    ) -> np.ndarray:
        """Minus infinity where it is undefined."""
        return self._in_groups(self._evaluate, runs, models, points, np.full(points.shape[1], 0.5))

    def descend(
        self, runs: np.ndarray, models: np.ndarray, descent: Descent, steps: int
    ) -> Descent:
        """Take up to `steps` steps down minus the log-likelihood and log-prior."""
        idle = Descent.starting_at(descent.point[:1])._replace(done=np.ones(1, bool))
        return self._in_groups(self._descend, runs, models, descent, idle, steps)

    def differentiable(self) -> Callable[[Array], Array]:
        """A JAX function from (runs, axes) points of the first model to their log-likelihoods."""
        runs = Run(to_numpy(self._rows), self._firsts, self._lengths)
        lane = self.coordinates.of_lanes([0])

        @jax.custom_jvp
        def log_likelihood(points: Array) -> Array:
            return self._each_run(runs, lane, points)[0]

        @log_likelihood.defjvp
        def with_slope(points: tuple[Array], directions: tuple[Array]) -> tuple[Array, Array]:
            values, gradients = self._each_run(runs, lane, *points)
            return values, (gradients * directions[0]).sum(1)

        return log_likelihood

    def _in_groups(
        self,
        kernel: Callable,
        runs: np.ndarray,
        models: np.ndarray,
        lanes: Any,
        idle: Any,
        *others: Any,
    ) -> Any:
        order, per_run = runs.argsort(kind="stable"), np.bincount(runs)
        groups_of_run = -(-per_run // LANES)
        slots = np.empty(len(runs), int)
        slots[order] = LANES * starts_of(groups_of_run)[runs[order]] + index_within(per_run)
        run_of_group = np.repeat(np.arange(len(per_run)), groups_of_run)
        size = (
            _CPU_GROUPS if self._device is cpu() else _power_of_two(min(len(run_of_group), 2**14))
        )
        count = -(-len(run_of_group) // size) * size

        def spread(array: np.ndarray, filler: Any) -> np.ndarray:
            full = np.empty((count * LANES, *array.shape[1:]), array.dtype)
            full[:], full[slots] = filler, array
            return full.reshape(count, LANES, *array.shape[1:])

        extents = padded((self._firsts[run_of_group], self._lengths[run_of_group]), count)
        groups = Group(*extents, spread(models, 0), jax.tree.map(spread, lanes, idle))
        table = padded(
            self.coordinates, -(-len(self.coordinates.low) // _MODEL_SLOTS) * _MODEL_SLOTS
        )

        def call(first: int) -> Any:
            batch = jax.tree.map(lambda array: array[first : first + size], groups)
            return to_numpy(kernel(self._rows, table, batch, *others))

        results = list(in_threads(call, range(0, count, size)))
        return jax.tree.map(
            lambda *parts: np.concatenate(parts).reshape(-1, *parts[0].shape[2:])[slots], *results
        )


@lru_cache(maxsize=64)
def _kernels(likelihood: Likelihood, moving: tuple[int, ...], device: Any) -> tuple[Callable, ...]:
    on_cpu = device is cpu()
    fused = one_kernel if on_cpu else lambda function: function

    def evaluate(run: Run, coordinates: Coordinates, points: Array) -> Array:
        values = list(coordinates.values(points, jnp).T)
        total = fused(likelihood.value)(values, run)
        return jnp.where(jnp.isfinite(total), total, -jnp.inf)

    def derivatives(
        run: Run, coordinates: Coordinates, points: Array
    ) -> tuple[Array, Array, Array]:
        def along(direction: Array) -> Any:
            return jax.jvp(
                lambda x: coordinates.values(x, jnp).T, (points,), (direction + 0 * points,)
            )

        values, slopes = jax.vmap(along, out_axes=(None, 0))(jnp.eye(points.shape[1]))
        return likelihood.derivatives(list(values), {i: slopes[:, i] for i in moving}, run)

    def loss(run: Run, coordinates: Coordinates, points: Array) -> tuple[Array, Array, Array]:
        total, gradient, fisher = fused(derivatives)(run, coordinates, points)
        # Where the fit is very bad, the estimate is too steep by about the loss of a typical row.
        fisher /= jnp.maximum(1.0, -total / (2 * run.length))
        prior_slope = jax.grad(lambda x: coordinates.log_prior(x, jnp).sum())(points)
        prior_curvature = (
            LOGIT_RANGE**2 * coordinates.prior_precision[..., None] * jnp.eye(points.shape[1])
        )
        return (
            -(total + coordinates.log_prior(points, jnp)),
            -(gradient.T + prior_slope),
            fisher.T + prior_curvature,
        )

    def each_run(runs: Run, coordinates: Coordinates, points: Array) -> tuple[Array, Array]:
        one_lane = jax.vmap(derivatives, (Run(None, 0, 0), None, 0))  # type: ignore[arg-type]
        total, gradient, _ = fused(one_lane)(runs, coordinates, points[:, None])
        return total[:, 0], gradient[..., 0]

    def descend(run: Run, coordinates: Coordinates, descent: Descent, steps: Array) -> Descent:
        def step(carried: tuple[Array, Descent]) -> tuple[Array, Descent]:
            taken, descent = carried
            evaluation = loss(run, coordinates, descent.trial)
            return taken + 1, fused(jax.vmap(optimiser.advance))(descent, *evaluation)

        return jax.lax.while_loop(lambda c: (c[0] < steps) & ~c[1].done.all(), step, (0, descent))[
            1
        ]

    def over_groups(function: Callable) -> Callable:
        def call(rows: Any, table: Coordinates, groups: Group, *others: Any) -> Any:
            def one(group: Group) -> Any:
                return function(
                    Run(rows, group.first, group.length),
                    table.of_lanes(group.models),
                    group.lanes,
                    *others,
                )

            return jax.lax.map(one, groups) if on_cpu else jax.vmap(one)(groups)

        return compiled(call, device)

    return over_groups(evaluate), over_groups(descend), each_run


def _power_of_two(count: int) -> int:
    return 1 << (count - 1).bit_length()
