"""Lag bases, and the regression of the mean response on a filtered stimulus.

A basis is (lags, filters). Lag 0 is the newest bin that a forecast may use: the one before it.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from neuroworld.artefacts.samples import StudyInfo
from neuroworld.linear.ridge import Moments, best_penalty, fit_ridge, half_decades
from neuroworld.samples.align import volumes_in
from neuroworld.training.corpus import Corpus, Query

AXES_BINS = 20_000
MAX_INPUTS = 512  # principal axes of the stimulus; the Algonauts baseline keeps 520
FILTER_CHUNK = 256
RELEVANCE_ROUNDS = 2

Design = Callable[[Query], Tensor]  # (B, volumes, columns): what predicts each volume


def leading_axes(corpus: Corpus, count: int) -> Tensor:
    """(features, count) principal axes of the stimulus; the identity when it is no wider."""
    if corpus.info.features <= count:
        return torch.eye(corpus.info.features, device=corpus.device)
    rows = corpus.played_bins()
    sample = corpus.stimulus[rows[:: 1 + len(rows) // AXES_BINS]].float()
    sample = torch.nn.functional.pad(sample, (0, 0, 0, max(0, count - len(sample))))
    with torch.random.fork_rng():
        torch.manual_seed(0)
        return torch.svd_lowrank(sample, q=count, niter=4)[2]


def boxcars(lags: range, filters: int) -> Tensor:
    """Filters of unit length that divide `lags` among them; with one each, the lags themselves."""
    basis = torch.eye(filters)[torch.arange(len(lags)) * filters // len(lags)]
    return torch.nn.functional.pad(basis / basis.norm(dim=0), (0, 0, lags.start, 0))


def bumps(info: StudyInfo, peaks_s: tuple[float, ...], span_s: float) -> Tensor:
    """Smooth filters, wider at longer delays."""
    delays_s = info.tr_s * torch.arange(1, max(2, volumes_in(span_s, info.tr_s)) + 1)
    distance = (delays_s[:, None] / torch.tensor(peaks_s)).log() / 0.3
    return torch.softmax(-(distance**2), dim=0).sqrt()  # Gaussian in log time, of unit length


def filtered(values: Tensor, basis: Tensor, outputs: int) -> Tensor:
    """Causal filters over (B, T, width); returns the last (B, outputs, filters × width)."""
    lags, filters = basis.shape
    if outputs > FILTER_CHUNK:  # the band matrix grows with the square of its length
        half = outputs // 2
        newer = filtered(values[:, -(half + lags) :], basis, half)
        return torch.cat([filtered(values[:, :-half], basis, outputs - half), newer], 1)
    steps = torch.arange(values.shape[1], device=values.device)
    lag = steps[-outputs:, None] - steps
    band = basis[lag.clamp(0, lags - 1)] * ((lag >= 0) & (lag < lags))[..., None]
    mixed = band.transpose(1, 2).flatten(0, 1) @ values
    return mixed.reshape(len(values), outputs, filters * values.shape[2])


def mean_responses(corpus: Corpus, history_tr: int) -> Iterator[tuple[Query, Tensor, Tensor]]:
    """Each stretch of film once: its query, (T, parcels) mean BOLD and (T,) number of viewers."""
    viewings = defaultdict(list)
    for index, segment in enumerate(corpus.segments):
        viewings[segment.bin_row].append(index)
    for indices in viewings.values():
        longest = corpus.whole(max(indices, key=lambda i: corpus.segments[i].volumes), history_tr)
        total, viewers = torch.zeros_like(longest.bold[0]), torch.zeros_like(longest.bold[0])
        for index in indices:
            segment = corpus.segments[index]
            total[: segment.volumes] += corpus.bold[segment.rows]
            viewers[: segment.volumes] += corpus.valid[segment.rows, None] & corpus.observed[index]
        yield longest.query, total / viewers.clamp(min=1), viewers.amax(1)


def autocorrelation(corpus: Corpus) -> float:
    """The lag-1 autocorrelation of the mean response, or 0 if it is negative."""
    sums = [
        torch.stack([(mean[1:] * mean[:-1]).sum(), mean.square().sum()])
        for _, mean, _ in mean_responses(corpus, 0)
    ]
    product, power = torch.stack(sums).sum(0).tolist()
    return max(0.0, product / max(power, 1e-12))


def innovations(x: Tensor, y: Tensor, weight: Tensor, rho: float) -> tuple[Tensor, Tensor, Tensor]:
    """Remove lag-1 autocorrelation `rho` from a regression, so that slow noise counts for less."""
    if not rho:
        return x, y, weight
    return x[1:] - rho * x[:-1], y[1:] - rho * y[:-1], torch.minimum(weight[1:], weight[:-1])


def fit_filter(
    design: Design,
    history_tr: int,
    train: Corpus,
    val: Corpus,
    target: Callable[[Tensor], Tensor] = lambda bold: bold,
    rho: float = 0.0,
    relevance_filters: int | None = None,
) -> Tensor:
    """Ridge weights (columns, outputs), with the penalty chosen on `val`.

    With `relevance_filters`, the columns are that many filters of each input, and every input
    and every filter earns its own share of the penalty.
    """

    def moments(corpus: Corpus, rho: float) -> Moments:
        return Moments.of(
            innovations(design(query)[0], target(mean), viewers, rho)
            for query, mean, viewers in mean_responses(corpus, history_tr)
        )

    fitting, judging = moments(train, rho), moments(val, 0.0)
    if not len(fitting.xx):
        return fitting.xy

    def penalties(prior: Tensor) -> list[Tensor]:
        return [size * fitting.count / prior for size in half_decades(-4, 4)]

    prior = torch.ones_like(fitting.xx[0])
    if relevance_filters:
        penalty = best_penalty(penalties(prior), lambda p: judging.error(fitting.solve(p)))
        for _ in range(RELEVANCE_ROUNDS):
            update = _relevance(fitting, penalty, relevance_filters)
            prior, penalty = prior * update, penalty / update
    return fit_ridge(fitting, judging, penalties(prior))


def _relevance(moments: Moments, penalty: Tensor, filters: int) -> Tensor:
    """One evidence update (MacKay, 1992) of the prior variance of each input and each filter."""
    inverse = torch.cholesky_inverse(moments.factor(penalty))
    signal = ((inverse @ moments.xy).square().sum(1) * penalty).view(filters, -1) + 1e-12
    freedom = (1 - inverse.diagonal() * penalty).clamp(min=1e-6).view(filters, -1)
    overall = signal.sum() / freedom.sum()
    by_input = signal.sum(0) / freedom.sum(0) / overall
    by_filter = signal.sum(1) / freedom.sum(1) / overall
    return (by_filter[:, None] * by_input).flatten().clamp(0.03, 30)
