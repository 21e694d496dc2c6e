"""Ridge regression of the group's mean response, with a penalty for each band of inputs.

Shares of the penalty come from the evidence, and its size from cross-validation over film time.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from operator import add

import torch
from torch import Tensor

from neuroworld.linear import lags
from neuroworld.linear.ridge import Moments, best_penalty, half_decades
from neuroworld.training.corpus import Corpus, Query

FOLDS = 4
JUDGED_COLUMNS = 1024  # the least penalised: the others hardly move the best size
ROUNDS = 3  # more would fit the penalties themselves to noise
PRIOR_FREEDOM = 0.3  # an input that determines fewer weights than this stays near its band
START = 10.0  # the ratio of noise to signal that the penalties start from

Design = Callable[[Query, int], Tensor]  # a query and its fold to (1, volumes, columns)


class MeanResponse:
    """What is to be explained: each stretch of film's encoded mean over its viewers."""

    def __init__(
        self, corpora: Sequence[Corpus], encode: Callable[[Tensor], Tensor], history_tr: int
    ) -> None:
        self.history_tr, self.rho = history_tr, lags.autocorrelation(corpora[0])
        self.stretches, times = [], []
        for corpus in corpora:
            for index, mean, viewers in lags.mean_responses(corpus):
                self.stretches.append((corpus, index, encode(mean), viewers))
                segment = corpus.segments[index]
                film_s = segment.film_start_s + corpus.info.tr_s * torch.arange(segment.volumes)
                times.append([(segment.stimulus, moment_s) for moment_s in film_s.tolist()])
        # Folds are contiguous in film time, so that a repeated viewing is in the same one.
        order = {time: rank for rank, time in enumerate(sorted(set().union(*times)))}
        self.folds = [[order[time] * FOLDS // len(order) for time in own] for own in times]
        targets = [lags.innovations(y, y, viewers, self.rho) for *_, y, viewers in self.stretches]
        self.energy = sum(float(weight @ y.square().sum(1)) for _, y, weight in targets)
        self.volumes = sum(int(weight.count_nonzero()) for *_, weight in targets)

    def moments(self, design: Design, outputs: int | None = None) -> list[Moments]:
        """Each fold's regression, of the first `outputs` latents."""

        def chunks(fold: int) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
            for (corpus, index, y, viewers), folds in zip(self.stretches, self.folds, strict=True):
                if fold in folds:
                    first = folds.index(fold)
                    rows = slice(max(0, first - 1), first + folds.count(fold))
                    x = design(corpus.whole(index, self.history_tr).query, fold)[0, rows]
                    yield lags.innovations(x, y[rows, :outputs], viewers[rows], self.rho)

        return [Moments.of(chunks(fold)) for fold in sorted(set().union(*self.folds))]

    def penalties(self, total: Moments, bands: Tensor) -> Tensor:
        """A penalty for each column, by evidence updates (MacKay, 1992).

        The columns are filters × inputs, and `bands` (inputs,) gives each input's band. A column's
        penalty is the product of its band's, its input's and its filter's.
        """
        same_band = (bands[:, None] == bands).float()
        energy = total.xx.diagonal().view(-1, len(bands))
        by_band = START * len(bands.unique()) * (energy.sum(0) @ same_band) / max(1, self.volumes)
        penalty = by_band.clamp(min=1e-6).expand_as(energy).flatten()
        for _ in range(ROUNDS):
            inverse = torch.cholesky_inverse(total.factor(penalty))
            weights = inverse @ total.xy
            noise = (self.energy - (weights * total.xy).sum()).clamp(min=1e-9) / self.volumes
            signal = (weights.square().sum(1) * penalty / noise).view_as(energy) + 1e-12
            freedom = (1 - inverse.diagonal() * penalty).clamp(min=1e-6).view_as(energy)
            by_band = (signal.sum(0) @ same_band) / (freedom.sum(0) @ same_band)
            by_input = (signal.sum(0) + PRIOR_FREEDOM * by_band) / (freedom.sum(0) + PRIOR_FREEDOM)
            by_filter = signal.sum(1) / freedom.sum(1) * freedom.sum() / signal.sum()
            penalty = penalty / (by_filter[:, None] * by_input).flatten().clamp(0.03, 30)
        return penalty


def cross_validated(folds: Sequence[Moments], penalty: Tensor | None = None) -> Tensor:
    """The multiple of each column's `penalty` under which the folds predict each other best."""
    energy = torch.stack([fold.xx.diagonal() for fold in folds]).sum(0)
    if penalty is None:
        penalty = torch.full_like(energy, sum(fold.count for fold in folds))
    kept = (energy / penalty).topk(min(len(energy), JUDGED_COLUMNS)).indices
    folds = [Moments(fold.xx[kept][:, kept], fold.xy[kept], fold.count) for fold in folds]
    total, judged = reduce(add, folds), penalty[kept]

    def error(size: float) -> float:
        return sum(held_out.error((total - held_out).solve(size * judged)) for held_out in folds)

    return best_penalty(half_decades(-4, 4), error) * penalty
