"""Lag bases, principal axes of the stimulus, and the mean response to it.

A basis is (lags, filters). Lag 0 is the newest bin that a forecast may use: the one before it.
"""

from collections import defaultdict
from collections.abc import Iterator

import torch
from torch import Tensor

from neuroworld.artefacts.samples import StudyInfo
from neuroworld.samples.align import volumes_in
from neuroworld.training.corpus import Corpus

AXES_BINS = 20_000
MAX_INPUTS = 512  # principal axes of the stimulus; the Algonauts baseline keeps 520
FILTER_CHUNK = 256


def leading_axes(corpus: Corpus, count: int, columns: slice = slice(None)) -> Tensor:
    """(columns, count) principal axes of the stimulus; the identity when it is no wider."""
    stimulus, rows = corpus.stimulus[:, columns], corpus.played_bins()
    if stimulus.shape[1] <= count:
        return torch.eye(stimulus.shape[1], device=corpus.device)
    sample = stimulus[rows[:: 1 + len(rows) // AXES_BINS]].float()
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


def mean_responses(corpus: Corpus) -> Iterator[tuple[int, Tensor, Tensor]]:
    """Each stretch of film once: its longest segment, (T, parcels) mean BOLD and (T,) viewers."""
    viewings = defaultdict(list)
    for index, segment in enumerate(corpus.segments):
        viewings[segment.bin_row].append(index)
    for indices in viewings.values():
        longest = max(indices, key=lambda index: corpus.segments[index].volumes)
        total = torch.zeros_like(corpus.bold[corpus.segments[longest].rows])
        viewers = torch.zeros_like(total)
        for index in indices:
            segment = corpus.segments[index]
            total[: segment.volumes] += corpus.bold[segment.rows]
            viewers[: segment.volumes] += corpus.valid[segment.rows, None] & corpus.observed[index]
        yield longest, total / viewers.clamp(min=1), viewers.amax(1)


def autocorrelation(corpus: Corpus) -> float:
    """The lag-1 autocorrelation of the mean response, or 0 if it is negative."""
    sums = [
        torch.stack([(mean[1:] * mean[:-1]).sum(), mean.square().sum()])
        for _, mean, _ in mean_responses(corpus)
    ]
    product, power = torch.stack(sums).sum(0).tolist()
    return max(0.0, product / max(power, 1e-12))


def innovations(x: Tensor, y: Tensor, weight: Tensor, rho: float) -> tuple[Tensor, Tensor, Tensor]:
    """Remove lag-1 autocorrelation `rho` from a regression, so that slow noise counts for less."""
    return x[1:] - rho * x[:-1], y[1:] - rho * y[:-1], torch.minimum(weight[1:], weight[:-1])
