"""MIRAGE with a causal mask: `tribe`, with learnt gates over each modality's layer groups."""

import torch
from torch import Tensor, nn

from neuroworld.models import tribe

HEADS, DROPOUT = 4, 0.2


class LayerGate(nn.Module):
    """At each bin on its own, learnt queries attend over layer groups, not over time."""

    def __init__(self, groups: int, width: int, share: int, queries: int) -> None:
        super().__init__()
        inner = HEADS * -(-share // HEADS)
        # Each group has its own principal axes, so each gets its own way into a common space.
        self.embed = nn.ModuleList(nn.Linear(width, inner) for _ in range(groups))
        self.queries = nn.Parameter(0.02 * torch.randn(1, queries, inner))
        self.attention = nn.MultiheadAttention(
            inner, HEADS, DROPOUT * (groups > 1), batch_first=True
        )
        self.before, self.after = nn.LayerNorm(inner), nn.LayerNorm(inner)
        self.project = nn.Linear(queries * inner, share)

    def forward(self, bins: Tensor) -> Tensor:
        """(B, T, groups × width) to (B, T, share)."""
        groups = bins.flatten(0, 1).chunk(len(self.embed), -1)
        layers = self.before(
            torch.stack([e(g) for e, g in zip(self.embed, groups, strict=True)], 1)
        )
        gated, _ = self.attention(self.queries.expand(len(layers), -1, -1), layers, layers)
        return self.project(self.after(gated).flatten(1)).unflatten(0, bins.shape[:2])


class Model(tribe.Model):
    def stream(self, groups: int, width: int, share: int) -> nn.Module:
        return LayerGate(groups, width, share, self.settings.queries)
