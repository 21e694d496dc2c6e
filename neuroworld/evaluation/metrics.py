"""Correlations, what each block of time adds to them, and the identification of stretches."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from neuroworld.artefacts.samples import Samples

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


def by_block(
    forecast: Sequence[np.ndarray], truth: Sequence[np.ndarray], member: np.ndarray
) -> np.ndarray:
    """(B, P) terms that add up to each column's correlation, and vary as its influence does.

    The series come in pieces, (T, P) when joined, and `member` (B, T) marks each block's rows.
    Each piece is centred on its own: a fold's training mean falls as its test mean rises, which
    would bias a correlation across folds. Flat columns are scored as in `correlation`.
    """
    f, t = (
        np.concatenate([piece - piece.mean(0, dtype=float) for piece in pieces])
        for pieces in (forecast, truth)
    )
    products = [member @ (a * b) for a, b in ((f, f), (t, t), (f, t))]
    size_f, size_t = (sum((piece**2).sum(0) for piece in pieces) for pieces in (forecast, truth))
    return _terms(products, size_f, size_t, member.mean(1, keepdims=True))


def flat_by_block(forecast: np.ndarray, truth: np.ndarray, member: np.ndarray) -> np.ndarray:
    """(B,) terms, as those of `by_block`, of the correlation of the flattened arrays."""
    f, t = (values - values.mean(dtype=float) for values in (forecast, truth))
    products = [member @ np.einsum("tp,tp->t", a, b) for a, b in ((f, f), (t, t), (f, t))]
    return _terms(products, (forecast**2).sum(), (truth**2).sum(), member.mean(1))


def _terms(centred: list[np.ndarray], size_f: Any, size_t: Any, shares: np.ndarray) -> np.ndarray:
    """From each block's Σf², Σt² and Σft, the whole's uncentred Σf² and Σt², and blocks' shares."""
    ff, tt, ft = centred
    spread_f = np.where(ff.sum(0) > FLAT * size_f, ff.sum(0), np.inf)
    spread_t = np.where(tt.sum(0) > FLAT * size_t, tt.sum(0), np.nan)
    products = ft / np.sqrt(spread_f * spread_t)
    return products - products.sum(0) * ((ff / spread_f + tt / spread_t) / 2 - shares)


STRETCH_VOLUMES, MAX_DISTRACTORS = 20, 199
MIN_POOL = {1: 2, 10: 30}  # by the k of top-k
TIE = 1e-6


def identify(samples: Samples, forecast: np.ndarray, scored: np.ndarray) -> np.ndarray:
    """(stretches, 4): each one's segment, first row and pool, and rivals that beat or tie it."""
    found, by_subject = [], defaultdict(list)
    for index, segment in enumerate(samples.segments):
        by_subject[segment.subject].append(index)
    for indices in by_subject.values():
        stretches = [(i, rows) for i in indices for rows in _cut(samples, i, scored)]
        parcels = samples.observed[indices].all(0)
        if not stretches or not parcels.any():
            continue
        rows = np.array([rows for _, rows in stretches])
        similarity = _unit(forecast[rows][..., parcels]) @ _unit(samples.bold[rows][..., parcels]).T
        segments = [samples.segments[index] for index, _ in stretches]
        stimuli = np.array([segment.stimulus for segment in segments])
        origin_s = np.array([s.film_start_s - s.row * samples.info.tr_s for s in segments])
        first_s, last_s = origin_s + rows[:, [0, -1]].T * samples.info.tr_s
        last_s = last_s + samples.info.tr_s / 2
        rng = np.random.default_rng(0)
        for i, (index, _) in enumerate(stretches):
            same_film = (stimuli == stimuli[i]) & (first_s < last_s[i]) & (last_s > first_s[i])
            rivals = rng.permutation(np.flatnonzero(~same_film))[:MAX_DISTRACTORS]
            ahead = (similarity[i, rivals] >= similarity[i, i] - TIE).sum()
            found.append((index, rows[i, 0], len(rivals) + 1, ahead))
    return np.array(found, int).reshape(-1, 4)


def _cut(samples: Samples, index: int, scored: np.ndarray) -> np.ndarray:
    segment = samples.segments[index]
    rows = segment.row + np.flatnonzero(scored[segment.rows])
    return rows[: len(rows) - len(rows) % STRETCH_VOLUMES].reshape(-1, STRETCH_VOLUMES)


def _unit(stretches: np.ndarray) -> np.ndarray:
    flat = stretches.reshape(len(stretches), -1)
    flat = flat - flat.mean(1, keepdims=True)
    return flat / np.maximum(np.linalg.norm(flat, axis=1, keepdims=True), 1e-12)
