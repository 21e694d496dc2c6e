"""The evoked part of the latent: a linear response to the stimulus."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import reduce
from operator import add
from typing import NamedTuple

import torch
from torch import Tensor, nn

from neuroworld.artefacts.samples import StudyInfo
from neuroworld.linear import lags
from neuroworld.linear.banded import FOLDS, MeanResponse, cross_validated
from neuroworld.linear.ridge import Moments, best_penalty, half_decades
from neuroworld.linear.settings import CoreSettings
from neuroworld.samples.streams import automatic_components
from neuroworld.training.corpus import Corpus, Query
from neuroworld.training.layers import PerSubject

PEAKS_S = (2.0, 4.0, 6.0, 9.0, 14.0, 22.0, 34.0)
NARROW = 64  # a lone layer group of fewer columns is taken for features with meanings
FILM_S_PER_LEARNT_AXIS, MAX_LEARNT, MAX_LEARNT_IN_ALL = 300.0, 96, 576
HEMODYNAMIC_PEAK_S = 5.0
JUDGED_SUBJECTS = 32  # enough to choose a penalty


class Band(NamedTuple):
    """One layer group of one modality, and the inputs that are made of it."""

    modality: str
    columns: slice
    principal: int  # its leading axes, or all its columns
    learnt: int  # ridge regressions of the leading latents on all its columns
    adapted: bool

    def __str__(self) -> str:
        width = self.columns.stop - self.columns.start
        axes = f"{self.principal} principal and {self.learnt} learnt axes of "
        return f"{self.modality} ({axes if self.principal < width else ''}{width} features)"


def bands_of(info: StudyInfo, latents: int, settings: CoreSettings) -> Iterator[Band]:
    every_group = sum(groups for groups, _ in info.modalities.values())
    for name, (groups, width) in info.modalities.items() if settings.stimulus_axes else ():
        # Principal components are not narrow: their size on held-out film is not that on `train`.
        narrow = groups == 1 and width < min(NARROW, automatic_components(info.train_film_s))
        principal = width if narrow else min(width, settings.stimulus_axes)
        wanted = int(info.train_film_s / FILM_S_PER_LEARNT_AXIS)
        most = min(width - principal, latents, MAX_LEARNT, MAX_LEARNT_IN_ALL // every_group)
        for start in range(info.columns[name].start, info.columns[name].stop, width):
            columns = slice(start, start + width)
            yield Band(name, columns, principal, min(wanted, most), narrow and settings.adaptation)


class Run(NamedTuple):
    """One segment. `evoked` is the part that all subjects share."""

    bold: Tensor  # (T, parcels)
    latents: Tensor  # (T, latents)
    evoked: Tensor  # (T, latents)
    valid: Tensor  # (T,) 0 or 1


Runs = Mapping[int, Sequence[Run]]  # by subject


def _half(runs: Sequence[Run], half: int) -> list[Run]:
    """The earlier (0) or the later (1) half of some runs."""
    pieces = [zip(*(part.tensor_split(2) for part in run), strict=True) for run in runs]
    return [Run(*piece) for two in pieces for piece in two][half * len(runs) :][: len(runs)]


class StimulusResponse(nn.Module):
    """Smooth filters over `stimulus_history_s` of stimulus; with 0, the bin `lag_tr` back."""

    basis: Tensor
    spread: Tensor
    centre: Tensor
    penalty: Tensor  # of a subject's map, as it was chosen; a new person gets the same

    def __init__(
        self, info: StudyInfo, latents: int, own_inputs: int, settings: CoreSettings
    ) -> None:
        """A subject's map reads the first `own_inputs` latents."""
        super().__init__()
        self.info, self.relevance = info, settings.relevance
        basis = lags.boxcars(range(info.lag_tr, info.lag_tr + 1), 1)
        if history_s := settings.stimulus_history_s:
            peaks_s = tuple(peak for peak in PEAKS_S if peak < history_s) or PEAKS_S[:1]
            basis = lags.bumps(info, peaks_s, history_s)
        self.filters = basis.shape[1]
        self.history_tr = 1 + len(basis)  # the earliest bin is needed only for its change
        self.bands = list(bands_of(info, latents, settings))
        self.plain = sum(band.principal + band.learnt for band in self.bands)
        adapted = sum(band.principal for band in self.bands if band.adapted)
        self.axes = nn.Parameter(torch.zeros(info.features, self.plain + adapted))
        self.weights = nn.Parameter(torch.zeros(self.filters * (self.plain + 3 * adapted), latents))
        sizes = len(info.subjects), own_inputs, latents
        self.subject_maps = PerSubject(*sizes) if settings.subject_responses else None
        self.register_buffer("basis", basis, persistent=False)
        self.register_buffer("spread", torch.ones(adapted))
        self.register_buffer("centre", torch.zeros(3 * adapted))
        self.register_buffer("penalty", torch.tensor(10.0 * own_inputs))

    def inputs(self, query: Query, axes: Tensor | None = None) -> Tensor:
        """(B, bins, inputs): each bin's axes, then their adaptation terms."""
        projected = query.stimulus @ (self.axes if axes is None else axes)
        return self._expand(projected) * query.shown[..., None]

    def design(self, inputs: Tensor, query: Query) -> Tensor:
        """(B, positions + 1, filters × inputs): a row for each volume, the first one included."""
        return lags.filtered(inputs, self.basis, query.positions + 1)

    def forward(self, query: Query) -> Tensor:
        """(B, positions + 1, latents): the response that all subjects share."""
        return self.design(self.inputs(query), query) @ self.weights

    def personalised(self, evoked: Tensor, subject: int) -> Tensor:
        if self.subject_maps is None:
            return evoked
        correction = self.subject_maps(subject)
        return evoked + evoked[..., : len(correction)] @ correction

    def intrinsic(self, run: Run, subject: int) -> Tensor:
        """(T, latents): what the stimulus leaves of a run; zero where it is censored."""
        return (run.latents - self.personalised(run.evoked, subject)) * run.valid[:, None]

    def scale_on(self, train: Corpus) -> None:
        """Find each band's principal axes, and the scale of the adaptation terms."""
        plain, adapted = 0, self.plain
        for band in self.bands:
            axes = lags.leading_axes(train, band.principal, band.columns)
            self.axes[band.columns, plain : plain + band.principal] = axes
            plain += band.principal + band.learnt
            if band.adapted:
                self.axes[band.columns, adapted : (adapted := adapted + band.principal)] = axes
        if len(self.spread):
            chunks = train.played_bins().split(4096)
            projected = torch.cat([train.stimulus[rows].float() @ self.axes for rows in chunks])
            self.spread.copy_(projected[:, self.plain :].std(0).clamp(min=1e-3))
            expanded = self._expand(projected[None])[0, :, self.plain :]
            self.centre.add_(expanded.mean(0) / self.spread.repeat(3))

    def fit(self, corpora: Sequence[Corpus], encode: Callable[[Tensor], Tensor]) -> None:
        """Fit the response that all subjects share."""
        if not self.bands:
            return
        mean = MeanResponse(corpora, encode, self.history_tr)
        # A fold sees learnt axes that were fitted without it, or noise would pass for signal.
        axes, end = self.axes.repeat(FOLDS, 1, 1), 0
        for band in self.bands:
            end += band.principal + band.learnt
            if band.learnt:
                place = band.columns, slice(end - band.learnt, end)
                self.axes[place], *without_fold = self._learnt_axes(mean, band)
                axes[:, *place] = torch.stack(without_fold)
        folds = mean.moments(lambda query, fold: self.design(self.inputs(query, axes[fold]), query))
        total = reduce(add, folds)
        sizes = [size for band in self.bands for size in (band.principal, band.learnt)]
        sizes += 3 * [band.principal for band in self.bands if band.adapted]
        bands = torch.repeat_interleave(torch.tensor(sizes, device=axes.device))
        penalty = mean.penalties(total, bands) if self.relevance else None
        self.weights.copy_(total.solve(cross_validated(folds, penalty)))

    def fit_subjects(self, runs: Runs, rho: float) -> None:
        """Fit each subject's map: a shrunk correction to where the stimulus acts.

        Its penalty is that under which the halves of their data predict each other best.
        """
        if self.subject_maps is None or not self.bands or len(runs) == 1:
            return
        halves = []
        for half in (0, 1):
            fits = [self._on_evoked(_half(own, half), rho) for own in runs.values()]
            # What all subjects have in common was left by the shared fit's penalty: take it out.
            common = sum(m.xy for m in fits) / max(1, sum(m.count for m in fits))
            halves.append([Moments(m.xx, m.xy - m.count * common, m.count) for m in fits])
        pairs = list(zip(*halves, strict=True))

        def error(penalty: float) -> float:
            some = pairs[:: 1 + len(pairs) // JUDGED_SUBJECTS]
            return sum(a.error(b.solve(penalty)) + b.error(a.solve(penalty)) for a, b in some)

        options = [len(self.subject_maps(0)) * size for size in half_decades(-2, 4)]
        self.penalty.fill_(best_penalty(options, error))
        for subject, (first, second) in zip(runs, pairs, strict=True):
            self.subject_maps(subject).copy_((first + second).solve(self.penalty))

    def add_subject(self, subject: int, runs: Sequence[Run], rho: float) -> None:
        """Fit a new subject's map, which stands at the average person's."""
        if self.subject_maps is not None:
            own = [run._replace(evoked=self.personalised(run.evoked, subject)) for run in runs]
            self.subject_maps(subject).add_(self._on_evoked(own, rho).solve(self.penalty))

    def _on_evoked(self, runs: Iterable[Run], rho: float) -> Moments:
        """The regression on the evoked part of what it leaves."""
        assert self.subject_maps is not None
        inputs = len(self.subject_maps(0))
        return Moments.of(
            lags.innovations(run.evoked[:, :inputs], run.latents - run.evoked, run.valid, rho)
            for run in runs
        )

    def _learnt_axes(self, mean: MeanResponse, band: Band) -> list[Tensor]:
        """(width, learnt) axes from all the film, then from all but each fold."""
        span_s = len(self.basis) * self.info.tr_s
        peak = lags.bumps(self.info, (HEMODYNAMIC_PEAK_S,), span_s).to(self.basis)

        def design(query: Query, _: int) -> Tensor:
            return lags.filtered(query.stimulus[..., band.columns], peak, query.positions + 1)

        folds = mean.moments(design, band.learnt)
        total = reduce(add, folds)
        penalty = cross_validated(folds)
        axes = [m.solve(penalty) for m in (total, *(total - fold for fold in folds))]
        variance = (axes[0] * (total.xx @ axes[0])).sum() / total.count / band.learnt
        return [own / variance.clamp(min=1e-20).sqrt() for own in axes]

    def _expand(self, projected: Tensor) -> Tensor:
        if not len(self.spread):
            return projected
        # Neural responses saturate, and follow change of either sign.
        plain, leading = projected.tensor_split([-len(self.spread)], -1)
        level = 1.5 * torch.tanh(leading / self.spread)
        change = level.diff(dim=1, prepend=level[:, :1]).abs()
        expanded = torch.cat([level, 2 * level.abs(), change], -1) - self.centre
        return torch.cat([plain, expanded * self.spread.repeat(3)], -1)
