"""What the feature benchmarks share: random weights at the real sizes, and a synthetic movie."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import av
import numpy as np
import torch
import transformers

from benchmarks.harness import Comparison, Measurement, measure
from benchmarks.stock import least_cosine
from neuroworld.artefacts.rows import Stimulus
from neuroworld.hardware import choose_device, choose_dtype
from neuroworld.settings import Compute

DEVICE = choose_device(Compute())
DTYPE = choose_dtype(Compute(), DEVICE)
ON_GPU = DEVICE.type == "cuda"
LEAST_COSINE = 0.999


def random_checkpoint(config: Any, folder: Path) -> Path:
    """Weights do not change the time taken, so none is downloaded."""
    transformers.logging.disable_progress_bar()
    torch.manual_seed(0)
    with DEVICE:
        model = transformers.AutoModel.from_config(config)
    model.to(torch.bfloat16).save_pretrained(folder)
    return folder


def synthetic_movie(path: Path, length_s: float, height: int = 720) -> Stimulus:
    """A drifting texture in H.264 at 30 frames a second, with swelling noise in AAC."""
    random = np.random.default_rng(0)
    texture = random.integers(0, 256, (height // 8, height * 2 // 9, 3), np.uint8)
    texture = texture.repeat(8, axis=0).repeat(8, axis=1)
    time_s = np.arange(round(length_s * 48_000)) / 48_000
    noise = random.uniform(-0.2, 0.2, len(time_s)) * (1.1 + np.sin(5 * time_s))
    with av.open(str(path), "w") as file:
        video = file.add_stream("libx264", 30, {"preset": "ultrafast", "g": "60"})
        video.height, video.width = texture.shape[:2]
        audio = file.add_stream("aac", 48_000, layout="mono")
        for index in range(round(30 * length_s)):
            frame = av.VideoFrame.from_ndarray(np.roll(texture, 4 * index, axis=1), "rgb24")
            file.mux(video.encode(frame))
        sound = av.AudioFrame.from_ndarray(noise[None].astype(np.float32), "flt", "mono")
        sound.rate, sound.pts = 48_000, 0
        file.mux(video.encode() + audio.encode(sound) + audio.encode())
    return Stimulus(name=path.stem, group="", video=(path,), audio=(path,))


def sampled(one: Callable[[int], np.ndarray], rows: list[int], total: int) -> Measurement:
    """Time a peer on some rows, and scale that to all of them."""
    if ON_GPU:
        one(rows[0])  # the first call loads kernels
    return measure(lambda: np.stack([one(row) for row in rows]), scale=total / len(rows))


def compared(
    stage: str, peer_name: str, ours: Measurement, peer: Measurement, rows: list[int]
) -> Comparison:
    cosine = least_cosine(ours.result[rows], peer.result)
    name = f"{peer_name} (scaled from {len(rows)} of {len(ours.result)})"
    ours, peer = replace(ours, result=None), replace(peer, result=None)
    return Comparison(stage, name, ours, peer, f"cosine {cosine:.5f}", cosine >= LEAST_COSINE)
