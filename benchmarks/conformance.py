"""What every backbone must pass, here with real weights and media.

    python -m benchmarks.conformance FOLDER TRANSCRIPT [CHECKPOINT ...]

Its features equal those of a plain float32 transformers call, one row at a time, and changing the
media after some moment changes no earlier row. Takes every movie in FOLDER.
"""

import argparse
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import torch
import transformers
from PIL import Image
from transformers.models.auto.image_processing_auto import AutoImageProcessor

from benchmarks import stock
from neuroworld.artefacts.features import read_features
from neuroworld.artefacts.rows import Stimulus
from neuroworld.settings import Compute
from neuroworld.stimuli.checkpoints import fetch_checkpoint, with_inputs
from neuroworld.stimuli.extract import Extractor
from neuroworld.stimuli.media import frames_at, waveform
from neuroworld.stimuli.settings import Backbone, Extraction
from neuroworld.stimuli.transcripts import word_content
from tests.stimuli.movies import write_media

CHECKPOINTS = (
    "openai-community/gpt2",
    "openai/whisper-tiny",
    "facebook/wav2vec2-base-960h",
    "facebook/dinov2-small",
)
LEAST_COSINE, MOST_LEAK = 0.999, 1e-4
SAMPLED_ROWS, PLAIN_WORDS = 6, 400  # a plain call reads all earlier words, so they must fit
CHANGED_AT_S, EXCERPT_S = 2, 4


def extractor_of(section: dict, compute: Compute, cache: Path) -> Extractor:
    """As the workflow would run an entry of `features.extra`."""
    settings = Extraction(**with_inputs({"extra": {"tried": section}})).extra["tried"]
    return Extractor("tried", settings, fetch_checkpoint("tried", settings), compute, cache)


def least_cosine(extractor: Extractor, stimulus: Stimulus) -> float:
    """The worst agreement with transformers, on rows from the first to the last."""
    ours = read_features(extractor.file(stimulus)).values
    rows = np.arange(len(ours))
    if extractor.settings.input == "text":
        rows = np.unique(word_content(stimulus)[1][:PLAIN_WORDS])
    rows = rows[np.linspace(0, len(rows) - 1, SAMPLED_ROWS).astype(int)]
    row = plain_call(extractor.weights.folder, extractor.settings, stimulus)
    with torch.inference_mode():
        return stock.least_cosine(ours[rows], np.stack([row(index) for index in rows]))


def plain_call(folder: Path, settings: Backbone, stimulus: Stimulus) -> Callable[[int], np.ndarray]:
    """A function that gives one row's features: (groups, width)."""
    model = stock.stock_model(folder, torch.float32)
    kind = model.config.model_type
    if settings.input == "text":
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        words, word_rows, _ = word_content(stimulus)
        return lambda row: sum(
            stock.word_features(model, tokenizer, words[: index + 1])
            for index in np.flatnonzero(np.equal(word_rows, row))
        )
    if kind == "vjepa2":
        model = stock.stock_model(folder, torch.float32, crop_size=settings.size_px)
        shape = settings.frames, settings.window_s, settings.size_px
        return lambda row: stock.clip_features(
            model, stock.fetch_clip(stimulus.video[0], (row + 1) / 2, *shape)
        )
    if settings.input == "video":
        processor = AutoImageProcessor.from_pretrained(folder, backend="pil")

        def frame_row(row: int) -> np.ndarray:
            (frame,) = frames_at(stimulus.video, [(row + 1) / 2 - 0.002])
            inputs = processor(Image.fromarray(frame), return_tensors="pt")
            call = getattr(model, "get_image_features", model)
            states = call(**inputs, output_hidden_states=True).hidden_states
            return stock.grouped([state[0].mean(0) for state in states])

        return frame_row
    sound = np.pad(waveform(stimulus.audio), (0, 16_000))
    if kind == "wav2vec2-bert":
        return lambda row: stock.window_features(model, sound, (row + 1) / 2, settings.window_s)
    extractor = transformers.AutoFeatureExtractor.from_pretrained(folder)

    def window_row(row: int) -> np.ndarray:
        window = sound[: 8000 * (row + 1)][-round(16_000 * settings.window_s) :]
        inputs = extractor(window, sampling_rate=16_000, return_tensors="pt")
        call = model.encoder if kind == "whisper" else model
        states = call(**inputs, output_hidden_states=True).hidden_states
        heard = len(window) // 320 if kind == "whisper" else None  # the rest is padding
        return stock.grouped([state[0, :heard][-25:].mean(0) for state in states])

    return window_row


