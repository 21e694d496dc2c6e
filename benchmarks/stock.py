"""Features by plain transformers calls, one clip, window or word at a time: our reference."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import av
import numpy as np
import torch
import torch.nn.functional as F
import transformers

MEL = transformers.SeamlessM4TFeatureExtractor()


def stock_model(folder: Path | str, dtype: torch.dtype, device: Any = "cpu", **config: Any) -> Any:
    transformers.logging.disable_progress_bar()
    return transformers.AutoModel.from_pretrained(folder, dtype=dtype, **config).to(device).eval()


def grouped(pooled: Sequence[torch.Tensor]) -> np.ndarray:
    """TRIBE's two layer groups of one vector per hidden state: (2, width)."""
    depth = len(pooled) - 1
    edges = depth // 2, depth * 3 // 4, depth + 1
    stack = torch.stack(list(pooled)).float()
    return torch.stack([stack[a:b].mean(0) for a, b in pairwise(edges)]).cpu().numpy()


def least_cosine(ours: np.ndarray, theirs: np.ndarray) -> float:
    """The worst over rows and layer groups."""
    first, second = torch.tensor(ours).double(), torch.tensor(theirs).double()
    return float(F.cosine_similarity(first, second, dim=-1).min())


def fetch_clip(
    path: Path, end_s: float, frames: int, window_s: float, size_px: int
) -> torch.Tensor:
    """Seek back, decode and resize one clip: (frames, 3, size, size), normalised."""
    wanted_s = np.maximum(end_s - 0.002 - np.arange(frames)[::-1] * window_s / frames, 0)
    with av.open(str(path)) as file:
        file.streams.video[0].codec_context.thread_type = "AUTO"
        file.seek(int(wanted_s[0] * av.time_base))
        decoded = []
        for frame in file.decode(video=0):
            if frame.time > end_s:
                break
            decoded.append(frame)
    picks = np.searchsorted([frame.time for frame in decoded], wanted_s + 1e-6) - 1
    images = np.stack([decoded[pick].to_ndarray(format="rgb24") for pick in picks])
    short_px = int(size_px * 256 / 224)
    height, width = (int(short_px * side / min(images.shape[1:3])) for side in images.shape[1:3])
    pixels = torch.from_numpy(images).permute(0, 3, 1, 2)
    pixels = F.interpolate(pixels, (height, width), mode="bilinear", antialias=True)
    top, left = (height - size_px) // 2, (width - size_px) // 2
    pixels = pixels[..., top : top + size_px, left : left + size_px] / 255
    mean, sd = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    return (pixels - mean) / sd


@torch.inference_mode()
def clip_features(model: Any, pixels: torch.Tensor, skip_predictor: bool = True) -> np.ndarray:
    clip = pixels[None].to(model.device)
    output = model(clip, output_hidden_states=True, skip_predictor=skip_predictor)
    return grouped([state[0].float().mean(0) for state in output.hidden_states])


@torch.inference_mode()
def window_features(
    model: Any, sound: np.ndarray, end_s: float, window_s: float, normalise_s: float = 60.0
) -> np.ndarray:
    """One trailing window of 16 kHz sound, standardised by the past's statistics."""
    past = sound[round(max(end_s - normalise_s, 0) * 16_000) : round(end_s * 16_000)]
    mel = MEL(past, sampling_rate=16_000, do_normalize_per_mel_bins=False)["input_features"]
    mel = mel.reshape(-1, 80).astype(float)
    mel = (mel - mel.mean(0)) / np.sqrt(mel.var(0, ddof=1) + 1e-7)
    window = torch.tensor(mel[2 - round(100 * window_s) :]).reshape(1, -1, 160)
    states = model(window.to(model.device, model.dtype), output_hidden_states=True).hidden_states
    return grouped([state[0, -25:].float().mean(0) for state in states])


@torch.inference_mode()
def word_features(model: Any, tokenizer: Any, words: Sequence[str]) -> np.ndarray:
    """The last word's own tokens, read after the others."""
    before, whole = (
        tokenizer(" ".join(part), add_special_tokens=False)["input_ids"]
        for part in (words[:-1], words)
    )
    ids = torch.tensor([[tokenizer.bos_token_id, *whole]], device=model.device)
    states = model(ids, output_hidden_states=True, use_cache=False).hidden_states
    return grouped([state[0, 1 + len(before) :].float().mean(0) for state in states])
