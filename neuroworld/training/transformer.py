"""A causal transformer with a sliding window, optional AdaLN conditioning and a KV cache."""

from dataclasses import dataclass, field

import torch
from torch import Tensor, nn
from torch.nn import functional

from neuroworld.training.layers import zeroed
from neuroworld.training.settings import Transformer


@dataclass
class Cache:
    """What later positions need of earlier ones: each block's keys and values in the window."""

    position: int = 0
    blocks: dict[int, Tensor] = field(default_factory=dict)  # (2, B, heads, kept, head width)


class Block(nn.Module):
    """Attention and a perceptron. With a condition, it sets their shift, scale and gate (AdaLN)."""

    def __init__(self, width: int, settings: Transformer, conditioned: bool) -> None:
        super().__init__()
        self.heads, self.dropout = settings.heads, nn.Dropout(settings.dropout)
        self.qkv, self.merge = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.perceptron = nn.Sequential(
            nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )
        self.modulation = zeroed(nn.Linear(width, 6 * width)) if conditioned else None

    def forward(
        self, x: Tensor, condition: Tensor | None, turn: Tensor, mask: Tensor, past: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        terms = self.modulation(condition).chunk(6, -1) if self.modulation else None

        def enter(x: Tensor, branch: int) -> Tensor:
            x = functional.layer_norm(x, x.shape[-1:])
            return torch.addcmul(x + terms[branch], x, terms[branch + 1]) if terms else x

        def leave(x: Tensor, update: Tensor, branch: int) -> Tensor:
            update = self.dropout(update)
            return torch.addcmul(x + update, update, terms[branch + 2]) if terms else x + update

        qkv = self.qkv(enter(x, 0)).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        # Rotary positions are relative, so a rollout may outlast the training window.
        pairs = torch.view_as_complex(qkv[:2].float().unflatten(-1, (-1, 2)))
        query, key = torch.view_as_real(pairs * turn).flatten(-2).to(qkv.dtype)
        seen = torch.stack([key, qkv[2]])
        if past is not None:
            seen = torch.cat([past, seen], -2)
        attended = functional.scaled_dot_product_attention(query, seen[0], seen[1], mask)
        x = leave(x, self.merge(attended.transpose(1, 2).flatten(2)), 0)
        return leave(x, self.perceptron(enter(x, 3)), 3), seen


class CausalTransformer(nn.Module):
    """Position t attends to itself and to the `window` - 1 positions before it."""

    frequencies: Tensor

    def __init__(self, width: int, settings: Transformer, window: int, conditioned: bool) -> None:
        super().__init__()
        self.window = window
        self.blocks = nn.ModuleList(
            Block(width, settings, conditioned) for _ in range(settings.blocks)
        )
        self.norm = nn.LayerNorm(width)
        pairs = width // settings.heads // 2
        self.register_buffer("frequencies", 1000 ** -(torch.arange(pairs) / pairs), False)

    def forward(
        self, x: Tensor, condition: Tensor | None = None, cache: Cache | None = None
    ) -> Tensor:
        """(B, T, width) to the same. A cache continues from earlier calls, and is updated."""
        cache = cache or Cache()
        end = cache.position + x.shape[1]
        keys = torch.arange(max(0, cache.position - self.window + 1), end, device=x.device)
        queries = keys[-x.shape[1] :, None]
        mask = (keys <= queries) & (keys > queries - self.window)
        turn = torch.exp(1j * queries * self.frequencies)
        condition = None if condition is None else functional.silu(condition)
        for index, block in enumerate(self.blocks):
            x, seen = block(x, condition, turn, mask, cache.blocks.get(index))
            cache.blocks[index] = seen[..., max(0, len(keys) - self.window + 1) :, :]
        cache.position = end
        return self.norm(x)
