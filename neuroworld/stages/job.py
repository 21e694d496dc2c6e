"""What a stage is handed: its settings, its files and how to run."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from neuroworld import __version__
from neuroworld.artefacts.store import Header, digest, file_stamp
from neuroworld.settings import Compute


@dataclass(frozen=True)
class Job:
    """One run of one rule. Input and output names are those of the rule."""

    settings: dict[str, Any]
    code: str  # fingerprint of the stage's code
    inputs: dict[str, list[Path]]
    outputs: dict[str, Path]
    compute: Compute = field(default_factory=Compute)
    threads: int = 1

    def input(self, name: str) -> Path:
        """The one file of a named input."""
        (path,) = self.inputs[name]
        return path

    @property
    def provenance(self) -> Header:
        """What an artefact records of how it was made."""
        inputs = {name: [file_stamp(p) for p in paths] for name, paths in self.inputs.items()}
        return {
            "neuroworld": __version__,
            "settings": self.settings,
            "code": self.code,
            "inputs": digest(inputs),
        }
