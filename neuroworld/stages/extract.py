"""Extract one backbone's features for a batch of stimuli."""

import shutil
from pathlib import Path

import torch

from neuroworld.artefacts.manifest import read_manifests, write_manifest
from neuroworld.artefacts.rows import Stimulus
from neuroworld.artefacts.store import atomic, slug
from neuroworld.artefacts.weights import read_weights
from neuroworld.stages.job import Job
from neuroworld.stimuli.cache import FeatureCache
from neuroworld.stimuli.extract import Extractor
from neuroworld.stimuli.settings import Extraction


def run(job: Job) -> None:
    torch.set_num_threads(job.threads)
    modality, manifest = job.settings["modality"], job.outputs["manifest"]
    settings = getattr(Extraction(**{modality: job.settings["backbone"]}), modality)
    extractor = Extractor(modality, settings, read_weights(job.input("weights")), job.compute)
    cache = FeatureCache(Path(job.settings["cache"]), job.code)
    transcripts = read_manifests(job.inputs.get("transcripts", []))
    files = {}
    for fields in job.settings["stimuli"]:
        name = fields["name"]
        stimulus = Stimulus(**{"transcript": transcripts.get(name), **fields})
        if cached := extractor.cached(stimulus, cache):
            files[name] = manifest.with_suffix("") / f"{slug(name)}.safetensors"
            _share(cached, files[name])
    write_manifest(manifest, files, job.provenance)


def _share(cached: Path, path: Path) -> None:
    """Give the results their own link or copy, so that the cache can be cleared at any time."""
    with atomic(path) as scratch:
        try:
            scratch.hardlink_to(cached)
        except OSError:  # the cache is on another disk, or is another user's
            shutil.copyfile(cached, scratch)
