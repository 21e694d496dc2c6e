"""Run a backbone over stimuli, through a cache, so that nothing is extracted twice.

A cached file is `<cache>/<modality>-<settings and weights>/<code>/<content>.safetensors`. When only
the code differs, one stimulus is extracted again; if it matches, the older code's files stand.
"""

import logging
import shutil
from functools import cached_property
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from neuroworld.artefacts.features import (
    read_features,
    read_features_provenance,
    row_count,
    write_features,
)
from neuroworld.artefacts.fingerprint import fingerprint
from neuroworld.artefacts.manifest import read_manifests, write_manifest
from neuroworld.artefacts.rows import Stimulus
from neuroworld.artefacts.store import atomic, digest, read_json, slug, write_json
from neuroworld.artefacts.weights import Weights, read_weights
from neuroworld.errors import InputError
from neuroworld.hardware import gpu_memory
from neuroworld.settings import Compute, Job
from neuroworld.stimuli.checkpoints import model_type
from neuroworld.stimuli.media import picture_content, sound_content
from neuroworld.stimuli.probe import media_length_s
from neuroworld.stimuli.settings import FAMILIES, Backbone, Extraction, backbone_modules
from neuroworld.stimuli.transcripts import word_content

log = logging.getLogger("neuroworld")

CONTENT = {"video": picture_content, "audio": sound_content, "text": word_content}
LIBRARIES = ("av", "torch", "transformers")
VERDICT = ("cache verdict", 1)
# The largest error that rounding explains, as a share of the features' spread over time.
ROUNDING = {"float32": 0.001, "bfloat16": 0.05}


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
    extractor = Extractor(modality, backbone, read_weights(weights), job.compute, cache)
    heard, files = read_manifests(transcripts), {}
    for stimulus in stimuli:
        if stimulus.name in heard:
            stimulus = stimulus.model_copy(update={"transcript": heard[stimulus.name]})
        if cached := extractor.file(stimulus):
            files[stimulus.name] = manifest.with_suffix("") / f"{slug(stimulus.name)}.safetensors"
            # The results get their own link or copy, so that the cache can be cleared at any time.
            with atomic(files[stimulus.name]) as scratch:
                try:
                    scratch.hardlink_to(cached)
                except OSError:  # the cache is on another disk, or is another user's
                    shutil.copyfile(cached, scratch)
    write_manifest(manifest, files, job.provenance)


class Extractor:
    """One backbone for many stimuli, loaded when the first of them is not in the cache."""

    def __init__(
        self, modality: str, settings: Backbone, weights: Weights, compute: Compute, cache: Path
    ) -> None:
        self.modality, self.settings = modality, settings
        self.weights, self.compute = weights, compute
        recipe = {
            "settings": settings.model_dump(exclude={"checkpoint"}),
            "weights": weights.identity,
        }
        code = fingerprint(["stimuli.extract", *backbone_modules(modality)])
        libraries = {name: version(name) for name in LIBRARIES}
        self.folder = cache / f"{modality}-{digest(recipe)}" / digest([code, libraries])
        self.provenance = {**recipe, "code": code, "libraries": libraries}

    def file(self, stimulus: Stimulus) -> Path | None:
        """The stimulus's file in the cache, made if need be; None if it lacks the modality."""
        content = CONTENT[self.modality](stimulus)
        if content is None:
            log.info("%s has no %s, which will be masked", stimulus.name, self.modality)
            return None
        path = self.folder / f"{digest(content)}.safetensors"
        if self._is_whole(path, stimulus):
            return path
        unjudged = {}
        found = sorted(self.folder.parent.glob(f"*/{path.name}"))
        for older in (file for file in found if self._is_whole(file, stimulus)):
            verdict = path.with_name(f"versus-{older.parent.name}.json")
            try:
                if read_json(verdict, *VERDICT)["same"]:
                    return older
            except InputError:  # not yet made, or damaged
                unjudged[verdict] = older
        if self._extract(stimulus, path):
            for verdict, older in unjudged.items():
                same = _matches(path, older)
                write_json(verdict, *VERDICT, {"same": same})
                log.info("New code: %s is %s", older.parent, "kept" if same else "made again")
        return path

    @cached_property
    def encoder(self) -> Any:
        if not self.weights.folder.is_dir():
            raise InputError(
                f"{self.weights.folder} no longer holds {self.settings.checkpoint}. Restore it, "
                "or run the `fetch` target with `--forcerun fetch_backbone`."
            )
        log.info("Loading %s", self.settings.checkpoint)
        module = import_module(f"neuroworld.{FAMILIES[model_type(self.weights.folder)].module}")
        return module.Encoder(self.weights.folder, self.settings, self.compute)

    def _extract(self, stimulus: Stimulus, path: Path) -> bool:
        """Write the file. False if nothing varies in it, so that a match would prove nothing."""
        remedy = f"name a smaller features.{self.modality}.checkpoint or a shorter context"
        with gpu_memory(f"run {self.settings.checkpoint}", remedy):
            features = self.encoder(stimulus)
        if not np.isfinite(features.values).all():
            raise InputError(
                f"The {self.modality} features of {stimulus.name} are not finite. Check its "
                "files and the checkpoint, or set compute.precision to float32."
            )
        made = {"precision": str(self.encoder.dtype).removeprefix("torch."), "inputs": path.stem}
        write_features(path, features, self.provenance | made)
        log.info("Extracted %s of %s", self.modality, stimulus.name)
        return bool(np.ptp(features.values, axis=0).any())

    def _is_whole(self, path: Path, stimulus: Stimulus) -> bool:
        """Whether a cached file can be read, and has the stimulus's length."""
        try:
            features = read_features(path)
        except InputError:
            return False
        return self.modality == "text" or len(features.values) == row_count(
            media_length_s(stimulus, self.modality), features.hz
        )


def _matches(newer: Path, older: Path) -> bool:
    new, old = read_features(newer), read_features(older)
    if (new.values.shape, new.hz, new.past_only) != (old.values.shape, old.hz, old.past_only):
        return False
    # Not a cosine: most of a feature is constant over time, which would hide a shifted frame.
    spread = np.linalg.norm(old.values - old.values.mean(axis=0))
    allowed = max(ROUNDING[read_features_provenance(path)["precision"]] for path in (newer, older))
    return bool(np.linalg.norm(new.values - old.values) <= allowed * spread)
