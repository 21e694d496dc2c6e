"""Extracted features, kept by what they were made from, so that nothing is extracted twice.

A file is `<folder>/<modality>-<settings and weights>/<code>/<content>.safetensors`. When only the
code differs, one stimulus is extracted again; if it matches, the older code's files stand.
"""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import numpy as np

from neuroworld.artefacts.features import (
    Features,
    read_features,
    read_features_provenance,
    write_features,
)
from neuroworld.artefacts.store import Header, digest, read_json, write_json

log = logging.getLogger("neuroworld")

LIBRARIES = ("av", "torch", "transformers")
VERDICT = ("cache verdict", 1)
# The largest error that rounding explains, as a share of the features' spread over time.
ROUNDING = {"float32": 0.001, "bfloat16": 0.05}


@dataclass(frozen=True)
class FeatureCache:
    folder: Path
    code: str  # fingerprint of the code that extracts the modality

    def file(
        self, modality: str, recipe: Header, content: str, make: Callable[[], tuple[Features, str]]
    ) -> Path:
        """The file of one stimulus. `make` gives its features and precision, if they are needed."""
        shelf = self.folder / f"{modality}-{digest(recipe)}"
        libraries = {name: version(name) for name in LIBRARIES}
        path = shelf / digest([self.code, libraries]) / f"{content}.safetensors"
        if path.exists():
            return path
        unjudged = {}
        for older in sorted(shelf.glob(f"*/{path.name}")):
            verdict = path.with_name(f"versus-{older.parent.name}.json")
            if not verdict.exists():
                unjudged[verdict] = older
            elif read_json(verdict, *VERDICT)["same"]:
                return older
        features, precision = make()
        made = {"code": self.code, "libraries": libraries, "precision": precision}
        write_features(path, features, {**recipe, **made, "inputs": content})
        if np.ptp(features.values, axis=0).any():  # a black or silent stimulus proves nothing
            for verdict, older in unjudged.items():
                same = _matches(features, precision, older)
                write_json(verdict, *VERDICT, {"same": same})
                log.info("New code: %s is %s", older.parent, "kept" if same else "made again")
        return path


def _matches(new: Features, precision: str, older: Path) -> bool:
    old = read_features(older)
    if (new.values.shape, new.hz, new.past_only) != (old.values.shape, old.hz, old.past_only):
        return False
    # Not a cosine: most of a feature is constant over time, which would hide a shifted frame.
    spread = np.linalg.norm(old.values - old.values.mean(axis=0))
    allowed = max(ROUNDING[precision], ROUNDING[read_features_provenance(older)["precision"]])
    return bool(np.linalg.norm(new.values - old.values) <= allowed * spread)
