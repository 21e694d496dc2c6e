"""A stimulus ridge shared by all subjects, plus `ar` on what it leaves of the origin."""

import torch
from torch import Tensor

from neuroworld.artefacts.samples import StudyInfo
from neuroworld.linear.lags import MAX_INPUTS, boxcars, filtered, fit_filter, leading_axes
from neuroworld.models import ar
from neuroworld.models.catalogue import Fixed
from neuroworld.samples.align import volumes_in
from neuroworld.training.corpus import Corpus, Query
from neuroworld.training.loop import Session

SPAN_S, LAG_GROUPS = 12.0, 6  # at a short TR, neighbouring lags share a weight


class Model(ar.Model):
    basis: Tensor
    inputs: Tensor
    weights: Tensor

    def __init__(self, info: StudyInfo, settings: Fixed) -> None:
        super().__init__(info, settings)
        self.history_tr = max(2, volumes_in(SPAN_S, info.tr_s))
        groups, inputs = min(LAG_GROUPS, self.history_tr), min(info.features, MAX_INPUTS)
        self.register_buffer("basis", boxcars(range(self.history_tr), groups), persistent=False)
        self.register_buffer("inputs", torch.zeros(info.features, inputs))
        self.register_buffer("weights", torch.zeros(groups * inputs, info.parcels))

    def fit(self, train: Corpus, val: Corpus, session: Session) -> None:
        self.inputs.copy_(leading_axes(train, self.inputs.shape[1]))
        self.weights.copy_(fit_filter(self._design, self.history_tr, train, val))
        self.fit_maps(train, self._residuals(train), val, self._residuals(val))

    def forecast(self, query: Query) -> Tensor:
        evoked = self._design(query)[:, query.prefix.shape[1] - 1 :] @ self.weights
        return evoked[:, 1:] + self.extrapolate(query.prefix[:, -1] - evoked[:, 0], query)

    def _design(self, query: Query) -> Tensor:
        return filtered(query.stimulus @ self.inputs, self.basis, query.positions + 1)

    def _residuals(self, corpus: Corpus) -> Tensor:
        residuals = torch.empty_like(corpus.bold)
        for index, segment in enumerate(corpus.segments):
            run = corpus.whole(index, self.history_tr)
            rest = run.bold - self._design(run.query) @ self.weights
            residuals[segment.rows] = (rest * run.valid[..., None] * run.observed[:, None])[0]
        return residuals
