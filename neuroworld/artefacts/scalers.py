"""Everything fitted on `train` that turns raw series and features into a model's inputs."""

from collections import defaultdict
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np

from neuroworld.artefacts.arrays import read_arrays, write_arrays
from neuroworld.artefacts.store import Header

KIND, VERSION = "scalers", 2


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
    cleaning_modes: tuple[str, ...] = ()  # those that the runs got; version 1 did not record them

    @property
    def inputs(self) -> str:
        """The `inputs` column of every table of results."""
        return "; ".join(self.caveats) or "past-only"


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
        "cleaning_modes": scalers.cleaning_modes,
        "provenance": provenance,
    }
    write_arrays(path, KIND, VERSION, arrays, header)


def read_scalers(path: Path) -> Scalers:
    arrays, header = read_arrays(path, KIND, VERSION)
    under: dict[str, dict[str, np.ndarray]] = defaultdict(dict)
    for key, array in arrays.items():
        owner, _, name = key.rpartition("/")
        under[owner][name] = array
    subjects = {
        name: BoldScaler(tuple(confounds), **under[f"subjects/{name}"])
        for name, confounds in header["subjects"].items()
    }
    modalities = {n: FeatureScaler(**under[f"modalities/{n}"]) for n in header["modalities"]}
    modes = tuple(header.get("cleaning_modes", ()))
    return Scalers(subjects, modalities, tuple(header["caveats"]), modes)
