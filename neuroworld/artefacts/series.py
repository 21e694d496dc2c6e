"""The raw parcel series of one BOLD run."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from neuroworld.artefacts.arrays import read_arrays, read_header, write_arrays
from neuroworld.artefacts.manifest import read_manifests
from neuroworld.artefacts.store import Header

KIND, VERSION = "series", 1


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
    """By subject and run, from one manifest for each subject."""
    return {
        (subject, run): path
        for subject, manifest in zip(subjects, manifests, strict=True)
        for run, path in read_manifests([manifest]).items()
    }
