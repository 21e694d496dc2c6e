"""A network's weights, with what it takes to build that network again."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from neuroworld.artefacts.arrays import read_arrays, write_arrays
from neuroworld.artefacts.samples import StudyInfo
from neuroworld.artefacts.store import Header

KIND, VERSION = "network", 2
# Version 1's tensors of a world model, by the start of their names. The first match counts.
RENAMED = {
    "world.actions.axes": "world.response.axes",
    "world.actions.linear": "world.response.weights",
    "world.actions.spread": "world.response.spread",
    "world.actions.centre": "world.response.centre",
    "world.actions.where": "world.response.subject_maps",
    "world.actions": "world.remainder",
    "world.predictor.shared": "world.dynamics.shared",
    "world.predictor.personal": "world.dynamics.personal",
    "world.predictor": "world.remainder",
    "decoder.gains": "world.gains.values",
}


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
    network = Network(header["model"], header["settings"], info, arrays, header["log"])
    return _from_version_1(network) if header["version"] == 1 else network


def _from_version_1(network: Network) -> Network:
    if network.model == "brainvista":
        return replace(network, settings=network.settings | {"token_lags": 0, "token_share": 0.8})
    if network.model not in ("neuroworld", "neuroworld-plus"):
        return network
    # Both had one architecture, around a closed-form core. Their settings say which parts are on.
    arrays = dict(network.arrays)
    response, dynamics = map(np.array, arrays.pop("world.penalties"))
    renamed = {"world.response.penalty": response, "world.dynamics.penalty": dynamics}
    for name, array in arrays.items():
        old = next((start for start in RENAMED if name.startswith(start)), "")
        renamed[RENAMED.get(old, "") + name.removeprefix(old)] = array
    return replace(network, model="neuroworld-plus", arrays=renamed)
