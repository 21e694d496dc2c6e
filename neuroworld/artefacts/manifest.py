"""The index of a batch job: which file holds each run's series or each stimulus's features.

The files themselves are not declared outputs, so a restarted job does not lose them.
"""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from neuroworld.artefacts.store import Header, read_json, write_json

KIND, VERSION = "manifest", 1


def write_manifest(path: Path, files: Mapping[str, Path], provenance: Header) -> None:
    """Paths are stored relative to the manifest, so that a results folder can move."""
    relative = {name: os.path.relpath(file, path.parent) for name, file in files.items()}
    write_json(path, KIND, VERSION, {"files": relative, "provenance": provenance})


def read_manifests(paths: Iterable[Path]) -> dict[str, Path]:
    """The files of several manifests, by name."""
    return {
        name: Path(os.path.normpath(path.parent / file))
        for path in paths
        for name, file in read_json(path, KIND, VERSION)["files"].items()
    }


def write_folder_manifest(path: Path, patterns: Iterable[str], provenance: Header) -> None:
    """List the files beside the manifest that match any of the patterns."""
    found = (file for pattern in patterns for file in path.parent.glob(pattern))
    files = {str(file.relative_to(path.parent)): file for file in found if file.name[0] != "."}
    write_manifest(path, dict(sorted(files.items())), provenance)
