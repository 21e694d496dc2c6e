"""The state of an unfinished training loop. It is scratch: a later version may ignore it."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from neuroworld.artefacts.arrays import read_arrays, write_arrays
from neuroworld.artefacts.store import Header
from neuroworld.errors import InputError

KIND, VERSION = "checkpoint", 1


def write_checkpoint(
    path: Path, key: str, arrays: Mapping[str, np.ndarray], progress: Header
) -> None:
    write_arrays(path, KIND, VERSION, arrays, {"key": key, "progress": progress})


def read_checkpoint(path: Path, key: str) -> tuple[dict[str, np.ndarray], Header] | None:
    """None unless there is a whole checkpoint of the same settings, code and inputs."""
    try:
        arrays, header = read_arrays(path, KIND, VERSION)
    except InputError:
        return None
    return (arrays, header["progress"]) if header["key"] == key else None
