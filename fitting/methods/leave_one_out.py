"""Leave-one-out cross-validation by Pareto-smoothed importance sampling (Vehtari et al. 2017).

It agrees with ArviZ's, which takes one choice at a time, and whose results turn on its settings.
"""

import numpy as np
from scipy import special

UNRELIABLE_SHAPE = 0.7
_FLAT = 1e-9  # of the largest weight


def leave_one_out(log_probs: np.ndarray) -> np.ndarray:
    """Return each choice's expected log-probability when it is left out, and its Pareto shape.

    `log_probs` is (draws, choices), and the result is (2, choices).
    """
    count = len(log_probs)
    size = int(np.ceil(min(count / 5, 3 * np.sqrt(count))))
    # A draw's weight is the inverse of the choice's probability, so the tail is the least likely.
    ordered = np.sort(log_probs.T, axis=1)
    weights = np.exp(ordered[:, :1] - ordered)
    cutoff = weights[:, [size]]
    excess = weights[:, size - 1 :: -1] - cutoff
    has_tail = excess[:, int(size / 4 + 0.5) - 1] > _FLAT
    shapes = np.zeros(len(ordered))
    shapes[has_tail], scales = _fit_pareto(excess[has_tail])
    survival, shape = (np.arange(size) + 0.5) / size, shapes[has_tail, None]
    smoothed = cutoff[has_tail] + scales[:, None] * np.expm1(-shape * np.log(survival)) / shape
    weights[has_tail, :size] = np.minimum(smoothed, 1)
    likeliest = ordered[:, -1]
    expected = (weights * np.exp(ordered - likeliest[:, None])).sum(1) / weights.sum(1)
    return np.stack([likeliest + np.log(expected), shapes])


def _fit_pareto(excess: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each ascending row's shape and scale, by Zhang and Stephens's (2009) posterior mean."""
    size = excess.shape[1]
    points = 30 + int(np.sqrt(size))
    spacing = 1 - np.sqrt(points / (np.arange(points) + 0.5))
    ratios = 1 / excess[:, [-1]] + spacing / (3 * excess[:, [int(size / 4 + 0.5) - 1]])
    shapes = np.stack([np.log1p(-ratio[:, None] * excess).mean(1) for ratio in ratios.T], axis=1)
    profile = size * (np.log(-ratios / shapes) - shapes - 1)
    ratio = (special.softmax(profile, axis=1) * ratios).sum(1)
    shape = np.log1p(-ratio[:, None] * excess).mean(1)
    # A weak prior, worth ten draws, pulls the shape toward 0.5.
    return (size * shape + 5) / (size + 10), -shape / ratio
