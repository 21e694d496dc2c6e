"""Word tables for movies that have no transcript."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import transformers

from neuroworld.artefacts.manifest import write_manifest
from neuroworld.artefacts.rows import Stimulus
from neuroworld.artefacts.store import atomic, copy_file, digest, slug
from neuroworld.artefacts.weights import read_weights
from neuroworld.settings import Compute, Job
from neuroworld.stimuli.backbone import load_model
from neuroworld.stimuli.media import SAMPLE_HZ, sound_content, waveform

SILENCE = 1e-3  # of full scale; Whisper invents words where it hears nothing


class Transcriber:
    """Whisper, loaded on first use."""

    def __init__(self, folder: Path, language: str | None, compute: Compute) -> None:
        self.folder, self.language, self.compute = folder, language, compute

    @cached_property
    def recognise(self) -> Any:
        model = load_model(self.folder, self.compute, "WhisperForConditionalGeneration")
        processor = transformers.AutoProcessor.from_pretrained(self.folder, local_files_only=True)
        return transformers.pipeline(
            "automatic-speech-recognition",
            model,
            tokenizer=processor.tokenizer,
            feature_extractor=processor.feature_extractor,
            device=model.device,
            chunk_length_s=30,
            return_timestamps="word",
        )

    def __call__(self, stimulus: Stimulus, output: Path) -> None:
        """Write the table of `word`, `onset` and `end` that `read_words` reads."""
        sound = waveform(stimulus.audio, stimulus.clip_s, stimulus.audio_track)
        options = {"num_beams": 1} | ({"language": self.language} if self.language else {})
        chunks = self.recognise(sound, generate_kwargs=options)["chunks"] if sound.any() else []
        words, last_s = [], len(sound) / SAMPLE_HZ
        for chunk in chunks:
            onset_s, end_s = chunk["timestamp"]
            end_s = max(onset_s, min(last_s if end_s is None else end_s, last_s))
            heard = sound[int(onset_s * SAMPLE_HZ) : int((end_s + 0.1) * SAMPLE_HZ)]
            if np.abs(heard).max(initial=0.0) > SILENCE:
                words.append((chunk["text"].strip().lstrip("=+-@"), onset_s, end_s))
        table = pd.DataFrame(words, columns=["word", "onset", "end"])
        with atomic(output) as scratch:
            table.to_csv(scratch, sep="\t", index=False, float_format="%.2f")


def write_batch(
    stimuli: list[Stimulus],
    language: str | None,
    cache: Path,
    weights: Path,
    manifest: Path,
    job: Job,
) -> None:
    """Transcribe a batch of stimuli. Each word table is cached by its sound's content."""
    model = read_weights(weights)
    transcriber = Transcriber(model.folder, language, job.compute)
    folder, files = cache / f"words-{digest([model.identity, language, job.code])}", {}
    for stimulus in stimuli:
        if content := sound_content(stimulus):
            cached = folder / f"{digest(content)}.tsv"
            if not cached.exists():
                transcriber(stimulus, cached)
            path = manifest.with_suffix("") / f"{slug(stimulus.name)}.tsv"
            files[stimulus.name] = copy_file(cached, path)
    write_manifest(manifest, files, job.provenance)
