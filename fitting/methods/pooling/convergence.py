"""R-hat and the effective sample size, as Vehtari et al. (2021) define them.

They agree with ArviZ's, which takes one quantity at a time and so far longer than the sampling.
Every function takes (chains, draws, quantities), and gives a number for each quantity.
"""

import numpy as np
from scipy import special


def r_hat(draws: np.ndarray) -> np.ndarray:
    """Return the larger of the rank-normalised split R-hat and the folded one."""
    halves = _split(draws)
    folded = np.abs(halves - np.median(halves, axis=(0, 1)))
    return np.maximum(_r_hat(_normal_scores(halves)), _r_hat(_normal_scores(folded)))


def bulk_ess(draws: np.ndarray) -> np.ndarray:
    """Return the effective number of draws for the middle of the distribution."""
    return _ess(_normal_scores(_split(draws)))


def tail_ess(draws: np.ndarray) -> np.ndarray:
    """Return the lesser effective number of draws for the 5% and the 95% quantile."""
    quantiles = np.quantile(draws, [0.05, 0.95], axis=(0, 1))
    return np.minimum(*(_ess(_split(1.0 * (draws <= quantile))) for quantile in quantiles))


def _split(draws: np.ndarray) -> np.ndarray:
    half = draws.shape[1] // 2
    return np.concatenate([draws[:, :half], draws[:, -half:]])


def _normal_scores(draws: np.ndarray) -> np.ndarray:
    """Equal draws, which a rejected move leaves, share their mean rank."""
    flat = draws.reshape(-1, draws.shape[2]).T
    order, count = flat.argsort(1), flat.shape[1]
    ordered, places = np.take_along_axis(flat, order, 1), np.arange(count)
    is_first = np.diff(ordered, prepend=-np.inf) > 0
    firsts = np.maximum.accumulate(np.where(is_first, places, 0), axis=1)
    lasts = np.where(np.roll(is_first, -1, axis=1), places, count)
    lasts = np.minimum.accumulate(lasts[:, ::-1], axis=1)[:, ::-1]
    by_twice_rank = special.ndtri((np.arange(2 * count) / 2 + 0.625) / (count + 0.25))
    scores = np.empty(flat.shape)
    np.put_along_axis(scores, order, by_twice_rank[firsts + lasts], 1)
    return scores.T.reshape(draws.shape)


def _variances(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Within chains, and the estimate of the whole that allows for their differing."""
    within, length = draws.var(1, ddof=1).mean(0).clip(1e-300), draws.shape[1]
    return within, within * (length - 1) / length + draws.mean(1).var(0, ddof=1)


def _r_hat(draws: np.ndarray) -> np.ndarray:
    within, whole = _variances(draws)
    return np.sqrt(whole) / np.sqrt(within)


def _ess(draws: np.ndarray) -> np.ndarray:
    """Autocorrelations are summed in pairs while those are positive and falling (Geyer 1992)."""
    (chains, length, _), (within, whole) = draws.shape, _variances(draws)
    spectrum = np.fft.rfft(draws - draws.mean(1, keepdims=True), 2 * length, axis=1)
    covariances = np.fft.irfft((np.abs(spectrum) ** 2).mean(0), axis=0)[:length] / length
    correlations = 1 - (within - covariances) / whole
    correlations[0] = 1
    count = max(1, (length - 2) // 2)
    even, odd = correlations[0 : 2 * count : 2], correlations[1 : 2 * count : 2]
    pairs = np.minimum.accumulate(even + odd, axis=0)
    used = np.minimum((pairs > 0).sum(0), count - 1)
    last = np.take_along_axis(even, used[None], 0)[0].clip(0)
    time = 2 * (pairs * (np.arange(count)[:, None] < used)).sum(0) - 1 + last
    return chains * length / np.maximum(time, 1 / np.log10(chains * length))
