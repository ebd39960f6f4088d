"""The search for each run's best point under each model of a family.

Real likelihoods have several optima, many of them on a bound. So the search descends from
quasi-random points, and then again from the related models' optima and from its own optimum
pushed to each bound, until nothing improves. Axes along which the likelihood jumps are then
searched without gradients.
"""

import numpy as np

from aifgym.fitting.optimising.coordinates import Coordinates
from aifgym.fitting.optimising.objective import Objective
from aifgym.fitting.optimising.race import Optima, race
from aifgym.fitting.optimising.scanning import scan
from aifgym.fitting.optimising.starts import Starts, first_starts, neighbouring_starts

_MAX_ROUNDS = 8
_IMPROVEMENT = 1e-4  # nats


def search(
    objective: Objective, jumps: np.ndarray, given: Starts | None = None, effort: int = 1
) -> Optima:
    """Return the best points.

    Args:
        jumps: (models, axes), true where the gradient is no guide, as `find_jumps` says.
        given: starts to try besides the search's own.
        effort: multiplies the number of those.
    """
    coordinates = objective.coordinates
    best = Optima.none_yet(objective.run_count, *coordinates.used.shape)
    # A greater effort goes on from the usual search, and so can never end below it.
    for stage in sorted({1, effort}):
        starts = first_starts(objective, stage)
        if given is not None and stage == 1:
            starts = starts.joined(given)
        _descend_until_settled(objective, starts, best)
        # Smaller models come first, so that a larger one is scanned from their optima.
        for model in np.argsort(coordinates.used.sum(1), kind="stable"):
            if jumps[model].any():
                scan(objective, best, model, jumps[model], stage)
                _adopt_nested_optima(coordinates, best)
        _adopt_nested_optima(coordinates, best)
    return best


def _descend_until_settled(objective: Objective, starts: Starts, best: Optima) -> None:
    for _ in range(_MAX_ROUNDS):
        if not len(starts.runs):
            return
        before = best.loss.copy()
        race(objective, starts, best)
        improved = best.loss < before - _IMPROVEMENT
        starts = neighbouring_starts(objective.coordinates, best.points, improved)


def _adopt_nested_optima(coordinates: Coordinates, best: Optima) -> None:
    """A model never reports less than one nested in it, not even by the optimiser's tolerance."""
    if coordinates.has_priors:
        return
    found = Optima(*map(np.copy, best))
    for source in range(found.loss.shape[1]):
        values = coordinates.of_lanes(source).values(found.points[:, source])[:, None]
        points = coordinates.points(values)
        allowed = np.isclose(coordinates.values(points), values, rtol=1e-12, atol=1e-15).all(-1)
        better = allowed & (found.loss[:, [source]] < best.loss)
        runs = np.nonzero(better)[0]
        best.points[better], best.loss[better] = points[better], found.loss[runs, source]
