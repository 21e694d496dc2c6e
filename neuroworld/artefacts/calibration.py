"""How far a model's forecasts fell from the truth on `val`, which sizes its intervals."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from neuroworld.artefacts.arrays import read_arrays, write_arrays
from neuroworld.artefacts.store import Header

KIND, VERSION = "calibration", 1


@dataclass(frozen=True)
class Calibration:
    """The first axis is a subject's own model, then the average person's.

    Steps count from 1, and the last stands for all later ones.
    """

    prefixes: np.ndarray  # (K,) rising numbers of observed volumes; 0 is seedless
    levels: np.ndarray  # (L,)
    spread: np.ndarray  # (2, K, steps, parcels) root mean squared error; NaN with no data
    quantiles: np.ndarray  # (2, K, steps, L) of the absolute error, in units of the spread


def write_calibration(path: Path, calibration: Calibration, provenance: Header) -> None:
    write_arrays(path, KIND, VERSION, vars(calibration), {"provenance": provenance})


def read_calibration(path: Path) -> Calibration:
    return Calibration(**read_arrays(path, KIND, VERSION)[0])
