"""The likelihood of a dataset under a family of models, for any number of lanes.

A lane is one point of one model on one run. Lanes of a run are evaluated in groups that share
its data, and no lane's result depends on which others are there.
"""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import Array

from aifgym.agents.engine.compiling.devices import cpu, gpu, put, to_numpy
from aifgym.agents.engine.compiling.threads import cores, in_threads
from aifgym.agents.engine.decisions import decisions_of, padded
from aifgym.agents.engine.runtime import Runtime
from aifgym.episodes import Episodes, index_within, spans, starts_of
from aifgym.fitting.optimising.coordinates import Coordinates
from aifgym.fitting.optimising.kernels import Group, kernels_for
from aifgym.fitting.optimising.likelihood import Likelihood, Run
from aifgym.fitting.optimising.optimiser import Descent

# Wide groups spread the cost of a row. Where the agent's own work is more, idle lanes cost more.
_WIDE, _NARROW, _MOST_WORK_IN_WIDE = 32, 8, 400
# Sizes are rounded up to these, so that other data and other models need no new compilation.
_TABLE_BYTES = 2**22
_MODEL_SLOTS = 16
_CPU_GROUPS: tuple[int, ...] = (8,)
_GPU_GROUPS = (2048, 8192)
_GPU_LANES = 8
# A GPU takes milliseconds a step however few the lanes, so the last few go to the CPU.
_GPU_FROM_LANES_A_CORE = 100


class Objective:
    def __init__(self, runtime: Runtime, data: Episodes, coordinates: Coordinates) -> None:
        self.coordinates = coordinates
        self.width = _WIDE if runtime.work < _MOST_WORK_IN_WIDE else _NARROW
        self._lengths = data.run_lengths
        self._firsts = starts_of(self._lengths)
        rows = decisions_of(data)
        row_bytes = sum(array[:1].nbytes for array in jax.tree.leaves(rows))
        capacity = 1 << max(len(rows.scored) - 1, _TABLE_BYTES // row_bytes).bit_length()
        self._rows = padded(rows, capacity)
        table = padded(coordinates, _round_up(len(coordinates.low), _MODEL_SLOTS))
        devices = {cpu(), gpu() or cpu()}
        self._tables = {device: put((self._rows, table), device) for device in devices}
        self._varying = coordinates.varying
        self._likelihood = Likelihood(runtime, len(data) > len(data.subjects))

    def log_likelihood(self, runs: np.ndarray, models: np.ndarray, points: np.ndarray) -> Any:
        """Minus infinity where it is undefined."""
        return self._in_groups("evaluate", runs, models, points)

    def descend(
        self, runs: np.ndarray, models: np.ndarray, descent: Descent, steps: int
    ) -> Descent:
        """Take up to `steps` steps down minus the log-likelihood and log-prior."""
        return self._in_groups("descend", runs, models, descent, steps)

    def differentiable(self) -> Callable[[Array], Array]:
        """A JAX function from (runs, axes) points of the first model to their log-likelihoods."""
        runs = Run(self._rows, self._firsts, self._lengths, self._lengths.max())
        lane = self.coordinates.of_lanes(0)
        kernels = kernels_for(self._likelihood, self._varying, cpu())

        @jax.custom_jvp
        def log_likelihood(points: Array) -> Array:
            return kernels.each_run(runs, lane, points)[0]

        @log_likelihood.defjvp
        def with_slope(points: tuple[Array], directions: tuple[Array]) -> tuple[Array, Array]:
            values, gradients = kernels.each_run(runs, lane, *points)
            return values, (gradients * directions[0]).sum(1)

        return log_likelihood

    def _in_groups(
        self, name: str, runs: np.ndarray, models: np.ndarray, lanes: Any, *others: Any
    ) -> Any:
        device, width, sizes = cpu(), self.width, _CPU_GROUPS
        if (accelerator := gpu()) and len(runs) > _GPU_FROM_LANES_A_CORE * cores():
            device, width, sizes = accelerator, _GPU_LANES, _GPU_GROUPS
        kernel = getattr(kernels_for(self._likelihood, self._varying, device), name)
        lane_of_slot, slot_of_lane = _grouped(runs, width)
        count = len(lane_of_slot)
        size = next((size for size in sizes if 2 * size >= count), sizes[-1])

        def call(first: int) -> Any:
            groups = np.arange(first, first + size)
            which = lane_of_slot[np.minimum(groups, count - 1)]
            run = runs[which[:, 0]]
            # A spare group has no rows, and so nothing to do.
            lengths = np.where(groups < count, self._lengths[run], 0)
            own = jax.tree.map(lambda x: x[which], lanes)
            batch = Group(self._firsts[run], lengths, models[which], own)
            return to_numpy(kernel(*self._tables[device], batch, *others))

        def by_lane(*parts: np.ndarray) -> np.ndarray:
            return np.concatenate(parts).reshape(-1, *parts[0].shape[2:])[slot_of_lane]

        return jax.tree.map(by_lane, *in_threads(call, range(0, count, size)))


def _grouped(runs: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the lane in each of (groups, width) slots, and each lane's flat slot."""
    order, per_run = runs.argsort(kind="stable"), np.bincount(runs)
    slots_of_run = _round_up(per_run, width)
    slot_of_lane = np.empty(len(runs), int)
    slot_of_lane[order] = spans(starts_of(slots_of_run), per_run)
    # A spare slot repeats a lane of its own group, so it never keeps the group waiting.
    place = np.minimum(index_within(slots_of_run), np.repeat(per_run - 1, slots_of_run))
    lane_of_slot = order[np.repeat(starts_of(per_run), slots_of_run) + place]
    return lane_of_slot.reshape(-1, width), slot_of_lane


def _round_up(count: Any, multiple: int) -> Any:
    return -(-count // multiple) * multiple
