"""Video features beside TRIBE's recipe and stock transformers. Decoding is timed, not loading."""

from dataclasses import replace
from functools import cache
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
from benchmarks.harness import Comparison, Measurement, measure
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
    found = [
        peer("TRIBE's recipe: float32, predictor run", torch.float32, False),
        peer(f"Stock transformers: {precision}, predictor skipped", DTYPE, True),
    ]
    if ON_GPU:
        fetch = {row: fetch(row).to(DEVICE) for row in rows}.__getitem__
        found.append(peer("The same, on clips that are already on the GPU", DTYPE, True))
        limit = Measurement(clips * _operations(config, encode.network.tokens) / _rate(), 0, None)
        label = f"The encoder's arithmetic at the card's {_rate() / 1e12:.0f} TFLOP/s"
        found.append(replace(found[0], peer_name=label, peer=limit, agreement=""))
    return found


def _operations(config: VJEPA2Config, tokens: int) -> float:
    """Of the matrix products and the attention in one clip."""
    width = config.hidden_size
    each = 2 * width**2 * (4 + 2 * config.mlp_ratio) + 4 * tokens * width
    return config.num_hidden_layers * tokens * each


@cache
def _rate(side: int = 8192, repeats: int = 1500) -> float:
    """Operations a second in large products, kept up for long enough to meet the power limit."""
    first, second = torch.randn(2, side, side, device=DEVICE, dtype=DTYPE)

    def products() -> None:
        for _ in range(repeats):
            torch.mm(first, second)
        torch.cuda.synchronize()

    return repeats * 2 * side**3 / measure(products).seconds
