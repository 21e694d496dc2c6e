"""A network's weights, with what it takes to build that network again."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from neuroworld.artefacts.arrays import read_arrays, write_arrays
from neuroworld.artefacts.samples import Shape
from neuroworld.artefacts.store import Header

KIND, VERSION = "weights", 1


@dataclass(frozen=True)
class Weights:
    model: str
    settings: dict[str, Any]
    shape: Shape
    arrays: Mapping[str, np.ndarray]
    log: list[dict[str, Any]]  # a row for each epoch of training


def write_weights(path: Path, weights: Weights, provenance: Header) -> None:
    header = {
        "model": weights.model,
        "settings": weights.settings,
        "shape": asdict(weights.shape),
        "log": weights.log,
        "provenance": provenance,
    }
    write_arrays(path, KIND, VERSION, weights.arrays, header)


def read_weights(path: Path) -> Weights:
    arrays, header = read_arrays(path, KIND, VERSION)
    shape = Shape.from_json(header["shape"])
    return Weights(header["model"], header["settings"], shape, arrays, header["log"])
