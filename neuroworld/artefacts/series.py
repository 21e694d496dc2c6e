"""The raw parcel series of one BOLD run, and the size of its values, which scales nothing."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from neuroworld.artefacts.arrays import read_arrays, read_header, write_arrays
from neuroworld.artefacts.manifest import read_manifests
from neuroworld.artefacts.store import Header, slug

KIND, VERSION = "series", 1
ALL_ARRAYS = "parcel.arrays.json"  # no subject's manifest can have this name
MIN_VOLUMES = 10  # fewer say too little about a run's spread
SAMPLED_VOLUMES = 128
RAW_LEVEL_SD = 4.0  # raw parcel means lie tens of deviations above zero; cleaned ones lie on it
DUST = 1e-4  # a parcel that varies this much less than most holds only rounding errors
MAD_TO_SD = 1.4826


@dataclass(frozen=True)
class Series:
    """T volumes of P parcels, before cleaning. Missing data is masked, never removed."""

    values: np.ndarray  # (T, P) float32; a parcel with no data is NaN throughout
    parcel_ids: np.ndarray  # (P,)
    coverage: np.ndarray  # (P,) share of each parcel's voxels or vertices that hold data
    keep: np.ndarray  # (T,) bool; False where censored or not at steady state
    confounds: np.ndarray  # (T, C) float32; C may be 0
    confound_names: tuple[str, ...]
    precleaned: bool  # a parcel array with no confounds, and not in scanner units


ARRAYS = ("values", "parcel_ids", "coverage", "keep", "confounds")


def write_series(path: Path, series: Series, provenance: Header) -> None:
    header = {
        "confound_names": series.confound_names,
        "precleaned": series.precleaned,
        "provenance": provenance,
    }
    write_arrays(path, KIND, VERSION, {name: getattr(series, name) for name in ARRAYS}, header)


def read_series(path: Path) -> Series:
    arrays, header = read_arrays(path, KIND, VERSION)
    names = tuple(header["confound_names"])
    return Series(**arrays, confound_names=names, precleaned=header["precleaned"])


def read_series_provenance(path: Path) -> Header:
    provenance: Header = read_header(path, KIND, VERSION)["provenance"]
    return provenance


def series_files(subjects: Sequence[str], manifests: Sequence[Path]) -> dict[tuple[str, str], Path]:
    """By subject and run, from subjects' own manifests and from one that lists many."""
    named, files = {slug(subject): subject for subject in subjects}, {}
    for manifest in manifests:
        for name, path in read_manifests([manifest]).items():
            own = manifest.name != ALL_ARRAYS
            files[named[path.parent.name], name if own else name.partition("/")[2]] = path
    return files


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
