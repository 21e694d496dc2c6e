"""V-JEPA 2's encoder on the weights that transformers loads, with its rotary tables made once."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from neuroworld.stimuli.kernels import Linear, attend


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
            normed = block.norm1(x)
            turned = block.query_key(normed).unflatten(-1, (-1, self.head_size))
            turned = (turned * self.cos).addcmul_(turned.roll(self.head_size // 2, -1), self.sin)
            query, key = turned.transpose(1, 2).chunk(2, dim=1)
            value = block.value(normed).unflatten(-1, (-1, self.head_size)).transpose(1, 2)
            x = block.project(attend(query, key, value)).add_(x)
            x = block.narrow(block.widen(block.norm2(x))).add_(x)
            yield x


class _Block:
    def __init__(self, layer: Any, head_size: int, activation: str) -> None:
        attention, mlp = layer.attention, layer.mlp

        def query_key(name: str) -> Tensor:
            """Scaled and joined, with the two members of each rotary pair half a head apart."""
            query, key = getattr(attention.query, name), getattr(attention.key, name)
            joined = torch.cat([query * head_size**-0.5, key])
            return joined.unflatten(0, (-1, head_size // 2, 2)).transpose(1, 2).flatten(0, 2)

        self.norm1, self.norm2 = layer.norm1, layer.norm2
        self.query_key = Linear(query_key("weight"), query_key("bias"))
        self.value = Linear(attention.value.weight, attention.value.bias)
        self.project = Linear(attention.proj.weight, attention.proj.bias)
        self.widen = Linear(mlp.fc1.weight, mlp.fc1.bias, activation)
        self.narrow = Linear(mlp.fc2.weight, mlp.fc2.bias)


def _rotary_tables(grid: list[int], head_size: int) -> tuple[Tensor, Tensor]:
    """Cosines and signed sines, each (tokens, 1, head size), in the order of `query_key`."""
    pairs = head_size // 6  # for each of time, height and width; the rest of a head is not turned
    rates = 10_000 ** -(torch.arange(pairs) / pairs)
    places = torch.cartesian_prod(*map(torch.arange, grid))
    # The model was trained with its rates tiled, not repeated, so a pair turns by two angles.
    angles = (places[..., None] * rates.repeat(2)).flatten(1)
    angles = torch.nn.functional.pad(angles, (0, head_size - 6 * pairs))[:, None]
    first, second = angles[..., 0::2], angles[..., 1::2]
    return torch.cat([first, second], -1).cos(), torch.cat([-first, second], -1).sin()
