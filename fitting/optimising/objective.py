"""The likelihood of a dataset under a family of models, for any number of lanes.

A lane is one point of one model on one run. Lanes of a run are evaluated in bundles that share
its data, and no lane's result depends on which others are there.
"""

import copy
from contextlib import suppress
from typing import Any

import jax
import numpy as np

from aifgym.agents.engine.compiling import cores, cpu, gpu, in_threads, put, to_numpy
from aifgym.agents.engine.decisions import padded
from aifgym.episodes import index_within, spans, starts_of
from aifgym.fitting.optimising.coordinates import Coordinates
from aifgym.fitting.optimising.kernels import Bundle, kernels_for
from aifgym.fitting.optimising.likelihood import Likelihood, StepTable
from aifgym.fitting.optimising.optimiser import Descent

# Wide bundles spread the cost of a row. Where the agent's own work is more, idle lanes cost more.
_WIDE, _NARROW, _MOST_WORK_IN_WIDE = 32, 8, 400
# Sizes are rounded up to these, so that other data and other models need no new compilation.
_TABLE_BYTES = 2**22
_MODEL_SLOTS = 16
_CPU_BUNDLES: tuple[int, ...] = (8,)
_GPU_BUNDLES = (2048, 8192)
_GPU_LANES = 8
# A GPU takes milliseconds a step however few the lanes, so the last few go to the CPU.
_GPU_FROM_LANES_A_CORE = 100
_MOST_FORWARD_AXES = 8
_MOST_KEPT_NUMBERS = 2**21  # of the states that reverse mode keeps for one lane
_NUDGE = 1e-6  # of the unit box
_SHARED_FROM_WORK = 2**21
_THREADS_FROM_WORK = 2**24  # below it, starting threads takes longer than they save


