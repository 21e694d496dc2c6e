"""One partition of a split held on the device, and the queries and windows that are cut from it.

`Corpus.query` builds every query, for training, scoring and live forecasts alike.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from neuroworld.artefacts.samples import AVERAGE, PADDING, Samples, Segment, StudyInfo
from neuroworld.training.settings import Size

# Enough held-out windows to rank epochs and penalties; more would only cost time.
VALIDATION_WINDOWS, VALIDATION_BATCH = 1000, 256
# A short study gets overlapping windows, so that an epoch still has enough steps.
EPOCH_WINDOWS, MAX_STRIDE = 1600, 20


@dataclass(frozen=True)
class Query:
    """B rollouts from H0 observed volumes, for H steps. Position 0 is the first observed volume.

    The bins run from `history_tr` before position 0 to the position before the last target, so
    a model must itself keep each step from later bins. The causality audit checks that it does.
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

    def by_step(self, values: Tensor) -> Sequence[Tensor]:
        """(B, positions, ...) as a rollout reads it: the prefix's at once, then one at a time."""
        return values.split([self.prefix.shape[1]] + [1] * (self.horizon - 1), 1)

    def lagged(self, lag_tr: int) -> tuple[Tensor, Tensor]:
        """The stimulus and its mask, shifted so that position t holds bin t - `lag_tr`."""
        span = slice(self.history_tr - lag_tr, self.history_tr - lag_tr + self.positions)
        return self.stimulus[:, span], self.shown[:, span]


class Batch(NamedTuple):
    subject: int  # AVERAGE when the windows come from several
    starts: Tensor  # (B,) rows of the corpus


Epoch = Callable[[torch.Generator], Sequence[Batch]]  # draws one epoch's batches


@dataclass(frozen=True)
class Windows:
    """B windows of L volumes. None crosses a run: what lies past a run's end is masked."""

    bold: Tensor  # (B, L, parcels); zero where masked
    valid: Tensor  # (B, L)
    observed: Tensor  # (B, parcels)
    query: Query  # its origin is each window's first volume

    def error(self, forecast: Tensor) -> Tensor:
        """The masked mean squared error of a forecast of volumes 1 to L - 1."""
        return masked_error(forecast, self.bold[:, 1:], self.valid[:, 1:], self.observed)


def masked_error(forecast: Tensor, truth: Tensor, steps: Tensor, observed: Tensor) -> Tensor:
    """Mean squared error of (B, T, parcels) over the (B, T) steps and (B, parcels) parcels."""
    steps, observed = steps.float(), observed.float()
    per_step = ((forecast - truth).square() * observed[:, None]).sum(-1)
    return (per_step * steps).sum() / (steps.sum(1) * observed.sum(1)).sum().clamp(min=1)


