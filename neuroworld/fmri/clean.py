"""Clean and scale one subject's parcel series without looking ahead or at held-out data."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from neuroworld.artefacts.rows import PARTITIONS
from neuroworld.artefacts.scalers import BoldScaler
from neuroworld.artefacts.series import MIN_VOLUMES, Series, is_dust, measure
from neuroworld.errors import raise_faults
from neuroworld.fmri.settings import Cleaning

UNUSED = -1  # the partition of a volume that no split uses; others hold an index into PARTITIONS
TRAIN = PARTITIONS.index("train")
RESTART_S = 30.0  # a drift estimate older than this is no longer one
RUN_RATIO, PARCEL_RATIO = 5.0, 100.0  # beyond these, a run or a parcel is in other units


@dataclass(frozen=True)
class Units:
    """Medians by parcel, which spikes do not move."""

    level: pd.Series
    spread: pd.Series  # around the level, as a standard deviation
    step: pd.Series  # from one volume to the next, which drift does not move either
    precleaned: bool


@dataclass(frozen=True)
class Filtered:
    """A run after the steps that need no fitting."""

    values: np.ndarray  # (T, P); NaN throughout for a missing parcel
    confounds: dict[str, np.ndarray]
    valid: np.ndarray  # (T,)


def mode_of(series: Series | Units, settings: Cleaning) -> str:
    """The cleaning that a run gets. Only here is `auto` resolved."""
    if settings.mode == "auto":
        return "scale" if series.precleaned else "past-only"
    return settings.mode


def units_of(series: Series, names: Sequence[str] = ()) -> Units | None:
    """By parcel id or `names`; None for a run too short to tell."""
    if series.keep.sum() < MIN_VOLUMES:
        return None
    index = pd.Index(names or series.parcel_ids)
    level, spread, step = (pd.Series(row, index) for row in measure(series.values[series.keep]))
    return Units(level, spread, step.where(step > 0), series.precleaned)


def require_same_units(runs: Mapping[str, Series], settings: Cleaning) -> None:
    """One subject's runs, by the names that messages give them."""
    measured = {name: units for name, series in runs.items() if (units := units_of(series))}
    raise_faults(unit_faults(measured, settings))


