"""The peaks of each subject's posterior, from which every sampler sets out.

A sampler that knows of one peak may never find another, and would not know that it had missed it.
"""

import numpy as np

from aifgym.fitting.optimising.objective import Objective
from aifgym.fitting.optimising.race import Optima, race
from aifgym.fitting.optimising.scanning import scan
from aifgym.fitting.optimising.starts import best_candidates

_ROUGH_GAIN = 0.1  # nats
_RIVAL = 4.0  # nats below the highest, within which a peak may hold much of the mass


def find_peaks(objective: Objective, jumps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return (runs, peaks, axes) points of the first model, and each run's least loss.

    The highest comes first, and stands in for any descent that ended far below it.
    """
    runs, axes = objective.run_count, len(jumps)
    best = Optima.none_yet(runs, 1, axes)
    starts = best_candidates(objective, objective.descent_width)
    points, loss = race(objective, starts, best, _ROUGH_GAIN)
    if jumps.any():
        scan(objective, best, 0, jumps, 1)
    is_rival = loss.reshape(runs, -1, 1) < best.loss[..., None] + _RIVAL
    rivals = np.where(is_rival, points.reshape(runs, -1, axes), best.points)
    return np.concatenate([best.points, rivals], axis=1), best.loss[:, 0]


def scattered(peaks: np.ndarray, chains: int, random: np.random.Generator) -> np.ndarray:
    """Return a peak for each of (runs, chains), so that chains differ wherever the peaks do.

    A chain takes every subject's farthest peak in one direction, and the next chain takes the
    opposite. So if the whole group can be mirrored, both images have chains.
    """
    directions = random.standard_normal((peaks.shape[2], chains))
    directions[:, 1::2] = -directions[:, : chains - 1 : 2]
    return np.take_along_axis(peaks, (peaks @ directions).argmax(1)[..., None], axis=1)
