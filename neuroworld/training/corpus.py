"""One side of a split held on the device, and the windows that are cut from it."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from neuroworld.artefacts.samples import PADDING, Samples
from neuroworld.training.query import Query


@dataclass(frozen=True)
class Windows:
    """B windows of L volumes. None crosses a run: what lies past a run's end is masked."""

    bold: Tensor  # (B, L, parcels); zero where masked
    valid: Tensor  # (B, L)
    observed: Tensor  # (B, parcels)
    query: Query  # seeded by each window's first volume

    def error(self, forecast: Tensor, counted: Tensor | None = None) -> Tensor:
        """The masked mean squared error of a forecast of volumes 1 to L - 1."""
        steps = self.valid[:, 1:] if counted is None else self.valid[:, 1:] & counted
        return masked_error(forecast, self.bold[:, 1:], steps, self.observed)


def masked_error(forecast: Tensor, truth: Tensor, steps: Tensor, observed: Tensor) -> Tensor:
    """Mean squared error of (B, T, parcels) over the (B, T) steps and (B, parcels) parcels."""
    steps, observed = steps.float(), observed.float()
    per_step = ((forecast - truth).square() @ observed[..., None])[..., 0]
    return (per_step * steps).sum() / (steps.sum(1) @ observed.sum(1)).clamp(min=1)


class Corpus:
    """Samples as tensors. Each stimulus is stored once, however many subjects saw it."""

    def __init__(self, samples: Samples, device: torch.device | str = "cpu") -> None:
        def per_volume(values: list[int]) -> Tensor:
            return torch.from_numpy(np.repeat(values, lengths)).to(device)

        segments = samples.segments
        lengths = [segment.volumes for segment in segments]
        self.shape, self.device = samples.shape, torch.device(device)
        self.bold = torch.from_numpy(samples.bold).to(device)
        self.valid = torch.from_numpy(samples.valid).to(device)
        self.observed = torch.from_numpy(samples.observed).to(device)
        self.stimulus = torch.from_numpy(samples.stimulus).to(device)
        self.shown = torch.from_numpy(samples.shown).to(device)
        self.rows = torch.arange(len(self.bold), device=device)
        self.segment = per_volume(list(range(len(segments))))
        self.subject = per_volume([s.subject for s in segments])
        self.first_row = per_volume([s.row for s in segments])
        self.end_row = per_volume([s.row + s.volumes for s in segments])
        self.bin_row = self.rows + per_volume([s.bin_row - s.row for s in segments])
        self.first_bin_row = per_volume([s.bin_row - s.history for s in segments])

    def starts(self, stride: int, generator: torch.Generator | None = None) -> Tensor:
        """Rows at which windows begin: every `stride`-th valid volume that has a successor.

        With a generator, each run gets a random phase, so that epochs see different windows.
        """
        usable = self.valid & (self.rows + 1 < self.end_row)
        earlier = usable.cumsum(0) - usable.long()
        rank = earlier - earlier[self.first_row]
        if generator is not None:
            phases = torch.randint(stride, (len(self.observed),), generator=generator)
            rank = rank + phases.to(self.device)[self.segment]
        chosen = self.rows[usable & (rank % stride == 0)]
        return chosen if len(chosen) else self.rows[usable][:1]

    def volumes(self, starts: Tensor, length: int) -> tuple[Tensor, Tensor]:
        """The (B, length) rows that follow `starts`, and which of them are valid and in the run."""
        rows = starts[:, None] + torch.arange(length, device=self.device)
        end = self.end_row[starts, None]
        clamped = torch.minimum(rows, end - 1)
        return clamped, self.valid[clamped] & (rows < end)

    def bins(self, starts: Tensor, offsets: Tensor) -> Tensor:
        """The (B, offsets) stimulus rows around `starts`; padding outside their own viewing."""
        rows = self.bin_row[starts, None] + offsets
        inside = rows >= self.first_bin_row[starts, None]
        inside &= starts[:, None] + offsets < self.end_row[starts, None]
        return torch.where(inside, rows, PADDING)

    def windows(self, starts: Tensor, length: int, history_tr: int) -> Windows:
        rows, valid = self.volumes(starts, length)
        bold = self.bold[rows].masked_fill_(~valid[..., None], 0)
        bins = self.bins(starts, torch.arange(-history_tr, length - 1, device=self.device))
        stimulus, subject = self.stimulus[bins].float(), self.subject[starts]
        query = Query(bold[:, :1], stimulus, self.shown[bins], subject, history_tr)
        return Windows(bold, valid, self.observed[self.segment[starts]], query)
