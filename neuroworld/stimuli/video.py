"""V-JEPA 2 features: each row is the mean over all tokens of the clip that ends with it."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from neuroworld.artefacts.features import Features, row_count
from neuroworld.artefacts.rows import Stimulus
from neuroworld.settings import Compute
from neuroworld.stimuli.backbone import (
    Batches,
    Linear,
    attend,
    group_means,
    layer_groups,
    load_model,
)
from neuroworld.stimuli.media import EARLY_S, frames_at
from neuroworld.stimuli.probe import media_length_s
from neuroworld.stimuli.settings import Video

IMAGENET_MEAN, IMAGENET_SD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Encoder:
    def __init__(self, folder: Path, settings: Video, compute: Compute) -> None:
        model = load_model(folder, compute)
        self.settings, self.dtype = settings, model.dtype
        self.depth = model.config.num_hidden_layers
        self.groups = layer_groups(settings.layers, self.depth)
        self.network = VJepa(model, settings.frames, settings.size_px)
        self.batches = Batches(
            self._encode, model.device, compute.extraction_batch, self.network.tokens
        )
        colours = 255 * torch.tensor([IMAGENET_MEAN, IMAGENET_SD], device=model.device)
        self.mean, self.sd = colours[..., None, None]

    def __call__(self, stimulus: Stimulus) -> Features:
        rows = row_count(media_length_s(stimulus, "video"), self.settings.hz)
        pixels = clips(stimulus, self.settings, rows, self.batches.device)
        values = self.batches(pixels, rows, f"video {stimulus.name}")
        return Features(values.numpy(), self.settings.hz, past_only=True)

    def _encode(self, pixels: Tensor) -> Tensor:
        states = self.network.states((pixels - self.mean) / self.sd)
        return group_means(states, self.groups, lambda state: state.mean(1, dtype=torch.float32))


def clips(stimulus: Stimulus, settings: Video, rows: int, device: torch.device) -> Iterator[Tensor]:
    """Each row's (frames, 3, size, size) uint8. Clips overlap; a frame is prepared once."""
    ends_s = np.arange(1, rows + 1) / settings.hz - EARLY_S
    back_s = np.arange(settings.frames)[::-1] * settings.window_s / settings.frames
    times_s, picks = np.unique(np.round(ends_s[:, None] - back_s, 6), return_inverse=True)
    frames = frames_at(stimulus.video, times_s, stimulus.clip_s, settings.reader)
    ring: dict[int, Tensor] = {}
    count, previous = 0, None
    for wanted in picks.reshape(rows, -1).tolist():
        while count <= wanted[-1]:
            if (frame := next(frames)) is not previous:
                previous, square = frame, central_square(frame, settings.size_px)
                square = square.to(device)
            ring[count] = square
            count += 1
        ring = {index: kept for index, kept in ring.items() if index >= wanted[0]}
        yield torch.stack([ring[index] for index in wanted])


def central_square(frame: np.ndarray, size_px: int) -> Tensor:
    """V-JEPA's resize and crop, from (height, width, 3) to (3, size, size)."""
    short_px = size_px * 256 // 224
    height, width = (side * short_px // min(frame.shape[:2]) for side in frame.shape[:2])
    image = torch.from_numpy(np.ascontiguousarray(frame))[None].permute(0, 3, 1, 2)
    image = F.interpolate(image, (height, width), mode="bilinear", antialias=True)[0]
    top, left = (height - size_px) // 2, (width - size_px) // 2
    return image[:, top : top + size_px, left : left + size_px].contiguous()


class VJepa:
    """Gives the `hidden_states` of `VJEPA2Model` for clips of one shape, one state at a time."""

    def __init__(self, model: Any, frames: int, size_px: int) -> None:
        config, encoder = model.config, model.encoder
        self.patch = (config.tubelet_size, config.patch_size, config.patch_size)
        self.grid = [n // p for n, p in zip((frames, size_px, size_px), self.patch, strict=True)]
        self.head_size = config.hidden_size // config.num_attention_heads
        tables = _rotary_tables(self.grid, self.head_size)
        self.cos, self.sin = (table.to(model.device, model.dtype) for table in tables)
        patches = encoder.embeddings.patch_embeddings.proj
        self.embed = Linear(patches.weight.flatten(1), patches.bias)
        self.blocks = [_Block(layer, self.head_size, config.hidden_act) for layer in encoder.layer]

    @property
    def tokens(self) -> int:
        return len(self.cos)

    def states(self, pixels: Tensor) -> Iterator[Tensor]:
        """Normalised (batch, frames, 3, height, width) to states of (batch, tokens, width)."""
        (t, h, w), (dt, dh, dw) = self.grid, self.patch
        patches = pixels.reshape(-1, t, dt, 3, h, dh, w, dw)
        x = self.embed(patches.permute(0, 1, 4, 6, 3, 2, 5, 7).flatten(4).flatten(1, 3))
        yield x
        for block in self.blocks:
            x = block(x, self.cos, self.sin)
            yield x


class _Block:
    def __init__(self, layer: Any, head_size: int, activation: str) -> None:
        attention, mlp = layer.attention, layer.mlp

        def qkv(name: str) -> Tensor:
            """Scaled and joined, with the two members of each rotary pair half a head apart."""
            query, key = getattr(attention.query, name), getattr(attention.key, name)
            turned = torch.cat([query * head_size**-0.5, key])
            turned = turned.unflatten(0, (-1, head_size // 2, 2)).transpose(1, 2).flatten(0, 2)
            return torch.cat([turned, getattr(attention.value, name)])

        self.norm1, self.norm2 = layer.norm1, layer.norm2
        self.qkv = Linear(qkv("weight"), qkv("bias"))
        self.project = Linear(attention.proj.weight, attention.proj.bias)
        self.widen = Linear(mlp.fc1.weight, mlp.fc1.bias, activation)
        self.narrow = Linear(mlp.fc2.weight, mlp.fc2.bias)

    def __call__(self, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        size = cos.shape[-1]
        query, key, value = self.qkv(self.norm1(x)).unflatten(-1, (3, -1, size)).unbind(2)
        query, key = ((h * cos).addcmul_(h.roll(size // 2, -1), sin) for h in (query, key))
        x = self.project(attend(*(h.transpose(1, 2) for h in (query, key, value)))).add_(x)
        return self.narrow(self.widen(self.norm2(x))).add_(x)


def _rotary_tables(grid: list[int], head_size: int) -> tuple[Tensor, Tensor]:
    """Cosines and signed sines, each (tokens, 1, head size), in the order of `qkv`."""
    pairs = head_size // 6  # for each of time, height and width; the rest of a head is not turned
    rates = 10_000 ** -(torch.arange(pairs) / pairs)
    places = torch.cartesian_prod(*map(torch.arange, grid))
    # The model was trained with its rates tiled, not repeated, so a pair turns by two angles.
    angles = (places[..., None] * rates.repeat(2)).flatten(1)
    angles = F.pad(angles, (0, head_size - 6 * pairs))[:, None]
    first, second = angles[..., 0::2], angles[..., 1::2]
    return torch.cat([first, second], -1).cos(), torch.cat([-first, second], -1).sin()
