"""Small layers that several forecasters share."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from neuroworld.artefacts.samples import AVERAGE, StudyInfo
from neuroworld.training.settings import Transformer
from neuroworld.training.step import Pace
from neuroworld.training.transformer import Cache

DECAY_PER_INPUT = 600.0


class PerSubject(nn.Module):
    """A correction of one size for each subject, starting at zero."""

    def __init__(self, subjects: int, *size: int) -> None:
        super().__init__()
        self.values = nn.ParameterList(torch.zeros(size) for _ in range(subjects))

    def forward(self, subject: int) -> Tensor:
        if subject == AVERAGE:
            return sum(self.values[1:], self.values[0]) / len(self.values)
        return self.values[subject]


class SubjectHead(nn.Module):
    """A linear head for each subject, held as a shared head plus that subject's correction."""

    def __init__(self, info: StudyInfo, width: int) -> None:
        super().__init__()
        self.shared = zeroed(nn.Linear(width, info.parcels))
        self.weight = PerSubject(len(info.subjects), info.parcels, width)
        self.bias = PerSubject(len(info.subjects), info.parcels)

    def forward(self, hidden: Tensor, subject: int) -> Tensor:
        weight = self.shared.weight + self.weight(subject)
        return nn.functional.linear(hidden, weight, self.shared.bias + self.bias(subject))


class ByNetwork(nn.Module):
    """Regroup parcels by functional network (paper, section 4.1.4), and put them back."""

    order: Tensor

    def __init__(self, networks: Sequence[str]) -> None:
        super().__init__()
        self.sizes = [networks.count(name) for name in sorted(set(networks))]
        order = sorted(range(len(networks)), key=networks.__getitem__)
        self.register_buffer("order", torch.tensor(order), persistent=False)

    def split(self, bold: Tensor) -> Sequence[Tensor]:
        return bold[..., self.order].split(self.sizes, -1) if len(self.sizes) > 1 else [bold]

    def join(self, parts: Sequence[Tensor]) -> Tensor:
        return torch.cat(list(parts), -1)[..., self.order.argsort()]


def autoregress(states: Tensor, maps: Sequence[Tensor], outputs: int) -> Tensor:
    """The linear forecast of the next state, at the last `outputs` positions of (B, T, width).

    A rollout starts with fewer states than lags, so `maps[k]` is for when k + 1 are known. It is
    ((k + 1) × width, d), newest state first.
    """
    end, parts = states.shape[1], []
    position = end - outputs
    while position < end:
        order = min(position + 1, len(maps))
        stop = end if order == len(maps) else position + 1
        recent = [states[:, position - lag : stop - lag] for lag in range(order)]
        parts.append(torch.cat(recent, -1) @ maps[order - 1])
        position = stop
    return torch.cat(parts, 1)


@dataclass
class Memory:
    """What a rollout carries from one step to the next."""

    cache: Cache = field(default_factory=Cache)  # of its transformer
    maps: list[Tensor] = field(default_factory=list)  # of its skip path
    recent: list[Tensor] = field(default_factory=list)  # what the skip path last read


class SkipPath(nn.Module):
    """A learnt linear path from the last `lags` states, and any inputs beside them, to the next.

    Each state mostly predicts itself, so the diagonal has weights of its own, which do not decay.
    """

    def __init__(self, states: int, inputs: int, lags: int) -> None:
        super().__init__()
        orders = range(1, lags + 1)
        self.diagonal = nn.ParameterList(torch.zeros(order, states) for order in orders)
        self.dense = nn.ParameterList(torch.zeros(order, states, states) for order in orders)
        self.drive = nn.Parameter(torch.zeros(lags, inputs, states))

    def forward(self, states: Tensor, inputs: Tensor, memory: Memory) -> Tensor:
        """Its forecast at each of (B, T) new positions; `memory` moves on."""
        memory.maps = memory.maps or [
            torch.cat([dense + diagonal.diag_embed(), self.drive[: len(dense)]], 1).flatten(0, 1)
            for dense, diagonal in zip(self.dense, self.diagonal, strict=True)
        ]
        steps = torch.cat([*memory.recent, torch.cat([states, inputs], -1)], 1)
        memory.recent = [steps[:, -len(memory.maps) :]]
        return autoregress(steps, memory.maps, states.shape[1])

    def pace(self, name: str, volumes: int) -> Pace | None:
        """Its maps between states have further to go than a network's weights."""
        if "skip.diagonal" in name:
            return Pace(rate=30, decay=0)
        return Pace(5, ridge_decay(self.drive.shape[2], volumes)) if "skip.dense" in name else None


def ridge_decay(inputs: int, volumes: float) -> float:
    """A linear map's `Pace.decay`. Like a ridge penalty, it follows its inputs per volume."""
    return DECAY_PER_INPUT * inputs / max(1, volumes)


def zeroed(layer: nn.Linear) -> nn.Linear:
    """Start a branch at zero, so that training begins from the model without it."""
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


def residual_branch(width: int, hidden: int) -> nn.Sequential:
    """A two-layer perceptron that starts at zero."""
    return nn.Sequential(nn.Linear(width, hidden), nn.GELU(), zeroed(nn.Linear(hidden, width)))


def width_for(settings: Transformer, info: StudyInfo) -> int:
    """64 for an hour or two of film, growing with its square root to 512."""
    if settings.width != "auto":
        return settings.width
    wanted = min(512, max(64, 64 * math.sqrt(info.train_film_s / 5400)))
    return 2 * settings.heads * max(1, round(wanted / (2 * settings.heads)))
