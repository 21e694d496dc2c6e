"""`ar` and `arx` as version 0.1.0 stored them: a map for each subject and step ahead."""

import torch
from torch import Tensor

from neuroworld.artefacts.samples import AVERAGE, StudyInfo
from neuroworld.linear.lags import boxcars, filtered
from neuroworld.models.base import Forecaster
from neuroworld.samples.align import volumes_in
from neuroworld.settings import Settings
from neuroworld.training.corpus import Corpus, Query
from neuroworld.training.loop import Session

BANDS = [*((step, step) for step in range(1, 21)), (21, 30), (31, 50), (51, 100)]
SPAN_S, LAG_GROUPS = 12.0, 6


class Model(Forecaster):
    axes: Tensor  # (parcels, axes)
    maps: Tensor  # (subjects, bands, axes, parcels)
    inputs: Tensor  # (features, inputs); `ar` has no inputs
    weights: Tensor  # (lag groups × inputs, parcels)

    def __init__(self, info: StudyInfo, settings: Settings) -> None:
        super().__init__(info, settings)
        self.history_tr = max(2, volumes_in(SPAN_S, info.tr_s))
        for name in ("axes", "maps", "inputs", "weights"):
            self.register_buffer(name, torch.empty(0))

    def fit(self, train: Corpus, val: Corpus, session: Session) -> None:
        raise TypeError("only a stored model has this form")

    def forecast(self, query: Query) -> Tensor:
        basis = boxcars(range(self.history_tr), min(LAG_GROUPS, self.history_tr)).to(self.axes)
        evoked = filtered(query.stimulus @ self.inputs, basis, query.horizon + 1) @ self.weights
        state, forecast = (query.prefix[:, -1] - evoked[:, 0]) @ self.axes, evoked[:, 1:]
        for maps, (first, final) in zip(self.maps.unbind(1), BANDS, strict=True):
            if first <= query.horizon:
                chosen = maps.float().mean(0) if query.subject == AVERAGE else maps[query.subject]
                forecast[:, first - 1 : final] += (state @ chosen.float())[:, None]
        return forecast
