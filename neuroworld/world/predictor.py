"""The causal predictor P (Eq. 3 and 5): a linear path, and an AdaLN transformer for the rest."""

from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from neuroworld.training.layers import PerSubject, zeroed
from neuroworld.training.transformer import Cache, CausalTransformer
from neuroworld.world.settings import Dynamics


@dataclass
class Memory:
    """What a rollout carries from one step to the next."""

    maps: list[Tensor]  # the linear path's, with the subject's corrections
    intrinsic: Tensor | None = None  # the newest latents less their drive
    cache: Cache = field(default_factory=Cache)


class Predictor(nn.Module):
    """z[t+1] = drive[t+1] + Σ_k (z[t-k] − drive[t-k]) A_k + transformer(z[:t], a[:t]).

    A rollout starts with fewer latents than lags, so there is a map for each number of them.
    """

    def __init__(self, settings: Dynamics, subjects: int, latents: int, lags: int, width: int):
        super().__init__()
        sizes = [(order * latents, latents) for order in range(1, lags + 1)]
        self.shared = nn.ParameterList(torch.zeros(size) for size in sizes)
        self.personal = nn.ModuleList(
            PerSubject(subjects, *size) for size in sizes if settings.subject_dynamics
        )
        self.enter = nn.Linear(latents, width)
        self.transformer = CausalTransformer(width, settings.transformer, settings.window_tr)
        self.leave = zeroed(nn.Linear(width, latents))

    def start(self, subject: int) -> Memory:
        maps = list(self.shared)
        for order, correction in enumerate(self.personal):
            maps[order] = maps[order] + correction(subject)
        return Memory(maps)

    def forward(
        self, intrinsic: Tensor, latents: Tensor, modulation: Tensor, memory: Memory
    ) -> Tensor:
        """The next latent less its drive, at each of (B, T) new positions; `memory` moves on."""
        hidden = self.transformer(self.enter(latents), modulation, memory.cache)
        return self._linear_path(intrinsic, memory) + self.leave(hidden)

    def _linear_path(self, new: Tensor, memory: Memory) -> Tensor:
        known = new if memory.intrinsic is None else torch.cat([memory.intrinsic, new], 1)
        lags, end = len(memory.maps), known.shape[1]
        memory.intrinsic = known[:, max(0, end - lags + 1) :]
        position, parts = end - new.shape[1], []
        while position < end:
            order = min(position + 1, lags)
            stop = end if order == lags else position + 1
            recent = [known[:, position - lag : stop - lag] for lag in range(order)]
            parts.append(torch.cat(recent, -1) @ memory.maps[order - 1])
            position = stop
        return torch.cat(parts, 1) if len(parts) > 1 else parts[0]
