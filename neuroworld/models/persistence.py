"""The simplest control: repeat the origin, which is the last observed volume."""

from torch import Tensor

from neuroworld.models.base import Forecaster
from neuroworld.training.corpus import Corpus, Query
from neuroworld.training.loop import Session


class Model(Forecaster):
    def fit(self, train: Corpus, val: Corpus, session: Session) -> None:
        """There is nothing to learn."""

    def forecast(self, query: Query) -> Tensor:
        return query.prefix[:, -1:].expand(-1, query.horizon, -1)
