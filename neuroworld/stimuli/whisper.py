"""Word tables for movies that have no transcript, cached for the workflow and `watch` alike."""

import logging
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import transformers

from neuroworld.artefacts.manifest import write_manifest
from neuroworld.artefacts.rows import Stimulus
from neuroworld.artefacts.store import copy_file, digest, file_digest, slug, write_text
from neuroworld.artefacts.weights import Weights, read_weights
from neuroworld.hardware import gpu_memory
from neuroworld.settings import Compute, Job
from neuroworld.stimuli.backbone import load_model
from neuroworld.stimuli.media import SAMPLE_HZ, sound_content, waveform
from neuroworld.stimuli.transcripts import Word

log = logging.getLogger("neuroworld")

# Names this way of transcribing in the cache. Change it with anything that changes the words: a
# fingerprint would transcribe every film again, to slightly other words, after any edit.
METHOD = "db1f93c96735055d"
SILENCE = 1e-3  # of full scale; Whisper invents words where it hears nothing


def write_batch(
    stimuli: list[Stimulus],
    language: str | None,
    cache: Path,
    weights: Path,
    manifest: Path,
    job: Job,
) -> None:
    """Transcribe a batch of stimuli."""
    transcriber, files = Transcriber(read_weights(weights), language, job.compute, cache), {}
    for stimulus in stimuli:
        if cached := transcriber.file(stimulus):
            path = manifest.with_suffix("") / f"{slug(stimulus.name)}.tsv"
            files[stimulus.name] = copy_file(cached, path)
    write_manifest(manifest, files, job.provenance)


class Transcriber:
    """Whisper for many stimuli, loaded when the first of them is not in the cache."""

    def __init__(
        self, weights: Weights, language: str | None, compute: Compute, cache: Path
    ) -> None:
        self.weights, self.language, self.compute = weights, language, compute
        self.folder = cache / f"words-{digest([weights.identity, language, METHOD])}"

    def file(self, stimulus: Stimulus) -> Path | None:
        """The stimulus's word table in the cache, made if need be; None if it has no sound."""
        if (content := sound_content(stimulus)) is None:
            return None
        path = self.folder / f"{digest(content)}.tsv"
        checksum = path.with_suffix(".checksum")  # 0.1.0 wrote none
        whole = path.is_file() and path.read_bytes().endswith(b"\n")
        if not whole or (checksum.exists() and checksum.read_text() != file_digest(path)):
            log.info("Transcribing %s into %s", stimulus.name, path)
            with gpu_memory("run Whisper", "name a smaller features.transcribe.checkpoint"):
                table = pd.DataFrame(self.words(stimulus), columns=["word", "onset", "end"])
            write_text(path, table.to_csv(sep="\t", index=False, lineterminator="\n"))
            write_text(checksum, file_digest(path))
        return path

    def words(self, stimulus: Stimulus) -> list[Word]:
        sound = waveform(stimulus.audio, stimulus.clip_s, stimulus.audio_track)
        options = {"num_beams": 1} | ({"language": self.language} if self.language else {})
        chunks = self.recognise(sound, generate_kwargs=options)["chunks"] if sound.any() else []
        words, last_s = [], len(sound) / SAMPLE_HZ
        for chunk in chunks:
            onset_s, end_s = chunk["timestamp"]
            end_s = max(onset_s, min(last_s if end_s is None else end_s, last_s))
            heard = sound[int(onset_s * SAMPLE_HZ) : int((end_s + 0.1) * SAMPLE_HZ)]
            if np.abs(heard).max(initial=0.0) > SILENCE:
                text = chunk["text"].strip().lstrip("=+-@")  # a spreadsheet would run these
                words.append(Word(text, round(onset_s, 2), round(end_s, 2)))
        return words

    @cached_property
    def recognise(self) -> Any:
        folder = self.weights.folder
        model = load_model(folder, self.compute, "WhisperForConditionalGeneration")
        processor = transformers.AutoProcessor.from_pretrained(folder, local_files_only=True)
        return transformers.pipeline(
            "automatic-speech-recognition",
            model,
            tokenizer=processor.tokenizer,
            feature_extractor=processor.feature_extractor,
            device=model.device,
            chunk_length_s=30,
            return_timestamps="word",
        )