def two_endings(movie: Path, words: Sequence[str], folder: Path) -> list[Stimulus]:
    """A movie's start, without loss; and the same with all reversed from `CHANGED_AT_S` on."""
    times_s, stimuli = np.arange(8 * EXCERPT_S) / 8, []
    frames = np.stack(list(frames_at([movie], times_s)))[:, :256, :256]
    parts = [frames, waveform([movie])[: 16_000 * EXCERPT_S], np.array(words[: 4 * EXCERPT_S])]
    for name in ("first", "second"):
        frames, sound, said = parts
        video = (folder / f"{name}.mkv",)
        write_media(video[0], frames, times_s, [sound], rate=16_000, qp="0", preset="ultrafast")
        table = {"word": said, "onset": np.arange(len(said)) / 4, "duration": 0.25}
        pd.DataFrame(table).to_csv(transcript := folder / f"{name}.tsv", sep="\t", index=False)
        stimuli.append(
            Stimulus(name=name, group="", video=video, audio=video, transcript=transcript)
        )
        halves = (np.split(part, [len(part) * CHANGED_AT_S // EXCERPT_S]) for part in parts)
        parts = [np.concatenate([past, future[::-1]]) for past, future in halves]
        parts[2] = np.delete(parts[2], -1)  # so that the word rate changes too
    return stimuli


def leak(extractor: Extractor, endings: Sequence[Stimulus]) -> float:
    """The largest change in a row before the endings part, as a share of that in a later one."""
    first, second = (read_features(extractor.file(stimulus)) for stimulus in endings)
    before, after = np.split(abs(first.values - second.values), [round(CHANGED_AT_S * first.hz)])
    return float(before.max() / after.max()) if first.past_only else np.inf


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("transcript", type=Path)
    parser.add_argument("checkpoints", nargs="*", default=CHECKPOINTS)
    parser.add_argument("--precision", default="auto")
    arguments, passed = parser.parse_args(), True
    paths = (p for p in sorted(arguments.folder.iterdir()) if p.suffix in (".mp4", ".mkv", ".webm"))
    movies = [Stimulus(name=p.name, group="", video=(p,), audio=(p,)) for p in paths]
    story = Stimulus(name=arguments.transcript.name, group="", transcript=arguments.transcript)
    with tempfile.TemporaryDirectory() as scratch:
        cache, compute = Path(scratch) / "cache", Compute(precision=arguments.precision)
        endings = two_endings(movies[-1].video[0], word_content(story)[0], Path(scratch))
        for checkpoint in arguments.checkpoints:
            section = {"checkpoint": checkpoint}
            # In bfloat16, a pass of another length rounds differently.
            leaked = leak(extractor_of(section, Compute(precision="float32"), cache), endings)
            print(f"{checkpoint}\tleak {leaked:.1g}", flush=True)
            extractor = extractor_of(section, compute, cache)
            for stimulus in [story] if extractor.settings.input == "text" else movies:
                cosine = least_cosine(extractor, stimulus)
                print(f"{checkpoint}\t{stimulus.name}\tleast cosine {cosine:.5f}", flush=True)
                passed &= cosine >= LEAST_COSINE and leaked <= MOST_LEAK
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
