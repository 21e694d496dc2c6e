"""Small layers that several forecasters share."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from neuroworld.artefacts.samples import StudyInfo
from neuroworld.training.corpus import AVERAGE
from neuroworld.training.settings import Transformer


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
    """The linear forecast of the next state, at the last `outputs` positions of (B, T, d).

    A rollout starts with fewer states than lags, so `maps[k]` is for when k + 1 are known. It is
    ((k + 1) × d, d), newest state first.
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
