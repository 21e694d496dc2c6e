"""Which volumes are forecast from which, and the one door between data and a forecaster."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from neuroworld.artefacts.samples import PADDING, Samples, Segment
from neuroworld.artefacts.store import digest
from neuroworld.models.base import Forecaster
from neuroworld.training.corpus import Query

BATCH_POSITIONS = 8192

BinRows = Callable[[np.ndarray], np.ndarray]  # a segment's volumes to rows of the stimulus


@dataclass(frozen=True)
class Request:
    """One rollout: observe `known` volumes up to `seed`, and forecast the next `steps`."""

    segment: int
    seed: int
    known: int
    steps: int


def _known(valid: np.ndarray, most: int) -> np.ndarray:
    """For each volume, the length of the unbroken valid stretch that ends there, up to `most`."""
    volumes = np.arange(len(valid))
    return np.minimum(volumes - np.maximum.accumulate(np.where(valid, -1, volumes)), most)


def rollouts(samples: Samples, horizon: int, prefix_tr: int = 1) -> list[Request]:
    """Seeds at 0, H, 2H, … while the last target is inside the run.

    A censored seed moves to the next valid volume, and its rollout ends where it would have.
    """
    requests = []
    for index, segment in enumerate(samples.segments):
        valid = samples.valid[segment.rows]
        known = _known(valid, prefix_tr)
        for start in range(0, segment.volumes - horizon, horizon):
            seed = start + int(valid[start : start + horizon].argmax())
            if valid[seed]:
                requests.append(Request(index, seed, int(known[seed]), start + horizon - seed))
    return requests


def one_steps(samples: Samples, context_tr: int) -> list[Request]:
    """The Oracle: each valid volume from the true volumes before it, across any censored gap."""
    requests = []
    for index, segment in enumerate(samples.segments):
        valid = samples.valid[segment.rows]
        known, volumes = _known(valid, context_tr), np.flatnonzero(valid)
        for seed, steps in zip(volumes.tolist(), np.diff(volumes).tolist(), strict=False):
            requests.append(Request(index, seed, int(known[seed]), steps))
    return requests


def whole_runs(samples: Samples) -> list[Request]:
    """One rollout through each run, from its first volume."""
    return [Request(i, 0, 1, segment.volumes - 1) for i, segment in enumerate(samples.segments)]


def steps_ahead(samples: Samples, requests: Iterable[Request]) -> np.ndarray:
    """For each volume, how far ahead it is forecast; 0 for one that is not scored."""
    steps = np.zeros(len(samples.valid), int)
    for request in requests:
        first = samples.segments[request.segment].row + request.seed + 1
        steps[first : first + request.steps] = np.arange(1, request.steps + 1)
    return steps * samples.valid


def query_for(
    samples: Samples,
    requests: Sequence[Request],
    history_tr: int,
    device: torch.device,
    bin_rows: Sequence[BinRows] | None = None,
) -> Query:
    """What a forecaster sees of requests that share a subject and a prefix length."""
    known, steps = requests[0].known, max(request.steps for request in requests)
    offsets = np.arange(1 - known - history_tr, steps)
    bins, volumes = [], []
    for request in requests:
        segment = samples.segments[request.segment]
        lookup = bin_rows[request.segment] if bin_rows else segment.bin_rows
        bins.append(np.where(offsets < request.steps, lookup(request.seed + offsets), PADDING))
        volumes.append(segment.row + request.seed + np.arange(1 - known, 1))
    prefix, stimulus, shown = (
        torch.from_numpy(array[np.array(rows)]).to(device)
        for array, rows in (
            (samples.bold, volumes),
            (samples.stimulus, bins),
            (samples.shown, bins),
        )
    )
    subject = samples.segments[requests[0].segment].subject
    return Query(prefix, stimulus.float(), shown, subject, history_tr)


@torch.no_grad()
def each_forecast(
    model: Forecaster,
    samples: Samples,
    requests: Iterable[Request],
    bin_rows: Sequence[BinRows] | None = None,
) -> Iterator[tuple[Request, slice, np.ndarray]]:
    """Each request, with the rows of `samples.bold` that it forecasts and their forecast."""
    groups = defaultdict(list)
    for request in sorted(requests, key=lambda request: -request.steps):
        groups[samples.segments[request.segment].subject, request.known].append(request)
    for group in groups.values():
        while group:
            positions = model.history_tr + group[0].known + group[0].steps
            size = max(1, BATCH_POSITIONS // positions)
            batch, group = group[:size], group[size:]
            query = query_for(samples, batch, model.history_tr, model.device, bin_rows)
            for request, values in zip(batch, model.forecast(query).cpu().numpy(), strict=True):
                first = samples.segments[request.segment].row + request.seed + 1
                yield request, slice(first, first + request.steps), values[: request.steps]


def forecast(
    model: Forecaster,
    samples: Samples,
    requests: Iterable[Request],
    bin_rows: Sequence[BinRows] | None = None,
) -> np.ndarray:
    """The forecasts joined in time, shaped like `samples.bold`; zero where there is none."""
    joined = np.zeros_like(samples.bold)
    for _, rows, values in each_forecast(model, samples, requests, bin_rows):
        joined[rows] = values
    return joined


MIN_DISTANCE_S = 60.0
TRIES = 200


def mismatched_bins(samples: Samples) -> list[BinRows] | None:
    """For each segment, another's stimulus at a seeded offset and wrapped round.

    The donor is from another group when there is one, and always at least 60 s of film away.
    None when the held-out film is too short to allow that.
    """
    by_length = sorted(samples.segments, key=lambda segment: segment.volumes)
    films = {(s.stimulus, s.group, round(s.film_start_s / MIN_DISTANCE_S)): s for s in by_length}
    donors = [films[key] for key in sorted(films)]
    chosen = [_choose(segment, donors, samples) for segment in samples.segments]
    return None if None in chosen else [lookup for lookup in chosen if lookup]


def _choose(segment: Segment, donors: Sequence[Segment], samples: Samples) -> BinRows | None:
    identity = [samples.info.subjects[segment.subject], segment.run, segment.first_volume]
    rng = np.random.default_rng(int(digest(identity), 16))
    own, tr_s = np.arange(segment.volumes), samples.info.tr_s
    others = [donor for donor in donors if donor.group != segment.group]
    # A lone short block can still borrow from the film that played before it.
    for pool, earlier in ((others, False), (donors, False), (donors, True)):
        for _ in range(TRIES if pool else 0):
            donor = pool[int(rng.integers(len(pool)))]
            first = -donor.history if earlier else 0
            length = donor.volumes - first
            offset = int(rng.integers(length))
            lent_s = donor.film_start_s + (first + (own + offset) % length) * tr_s
            distance_s = np.abs(lent_s - segment.film_start_s - own * tr_s).min()
            if donor.stimulus != segment.stimulus or distance_s >= MIN_DISTANCE_S:
                return _wrapped(donor.bin_row + first, length, offset)
    return None


def _wrapped(first_row: int, length: int, offset: int) -> BinRows:
    return lambda volumes: first_row + (volumes + offset) % length
