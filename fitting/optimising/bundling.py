"""Sending lanes to the kernels: in bundles that share a run, over the cores or to a GPU."""

import copy
from typing import Any

import jax
import numpy as np

from aifgym.agents.engine.compiling import cores, cpu, gpu, in_threads, put, to_numpy
from aifgym.agents.engine.decisions import padded
from aifgym.episodes import index_within, spans, starts_of
from aifgym.fitting.optimising.coordinates import Coordinates
from aifgym.fitting.optimising.kernels import Bundle, kernels_for
from aifgym.fitting.optimising.likelihood import Likelihood, StepTable
from aifgym.spaces import Numbers

# Sizes are rounded up to these, so that other data and other models need no new compilation.
_TABLE_BYTES = 2**22
_MODEL_SLOTS = 16
_CPU_BUNDLES: tuple[int, ...] = (8,)
_GPU_BUNDLES = (2048, 8192)
_GPU_LANES = 8
# A GPU takes milliseconds a step however few the lanes, so the last few go to the CPU.
_GPU_FROM_LANES_A_CORE = 100
_GPU_KERNELS = ("evaluate", "descend")
_THREADS_FROM_WORK = 2**22  # below it, waking a thread takes longer than it saves


class Bundler:
    """A dataset and its coordinates on the devices. `width` is always the lanes in a bundle."""

    def __init__(
        self,
        likelihood: Likelihood,
        steps: StepTable,
        lengths: np.ndarray,
        coordinates: Coordinates,
    ) -> None:
        self._likelihood, self._varying = likelihood, coordinates.varying
        self._lengths, self._firsts = lengths, starts_of(lengths)
        row_bytes = sum(array[:1].nbytes for array in jax.tree.leaves(steps))
        capacity = 1 << max(int(lengths.sum()) - 1, _TABLE_BYTES // row_bytes).bit_length()
        steps = padded(steps, capacity)
        self._steps = {device: put(steps, device) for device in {cpu(), gpu() or cpu()}}
        self._place(coordinates)

    def with_coordinates(self, coordinates: Coordinates) -> "Bundler":
        """Return a bundler of the same data, for coordinates in which the same parameters vary."""
        other = copy.copy(self)
        other._place(coordinates)
        return other

    def run(
        self,
        name: str,
        width: int,
        runs: np.ndarray,
        models: np.ndarray,
        lanes: Numbers,
        *others: object,
    ) -> Numbers:
        """Return what the kernel of this name gives, with a row for each lane."""
        device, sizes = cpu(), _CPU_BUNDLES
        is_many = len(runs) > _GPU_FROM_LANES_A_CORE * cores()
        if is_many and name in _GPU_KERNELS and (accelerator := gpu()):
            device, width, sizes = accelerator, _GPU_LANES, _GPU_BUNDLES
        kernel = getattr(kernels_for(self._likelihood, self._varying, device), name)
        lane_of_slot, slot_of_lane = _bundled(runs, width)
        count, threads = len(lane_of_slot), self._threads(lane_of_slot.size)
        size = next((size for size in sizes if 2 * size >= count), sizes[-1])
        # Where there are few bundles, calls are only part filled, so as to use every core.
        used = min(size, -(-count // threads)) if device is cpu() else size

        @self._likelihood.runtime.for_threads
        def call(first: int) -> Any:
            bundles, last = np.arange(first, first + size), min(first + used, count) - 1
            which = lane_of_slot[np.minimum(bundles, last)]
            run = runs[which[:, 0]]
            # A spare bundle has no rows, and so nothing to do.
            lengths = np.where(bundles <= last, self._lengths[run], 0)
            own = jax.tree.map(lambda x: x[which], lanes)
            batch = Bundle(self._firsts[run], lengths, models[which], own)
            return to_numpy(kernel(*self._tables[device], batch, *others))

        def by_lane(*parts: np.ndarray) -> np.ndarray:
            by_bundle = np.concatenate([part[:used] for part in parts])
            return by_bundle.reshape(-1, *by_bundle.shape[2:])[slot_of_lane]

        return jax.tree.map(by_lane, *in_threads(call, range(0, count, used), threads))

    def on_every_run(self, usual_width: int, points: np.ndarray) -> np.ndarray:
        """Return the first model's log-likelihoods at (runs, lanes, axes) points.

        A sampler calls this thousands of times, so it spares the sorting of `run`.
        """
        width = points.shape[1] if points.shape[1] % usual_width else usual_width
        size = _CPU_BUNDLES[0] * max(1, usual_width // width)
        bundles = points.reshape(-1, width, points.shape[2])
        count, a_run = len(bundles), points.shape[1] // width
        columns = self._firsts.repeat(a_run), self._lengths.repeat(a_run), bundles
        firsts, lengths, bundles = padded(columns, round_up(count, size))
        kernel = kernels_for(self._likelihood, self._varying, cpu()).evaluate
        models = np.zeros((size, width), int)

        @self._likelihood.runtime.for_threads
        def call(begins: np.ndarray) -> list[np.ndarray]:
            parts = [slice(begin, begin + size) for begin in begins]
            batches = (Bundle(firsts[part], lengths[part], models, bundles[part]) for part in parts)
            return [np.asarray(kernel(*self._tables[cpu()], batch)) for batch in batches]

        shares = np.array_split(np.arange(0, count, size), self._threads(count * width))
        found = [part for share in in_threads(call, shares, len(shares)) for part in share]
        return np.concatenate(found)[:count].reshape(points.shape[:2])

    def _threads(self, lanes: int) -> int:
        work = lanes * self._lengths.mean() * self._likelihood.runtime.work
        return cores() if work > _THREADS_FROM_WORK else 1

    def _place(self, coordinates: Coordinates) -> None:
        table = padded(coordinates, round_up(len(coordinates.low), _MODEL_SLOTS))
        self._tables = {device: (x, put(table, device)) for device, x in self._steps.items()}


def round_up(count: Numbers, multiple: int) -> Numbers:
    """Return the least multiple that is at least `count`."""
    return -(-count // multiple) * multiple


def _bundled(runs: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the lane in each of (bundles, width) slots, and each lane's flat slot."""
    order, per_run = runs.argsort(kind="stable"), np.bincount(runs)
    slots_of_run = round_up(per_run, width)
    slot_of_lane = np.empty(len(runs), int)
    slot_of_lane[order] = spans(starts_of(slots_of_run), per_run)
    # A spare slot repeats a lane of its own bundle, so it never keeps the bundle waiting.
    place = np.minimum(index_within(slots_of_run), np.repeat(per_run - 1, slots_of_run))
    lane_of_slot = order[np.repeat(starts_of(per_run), slots_of_run) + place]
    return lane_of_slot.reshape(-1, width), slot_of_lane
