"""Transcribe a batch of stimuli. Each word table is kept in the cache by its sound's content."""

from pathlib import Path

import torch

from neuroworld.artefacts.manifest import write_manifest
from neuroworld.artefacts.rows import Stimulus
from neuroworld.artefacts.store import atomic, digest, slug
from neuroworld.artefacts.weights import read_weights
from neuroworld.stages.job import Job
from neuroworld.stimuli.media import sound_content
from neuroworld.stimuli.whisper import Transcriber


def run(job: Job) -> None:
    torch.set_num_threads(job.threads)
    weights, language = read_weights(job.input("weights")), job.settings["language"]
    transcriber = Transcriber(weights.folder, language, job.compute)
    shelf = Path(job.settings["cache"]) / f"words-{digest([weights.identity, language, job.code])}"
    manifest, files = job.outputs["manifest"], {}
    for stimulus in (Stimulus(**fields) for fields in job.settings["stimuli"]):
        if content := sound_content(stimulus):
            cached = shelf / f"{digest(content)}.tsv"
            if not cached.exists():
                transcriber(stimulus, cached)
            files[stimulus.name] = manifest.with_suffix("") / f"{slug(stimulus.name)}.tsv"
            with atomic(files[stimulus.name]) as scratch:
                scratch.write_bytes(cached.read_bytes())
    write_manifest(manifest, files, job.provenance)