class Objective:
    """Lanes are given as three arrays with a row each: their runs, models and points."""

    def __init__(
        self,
        likelihood: Likelihood,
        steps: StepTable,
        lengths: np.ndarray,
        coordinates: Coordinates,
    ) -> None:
        self.width = _WIDE if likelihood.runtime.work < _MOST_WORK_IN_WIDE else _NARROW
        self.descent_width = self.width
        self.run_count, self._threads = len(lengths), likelihood.runtime.threads
        self._likelihood, self._varying = likelihood, coordinates.varying
        self._lengths, self._firsts = lengths, starts_of(lengths)
        row_bytes = sum(array[:1].nbytes for array in jax.tree.leaves(steps))
        capacity = 1 << max(int(lengths.sum()) - 1, _TABLE_BYTES // row_bytes).bit_length()
        steps = padded(steps, capacity)
        self._steps = {device: put(steps, device) for device in {cpu(), gpu() or cpu()}}
        self._place(coordinates)
        self._like_longest = np.empty(1 << int(lengths.max() - 1).bit_length(), bool)
        state_size = sum(array.size for array in likelihood.runtime.blank_state.values())
        fits = state_size * len(self._like_longest) <= _MOST_KEPT_NUMBERS
        self._in_reverse = fits and coordinates.used.shape[1] > _MOST_FORWARD_AXES

    def without_priors(self) -> "Objective":
        """Return the objective of the likelihood alone, on the same axes."""
        bare = copy.copy(self)
        bare._place(self.coordinates.without_priors())
        return bare

    def narrowed(self) -> "Objective":
        """Return the same objective in narrow bundles, for work that has few lanes a run."""
        narrow = copy.copy(self)
        narrow.descent_width = _NARROW
        return narrow

    def log_likelihood(
        self, runs: np.ndarray, models: np.ndarray, points: np.ndarray
    ) -> np.ndarray:
        """Return each lane's log-likelihood, which is minus infinity where it is undefined."""
        return self._in_bundles("evaluate", runs, models, points)

    def descend(
        self, runs: np.ndarray, models: np.ndarray, descent: Descent, steps: int
    ) -> Descent:
        """Take up to `steps` steps down minus the log-likelihood and log-prior."""
        if self._in_reverse:
            # An agent need only work in forward mode. In reverse, JAX refuses a while_loop, and a
            # NaN in the unused branch of a jnp.where gets through.
            with suppress(ValueError, NotImplementedError):
                more = steps, self._like_longest
                new, met_nan = self._in_bundles("descend_in_reverse", runs, models, descent, *more)
                if not met_nan.any():
                    return new
            self._in_reverse = False
        return self._in_bundles("descend", runs, models, descent, steps)

    def gradients(
        self, runs: np.ndarray, models: np.ndarray, points: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each lane's log-likelihood plus log-prior, and the gradient of that."""
        first = self.descend(runs, models, Descent.starting_at(points), 1)
        return -first.loss, -first.gradient

    def fisher(self, runs: np.ndarray, models: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Return each lane's Fisher information, from the gradients of its single steps."""
        if not self._in_reverse:
            bare = self.without_priors()
            return bare.descend(runs, models, Descent.starting_at(points), 1).curvature
        # Differences spare the compilation of forward mode, which is long for many axes.
        nudges = _NUDGE * np.eye(points.shape[1])
        found = []
        for run, model, point in zip(runs, models, points, strict=True):
            above, below = np.split(self.by_step(run, point + np.r_[nudges, -nudges], model), 2)
            with np.errstate(invalid="ignore"):  # where a choice is impossible
                scores = (above - below) / (2 * _NUDGE)
            found.append(scores @ scores.T)
        return np.array(found)

    def on_every_run(self, points: np.ndarray) -> np.ndarray:
        """Return the first model's log-likelihoods at (runs, lanes, axes) points.

        A sampler calls this thousands of times, so it spares the sorting of `log_likelihood`.
        """
        width = points.shape[1] if points.shape[1] % self.width else self.width
        size = _CPU_BUNDLES[0] * max(1, self.width // width)
        bundles = points.reshape(-1, width, points.shape[2])
        count, a_run = len(bundles), points.shape[1] // width
        columns = self._firsts.repeat(a_run), self._lengths.repeat(a_run), bundles
        firsts, lengths, bundles = (_extended(x, _round_up(count, size)) for x in columns)
        kernel, models = self._kernels(cpu()).evaluate, np.zeros((size, width), int)

        def call(begins: np.ndarray) -> list[np.ndarray]:
            parts = [slice(begin, begin + size) for begin in begins]
            batches = (Bundle(firsts[part], lengths[part], models, bundles[part]) for part in parts)
            return [np.asarray(kernel(*self._tables[cpu()], batch)) for batch in batches]

        work = lengths.sum() * width * self._likelihood.runtime.work
        threads = self._threads if work > _THREADS_FROM_WORK else 1
        shares = np.array_split(np.arange(0, count, size), threads)
        found = [part for share in in_threads(call, shares, threads) for part in share]
        return np.concatenate(found)[:count].reshape(points.shape[:2])

    def by_step(self, run: int, points: np.ndarray, model: int = 0) -> np.ndarray:
        """Return the log-probability of each of a run's steps, as (points, steps)."""
        like = self._like_longest
        lanes = np.resize(points, (_round_up(len(points), self.width), points.shape[1]))
        lanes = lanes.reshape(-1, self.width, points.shape[1])
        each = np.ones(len(lanes), int)
        models = np.full(lanes.shape[:2], model)
        batch = Bundle(each * self._firsts[run], each * self._lengths[run], models, lanes)
        found = np.asarray(self._kernels(cpu()).by_step(*self._tables[cpu()], batch, like))
        return found.reshape(-1, len(like))[: len(points), : self._lengths[run]]

    def _place(self, coordinates: Coordinates) -> None:
        self.coordinates = coordinates
        table = padded(coordinates, _round_up(len(coordinates.low), _MODEL_SLOTS))
        self._tables = {device: (x, put(table, device)) for device, x in self._steps.items()}

    def _kernels(self, device: Any) -> Any:
        return kernels_for(self._likelihood, self._varying, device)

    def _in_bundles(
        self, name: str, runs: np.ndarray, models: np.ndarray, lanes: Any, *others: object
    ) -> Any:
        device, sizes = cpu(), _CPU_BUNDLES
        width = self.width if name == "evaluate" else self.descent_width
        is_many = len(runs) > _GPU_FROM_LANES_A_CORE * cores() and name != "descend_in_reverse"
        if is_many and (accelerator := gpu()):
            device, width, sizes = accelerator, _GPU_LANES, _GPU_BUNDLES
        kernel = getattr(self._kernels(device), name)
        lane_of_slot, slot_of_lane = _bundled(runs, width)
        count = len(lane_of_slot)
        size = next((size for size in sizes if 2 * size >= count), sizes[-1])
        # Where there are few bundles and each is long, calls are part-filled to use every core.
        work = self._lengths.mean() * width * self._likelihood.runtime.work
        is_shared_out = device is cpu() and work * count > _SHARED_FROM_WORK
        used = min(size, -(-count // self._threads)) if is_shared_out else size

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
            return np.concatenate([x[:used] for x in parts]).reshape(-1, *parts[0].shape[2:])[
                slot_of_lane
            ]

        return jax.tree.map(by_lane, *in_threads(call, range(0, count, used), self._threads))


def grid(runs: int, models: int, repeats: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """Return the run and the model of each lane, for points shaped (runs, models, repeats)."""
    run, model, _ = np.indices((runs, models, repeats)).reshape(3, -1)
    return run, model


def _bundled(runs: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the lane in each of (bundles, width) slots, and each lane's flat slot."""
    order, per_run = runs.argsort(kind="stable"), np.bincount(runs)
    slots_of_run = _round_up(per_run, width)
    slot_of_lane = np.empty(len(runs), int)
    slot_of_lane[order] = spans(starts_of(slots_of_run), per_run)
    # A spare slot repeats a lane of its own bundle, so it never keeps the bundle waiting.
    place = np.minimum(index_within(slots_of_run), np.repeat(per_run - 1, slots_of_run))
    lane_of_slot = order[np.repeat(starts_of(per_run), slots_of_run) + place]
    return lane_of_slot.reshape(-1, width), slot_of_lane


def _extended(array: np.ndarray, count: int) -> np.ndarray:
    """As `padded`, which takes too long for a sampler's every step."""
    longer = np.zeros((count, *array.shape[1:]), array.dtype)
    longer[: len(array)] = array
    return longer


def _round_up(count: Any, multiple: int) -> Any:
    return -(-count // multiple) * multiple
