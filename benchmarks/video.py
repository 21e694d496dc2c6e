"""Video features beside TRIBE's recipe and stock transformers. Decoding is timed, not loading."""

from pathlib import Path
from typing import Literal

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
from neuroworld.artefacts.rows import Stimulus
from neuroworld.settings import Compute
from neuroworld.stimuli.settings import Video
from neuroworld.stimuli.video import Encoder

VIT_G = {"hidden_size": 1408, "num_hidden_layers": 40, "num_attention_heads": 22}


def compare(
    size: Literal["small", "large"], scratch: Path, film: Path | None = None
) -> list[Comparison]:
    """Large clips are the paper's. A CPU takes so long over each that it gets ViT-L and few."""
    settings = Video(frames=8 if size == "small" else 64)
    name, config = "ViT-L", VJEPA2Config()
    if ON_GPU:
        name, config = "ViT-g", VJEPA2Config(**VIT_G, mlp_ratio=48 / 11)
    clips = 120 if ON_GPU else {"small": 6, "large": 1}[size]
    folder = random_checkpoint(config, scratch / "weights")
    if film:
        movie = Stimulus(name="film", group="", video=(film,))
    else:
        movie = synthetic_movie(scratch / "movie.mp4", clips / settings.hz)

    encode = Encoder(folder, settings, Compute())
    if ON_GPU:
        encode(movie)
    ours = measure(lambda: encode(movie).values)
    clips = len(ours.result)
    rows = list(range(8, clips, 22)) if ON_GPU else [clips - 1]
    stage = f"Video, {name}, {clips} × {settings.frames} frames"

    def fetch(row: int) -> torch.Tensor:
        return stock.fetch_clip(movie.video[0], (row + 1) / settings.hz, settings.frames, 4.0, 256)

    def peer(label: str, dtype: torch.dtype, skip_predictor: bool) -> Comparison:
        model = stock.stock_model(folder, dtype, DEVICE)
        timed = sampled(
            lambda row: stock.clip_features(model, fetch(row), skip_predictor), rows, clips
        )
        return compared(stage, label, ours, timed, rows)

    precision = str(DTYPE).removeprefix("torch.")
    return [
        peer("TRIBE's recipe: float32, predictor run", torch.float32, False),
        peer(f"Stock transformers: {precision}, predictor skipped", DTYPE, True),
    ]
