"""Run a backbone over stimuli, through a cache, so that nothing is extracted twice.

A cached file is `<cache>/<input>-<settings and weights>/<code>/<content>.safetensors`. When only
the code differs, one stimulus is extracted again; if it matches, the older code's files stand.
"""

import logging
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from importlib import import_module
from importlib.metadata import version
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from neuroworld.artefacts.features import (
    Features,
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
from neuroworld.settings import Compute, Job
from neuroworld.stimuli.checkpoints import usable_family
from neuroworld.stimuli.media import picture_content, sound_content
from neuroworld.stimuli.probe import media_length_s
from neuroworld.stimuli.settings import PLAIN, AnyBackbone, Backbone, Family, backbone_modules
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
    other_layers: Sequence[tuple[float, ...]] = (),
) -> None:
    """Extract one backbone's features for a batch of stimuli."""
    backbone: Backbone = TypeAdapter(AnyBackbone).validate_python({"input": modality} | settings)
    extractor = Extractor(
        modality, backbone, read_weights(weights), job.compute, cache, other_layers
    )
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
    write_manifest(manifest, files, job.provenance | {"method": extractor.method})


class Extractor:
    """One backbone for many stimuli, loaded when the first of them is not in the cache.

    The same pass fills the cache for `other_layers`, which are further values of `layers`.
    """

    def __init__(
        self,
        modality: str,
        settings: Backbone,
        weights: Weights,
        compute: Compute,
        cache: Path,
        other_layers: Sequence[tuple[float, ...]] = (),
    ) -> None:
        self.modality, self.settings = modality, settings
        self.weights, self.compute = weights, compute
        self.plain = settings.checkpoint in PLAIN
        self.folders = [
            CacheFolder(cache, settings.model_copy(update={"layers": cuts}), weights.identity)
            for cuts in dict.fromkeys([settings.layers, *other_layers])
        ]
        self.columns = [slice(None)]  # each folder's share of the encoder's layer groups

    @cached_property
    def family(self) -> Family:
        if not (self.plain or self.weights.folder.is_dir()):
            raise InputError(
                f"{self.weights.folder} no longer holds {self.settings.checkpoint}. Restore it, "
                "or run the `fetch` target with `--forcerun fetch_backbone`."
            )
        return usable_family(self.modality, self.weights.folder, self.settings)

    @property
    def method(self) -> str:
        """What the features come from, as a clause for the report."""
        settings, row = self.settings, self.family.row.format(**dict(self.settings))
        if getattr(settings, "mode", None) == "tribe":
            row = "60 s chunks heard both ways, which is not causal"
        depths = ", ".join(f"{cut:g}" for cut in settings.layers)
        layers = f"with layers averaged between the depths {depths}"
        return row if self.plain else f"{settings.checkpoint}, frozen, on {row}, {layers}"

    def file(self, stimulus: Stimulus) -> Path | None:
        """The stimulus's file in the cache, made if need be; None if it lacks the input."""
        content = CONTENT[self.settings.input](stimulus)
        if content is None:
            log.info("%s has no %s, which will be masked", stimulus.name, self.settings.input)
            return None
        name = f"{digest(content)}.safetensors"
        found = [folder.find(name, stimulus) for folder in self.folders]
        if not all(found):
            features = self._extract(stimulus)
            precision = str(self.encoder.dtype).removeprefix("torch.")
            for folder, columns, known in zip(self.folders, self.columns, found, strict=True):
                if not known:
                    part = replace(features, values=features.values[:, columns].copy())
                    folder.add(name, stimulus, part, precision)
        return found[0] or self.folders[0].path / name

    @cached_property
    def encoder(self) -> Any:
        log.info("Loading %s", self.settings.checkpoint)
        module = import_module(f"neuroworld.{self.family.module}")
        encoder = module.Encoder(self.weights.folder, self.settings, self.compute)
        if len(self.folders) > 1:
            from neuroworld.stimuli.backbone import layer_groups

            each = [layer_groups(folder.settings.layers, encoder.depth) for folder in self.folders]
            encoder.groups = [group for groups in each for group in groups]
            edges = accumulate(map(len, each), initial=0)
            self.columns = [slice(start, stop) for start, stop in pairwise(edges)]
        return encoder

    def _extract(self, stimulus: Stimulus) -> Features:
        with ExitStack() as stack:
            if not self.plain:
                from neuroworld.hardware import gpu_memory  # plain or cached features need no torch

                remedy = f"give '{self.modality}' a smaller checkpoint or a shorter context"
                stack.enter_context(gpu_memory(f"run {self.settings.checkpoint}", remedy))
            features: Features = self.encoder(stimulus)
        if not np.isfinite(features.values).all():
            raise InputError(
                f"The {self.modality} features of {stimulus.name} are not finite. Check its "
                "files and the checkpoint, or set compute.precision to float32."
            )
        log.info("Extracted %s of %s", self.modality, stimulus.name)
        return features


