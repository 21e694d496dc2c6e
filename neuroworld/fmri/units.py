"""The size of a run's values. It tells raw data from cleaned, and never scales anything."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

MIN_VOLUMES = 10  # fewer say too little about a run's spread
SAMPLED_VOLUMES = 128
RAW_LEVEL_SD = 4.0  # raw parcel means lie tens of deviations above zero; cleaned ones lie on it
DUST = 1e-4  # a parcel that varies this much less than most holds only rounding errors
MAD_TO_SD = 1.4826


@dataclass(frozen=True)
class Units:
    """Medians by parcel, which spikes do not move."""

    level: pd.Series
    spread: pd.Series  # around the level, as a standard deviation
    step: pd.Series  # from one volume to the next, which drift does not move either
    precleaned: bool


def measure(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The level, spread and step (P,) of one or more kept volumes (T, P)."""
    rows = np.arange(0, len(values), -(-len(values) // SAMPLED_VOLUMES))
    level = np.median(values[rows], axis=0)
    spread = MAD_TO_SD * np.median(np.abs(values[rows] - level), axis=0)
    return level, spread, np.median(np.abs(values[rows] - values[rows - 1]), axis=0)


def in_scanner_units(level: np.ndarray, spread: np.ndarray) -> bool:
    """Whether nearly all parcels are positive, and most lie far above zero. NaN is no data."""
    present = ~np.isnan(level + spread)
    level, spread = level[present], spread[present]
    positive, far = (level > 0).sum(), (level > RAW_LEVEL_SD * spread).sum()
    return bool(positive > 0.9 * len(level) and far > 0.5 * len(level))


def is_dust(spread: np.ndarray) -> np.ndarray:
    """Which parcels are flat but for rounding, given any measure (P,) of how much each varies."""
    varying = spread[spread > 0]
    return spread < DUST * (np.quantile(varying, 0.75, method="nearest") if len(varying) else 0)
