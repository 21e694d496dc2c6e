"""Real clips and pretrained weights: our features against plain float32 transformers calls.

    python -m benchmarks.real_media FOLDER [TRANSCRIPT ...] [--fast]

Takes every movie in FOLDER. `--fast` instead shows how close that preset comes.
"""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from transformers import AutoTokenizer

from benchmarks import stock
from benchmarks.backbones import LEAST_COSINE
from benchmarks.harness import measure
from neuroworld.artefacts.rows import Stimulus
from neuroworld.settings import Compute
from neuroworld.stimuli import audio, text, video
from neuroworld.stimuli.checkpoints import fetch_checkpoint
from neuroworld.stimuli.media import waveform
from neuroworld.stimuli.probe import probe
from neuroworld.stimuli.settings import FAST_VIDEO, Audio, Text, Video
from neuroworld.stimuli.transcripts import read_words

VIT_L = "facebook/vjepa2-vitl-fpc64-256"
Results = Iterator[tuple[str, Path, float]]


def played(path: Path) -> Stimulus:
    return Stimulus(name=path.stem, group="", video=(path,), audio=(path,))


def spread(count: int, sample: int) -> list[int]:
    return np.linspace(0, count - 1, sample).astype(int).tolist()


def check_video(movies: list[Path]) -> Results:
    settings = Video(checkpoint=VIT_L, frames=4, size_px=96, window_s=1.0)
    folder = fetch_checkpoint("video", settings).folder
    encode = video.Encoder(folder, settings, Compute())
    model = stock.stock_model(folder, torch.float32, crop_size=96)
    for path in movies:
        ours = encode(played(path)).values
        rows = spread(len(ours), 6)
        clips = (stock.fetch_clip(path, (row + 1) / 2, 4, 1.0, 96) for row in rows)
        theirs = np.stack([stock.clip_features(model, clip) for clip in clips])
        yield "video", path, stock.least_cosine(ours[rows], theirs)


def check_audio(movies: list[Path]) -> Results:
    settings = Audio(window_s=1.0)
    folder = fetch_checkpoint("audio", settings).folder
    encode = audio.Encoder(folder, settings, Compute())
    model = stock.stock_model(folder, torch.float32)
    for path in (path for path in movies if probe(path).audio_tracks):
        ours = encode(played(path)).values
        rows, sound = spread(len(ours), 6), np.pad(waveform([path]), (0, 8000))
        theirs = np.stack([stock.window_features(model, sound, (r + 1) / 2, 1.0) for r in rows])
        yield "audio", path, stock.least_cosine(ours[rows], theirs)


def check_text(transcripts: list[Path]) -> Results:
    settings = Text(checkpoint="HuggingFaceTB/SmolLM2-135M")
    folder = fetch_checkpoint("text", settings).folder
    encode = text.Encoder(folder, settings, Compute())
    model, tokenizer = (
        stock.stock_model(folder, torch.float32),
        AutoTokenizer.from_pretrained(folder),
    )
    for path in transcripts:
        words = [word.text for word in read_words(path)][:1024]
        rows = spread(len(words), 6)
        theirs = np.stack([stock.word_features(model, tokenizer, words[: r + 1]) for r in rows])
        yield "text", path, stock.least_cosine(encode.word_vectors(words).numpy()[rows], theirs)


def show_fast_preset(path: Path) -> None:
    """Both presets on four clips, spread over the movie, that end at the same moments."""
    folder = fetch_checkpoint("video", Video(checkpoint=VIT_L)).folder
    runs = []
    for settings in (Video(), Video(**FAST_VIDEO)):
        sparse = settings.model_copy(update={"hz": 4 / probe(path).duration_s})
        encode = video.Encoder(folder, sparse, Compute())
        runs.append(measure(lambda encode=encode: encode(played(path)).values, scale=settings.hz))
    paper, fast = runs
    changes = [(run.result - run.result.mean(axis=0)).ravel() for run in runs]
    print(
        f"{path.name}: {paper.seconds / fast.seconds:.1f}× as fast; least cosine "
        f"{stock.least_cosine(fast.result, paper.result):.3f}; correlation of the changes over "
        f"time {np.corrcoef(*changes)[0, 1]:.3f}"
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("transcripts", type=Path, nargs="*")
    parser.add_argument("--fast", action="store_true")
    arguments = parser.parse_args()
    files = sorted(arguments.folder.iterdir())
    movies = [path for path in files if path.suffix in (".mp4", ".mkv", ".webm", ".mov")]
    if arguments.fast:
        show_fast_preset(max(movies, key=lambda path: probe(path).duration_s))
        return 0
    cosines = []
    checks = check_video(movies), check_audio(movies), check_text(arguments.transcripts)
    for results in checks:
        for modality, path, cosine in results:
            print(f"{modality}\t{path.name}\tleast cosine {cosine:.5f}", flush=True)
            cosines.append(cosine)
    return int(min(cosines) < LEAST_COSINE)


if __name__ == "__main__":
    sys.exit(main())
