"""Correlations between a forecast and the truth, from sums that can be resampled."""

import numpy as np

FLAT = 1e-10  # variance, relative to the mean square, below which a series is constant


def sums(forecast: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """(T, P) series to (6, P): count, Σf, Σt, Σf², Σt² and Σft. They add up over time."""
    f, t = forecast.astype(float), truth.astype(float)
    products = [np.einsum("tp,tp->p", a, b) for a, b in ((f, f), (t, t), (f, t))]
    return np.stack([np.full(f.shape[1], len(f)), f.sum(0), t.sum(0), *products])


def correlation(totals: np.ndarray) -> np.ndarray:
    """(..., 6, P) sums to (..., P) Pearson correlations.

    A flat truth cannot be scored and gives NaN. A flat forecast has failed and gives 0.
    """
    count, f, t, ff, tt, ft = np.moveaxis(totals, -2, 0)
    count = np.maximum(count, 1)
    spread_f, spread_t = ff - f * f / count, tt - t * t / count
    varies_f, varies_t = spread_f > FLAT * ff, spread_t > FLAT * tt
    scale = np.sqrt(np.where(varies_f & varies_t, spread_f * spread_t, np.inf))
    return np.where(varies_t, (ft - f * t / count) / scale, np.nan)


def mean_present(values: np.ndarray, axis: int = -1) -> np.ndarray:
    """The mean of what is not NaN; NaN, with no warning, when nothing is."""
    count = (~np.isnan(values)).sum(axis)
    return np.nansum(values, axis) / np.where(count > 0, count, np.nan)


def pearson(totals: np.ndarray) -> np.ndarray:
    """The mean over parcels of the correlation over time."""
    return mean_present(correlation(totals))


def flat_r(totals: np.ndarray) -> np.ndarray:
    """The correlation of the flattened arrays: the paper's r."""
    return correlation(totals.sum(-1, keepdims=True))[..., 0]
