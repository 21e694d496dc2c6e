"""Cls@Top10: is a stretch of forecast closer to its own truth than to other held-out stretches?"""

import numpy as np
import pandas as pd

from neuroworld.artefacts.samples import Samples

STRETCH_VOLUMES, MAX_DISTRACTORS = 20, 199
MIN_POOL = {1: 2, 10: 30}  # by the k of top-k
TIE = 1e-6


def identify(samples: Samples, forecast: np.ndarray, scored: np.ndarray) -> pd.DataFrame:
    """A row per stretch: its segment, first row and pool, and the rivals that beat or tie it."""
    found = []
    for subject in sorted({segment.subject for segment in samples.segments}):
        own = [i for i, segment in enumerate(samples.segments) if segment.subject == subject]
        stretches = [(i, rows) for i in own for rows in _cut(samples, i, scored)]
        parcels = samples.observed[own].all(0)
        if not stretches or not parcels.any():
            continue
        rows = np.array([rows for _, rows in stretches])
        similarity = _unit(forecast[rows][..., parcels]) @ _unit(samples.bold[rows][..., parcels]).T
        segments = [samples.segments[index] for index, _ in stretches]
        stimuli = np.array([segment.stimulus for segment in segments])
        origin_s = np.array([s.film_start_s - s.row * samples.shape.tr_s for s in segments])
        first_s, last_s = origin_s + rows[:, [0, -1]].T * samples.shape.tr_s
        last_s = last_s + samples.shape.tr_s / 2
        rng = np.random.default_rng(0)
        for i, (index, _) in enumerate(stretches):
            same_film = (stimuli == stimuli[i]) & (first_s < last_s[i]) & (last_s > first_s[i])
            rivals = rng.permutation(np.flatnonzero(~same_film))[:MAX_DISTRACTORS]
            ahead = (similarity[i, rivals] >= similarity[i, i] - TIE).sum()
            found.append((index, rows[i, 0], len(rivals) + 1, ahead))
    return pd.DataFrame(found, columns=["segment", "row", "pool", "ahead"], dtype=int)


def hits(stretches: pd.DataFrame, top: int) -> pd.DataFrame:
    """The stretches whose pool is large enough, with `hit` and `chance`."""
    kept = stretches[stretches["pool"] >= MIN_POOL[top]]
    return kept.assign(hit=(kept["ahead"] < top).astype(float), chance=top / kept["pool"])


def _cut(samples: Samples, index: int, scored: np.ndarray) -> np.ndarray:
    segment = samples.segments[index]
    rows = segment.row + np.flatnonzero(scored[segment.rows])
    return rows[: len(rows) - len(rows) % STRETCH_VOLUMES].reshape(-1, STRETCH_VOLUMES)


def _unit(stretches: np.ndarray) -> np.ndarray:
    flat = stretches.reshape(len(stretches), -1)
    flat = flat - flat.mean(1, keepdims=True)
    return flat / np.maximum(np.linalg.norm(flat, axis=1, keepdims=True), 1e-12)
