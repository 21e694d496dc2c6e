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
    "world.actions.axes": "world.core.response.axes",
    "world.actions.linear": "world.core.response.weights",
    "world.actions.spread": "world.core.response.spread",
    "world.actions.centre": "world.core.response.centre",
    "world.actions.where": "world.core.response.subject_maps",
    "world.actions": "world.remainder",
    "world.predictor.shared": "world.core.dynamics.shared",
    "world.predictor.personal": "world.core.dynamics.personal",
    "world.predictor": "world.remainder",
    "decoder.gains": "world.gains.values",
}
GAIN_PREFIXES = 4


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
    arrays, info = dict(network.arrays), network.info
    if network.model == "ar":  # which is `arx` with no inputs
        empty = {"inputs": (info.features, 0), "weights": (0, info.parcels)}
        arrays |= {name: np.zeros(size, np.float32) for name, size in empty.items()}
    if network.model not in ("neuroworld", "neuroworld-plus"):
        return replace(network, arrays=arrays)
    # Both had one architecture, around a closed-form core. Their settings say which parts are on.
    response, dynamics = map(np.array, arrays.pop("world.penalties"))
    dynamics = dynamics.repeat(sum(name.startswith("world.predictor.shared") for name in arrays))
    renamed = {"world.core.response.penalty": response, "world.core.dynamics.penalty": dynamics}
    for name, array in arrays.items():
        old = next((start for start in RENAMED if name.startswith(start)), "")
        if network.settings["readout"]["schedule"]["epochs"] or old or name.startswith("world"):
            renamed[RENAMED.get(old, "") + name.removeprefix(old)] = array
    renamed["world.readout"] = readout = arrays["decoder.head.shared.weight"].T.copy()
    renamed["world.gains.values"] = np.stack(GAIN_PREFIXES * [arrays["decoder.gains"]])
    for name, width in zip(("latents", "parcels"), readout.shape, strict=True):
        renamed[f"world.core.own_{name}.maps"] = np.zeros((0, 0, width), np.float32)
    as_it_was = {"own_lags": 0, "second_fit": False, "network_from_s": 0}
    settings = network.settings | {"dynamics": network.settings["dynamics"] | as_it_was}
    return replace(network, model="neuroworld-plus", settings=settings, arrays=renamed)
