"""A causal transformer with a sliding window, optional AdaLN conditioning and a KV cache."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn
from torch.nn import functional

from neuroworld.training.settings import Transformer

Terms = Sequence[Tensor]  # shift, scale and gate for attention, then for the perceptron


@dataclass
class Cache:
    """What later positions need of earlier ones: each block's keys and values in the window."""

    position: int = 0
    blocks: dict[int, Tensor] = field(default_factory=dict)  # (2, B, heads, kept, head width)


class Block(nn.Module):
    """Attention and a perceptron, each with an optional shift, scale and gate (AdaLN)."""

    def __init__(self, width: int, settings: Transformer) -> None:
        super().__init__()
        self.heads, self.dropout = settings.heads, settings.dropout
        self.qkv, self.merge = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.widen, self.narrow = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(
        self, x: Tensor, terms: Terms, turn: Tensor, mask: Tensor | None, past: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """Returns the new (B, T, width), and the keys and values that it attended to."""

        def enter(x: Tensor, branch: int) -> Tensor:
            x = functional.layer_norm(x, x.shape[-1:])
            return torch.addcmul(terms[branch], x, terms[branch + 1]) if terms else x

        def leave(x: Tensor, update: Tensor, branch: int) -> Tensor:
            if self.training:
                update = functional.dropout(update, self.dropout)
            return torch.addcmul(x, update, terms[branch + 2]) if terms else x + update

        qkv = self.qkv(enter(x, 0))
        pairs = torch.view_as_complex(qkv.float().view(*x.shape[:2], 3, self.heads, -1, 2))
        turned = torch.view_as_real(pairs * turn).flatten(-2).permute(2, 0, 3, 1, 4)
        query, seen = turned.split([1, 2])
        if past is not None:
            seen = torch.cat([past, seen], -2)
        keys, values = seen
        # The CPU's attention kernel is several times slower in bfloat16.
        with torch.autocast("cpu", enabled=False):
            attended = functional.scaled_dot_product_attention(query[0], keys, values, mask)
        x = leave(x, self.merge(attended.transpose(1, 2).flatten(2)), 0)
        return leave(x, self.narrow(functional.gelu(self.widen(enter(x, 3)))), 3), seen


class CausalTransformer(nn.Module):
    """Position t attends to itself and to the `window` - 1 positions before it."""

    frequencies: Tensor

    def __init__(self, width: int, settings: Transformer, window: int) -> None:
        super().__init__()
        self.window = window
        self.blocks = nn.ModuleList(Block(width, settings) for _ in range(settings.blocks))
        self.norm = nn.LayerNorm(width)
        # Rotary positions are relative, so a rollout may outlast the training window.
        # Queries and keys turn; values, the third row, do not.
        pairs = width // settings.heads // 2
        frequencies = 1000 ** -(torch.arange(pairs) / pairs) * torch.tensor([1, 1, 0]).view(3, 1, 1)
        self.register_buffer("frequencies", frequencies, persistent=False)

    def forward(
        self, x: Tensor, modulation: Tensor | None = None, cache: Cache | None = None
    ) -> Tensor:
        """(B, T, width) to the same. A cache continues from earlier calls, and is updated.

        `modulation` (B, T, blocks × 6 × width) is from `AdaLN`.
        """
        cache = cache or Cache()
        first, end = max(0, cache.position - self.window + 1), cache.position + x.shape[1]
        queries, mask = torch.arange(cache.position, end, device=x.device), None
        if x.shape[1] > 1:  # a single step may see all that the cache holds
            age = queries[:, None] - torch.arange(first, end, device=x.device)
            mask = (age >= 0) & (age < self.window)
        angles = queries.view(-1, 1, 1, 1) * self.frequencies
        turn = torch.complex(angles.cos(), angles.sin())
        terms = () if modulation is None else modulation.split(x.shape[-1], -1)
        dropped = max(0, end - first - self.window + 1)
        for index, block in enumerate(self.blocks):
            x, seen = block(x, terms[6 * index :], turn, mask, cache.blocks.get(index))
            cache.blocks[index] = seen[..., dropped:, :] if dropped else seen
        cache.position = end
        return self.norm(x)


class AdaLN(nn.Linear):
    """Turns a condition into every block's shifts, scales and gates, starting at no effect."""

    def __init__(self, width: int, settings: Transformer) -> None:
        super().__init__(width, settings.blocks * 6 * width)
        with torch.no_grad():
            self.weight.zero_()
            self.bias.view(-1, 3, width).copy_(torch.tensor([0, 1, 1])[:, None])

    def forward(self, condition: Tensor) -> Tensor:
        return super().forward(functional.silu(condition))
