"""One modality's features for one stimulus. They know nothing of subjects, TR or lag."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from neuroworld.artefacts.arrays import read_arrays, read_header, write_arrays
from neuroworld.artefacts.store import Header

KIND, VERSION = "features", 1


@dataclass(frozen=True)
class Features:
    """Row i covers seconds i/hz to (i+1)/hz of the stimulus."""

    values: np.ndarray  # (rows, layer groups, width) float32
    hz: float
    past_only: bool  # no row saw anything after its own end


def write_features(path: Path, features: Features, provenance: Header) -> None:
    header = {"hz": features.hz, "past_only": features.past_only, "provenance": provenance}
    write_arrays(path, KIND, VERSION, {"values": features.values}, header)


def read_features(path: Path) -> Features:
    arrays, header = read_arrays(path, KIND, VERSION)
    return Features(arrays["values"], header["hz"], header["past_only"])


def read_features_provenance(path: Path) -> Header:
    provenance: Header = read_header(path, KIND, VERSION)["provenance"]
    return provenance
