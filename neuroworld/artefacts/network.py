"""A network's weights, with what it takes to build that network again."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from neuroworld.artefacts.arrays import read_arrays, write_arrays
from neuroworld.artefacts.samples import StudyInfo
from neuroworld.artefacts.store import Header

KIND, VERSION = "network", 1


@dataclass(frozen=True)
class Network:
    model: str
    settings: dict[str, Any]
    info: StudyInfo
    arrays: Mapping[str, np.ndarray]
    log: list[dict[str, Any]]  # a row for each epoch of training


def write_network(path: Path, network: Network, provenance: Header) -> None:
    header = {
        "model": network.model,
        "settings": network.settings,
        "shape": asdict(network.info),
        "log": network.log,
        "provenance": provenance,
    }
    write_arrays(path, KIND, VERSION, network.arrays, header)


def read_network(path: Path) -> Network:
    arrays, header = read_arrays(path, KIND, VERSION)
    info = StudyInfo.from_json(header["shape"])
    return Network(header["model"], header["settings"], info, arrays, header["log"])
