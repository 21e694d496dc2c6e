"""Extracted features, kept by what they were made from, so that nothing is extracted twice.

A file is `<folder>/<modality>-<settings and weights>/<code>/<content>.safetensors`. When only the
code differs, one stimulus is extracted again; if it matches, the older code's files stand.
"""

import logging
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from neuroworld.artefacts.features import (
    Features,
    read_features,
    read_features_provenance,
    write_features,
)
from neuroworld.artefacts.fingerprint import fingerprint
from neuroworld.artefacts.manifest import read_manifests, write_manifest
from neuroworld.artefacts.rows import Stimulus
from neuroworld.artefacts.store import (
    Header,
    atomic,
    digest,
    read_json,
    slug,
    write_json,
)
from neuroworld.artefacts.weights import Weights, read_weights
from neuroworld.errors import InputError
from neuroworld.settings import Compute, Job
from neuroworld.stimuli.checkpoints import fetch_checkpoint
from neuroworld.stimuli.settings import Backbone, Extraction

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


class Extractor:
    """One backbone for many stimuli, loaded when the first of them is not in the cache."""

    def __init__(self, modality: str, settings: Backbone, weights: Weights, compute: Compute):
        self.modality, self.settings = modality, settings
        self.weights, self.compute = weights, compute
        self.backbone = import_module(f"neuroworld.stimuli.{modality}")

    @cached_property
    def encoder(self) -> Any:
        if not self.weights.folder.is_dir():
            raise InputError(
                f"{self.weights.folder} no longer holds {self.settings.checkpoint}. Restore it, "
                "or run the `fetch` target with `--forcerun fetch_backbone`."
            )
        log.info("Loading %s", self.settings.checkpoint)
        return self.backbone.Encoder(self.weights.folder, self.settings, self.compute)

    def cached(self, stimulus: Stimulus, cache: FeatureCache) -> Path | None:
        """The stimulus's file in the cache, made if need be; None if it lacks the modality."""
        content = self.backbone.content(stimulus)
        if content is None:
            log.info("%s has no %s, which will be masked", stimulus.name, self.modality)
            return None
        settings = self.settings.model_dump(exclude={"checkpoint"})
        recipe = {"settings": settings, "weights": self.weights.identity}
        return cache.file(self.modality, recipe, digest(content), partial(self._make, stimulus))

    def _make(self, stimulus: Stimulus) -> tuple[Features, str]:
        features = self.encoder(stimulus)
        if not np.isfinite(features.values).all():
            raise InputError(
                f"The {self.modality} features of {stimulus.name} are not finite. Check its "
                "files and the checkpoint, or set compute.precision to float32."
            )
        log.info("Extracted %s of %s", self.modality, stimulus.name)
        return features, str(self.encoder.dtype).removeprefix("torch.")


def extract_one(
    stimulus: Stimulus, modality: str, settings: Extraction, compute: Compute, cache: FeatureCache
) -> Features | None:
    """The video, audio or text features of one stimulus, as the workflow makes them."""
    backbone = getattr(settings, modality)
    weights = fetch_checkpoint(modality, backbone)
    path = Extractor(modality, backbone, weights, compute).cached(stimulus, cache)
    return read_features(path) if path else None


def feature_cache(folder: Path, modality: str) -> FeatureCache:
    return FeatureCache(folder, fingerprint(["stimuli.extract", f"stimuli.{modality}"]))


def write_batch(
    modality: str,
    settings: dict[str, Any],
    stimuli: list[Stimulus],
    cache: Path,
    weights: Path,
    transcripts: list[Path],
    manifest: Path,
    job: Job,
) -> None:
    """Extract one backbone's features for a batch of stimuli."""
    backbone = getattr(Extraction.model_validate({modality: settings}), modality)
    extractor = Extractor(modality, backbone, read_weights(weights), job.compute)
    heard, files = read_manifests(transcripts), {}
    for stimulus in stimuli:
        if stimulus.name in heard:
            stimulus = stimulus.model_copy(update={"transcript": heard[stimulus.name]})
        if cached := extractor.cached(stimulus, feature_cache(cache, modality)):
            files[stimulus.name] = manifest.with_suffix("") / f"{slug(stimulus.name)}.safetensors"
            _share(cached, files[stimulus.name])
    write_manifest(manifest, files, job.provenance)


def _share(cached: Path, path: Path) -> None:
    """Give the results their own link or copy, so that the cache can be cleared at any time."""
    with atomic(path) as scratch:
        try:
            scratch.hardlink_to(cached)
        except OSError:  # the cache is on another disk, or is another user's
            shutil.copyfile(cached, scratch)
