"""An opened model folder."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from neuroworld.artefacts.calibration import read_calibration
from neuroworld.artefacts.description import read_description
from neuroworld.artefacts.manifest import read_manifests
from neuroworld.artefacts.scalers import BoldScaler, average_scaler, read_scalers
from neuroworld.artefacts.tsv import read_tsv
from neuroworld.errors import InputError, reading
from neuroworld.fmri.matching import Atlases
from neuroworld.fmri.schaefer import schaefer_files
from neuroworld.fmri.settings import Cleaning, Parcellation
from neuroworld.hardware import choose_device
from neuroworld.models.base import load
from neuroworld.settings import Compute, suggest
from neuroworld.trained import folder as files
from neuroworld.training.corpus import AVERAGE


class _AnySpace(Atlases):
    def absent(self, space: str) -> Sequence[Path]:
        """Schaefer's atlas is downloaded for a space that the study had no run in."""
        size = self.settings.schaefer_size
        return schaefer_files(size, space) if size else super().absent(space)


class Contents:
    """A subject is a name, or None for the average person."""

    def __init__(self, folder: Path, compute: Compute, cache: Path) -> None:
        if not (folder / files.DESCRIPTION).is_file():
            raise InputError(
                f"{folder} is not a model folder: it has no {files.DESCRIPTION}. Run the `scores` "
                "target, and name a folder like results/<dataset>/models/<split>/<model>/all/0."
            )
        self.folder, self.compute, self.cache = folder, compute, cache
        self.description = read_description(folder / files.DESCRIPTION)
        self.forecaster = load(folder / files.WEIGHTS, choose_device(compute))
        self.info = self.forecaster.info
        self.scalers = read_scalers(folder / files.SCALERS)
        self.calibration = read_calibration(folder / files.CALIBRATION)
        with reading(folder / files.PARCELS, "parcel table"):
            self.parcels = read_tsv(folder / files.PARCELS)
            if len(self.parcels) != self.info.parcels:
                raise ValueError(f"it has {len(self.parcels)} of {self.info.parcels} parcels")
        self.cleaning = Cleaning(**self.description.cleaning)
        parcellation = Parcellation(**self.description.parcellation)
        self.atlases = _AnySpace(read_manifests([folder / files.ATLAS]), parcellation)

    def index_of(self, subject: str | None) -> int:
        if subject is None:
            return AVERAGE
        if subject not in self.info.subjects:
            raise InputError(
                f"{self.folder} has no subject '{subject}'. Name none for the average person, add "
                f"them with `neuroworld adapt`, or {suggest(subject, self.info.subjects)}"
            )
        return self.info.subjects.index(subject)

    def scaler_of(self, subject: str | None) -> BoldScaler:
        scalers = self.scalers.subjects
        return average_scaler(scalers.values()) if subject is None else scalers[subject]

    def parcels_of(self, subject: str | None) -> np.ndarray:
        """Which parcels had data in training, and so can be forecast."""
        chosen = [s for name, s in self.scalers.subjects.items() if subject in (name, None)]
        return np.isfinite(np.stack([scaler.scale for scaler in chosen])).sum(axis=0) > 0
