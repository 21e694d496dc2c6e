"""The Mismatch condition: the true seed, under a stimulus that the subject was not watching."""

from collections.abc import Sequence

import numpy as np

from neuroworld.artefacts.samples import Samples, Segment
from neuroworld.artefacts.store import digest
from neuroworld.evaluation.protocol import BinRows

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
    identity = [samples.shape.subjects[segment.subject], segment.run, segment.first_volume]
    rng = np.random.default_rng(int(digest(identity), 16))
    own, tr_s = np.arange(segment.volumes), samples.shape.tr_s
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
