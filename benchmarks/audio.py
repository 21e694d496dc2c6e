"""Past-only audio features beside stock float32 calls. Loading is not timed.

One call per window gives the same features. TRIBE's one two-way pass a minute is far less work,
and gives others, which hear the future.
"""

from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from transformers import Wav2Vec2BertConfig

from benchmarks import stock
from benchmarks.backbones import (
    DEVICE,
    ON_GPU,
    compared,
    random_checkpoint,
    sampled,
    synthetic_movie,
)
from benchmarks.harness import Comparison, measure
from neuroworld.settings import Compute
from neuroworld.stimuli.audio import Encoder
from neuroworld.stimuli.media import waveform
from neuroworld.stimuli.settings import Audio


def compare(size: Literal["small", "large"], scratch: Path) -> list[Comparison]:
    """Large windows are the default. The peer's sample is spread evenly, short windows included."""
    settings = Audio(window_s=2.0) if size == "small" else Audio()
    windows = {"small": 24, "large": 60}[size] * (20 if ON_GPU else 1)
    rows = list(range(2, windows, (5 if size == "large" else 6) * (5 if ON_GPU else 1)))
    folder = random_checkpoint(Wav2Vec2BertConfig(), scratch / "weights")
    movie = synthetic_movie(scratch / "movie.mp4", windows / 2, height=72)

    encode = Encoder(folder, settings, Compute())
    if ON_GPU:
        encode(movie)
    ours = measure(lambda: encode(movie).values)

    model, sound = stock.stock_model(folder, torch.float32, DEVICE), waveform(movie.audio)

    def one(row: int) -> np.ndarray:
        return stock.window_features(model, sound, (row + 1) / 2, settings.window_s)

    stage = f"Audio, Wav2Vec-BERT 2.0, {windows} windows of {settings.window_s:g} s"
    peer = sampled(one, rows, windows)
    same = compared(stage, "One stock float32 call per window", ours, peer, rows)

    @torch.inference_mode()
    def two_way() -> None:
        for chunk in np.array_split(sound, max(1, round(windows / 120))):
            mel = stock.MEL(chunk, sampling_rate=16_000, return_tensors="pt")["input_features"]
            model(mel.to(DEVICE), output_hidden_states=True).last_hidden_state.cpu()

    label = "TRIBE's two-way pass, float32"
    return [same, replace(same, peer_name=label, peer=measure(two_way), agreement="not compared")]
