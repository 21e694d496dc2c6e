"""One partition of a split held on the device, and the windows that are cut from it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from neuroworld.artefacts.samples import PADDING, Samples

AVERAGE = -1  # the subject index that asks for the average person


@dataclass(frozen=True)
class Query:
    """B rollouts from H0 observed volumes, for H steps. Position 0 is the first observed volume.

    The bins run from `history_tr` before position 0 to the position before the last target.
    """

    prefix: Tensor  # (B, H0, parcels)
    stimulus: Tensor  # (B, history_tr + H0 + H - 1, features)
    shown: Tensor  # (B, history_tr + H0 + H - 1) bool; False for padding, the paper's q
    subject: int  # the same for the whole batch, or AVERAGE
    history_tr: int

    @property
    def positions(self) -> int:
        """H0 + H - 1: position t is where volume t + 1 is predicted."""
        return self.stimulus.shape[1] - self.history_tr

    @property
    def horizon(self) -> int:
        return self.positions - self.prefix.shape[1] + 1

    def lagged(self, lag_tr: int) -> tuple[Tensor, Tensor]:
        """The stimulus and its mask, shifted so that position t holds bin t - `lag_tr`."""
        span = slice(self.history_tr - lag_tr, self.history_tr - lag_tr + self.positions)
        return self.stimulus[:, span], self.shown[:, span]


# Enough held-out windows to rank epochs and penalties; more would only cost time.
VALIDATION_WINDOWS, VALIDATION_BATCH = 1000, 256


class Batch(NamedTuple):
    subject: int  # AVERAGE when the windows come from several
    starts: Tensor  # (B,) rows of the corpus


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
    per_step = ((forecast - truth).square() * observed[:, None]).sum(-1)
    return (per_step * steps).sum() / (steps.sum(1) * observed.sum(1)).sum().clamp(min=1)


class Corpus:
    """Samples as tensors. Each stimulus is stored once, however many subjects saw it."""

    def __init__(self, samples: Samples, device: torch.device | str = "cpu") -> None:
        def per_volume(values: list[int]) -> Tensor:
            return torch.from_numpy(np.repeat(values, lengths)).to(device)

        segments = samples.segments
        lengths = [segment.volumes for segment in segments]
        self.info, self.segments, self.device = samples.info, segments, torch.device(device)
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

    def own_bins(self) -> Tensor:
        """The stimulus rows of this side's own volumes. The rest may be held-out film."""
        rows = self.bin_row.unique()
        return rows[self.shown[rows]]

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

    def batches(
        self, starts: Tensor, size: int, personal: bool, generator: torch.Generator | None = None
    ) -> list[Batch]:
        """Batches of one subject each when `personal`; shuffled when there is a generator."""
        if generator is not None:
            starts = starts[torch.randperm(len(starts), generator=generator).to(self.device)]
        owners = self.subject[starts] if personal else torch.full_like(starts, AVERAGE)
        batches = [
            Batch(subject, part)
            for subject in owners.unique().tolist()
            for part in starts[owners == subject].split(size)
        ]
        if generator is None:
            return batches
        return [batches[i] for i in torch.randperm(len(batches), generator=generator)]

    def validation_batches(self, stride: int, personal: bool) -> list[Batch]:
        """A fixed, even sample of windows: denser than `stride` only when the side is short."""
        wanted = len(self.rows) // VALIDATION_WINDOWS
        densest = min(stride, 1 + len(self.rows) * 4 // VALIDATION_WINDOWS)
        return self.batches(self.starts(max(wanted, densest)), VALIDATION_BATCH, personal)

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

    def windows(self, batch: Batch, length: int, history_tr: int) -> Windows:
        subject, starts = batch
        rows, valid = self.volumes(starts, length)
        bold = self.bold[rows].masked_fill_(~valid[..., None], 0)
        bins = self.bins(starts, torch.arange(-history_tr, length - 1, device=self.device))
        stimulus = self.stimulus[bins].float()
        query = Query(bold[:, :1], stimulus, self.shown[bins], subject, history_tr)
        return Windows(bold, valid, self.observed[self.segment[starts]], query)

    def whole(self, index: int, history_tr: int) -> Windows:
        """One segment as a single window."""
        segment = self.segments[index]
        batch = Batch(segment.subject, self.rows[segment.row : segment.row + 1])
        return self.windows(batch, segment.volumes, history_tr)


def mean_loss(batches: list[Batch], loss: Callable[[Batch], Tensor]) -> float:
    """The mean of a loss over batches of unequal size."""
    total = sum(loss(batch) * len(batch.starts) for batch in batches)
    return float(total) / sum(len(batch.starts) for batch in batches)


def decorrelation(forecasts: Iterable[tuple[Windows, Tensor]]) -> float:
    """One minus the mean over parcels of the correlation between forecasts and their windows."""
    sums = []
    for windows, forecast in forecasts:
        counted = (windows.valid[:, 1:, None] & windows.observed[:, None]).float()
        f, t = forecast * counted, windows.bold[:, 1:]
        sums.append(torch.stack([x.sum((0, 1)) for x in (counted, f, t, f * f, t * t, f * t)]))
    count, *totals = torch.stack(sums).sum(0)
    f, t, ff, tt, ft = (total / count.clamp(min=1) for total in totals)
    return 1 - float(((ft - f * t) / ((ff - f * f) * (tt - t * t)).clamp(min=1e-12).sqrt()).mean())
