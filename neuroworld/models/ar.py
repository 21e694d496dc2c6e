"""The control that never sees the movie: a ridge from the origin to each step ahead.

Each step has a map shared by all subjects and a shrunk correction for each subject.
"""

from dataclasses import dataclass
from functools import reduce
from operator import add

import torch
from torch import Tensor

from neuroworld.artefacts.samples import AVERAGE, StudyInfo
from neuroworld.linear.ridge import Moments, Spectrum, eigen, fit_ridge, half_decades
from neuroworld.models.base import Forecaster
from neuroworld.models.catalogue import Fixed
from neuroworld.training.corpus import Corpus, Query
from neuroworld.training.loop import Session

# Far steps share a map, which is nearly zero by then; past the last band the forecast is the mean.
BANDS = [*((step, step) for step in range(1, 21)), (21, 30), (31, 50), (51, 100)]
VOLUMES_PER_AXIS = 4


@dataclass(frozen=True)
class _Series:
    """One subject's volumes in one partition, as origins and as targets."""

    origins: Tensor  # (n, axes)
    gram: Tensor
    values: Tensor  # (n, parcels)
    valid: Tensor  # (n, 1)
    last: Tensor  # (n,) where each volume's run ends

    def moments(self, first: int, final: int) -> Moments:
        """The regression from each origin to the mean of steps `first` to `final`."""
        rows = torch.arange(len(self.last), device=self.last.device)

        def ahead(values: Tensor) -> Tensor:
            if first == final:
                return values.roll(-first, 0) * (rows + first <= self.last)[:, None]
            sums = values.cumsum(0)
            upper, lower = (torch.minimum(rows + step, self.last) for step in (final, first - 1))
            return sums[upper] - sums[lower]

        # The Gram matrix counts every origin, even if its targets are censored or past the end.
        targets_per_origin = (ahead(self.valid) * self.valid).sum().clamp(min=1) / self.valid.sum()
        return Moments(
            self.gram, self.origins.T @ ahead(self.values) / targets_per_origin, len(rows)
        )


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

    def extrapolate(self, origin: Tensor, query: Query) -> Tensor:
        """(B, parcels) to (B, H, parcels)."""
        forecast = origin.new_zeros(len(origin), query.horizon, origin.shape[1])
        state = origin @ self.axes
        for band, (first, final) in enumerate(BANDS):
            if first <= query.horizon:
                maps = self.maps[:, band]
                chosen = maps.float().mean(0) if query.subject == AVERAGE else maps[query.subject]
                forecast[:, first - 1 : final] = (state @ chosen.float())[:, None]
        return forecast

    def fit_maps(self, train: Corpus, values: Tensor, val: Corpus, val_values: Tensor) -> None:
        """Fit on (volumes, parcels) series that are zero where masked."""
        self.axes.copy_(eigen(values.T @ values)[1][:, : self.axes.shape[1]])
        fitting, judging = self._by_subject(train, values), self._by_subject(val, val_values)
        spectra = {subject: Spectrum(series.gram) for subject, series in fitting.items()}
        options = [self.axes.shape[1] * size for size in half_decades(-3, 6)]
        for band, steps in enumerate(BANDS):
            fits = {subject: series.moments(*steps) for subject, series in fitting.items()}
            judges = {subject: series.moments(*steps) for subject, series in judging.items()}
            shared = fit_ridge(reduce(add, fits.values()), reduce(add, judges.values()), options)
            self.maps[:, band] = shared
            left = {subject: moments.around(shared).xy for subject, moments in fits.items()}
            errors = torch.zeros(len(options), device=values.device)
            for subject in fits.keys() & judges.keys():
                judge = judges[subject].around(shared)
                errors += spectra[subject].errors(left[subject], judge, options)
            penalty = options[int(errors.argmin())]
            for subject, spectrum in spectra.items():
                self.maps[subject, band] = shared + spectrum.solve(left[subject], penalty)

    def _by_subject(self, corpus: Corpus, values: Tensor) -> dict[int, _Series]:
        series = {}
        for subject in corpus.subject.unique().tolist():
            rows = corpus.rows[corpus.subject == subject]
            span = slice(int(rows[0]), int(rows[-1]) + 1)  # a subject's segments are adjacent
            origins, last = values[span] @ self.axes, corpus.end_row[span] - span.start - 1
            valid = corpus.valid[span, None].float()
            series[subject] = _Series(origins, origins.T @ origins, values[span], valid, last)
        return series
