"""Where a fetched checkpoint lies, and which one it is, so that every job loads the same."""

from dataclasses import dataclass
from pathlib import Path

from neuroworld.artefacts.store import read_json, write_json

KIND, VERSION = "weights", 1


@dataclass(frozen=True)
class Weights:
    folder: Path
    identity: str  # the Hugging Face commit, or a hash of a local folder's content


def write_weights(path: Path, weights: Weights) -> None:
    write_json(path, KIND, VERSION, {"folder": weights.folder, "identity": weights.identity})


def read_weights(path: Path) -> Weights:
    content = read_json(path, KIND, VERSION)
    return Weights(Path(content["folder"]), content["identity"])