def unit_faults(runs: Mapping[str, Units], settings: Cleaning) -> list[str]:
    """One scaler serves all of a subject's runs, so each is compared with a typical one."""
    if settings.mode == "whole-run" or not runs:
        return []
    ranked = sorted(runs, key=lambda name: (runs[name].precleaned, runs[name].step.median()))
    typical = runs[reference := ranked[len(ranked) // 2]]
    faults = []
    for name, run in runs.items():
        if (ratios := (run.step / typical.step).dropna()).empty:
            continue
        odd = ratios[~ratios.between(1 / PARCEL_RATIO, PARCEL_RATIO)]
        offset_sd = ((run.level - typical.level).abs() / typical.spread).median()
        keeps_level = "scale" in (mode_of(run, settings), mode_of(typical, settings))
        if not 1 / RUN_RATIO <= ratios.median() <= RUN_RATIO:
            fault, mode = f"it varies {ratios.median():.3g} times as much", "whole-run"
        elif len(odd):
            fault = f"its parcel {odd.index[0]} varies {odd.iloc[0]:.3g} times as much"
            mode = "whole-run"
        elif keeps_level and offset_sd > RUN_RATIO:
            fault, mode = f"its baseline is {offset_sd:.3g} deviations away", "past-only"
        else:
            continue
        faults.append(
            f"{name} is in other units than {reference}: {fault}. Prepare all of a subject's runs "
            f"in the same way, or set `cleaning.mode: {mode}`."
        )
    return faults


class DriftFilter:
    """A one-way, first-order high-pass filter: each volume minus a running mean of earlier ones.

    The mean starts as a plain average, so there is no start-up transient.
    """

    def __init__(self, tr_s: float, high_pass_hz: float) -> None:
        self.tr_s, self.rate = tr_s, 1 - math.exp(-2 * math.pi * high_pass_hz * tr_s)
        self.drift, self.seen, self.previous = np.zeros(1), 0, 0

    def step(self, volume: int, values: np.ndarray) -> np.ndarray | None:
        """Filter the (K,) values of the next usable volume; None when it has no past."""
        if (volume - self.previous - 1) * self.tr_s >= RESTART_S:
            self.seen = 0
        deviation = values - self.drift
        self.seen, self.previous = self.seen + 1, volume
        self.drift = self.drift + max(self.rate, 1 / self.seen) * deviation
        return deviation if self.seen > 1 else None


def remove_drift(
    values: np.ndarray, usable: np.ndarray, tr_s: float, high_pass_hz: float
) -> tuple[np.ndarray, np.ndarray]:
    """The filtered (T, K) values, and which volumes have one: the usable that have a past."""
    filtered, has_past = np.zeros(values.shape), np.zeros(len(values), bool)
    high_pass = DriftFilter(tr_s, high_pass_hz)
    for volume in np.flatnonzero(usable).tolist():
        if (deviation := high_pass.step(volume, values[volume])) is not None:
            filtered[volume], has_past[volume] = deviation, True
    return filtered, has_past


def filter_run(series: Series, partitions: np.ndarray, tr_s: float, settings: Cleaning) -> Filtered:
    """Filter a run, given each volume's partition."""
    mode = mode_of(series, settings)
    if mode == "scale":
        return Filtered(series.values, {}, series.keep)
    if mode == "whole-run":
        return Filtered(_clean_whole_run(series, tr_s, settings), {}, series.keep)

    parcels = series.values.shape[1]
    joined = np.hstack([series.values, series.confounds])
    filtered, valid = np.zeros(joined.shape, np.float32), np.zeros(len(joined), bool)
    for partition in np.unique(partitions[partitions != UNUSED]):
        # One run can hold several partitions; held-out volumes must not reach training through
        # the filter's memory.
        usable = series.keep & (partitions <= partition)
        values, has_past = remove_drift(joined, usable, tr_s, settings.high_pass_hz)
        rows = partitions == partition
        filtered[rows], valid[rows] = values[rows], has_past[rows]
    filtered[:, np.flatnonzero(np.isnan(series.values).all(axis=0))] = np.nan
    confounds = dict(zip(series.confound_names, filtered[:, parcels:].T, strict=True))
    return Filtered(filtered[:, :parcels], confounds, valid)


def _clean_whole_run(series: Series, tr_s: float, settings: Cleaning) -> np.ndarray:
    from nilearn.signal import clean

    values = np.full_like(series.values, np.nan)
    if series.keep.any():
        present = ~np.isnan(series.values[series.keep]).any(axis=0)
        values[np.ix_(series.keep, present)] = clean(
            np.where(series.keep[:, None], series.values[:, present], 0).astype(float),
            confounds=series.confounds if series.confound_names else None,
            sample_mask=np.flatnonzero(series.keep),
            filter="cosine" if settings.high_pass_hz else False,
            high_pass=settings.high_pass_hz or None,
            t_r=tr_s,
            standardize="zscore_sample",
        )
    return values


def _design(run: Filtered, names: Sequence[str]) -> np.ndarray:
    """(T, C + 1): the confounds, zero where this run lacks one, and a constant."""
    absent = np.zeros(len(run.values))
    return np.column_stack([*(run.confounds.get(name, absent) for name in names), absent + 1])


def fit_scaler(runs: Sequence[Filtered], partitions: Sequence[np.ndarray]) -> BoldScaler:
    """Least squares on `train` volumes, each parcel over the runs in which it has data."""
    chosen = [
        (run, run.valid & (partition == TRAIN))
        for run, partition in zip(runs, partitions, strict=True)
    ]
    chosen = [(run, rows) for run, rows in chosen if rows.any()]
    names = tuple(sorted({name for run, _ in chosen for name in run.confounds}))
    parcels, columns = runs[0].values.shape[1], len(names) + 1
    gram, cross = np.zeros((parcels, columns, columns)), np.zeros((parcels, columns))
    for run, rows in chosen:
        design, values = _design(run, names)[rows], run.values[rows]
        present = ~np.isnan(values).any(axis=0)
        gram[present] += design.T @ design
        cross[present] += values[:, present].T @ design
    # Confounds differ in scale by orders of magnitude, and may be constant or collinear.
    norms = np.sqrt(np.einsum("pcc->pc", gram))
    norms[norms == 0] = 1
    inverse = np.linalg.pinv(gram / norms[:, None] / norms[..., None], 1e-10, hermitian=True)
    solution = (np.einsum("pcd,pd->pc", inverse, cross / norms) / norms).T

    squares = np.zeros(parcels)
    for run, rows in chosen:
        squares += np.nansum((run.values[rows] - _design(run, names)[rows] @ solution) ** 2, axis=0)
    scale = np.sqrt(squares / np.maximum(gram[:, -1, -1], 1))
    scale[(scale <= 1e-7 * np.abs(solution[-1])) | is_dust(scale)] = np.nan
    return BoldScaler(names, solution[:-1], solution[-1], scale)


def apply_scaler(run: Filtered, scaler: BoldScaler) -> tuple[np.ndarray, np.ndarray]:
    """The (T, P) standardised values, zero where masked, and which parcels have data."""
    fitted = _design(run, scaler.confound_names) @ np.vstack([scaler.weights, scaler.mean])
    values = ((run.values - fitted) / scaler.scale).astype(np.float32)
    observed = ~np.isnan(values[run.valid]).any(axis=0)
    return np.where(run.valid[:, None] & observed, values, np.float32(0)), observed
