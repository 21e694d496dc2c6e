"""The action encoder A (Eq. 2), over any set of modalities."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from neuroworld.artefacts.samples import StudyInfo
from neuroworld.linear.lags import bumps, filtered, leading_axes
from neuroworld.training.corpus import Corpus, Query
from neuroworld.training.layers import PerSubject, zeroed
from neuroworld.training.transformer import AdaLN
from neuroworld.world.settings import Dynamics

MAX_INPUTS = 512
MAX_ADAPTED = 96  # of a wider stimulus, only the leading principal axes are expanded
PEAKS_S = (2.0, 4.0, 6.0, 9.0, 14.0, 22.0, 34.0)


class Actions(NamedTuple):
    """The actions of T positions."""

    modulation: Tensor  # (B, T, terms): the predictor's AdaLN shifts, scales and gates
    drive: Tensor  # (B, T + 1, latents): the evoked part of each volume, the last target included


class ActionEncoder(nn.Module):
    """Action t holds bin t - `lag_tr`, or else smooth filters over the bins up to t."""

    basis: Tensor
    spread: Tensor
    centre: Tensor

    def __init__(self, info: StudyInfo, settings: Dynamics, latents: int, width: int) -> None:
        super().__init__()
        span_s, self.lag_tr = settings.stimulus_history_s, info.lag_tr
        self.reaches_back = span_s > 0
        basis = bumps(info, tuple(p for p in PEAKS_S if p < span_s) or PEAKS_S[:1], span_s)
        self.filters = basis.shape[1]
        # The earliest bin is needed only for its change.
        self.history_tr = 1 + (len(basis) if self.reaches_back else self.lag_tr + 1)
        inputs = min(info.features, MAX_INPUTS)
        self.adapted = min(inputs, MAX_ADAPTED) if settings.adaptation else 0
        self.axes = nn.Parameter(torch.zeros(info.features, inputs + self.adapted))
        self.register_buffer("basis", basis, persistent=False)
        self.register_buffer("spread", torch.ones(self.adapted))
        self.register_buffer("centre", torch.zeros(3 * self.adapted))
        columns = self.filters * (inputs + 3 * self.adapted)
        self.linear = nn.Parameter(torch.zeros(columns, latents))
        self.embed = nn.Parameter(torch.randn(inputs, width) / max(inputs, 1) ** 0.5)
        self.offset = nn.Parameter(torch.zeros(width))
        self.token = nn.Linear(self.filters * width, width)
        self.adaln = AdaLN(width, settings.transformer)
        self.nonlinear = zeroed(nn.Linear(self.filters * width, latents, bias=False))
        self.dropout = nn.Dropout(settings.transformer.dropout)
        subjects = len(info.subjects)
        self.where = PerSubject(subjects, latents, latents) if settings.subject_responses else None

    def forward(self, query: Query) -> Actions:
        modulation, drive = self.shared(query)
        return Actions(modulation, self.personalised(drive, query.subject))

    def shared(self, query: Query) -> Actions:
        """The actions before any subject's correction."""
        inputs = self._expand(query.stimulus @ self.axes) * query.shown[..., None]
        hidden = functional.gelu(inputs[..., : len(self.embed)] @ self.embed + self.offset)
        hidden = self._history(self.dropout(hidden) * query.shown[..., None], query)
        drive = self._history(inputs, query) @ self.linear + self.nonlinear(hidden)
        if not self.reaches_back:  # the paper's predictor sees no action from before the seed
            drive = functional.pad(drive[:, 1:], (0, 0, 1, 0))
        return Actions(self.adaln(self.token(hidden[:, 1:])), drive)

    def personalised(self, drive: Tensor, subject: int) -> Tensor:
        return drive if self.where is None else drive + drive @ self.where(subject)

    def design(self, query: Query) -> Tensor:
        """(B, T + 1, columns): what `linear` turns into the drive."""
        inputs = self._expand(query.stimulus @ self.axes) * query.shown[..., None]
        return self._history(inputs, query)

    def _history(self, values: Tensor, query: Query) -> Tensor:
        if self.reaches_back:
            return filtered(values, self.basis, query.positions + 1)
        end = values.shape[1] - self.lag_tr
        return values[:, end - query.positions - 1 : end]

    def _expand(self, projected: Tensor) -> Tensor:
        if not self.adapted:
            return projected
        # Neural responses saturate, and follow change of either sign.
        plain, leading = projected.split([len(self.embed), self.adapted], -1)
        level = 1.5 * torch.tanh(leading / self.spread)
        change = level.diff(dim=1, prepend=level[:, :1]).abs()
        expanded = torch.cat([level, 2 * level.abs(), change], -1) - self.centre
        return torch.cat([plain, expanded * self.spread.repeat(3)], -1)

    @torch.no_grad()
    def start_at_principal_axes(self, train: Corpus) -> None:
        inputs = len(self.embed)
        self.axes[:, :inputs] = leading_axes(train, inputs)
        if self.adapted:
            self.axes[:, inputs:] = leading_axes(train, self.adapted)
            chunks = train.own_bins().split(4096)
            projected = torch.cat([train.stimulus[rows].float() @ self.axes for rows in chunks])
            self.spread.copy_(projected[:, inputs:].std(0).clamp(min=1e-3))
            expanded = self._expand(projected[None])[0, :, inputs:]
            self.centre.add_(expanded.mean(0) / self.spread.repeat(3))
