"""The files of a model folder, which holds all that the model needs but its backbones."""

import shutil
from collections.abc import Mapping
from pathlib import Path

from neuroworld.artefacts.manifest import write_manifest
from neuroworld.artefacts.store import atomic

WEIGHTS = "weights.safetensors"
SCALERS = "scalers.safetensors"
CALIBRATION = "calibration.safetensors"
PARCELS = "parcels.tsv"
ATLAS = "atlas/files.json"
DESCRIPTION = "model.json"  # written last, so a folder that has it is whole


def copy_into(folder: Path, files: Mapping[str, Path], atlas: Mapping[str, Path]) -> None:
    """Copy `files` by their new names, and the atlas's files with their manifest."""
    copies = {key: f"atlas/{file.parent.name}/{file.name}" for key, file in atlas.items()}
    for name, source in {**files, **{copies[key]: atlas[key] for key in atlas}}.items():
        with atomic(folder / name) as scratch:
            shutil.copyfile(source, scratch)
    write_manifest(folder / ATLAS, {key: folder / name for key, name in copies.items()}, {})