class Corpus:
    """Samples as tensors. Each stimulus is stored once, however many subjects saw it."""

    def __init__(self, samples: Samples, device: torch.device | str = "cpu") -> None:
        def tensor(array: np.ndarray) -> Tensor:
            return torch.from_numpy(np.require(array, requirements=["C", "W"])).to(device)

        def per_volume(values: list[int]) -> Tensor:
            return tensor(np.repeat(values, [segment.volumes for segment in segments]))

        segments = samples.segments
        self.info, self.segments, self.device = samples.info, segments, torch.device(device)
        self.bold, self.valid = tensor(samples.bold), tensor(samples.valid)
        self.stimulus, self.shown = tensor(samples.stimulus), tensor(samples.shown)
        self.observed = tensor(samples.observed)
        self.rows = torch.arange(len(self.bold), device=device)
        self.auto_stride = min(MAX_STRIDE, max(1, len(self.rows) // EPOCH_WINDOWS))
        self.segment = per_volume(list(range(len(segments))))
        self.subject = per_volume([s.subject for s in segments])
        self.first_row = per_volume([s.row for s in segments])
        self.end_row = per_volume([s.row + s.volumes for s in segments])
        self.bin_row = self.rows + per_volume([s.bin_row - s.row for s in segments])
        self.first_bin_row = per_volume([s.bin_row - s.history for s in segments])

    def played_bins(self) -> Tensor:
        """The stimulus rows of this partition's volumes. The rest may be held-out film."""
        rows = self.bin_row.unique()
        return rows[self.shown[rows]]

    def starts(self, stride: Size, generator: torch.Generator | None = None) -> Tensor:
        """Rows at which windows begin: every `stride`-th valid volume that has a successor.

        With a generator, each run gets a random phase, so that epochs see different windows.
        """
        stride = self.auto_stride if stride == "auto" else stride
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
        return [batches[i] for i in torch.randperm(len(batches), generator=generator).tolist()]

    def epoch(self, stride: Size, size: int, personal: bool) -> Epoch:
        return lambda rng: self.batches(self.starts(stride, rng), size, personal, rng)

    def validation_batches(self, stride: int, personal: bool) -> list[Batch]:
        """A fixed, even sample of windows: denser than `stride` only when there are few."""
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

    def query(
        self, batch: Batch, known: int, steps: int, history_tr: int, donors: Tensor | None = None
    ) -> Query:
        """Observe `known` volumes up to each of `batch.starts`, and forecast the next `steps`.

        `donors` (segments, 3) give each segment another stimulus: see `protocol.mismatched_bins`.
        """
        origins = batch.starts
        offsets = torch.arange(1 - known - history_tr, steps, device=self.device)
        if donors is None:
            bins = self.bins(origins, offsets)
        else:
            first_row, length, shift = donors[self.segment[origins]].split(1, 1)
            volumes = (origins - self.first_row[origins])[:, None] + offsets
            bins = first_row + (volumes + shift) % length
        prefix = self.bold[origins[:, None] + torch.arange(1 - known, 1, device=self.device)]
        stimulus = self.stimulus[bins].float()
        return Query(prefix, stimulus, self.shown[bins], batch.subject, history_tr)

    def windows(self, batch: Batch, length: int, history_tr: int) -> Windows:
        rows, valid = self.volumes(batch.starts, length)
        bold = self.bold[rows].masked_fill_(~valid[..., None], 0)
        query = self.query(batch, 1, length - 1, history_tr)
        return Windows(bold, valid, self.observed[self.segment[batch.starts]], query)

    def validation_windows(self, steps: int, history_tr: int, personal: bool) -> Iterator[Windows]:
        """The windows of `validation_batches`: an origin and `steps` targets each."""
        for batch in self.validation_batches(steps, personal):
            yield self.windows(batch, steps + 1, history_tr)

    def whole(self, index: int, history_tr: int) -> Windows:
        """One segment as a single window."""
        segment = self.segments[index]
        batch = Batch(segment.subject, self.rows[segment.row : segment.row + 1])
        return self.windows(batch, segment.volumes, history_tr)


def single_query(
    info: StudyInfo,
    subject: int,
    prefix: np.ndarray,
    bins: np.ndarray,
    steps: int,
    history_tr: int,
    device: torch.device,
) -> Query:
    """One rollout from arrays. The (T, features) `bins` end with the one before its last target."""
    known, volumes = len(prefix), len(prefix) + steps - 1  # the last target has no bin
    history = len(bins) - volumes
    segment = Segment(subject, "", "", "", 0, volumes, 0.0, 0, 1 + history, history)
    bold = np.pad(prefix.astype(np.float32), ((0, steps - 1), (0, 0)))
    masks = np.arange(volumes) < known, np.ones((1, info.parcels), bool)
    stimulus, shown = np.pad(bins, ((1, 0), (0, 0))), np.arange(1 + len(bins)) != PADDING
    corpus = Corpus(Samples(info, (segment,), bold, *masks, stimulus, shown), device)
    return corpus.query(Batch(subject, corpus.rows[known - 1 : known]), known, steps, history_tr)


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
