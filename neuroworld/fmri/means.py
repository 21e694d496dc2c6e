"""Parcel means from a stream of tiles, in memory that does not grow with the image."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np


class Tile(NamedTuple):
    """A rectangle of a run. A point is a voxel, a vertex or a grayordinate."""

    first_volume: int
    first_point: int
    values: np.ndarray  # (volumes, points); may be overwritten by the next tile


def parcel_means(
    tiles: Iterable[Tile], columns: np.ndarray, n_volumes: int, n_parcels: int
) -> tuple[np.ndarray, np.ndarray]:
    """Means (T, P) over the points that hold data, and which points those are.

    `columns` gives each point's parcel, or -1. A point that is zero or not finite throughout
    holds no data. Where a point that does is not finite, its parcel is NaN for that volume.
    """
    sums = np.zeros((n_volumes, n_parcels))
    holes = np.zeros((n_volumes, n_parcels), np.int32)
    has_data, ever_finite = np.zeros(len(columns), bool), np.zeros(len(columns), bool)
    order = np.empty(len(columns), np.intp)  # the point behind each of those flags
    span = None
    for first_volume, first_point, values in tiles:
        if span != (span := slice(first_point, first_point + values.shape[1])):
            by_parcel = np.argsort(columns[span], kind="stable")
            order[span] = by_parcel + first_point
            members = by_parcel[np.count_nonzero(columns[span] < 0) :]
            parcels, starts = np.unique(columns[span][members], return_index=True)
            flags = slice(span.stop - len(members), span.stop)
        if not len(members):
            continue
        rows = slice(first_volume, first_volume + len(values))
        block = values.take(members, axis=1)
        finite = np.isfinite(block)
        if not finite.all():
            block[~finite] = 0
            holes[rows, parcels] += np.add.reduceat(~finite, starts, axis=1, dtype=np.int32)
        ever_finite[flags] |= finite.any(axis=0)
        has_data[flags] |= (block != 0).any(axis=0)
        sums[rows, parcels] += np.add.reduceat(block.astype(np.float64), starts, axis=1)

    has_data[order], ever_finite[order] = has_data.copy(), ever_finite.copy()
    counts = count_points(columns, has_data, n_parcels)
    means = (sums / np.where(counts, counts, np.nan)).astype(np.float32)
    means[holes > count_points(columns, ~ever_finite, n_parcels)] = np.nan
    return means, has_data


def count_points(columns: np.ndarray, chosen: np.ndarray, n_parcels: int) -> np.ndarray:
    """How many of the chosen points each parcel has."""
    return np.bincount(columns[chosen & (columns >= 0)], minlength=n_parcels)
