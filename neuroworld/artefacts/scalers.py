"""Everything fitted on `train` that turns raw series and features into a model's inputs."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np

from neuroworld.artefacts.arrays import read_arrays, write_arrays
from neuroworld.artefacts.store import Header

KIND, VERSION = "scalers", 1


@dataclass(frozen=True)
class BoldScaler:
    """One subject's: standardised = (filtered − confounds @ weights − mean) / scale."""

    confound_names: tuple[str, ...]
    weights: np.ndarray  # (confounds, parcels)
    mean: np.ndarray  # (parcels,)
    scale: np.ndarray  # (parcels,); NaN for a parcel that had no signal


@dataclass(frozen=True)
class FeatureScaler:
    """One modality's."""

    mean: np.ndarray  # (groups, width)
    gain: np.ndarray  # (groups, width); zero for a column that was constant
    basis: np.ndarray  # (groups, width, components); no components when all columns are kept

    @property
    def size(self) -> tuple[int, int]:
        """Layer groups and width, once scaled."""
        groups, width, components = self.basis.shape
        return groups, components or width


@dataclass(frozen=True)
class Scalers:
    subjects: dict[str, BoldScaler]
    modalities: dict[str, FeatureScaler]
    caveats: tuple[str, ...]  # why the inputs are not past-only; empty when they are

    @property
    def inputs(self) -> str:
        """The `inputs` column of every table of results."""
        return "; ".join(self.caveats) or "past-only"


def average_scaler(scalers: Iterable[BoldScaler]) -> BoldScaler:
    """For someone with no data of their own, whose scans are in the study's units."""
    known = list(scalers)
    names = tuple(sorted({name for scaler in known for name in scaler.confound_names}))
    present = np.isfinite([scaler.scale for scaler in known])
    shares = present / np.maximum(present.sum(0), 1)
    weights = np.zeros((len(names), present.shape[1]))
    for scaler, share in zip(known, shares, strict=True):
        weights[[names.index(name) for name in scaler.confound_names]] += scaler.weights * share
    mean = (shares * [scaler.mean for scaler in known]).sum(0)
    scale = np.nansum(shares * [scaler.scale for scaler in known], 0)
    return BoldScaler(names, weights, mean, np.where(present.any(0), scale, np.nan))


def _arrays(prefix: str, scaler: BoldScaler | FeatureScaler) -> dict[str, np.ndarray]:
    values = {field.name: getattr(scaler, field.name) for field in fields(scaler)}
    return {f"{prefix}/{name}": v for name, v in values.items() if isinstance(v, np.ndarray)}


def write_scalers(path: Path, scalers: Scalers, provenance: Header) -> None:
    arrays: dict[str, np.ndarray] = {}
    for name, subject in scalers.subjects.items():
        arrays |= _arrays(f"subjects/{name}", subject)
    for name, modality in scalers.modalities.items():
        arrays |= _arrays(f"modalities/{name}", modality)
    header = {
        "subjects": {name: scaler.confound_names for name, scaler in scalers.subjects.items()},
        "modalities": list(scalers.modalities),
        "caveats": scalers.caveats,
        "provenance": provenance,
    }
    write_arrays(path, KIND, VERSION, arrays, header)


def read_scalers(path: Path) -> Scalers:
    arrays, header = read_arrays(path, KIND, VERSION)

    def under(prefix: str) -> dict[str, np.ndarray]:
        parts = ((*key.rpartition("/"), array) for key, array in arrays.items())
        return {name: array for owner, _, name, array in parts if owner == prefix}

    subjects = {
        name: BoldScaler(tuple(confounds), **under(f"subjects/{name}"))
        for name, confounds in header["subjects"].items()
    }
    modalities = {n: FeatureScaler(**under(f"modalities/{n}")) for n in header["modalities"]}
    return Scalers(subjects, modalities, tuple(header["caveats"]))
