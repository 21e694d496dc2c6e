"""The evoked part of the latent: a linear response to the stimulus."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor, nn

from neuroworld.artefacts.samples import StudyInfo
from neuroworld.linear import lags
from neuroworld.linear.ridge import Moments, best_penalty, half_decades
from neuroworld.training.corpus import Corpus, Query
from neuroworld.training.layers import PerSubject

MAX_ADAPTED = 96  # of a wider stimulus, only the leading principal axes are expanded
PEAKS_S = (2.0, 4.0, 6.0, 9.0, 14.0, 22.0, 34.0)

Encode = Callable[[Tensor], Tensor]  # (..., parcels) to (..., latents)


class StimulusResponse(nn.Module):
    """Smooth filters over the last `history_s` of stimulus; with 0, the bin `lag_tr` back."""

    basis: Tensor
    spread: Tensor
    centre: Tensor
    penalty: Tensor  # of a subject's map, as chosen on `val`; a new person gets the same

    def __init__(
        self, info: StudyInfo, latents: int, history_s: float, adaptation: bool, personal: bool
    ) -> None:
        super().__init__()
        basis = lags.boxcars(range(info.lag_tr, info.lag_tr + 1), 1)
        if history_s:
            peaks_s = tuple(peak for peak in PEAKS_S if peak < history_s) or PEAKS_S[:1]
            basis = lags.bumps(info, peaks_s, history_s)
        self.filters = basis.shape[1]
        self.history_tr = 1 + len(basis)  # the earliest bin is needed only for its change
        self.plain = min(info.features, lags.MAX_INPUTS)
        self.adapted = min(self.plain, MAX_ADAPTED) if adaptation else 0
        self.axes = nn.Parameter(torch.zeros(info.features, self.plain + self.adapted))
        columns = self.filters * (self.plain + 3 * self.adapted)
        self.weights = nn.Parameter(torch.zeros(columns, latents))
        self.subject_maps = PerSubject(len(info.subjects), latents, latents) if personal else None
        self.register_buffer("basis", basis, persistent=False)
        self.register_buffer("spread", torch.ones(self.adapted))
        self.register_buffer("centre", torch.zeros(3 * self.adapted))
        self.register_buffer("penalty", torch.ones(()))

    def inputs(self, query: Query) -> Tensor:
        """(B, bins, inputs): each bin's principal axes, then their adaptation terms."""
        return self._expand(query.stimulus @ self.axes) * query.shown[..., None]

    def design(self, inputs: Tensor, query: Query) -> Tensor:
        """(B, positions + 1, filters × inputs): a row for each volume, the first one included."""
        return lags.filtered(inputs, self.basis, query.positions + 1)

    def personalised(self, evoked: Tensor, subject: int) -> Tensor:
        return evoked if self.subject_maps is None else evoked + evoked @ self.subject_maps(subject)

    def fit(self, train: Corpus, val: Corpus, encode: Encode, relevance: bool) -> None:
        """Fit the response that all subjects share. See `lags.fit_filter` for `relevance`."""

        def design(query: Query) -> Tensor:
            return self.design(self.inputs(query), query)

        self.axes[:, : self.plain] = lags.leading_axes(train, self.plain)
        if self.adapted:
            self.axes[:, self.plain :] = lags.leading_axes(train, self.adapted)
            chunks = train.played_bins().split(4096)
            projected = torch.cat([train.stimulus[rows].float() @ self.axes for rows in chunks])
            self.spread.copy_(projected[:, self.plain :].std(0).clamp(min=1e-3))
            expanded = self._expand(projected[None])[0, :, self.plain :]
            self.centre.add_(expanded.mean(0) / self.spread.repeat(3))
        rho, filters = lags.autocorrelation(train), self.filters if relevance else None
        weights = lags.fit_filter(design, self.history_tr, train, val, encode, rho, filters)
        self.weights.copy_(weights)

    def fit_subjects(self, train: "Runs", val: "Runs") -> None:
        """Fit each subject's map: a shrunk correction to where the stimulus acts."""
        if self.subject_maps is None or len(train.subjects) == 1:
            return
        rho = lags.autocorrelation(train.corpus)
        fitting = {subject: train.on_evoked(subject, rho) for subject in train.subjects}
        judging = {subject: val.on_evoked(subject, 0.0) for subject in val.subjects}
        # What all subjects have in common was left by the shared fit's penalty: take it out.
        moments = fitting.values()
        common = sum(m.xy for m in moments) / max(1, sum(m.count for m in moments))
        scale = max(1e-6, sum(float(m.xx.diagonal().mean()) for m in moments) / len(moments))
        fitting = {s: Moments(m.xx, m.xy - m.count * common, m.count) for s, m in fitting.items()}

        def error(penalty: float) -> float:
            return sum(judging[s].error(fitting[s].solve(penalty)) for s in judging if s in fitting)

        self.penalty.fill_(best_penalty([scale * size for size in half_decades(-2, 4)], error))
        for subject in fitting:
            self.subject_maps(subject).copy_(fitting[subject].solve(self.penalty))

    def add_subject(self, subject: int, runs: "Runs") -> None:
        """Fit a new subject's map, which stands at the average person's."""
        if self.subject_maps is not None:
            moments = runs.on_evoked(subject, lags.autocorrelation(runs.corpus))
            self.subject_maps(subject).add_(moments.solve(self.penalty))

    def _expand(self, projected: Tensor) -> Tensor:
        if not self.adapted:
            return projected
        # Neural responses saturate, and follow change of either sign.
        plain, leading = projected.split([self.plain, self.adapted], -1)
        level = 1.5 * torch.tanh(leading / self.spread)
        change = level.diff(dim=1, prepend=level[:, :1]).abs()
        expanded = torch.cat([level, 2 * level.abs(), change], -1) - self.centre
        return torch.cat([plain, expanded * self.spread.repeat(3)], -1)


class Runs:
    """A partition's runs in latent space, split into their evoked and intrinsic parts.

    `evoke` gives the evoked part that all subjects share, once for each stretch of film.
    """

    def __init__(
        self,
        corpus: Corpus,
        encode: Encode,
        response: StimulusResponse,
        evoke: Callable[[Query], Tensor],
    ) -> None:
        self.corpus, self.encode, self.response = corpus, encode, response
        self.subjects = sorted({segment.subject for segment in corpus.segments})
        by_length = sorted(enumerate(corpus.segments), key=lambda item: item[1].volumes)
        self.shared = {
            bin_row: evoke(corpus.whole(index, response.history_tr).query)[0]
            for bin_row, index in {segment.bin_row: i for i, segment in by_length}.items()
        }

    def of(self, subject: int) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """Each run's (T, latents) evoked and intrinsic parts, and its (T,) valid volumes."""
        for segment in self.corpus.segments:
            if segment.subject == subject:
                shared = self.shared[segment.bin_row][: segment.volumes]
                evoked = self.response.personalised(shared, subject)
                latents = self.encode(self.corpus.bold[segment.rows])
                valid = self.corpus.valid[segment.rows].float()
                yield evoked, (latents - evoked) * valid[:, None], valid

    def on_evoked(self, subject: int, rho: float) -> Moments:
        """The regression of the intrinsic part on the evoked part."""
        return Moments.of(lags.innovations(*run, rho) for run in self.of(subject))
