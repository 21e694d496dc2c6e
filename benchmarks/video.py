"""Video features beside TRIBE's recipe and stock transformers. Decoding is timed, not loading."""

from pathlib import Path
from typing import Literal

import numpy as np
import torch
from transformers import VJEPA2Config

from benchmarks import stock
from benchmarks.backbones import (
    DEVICE,
    DTYPE,
    ON_GPU,
    compared,
    random_checkpoint,
    sampled,
    synthetic_movie,
)
from benchmarks.harness import Comparison, measure
from neuroworld.settings import Compute
from neuroworld.stimuli.settings import Video
from neuroworld.stimuli.video import Encoder

VIT_G = {"hidden_size": 1408, "num_hidden_layers": 40, "num_attention_heads": 22}


def compare(size: Literal["small", "large"], scratch: Path) -> list[Comparison]:
    """Large clips are the paper's. A CPU takes so long over each that it gets ViT-L and few."""
    settings = Video(frames=8 if size == "small" else 64)
    name, config = "ViT-L", VJEPA2Config()
    if ON_GPU:
        name, config = "ViT-g", VJEPA2Config(**VIT_G, mlp_ratio=48 / 11)
    clips = 120 if ON_GPU else {"small": 6, "large": 1}[size]
    rows = list(range(8, clips, 14)) if ON_GPU else [clips - 1]
    folder = random_checkpoint(config, scratch / "weights")
    movie = synthetic_movie(scratch / "movie.mp4", clips / settings.hz)

    encode = Encoder(folder, settings, Compute())
    if ON_GPU:
        encode(movie)
    ours = measure(lambda: encode(movie).values)

    def peer(label: str, dtype: torch.dtype, skip_predictor: bool) -> Comparison:
        model = stock.stock_model(folder, dtype, DEVICE)

        def one(row: int) -> np.ndarray:
            end_s = (row + 1) / settings.hz
            clip = stock.fetch_clip(movie.video[0], end_s, settings.frames, 4.0, 256)
            return stock.clip_features(model, clip, skip_predictor)

        stage = f"Video, {name}, {clips} × {settings.frames} frames"
        return compared(stage, label, ours, sampled(one, rows, clips), rows)

    return [
        peer("TRIBE's recipe: float32, predictor run", torch.float32, False),
        peer(f"Stock transformers: {DTYPE}, predictor skipped".replace("torch.", ""), DTYPE, True),
    ]
