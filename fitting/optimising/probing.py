"""What a likelihood is like along its axes: flat, full of jumps, or flat along a ridge."""

from dataclasses import replace

import numpy as np

from aifgym.fitting.optimising.coordinates import Coordinates
from aifgym.fitting.optimising.family import Family
from aifgym.fitting.optimising.objective import Objective, grid
from aifgym.fitting.optimising.starts import quasi_random

NO_EFFECT = 1e-6  # nats
_PROBES = np.array([0.05, 0.45, 0.95])
_FIRST_RUNS = 8
_POINTS_A_LINE, _ZOOMS = 16, 5
_JUMP = 0.01  # nats
_SINGULAR = 1e-11  # an eigenvalue of the scores' correlations


def find_jumps(family: Family, narrow: bool = False) -> np.ndarray:
    """Return (models, axes), true where a parameter's gradient does not tell its whole effect.

    That is so if it passes through an argmax, a comparison or a rounding. A few runs are tried,
    and the others only for a parameter that has done nothing in those. `narrow` shares the
    compilation of a `narrowed` objective.
    """
    sets, runs = family.coordinates.sets > 0, family.run_count
    # A parameter is tried in the largest model that leaves it free.
    sizes = family.coordinates.used.sum(1)[:, None] * sets.any(2)
    free = np.flatnonzero(sizes.any(0))
    models = sizes[:, free].argmax(0)
    axes = sets[models, free].argmax(1)
    jumps, unseen = np.zeros(len(free), bool), np.ones(len(free), bool)
    first = np.unique(np.linspace(0, runs - 1, _FIRST_RUNS).astype(int))
    others = np.setdiff1d(np.arange(runs), first)
    for part in (first, *np.array_split(others, len(others) // 256 + 1)):
        if len(part) and unseen.any():
            objective = replace(family, runs=part.tolist()).objective().without_priors()
            objective = objective.narrowed() if narrow else objective
            jumps[unseen], acts = _zoom(objective, models[unseen], axes[unseen])
            unseen[unseen] = ~acts
    return sets[:, free[jumps]].any(1)


def _zoom(objective: Objective, models: np.ndarray, axes: np.ndarray) -> tuple[np.ndarray, ...]:
    """Whether each of these axes has a jump, and whether it has any effect, in any run.

    Along a line, the change between neighbouring points is set against what their gradients
    imply. The line then shrinks to the worst gap. Only across a jump does a difference remain.
    """
    coordinates, shares = objective.coordinates, np.linspace(0, 1, _POINTS_A_LINE)
    runs, which, base = np.indices((objective.run_count, len(models), 2)).reshape(3, -1)
    through = _typical_points(coordinates)[models[which], base]
    along = np.eye(through.shape[1], dtype=bool)[axes[which]]
    ends = [
        coordinates.of_lanes(models[which]).likely(np.array(end))[along] for end in (1e-3, 0.999)
    ]
    jumps, acts = np.zeros(len(models), bool), np.zeros(len(models), bool)
    for zoom in range(_ZOOMS):
        line = ends[0][:, None] + (ends[1] - ends[0])[:, None] * shares
        points = np.where(along[:, None], line[..., None], through[:, None])
        lanes = runs.repeat(len(shares)), models[which].repeat(len(shares))
        values, gradients = objective.gradients(*lanes, points.reshape(-1, points.shape[2]))
        values = values.reshape(line.shape)
        gradients = (gradients.reshape(points.shape) * along[:, None]).sum(-1)
        differs = ~np.isclose(values, values[:, :1], rtol=0, atol=NO_EFFECT).all(1)
        is_possible = np.isfinite(values[:, 1:]) & np.isfinite(values[:, :-1])
        changes = np.diff(np.where(np.isfinite(values), values, 0.0)) * is_possible
        implied = np.diff(line) * (gradients[:, 1:] + gradients[:, :-1]) / 2 * is_possible
        gaps = np.abs(changes - implied)
        acts[which[differs]] = True
        jumps[which[differs & ~gradients.any(1)]] = True
        if zoom == 2:  # a gradient that is wrong all along a short line has been cut somewhere
            jumps[which[np.median(gaps - 0.1 * np.abs(changes), axis=1) > NO_EFFECT]] = True
        if zoom == _ZOOMS - 1:  # on so short a line, only a jump is most of the change
            gaps *= gaps > 0.1 * np.abs(changes)
        going = (gaps.max(1) > _JUMP) & ~jumps[which]
        worst = gaps.argmax(1)[going]
        ends = [line[going, worst], line[going, worst + 1]]
        runs, which, through, along = runs[going], which[going], through[going], along[going]
        if not going.any():
            break
    jumps[which] = True
    return jumps, acts


def has_no_effect(objective: Objective, points: np.ndarray, at_points: np.ndarray) -> np.ndarray:
    """Return whether moving each axis alone, across its range, leaves the likelihood as it is.

    `points` is (runs, models, axes), as is the result, and `at_points` has their log-likelihoods.
    """
    runs, models, axes = points.shape
    moved = np.where(np.eye(axes, dtype=bool)[:, None], _PROBES[:, None], points[:, :, None, None])
    lanes = grid(runs, models, axes * len(_PROBES))
    found = objective.log_likelihood(*lanes, moved.reshape(-1, axes)).reshape(moved.shape[:-1])
    flat = np.isclose(found, at_points[..., None, None], rtol=0, atol=NO_EFFECT).all(-1)
    return flat & objective.coordinates.used


def trades_off(objective: Objective) -> np.ndarray:
    """Return (runs, models, axes), true where other axes can make up exactly for a change in one.

    Then some direction changes no choice's probability, and the Fisher information is singular.
    That must hold at two unrelated points, as it can by accident at one, or on a bound.
    """
    typical, runs = _typical_points(objective.coordinates), objective.run_count
    models, count, axes = typical.shape
    points = np.broadcast_to(typical, (runs, *typical.shape)).reshape(-1, axes)
    fisher = objective.fisher(*grid(runs, models, count), points)
    sizes = np.sqrt(np.diagonal(np.nan_to_num(fisher), axis1=1, axis2=2))
    acts = sizes > 1e-9 * sizes.max(1, keepdims=True)
    scales = np.where(acts, sizes, np.inf)
    correlations = np.nan_to_num(fisher) / scales[:, None] / scales[..., None]
    variances, directions = np.linalg.eigh(correlations + np.eye(axes) * ~acts[:, None])
    on_ridge = (directions**2 * (variances < _SINGULAR)[:, None]).sum(-1) > 1e-6
    return on_ridge.reshape(runs, models, count, axes).all(2)


def _typical_points(coordinates: Coordinates) -> np.ndarray:
    """Two points for each model, as (models, 2, axes), away from bounds and round numbers."""
    shares = 0.25 + 0.5 * quasi_random(2, coordinates.used.shape[1])
    return coordinates.of_lanes(np.arange(len(coordinates.used))[:, None]).likely(shares)