class CacheFolder:
    """The cache's files for one backbone's settings and weights, as today's code makes them."""

    def __init__(self, cache: Path, settings: Backbone, weights: str) -> None:
        self.settings = settings
        values = settings.model_dump(exclude={"checkpoint", "input"})
        recipe = {"settings": values, "weights": weights}
        code = fingerprint(["stimuli.extract", *backbone_modules(settings.input)])
        libraries = {name: version(name) for name in LIBRARIES}
        self.path = cache / f"{settings.input}-{digest(recipe)}" / digest([code, libraries])
        self.provenance = {**recipe, "code": code, "libraries": libraries}

    def find(self, name: str, stimulus: Stimulus) -> Path | None:
        """The file of that name, or else one by older code that has been seen to match."""
        if self._is_whole(self.path / name, stimulus):
            return self.path / name
        return next((file for file, same in self._older(name, stimulus) if same), None)

    def add(self, name: str, stimulus: Stimulus, features: Features, precision: str) -> None:
        """Write the file, and judge by it all older code that has not been judged."""
        path = self.path / name
        unjudged = [file for file, same in self._older(name, stimulus) if same is None]
        made = {"precision": precision, "inputs": path.stem}
        write_features(path, features, self.provenance | made)
        if np.ptp(features.values, axis=0).any():  # if nothing varies, a match proves nothing
            for older in unjudged:
                same = _matches(path, older)
                write_json(self._verdict(older), *VERDICT, {"same": same})
                log.info("New code: %s is %s", older.parent, "kept" if same else "made again")

    def _older(self, name: str, stimulus: Stimulus) -> Iterator[tuple[Path, bool | None]]:
        """Other code's whole files of that name, and whether that code matched, if known."""
        for file in sorted(self.path.parent.glob(f"*/{name}")):
            if self._is_whole(file, stimulus):
                try:
                    yield file, read_json(self._verdict(file), *VERDICT)["same"]
                except InputError:  # not yet made, or damaged
                    yield file, None

    def _verdict(self, older: Path) -> Path:
        return self.path / f"versus-{older.parent.name}.json"

    def _is_whole(self, path: Path, stimulus: Stimulus) -> bool:
        """Whether a cached file can be read, and has the stimulus's length."""
        try:
            features = read_features(path)
        except InputError:
            return False
        return self.settings.input == "text" or len(features.values) == row_count(
            media_length_s(stimulus, self.settings.input), features.hz
        )


def _matches(newer: Path, older: Path) -> bool:
    new, old = read_features(newer), read_features(older)
    if (new.values.shape, new.hz, new.past_only) != (old.values.shape, old.hz, old.past_only):
        return False
    # Not a cosine: most of a feature is constant over time, which would hide a shifted frame.
    spread = np.linalg.norm(old.values - old.values.mean(axis=0))
    allowed = max(ROUNDING[read_features_provenance(path)["precision"]] for path in (newer, older))
    return bool(np.linalg.norm(new.values - old.values) <= allowed * spread)
