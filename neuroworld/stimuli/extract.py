"""Run a modality's backbone over stimuli, through the cache.

A backbone is the module `stimuli.<modality>`, with `content(stimulus)` and an `Encoder`. It is
loaded by name, so that one backbone's code is no part of another's fingerprint.
"""

import logging
from functools import cached_property, partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from neuroworld.artefacts.features import Features, read_features
from neuroworld.artefacts.rows import Stimulus
from neuroworld.artefacts.store import digest
from neuroworld.artefacts.weights import Weights
from neuroworld.errors import InputError
from neuroworld.settings import Compute
from neuroworld.stimuli.cache import FeatureCache
from neuroworld.stimuli.checkpoints import fetch_checkpoint
from neuroworld.stimuli.settings import Backbone, Extraction

log = logging.getLogger("neuroworld")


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
