"""Which volumes are forecast from which, and the one door between data and a forecaster."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

from neuroworld.artefacts.samples import Samples, Segment
from neuroworld.artefacts.store import digest
from neuroworld.models.base import Forecaster
from neuroworld.training.corpus import Batch, Corpus

BATCH_POSITIONS = 8192

MIN_DISTANCE_S, TRIES = 60.0, 200  # of a mismatched stimulus from the true one


class Donor(NamedTuple):
    """Another stimulus for a segment: its volume v gets row `first_row + (v + shift) % length`."""

    first_row: int
    length: int
    shift: int


@dataclass(frozen=True)
class Request:
    """One rollout: observe `known` volumes up to `origin`, and forecast the next `steps`."""

    segment: int
    origin: int
    known: int
    steps: int


def _unbroken(valid: np.ndarray, most: int) -> np.ndarray:
    """For each volume, the length of the unbroken valid stretch that ends there, up to `most`."""
    volumes = np.arange(len(valid))
    return np.minimum(volumes - np.maximum.accumulate(np.where(valid, -1, volumes)), most)


def rollouts(samples: Samples, horizon: int, prefix_tr: int = 1) -> list[Request]:
    """Origins at 0, H, 2H, … while the last target is inside the run.

    A censored origin moves to the next valid volume, and its rollout ends where it would have.
    """
    requests = []
    for index, segment in enumerate(samples.segments):
        valid = samples.valid[segment.rows]
        known = _unbroken(valid, prefix_tr)
        for start in range(0, segment.volumes - horizon, horizon):
            origin = start + int(valid[start : start + horizon].argmax())
            if valid[origin]:
                requests.append(
                    Request(index, origin, int(known[origin]), start + horizon - origin)
                )
    return requests


def one_steps(samples: Samples, context_tr: int) -> list[Request]:
    """The Oracle: each valid volume from the true volumes before it, across any censored gap."""
    requests = []
    for index, segment in enumerate(samples.segments):
        valid = samples.valid[segment.rows]
        known, volumes = _unbroken(valid, context_tr), np.flatnonzero(valid)
        for origin, steps in zip(volumes.tolist(), np.diff(volumes).tolist(), strict=False):
            requests.append(Request(index, origin, int(known[origin]), steps))
    return requests


def whole_runs(samples: Samples) -> list[Request]:
    """One rollout through each run, from its first volume."""
    steps = (segment.volumes - 1 for segment in samples.segments)
    return [Request(index, 0, 1, count) for index, count in enumerate(steps) if count]


def steps_ahead(samples: Samples, requests: Iterable[Request]) -> np.ndarray:
    """For each volume, how far ahead it is forecast; 0 for one that is not scored."""
    steps = np.zeros(len(samples.valid), int)
    for request in requests:
        first = samples.segments[request.segment].row + request.origin + 1
        steps[first : first + request.steps] = np.arange(1, request.steps + 1)
    return steps * samples.valid


@torch.no_grad()
def each_forecast(
    model: Forecaster,
    samples: Samples,
    requests: Iterable[Request],
    donors: Sequence[Donor] | None = None,
) -> Iterator[tuple[Request, slice, np.ndarray]]:
    """Each request, with the rows of `samples.bold` that it forecasts and their forecast."""
    corpus, groups = Corpus(samples, model.device), defaultdict(list)
    lent = torch.tensor(donors, device=model.device) if donors else None
    for request in sorted(requests, key=lambda request: -request.steps):
        groups[samples.segments[request.segment].subject, request.known].append(request)
    for (subject, known), group in groups.items():
        while group:
            steps = group[0].steps
            size = max(1, BATCH_POSITIONS // (model.history_tr + known + steps))
            asked, group = group[:size], group[size:]
            rows = [samples.segments[request.segment].row + request.origin for request in asked]
            batch = Batch(subject, corpus.rows[rows])
            values = model.forecast(corpus.query(batch, known, steps, model.history_tr, lent))
            for request, row, ahead in zip(asked, rows, values.cpu().numpy(), strict=True):
                yield request, slice(row + 1, row + 1 + request.steps), ahead[: request.steps]


def forecast(
    model: Forecaster,
    samples: Samples,
    requests: Iterable[Request],
    donors: Sequence[Donor] | None = None,
) -> np.ndarray:
    """The forecasts joined in time, shaped like `samples.bold`; zero where there is none."""
    joined = np.zeros_like(samples.bold)
    for _, rows, values in each_forecast(model, samples, requests, donors):
        joined[rows] = values
    return joined


def mismatched_bins(samples: Samples, lenders: Sequence[Segment] = ()) -> list[Donor] | None:
    """For each segment, another's stimulus at a random but fixed offset and wrapped round.

    The donor is from another group when there is one, and always at least 60 s of film away.
    None when the held-out film is too short to allow that. `lenders` are the stretches of
    `samples.stimulus` to borrow from, by default the segments' own.
    """
    by_length = sorted(lenders or samples.segments, key=lambda segment: segment.volumes)
    films = {(s.stimulus, s.group, round(s.film_start_s / MIN_DISTANCE_S)): s for s in by_length}
    donors = [films[key] for key in sorted(films)]
    chosen = [_donor_for(segment, donors, samples) for segment in samples.segments]
    return None if None in chosen else [donor for donor in chosen if donor]


def _donor_for(segment: Segment, donors: Sequence[Segment], samples: Samples) -> Donor | None:
    identity = [samples.info.subjects[segment.subject], segment.run, segment.first_volume]
    rng = np.random.default_rng(int(digest(identity), 16))
    volumes, tr_s = np.arange(segment.volumes), samples.info.tr_s
    others = [donor for donor in donors if donor.group != segment.group]
    # A lone short block can still borrow from the film that played before it.
    for pool, earlier in ((others, False), (donors, False), (donors, True)):
        for _ in range(TRIES if pool else 0):
            donor = pool[int(rng.integers(len(pool)))]
            first = -donor.history if earlier else 0
            length = donor.volumes - first
            offset = int(rng.integers(length))
            lent_s = donor.film_start_s + (first + (volumes + offset) % length) * tr_s
            distance_s = np.abs(lent_s - segment.film_start_s - volumes * tr_s).min()
            if donor.stimulus != segment.stimulus or distance_s >= MIN_DISTANCE_S:
                return Donor(donor.bin_row + first, length, offset)
    return None
