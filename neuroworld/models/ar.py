"""The control that never sees the movie: a ridge from the seed volume to each step ahead.

Each step has a map shared by all subjects and a shrunk correction for each subject.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from neuroworld.artefacts.samples import StudyInfo
from neuroworld.linear.ridge import Moments, best_penalty, eigen, half_decades
from neuroworld.models.base import Forecaster
from neuroworld.models.catalogue import Fixed
from neuroworld.training.corpus import AVERAGE, Corpus, Query
from neuroworld.training.loop import Session

# Far steps share a map, which is nearly zero by then; past the last band the forecast is the mean.
BANDS = [*((step, step) for step in range(1, 21)), (21, 30), (31, 50), (51, 100)]
VOLUMES_PER_AXIS = 4


@dataclass(frozen=True)
class _Series:
    """One subject's volumes on one side, as seeds and as targets."""

    seeds: Tensor  # (n, axes)
    gram: Tensor
    values: Tensor  # (n, parcels)
    valid: Tensor  # (n, 1)
    last: Tensor  # (n,) where each volume's run ends

    def moments(self, first: int, final: int) -> Moments:
        """The regression from each seed to the mean of steps `first` to `final`."""
        rows = torch.arange(len(self.last), device=self.last.device)

        def ahead(values: Tensor) -> Tensor:
            if first == final:
                return values.roll(-first, 0) * (rows + first <= self.last)[:, None]
            sums = values.cumsum(0)
            upper, lower = (torch.minimum(rows + step, self.last) for step in (final, first - 1))
            return sums[upper] - sums[lower]

        # The Gram matrix counts every seed, also those whose targets are censored or past the end.
        targets_per_seed = (ahead(self.valid) * self.valid).sum().clamp(min=1) / self.valid.sum()
        return Moments(self.gram, self.seeds.T @ ahead(self.values) / targets_per_seed, len(rows))


class Model(Forecaster):
    axes: Tensor
    maps: Tensor

    def __init__(self, info: StudyInfo, settings: Fixed) -> None:
        super().__init__(info, settings)
        axes = min(info.parcels, max(32, info.train_volumes // VOLUMES_PER_AXIS))
        size = (len(info.subjects), len(BANDS), axes, info.parcels)
        self.register_buffer("axes", torch.zeros(info.parcels, axes))
        self.register_buffer("maps", torch.zeros(size, dtype=torch.float16))

    def fit(self, train: Corpus, val: Corpus, session: Session) -> None:
        self.fit_maps(train, train.bold, val, val.bold)

    def forecast(self, query: Query) -> Tensor:
        return self.extrapolate(query.prefix[:, -1], query)

    def extrapolate(self, seed: Tensor, query: Query) -> Tensor:
        """(B, parcels) to (B, H, parcels)."""
        forecast = seed.new_zeros(len(seed), query.horizon, seed.shape[1])
        state = seed @ self.axes
        for band, (first, final) in enumerate(BANDS):
            if first <= query.horizon:
                maps = self.maps[:, band]
                own = maps.float().mean(0) if query.subject == AVERAGE else maps[query.subject]
                forecast[:, first - 1 : final] = (state @ own.float())[:, None]
        return forecast

    def fit_maps(self, train: Corpus, values: Tensor, val: Corpus, val_values: Tensor) -> None:
        """Fit on (volumes, parcels) series that are zero where masked."""
        self.axes.copy_(eigen(values.T @ values)[1][:, : self.axes.shape[1]])
        fitting, judging = self._by_subject(train, values), self._by_subject(val, val_values)
        spectra = {subject: eigen(own.gram) for subject, own in fitting.items()}
        options = [self.axes.shape[1] * size for size in half_decades(-3, 6)]
        for band, steps in enumerate(BANDS):
            own = {subject: series.moments(*steps) for subject, series in fitting.items()}
            judges = {subject: series.moments(*steps) for subject, series in judging.items()}
            shared = _shared_map(list(own.values()), list(judges.values()), options)
            self.maps[:, band] = shared
            rotated = {s: spectra[s][1].T @ own[s].around(shared).xy for s in own}
            errors = torch.zeros(len(options), device=values.device)
            for subject in own.keys() & judges.keys():
                judge = judges[subject].around(shared)
                errors += _errors(*spectra[subject], rotated[subject], judge, options)
            penalty = options[int(errors.argmin())]
            for subject, (variances, basis) in spectra.items():
                shrunk = rotated[subject] / (variances + penalty)[:, None]
                self.maps[subject, band] = shared + basis @ shrunk

    def _by_subject(self, corpus: Corpus, values: Tensor) -> dict[int, _Series]:
        series = {}
        for subject in corpus.subject.unique().tolist():
            rows = corpus.rows[corpus.subject == subject]
            own = slice(int(rows[0]), int(rows[-1]) + 1)  # a subject's segments are adjacent
            seeds, last = values[own] @ self.axes, corpus.end_row[own] - own.start - 1
            valid = corpus.valid[own, None].float()
            series[subject] = _Series(seeds, seeds.T @ seeds, values[own], valid, last)
        return series


def _shared_map(fitting: list[Moments], judging: list[Moments], options: list[float]) -> Tensor:
    pooled, judge = sum(fitting[1:], fitting[0]), sum(judging[1:], judging[0])

    def solve(penalty: float) -> Tensor:  # on principal axes the pooled Gram matrix is diagonal
        return pooled.xy / (pooled.xx.diagonal() + penalty)[:, None]

    return solve(best_penalty(options, lambda penalty: judge.error(solve(penalty))))


def _errors(
    variances: Tensor, basis: Tensor, rotated: Tensor, judge: Moments, options: list[float]
) -> Tensor:
    """The `val` error of a correction under every penalty: a quadratic in its shrinkage."""
    shrinkage = 1 / (variances + torch.tensor(options).to(variances)[:, None])
    quadratic = (basis.T @ judge.xx @ basis) * (rotated @ rotated.T)
    linear = ((basis.T @ judge.xy) * rotated).sum(1)
    return ((shrinkage @ quadratic - 2 * linear) * shrinkage).sum(1)
