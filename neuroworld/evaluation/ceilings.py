"""How far viewings of the same film agree. The cost is linear in the number of viewings."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from neuroworld.artefacts.rows import Partition
from neuroworld.artefacts.samples import Samples, Segment
from neuroworld.evaluation.metrics import FLAT

MIN_OVERLAP = 20  # volumes


def noise_ceilings(partitions: Mapping[Partition, Samples]) -> pd.DataFrame:
    """A row per parcel: a ceiling from repeats (held-out first), or else inter-subject correlation.

    The second is no ceiling, since a model can also forecast what is personal.
    """
    test, rest = partitions["test"], [s for name, s in partitions.items() if name != "test"]
    sources = {"repeats": [test], "repeats in train and val": rest, "between subjects": [test]}
    for kind, samples in sources.items():
        repeats = kind != "between subjects"
        if samples and np.isfinite(found := reliability(samples, repeats)).any():
            bounds = {"ceiling": ceiling(found), "bounds": "the stimulus-driven part only"}
            table = pd.DataFrame({"kind": kind, "reliability": found} | (bounds if repeats else {}))
            break
    else:
        table = pd.DataFrame({"kind": ["unavailable"] * test.info.parcels})
    return table.reindex(columns=["kind", "reliability", "ceiling", "bounds"])


def ceiling(reliability: np.ndarray) -> np.ndarray:
    """If two viewings share a signal and correlate at ρ, that signal correlates with either at √ρ.

    The sign is kept: clipping at zero would give noise a ceiling.
    """
    return np.sign(reliability) * np.sqrt(np.abs(reliability))


def reliability(partitions: Sequence[Samples], same_subject: bool) -> np.ndarray:
    """(parcels,) the mean correlation of two viewings, each pair weighted by the film it shares."""
    products, pairs = np.zeros((2, partitions[0].info.parcels))
    for samples in partitions:
        for placed in same_film(
            samples, lambda s: (s.stimulus, s.group, same_subject and s.subject)
        ):
            total, viewers = summed(samples, placed)
            # Each viewing's squares add up to its number of volumes.
            products += (total**2 - viewers).sum(0)
            pairs += (viewers**2 - viewers).sum(0)
    return products / np.where(pairs >= 2 * MIN_OVERLAP, pairs, np.nan)


def same_film(
    samples: Samples, key: Callable[[Segment], Hashable]
) -> Iterator[dict[Segment, slice]]:
    """Each set of two or more segments with one `key`, and their volumes on the film's clock."""
    found = defaultdict(list)
    for segment in samples.segments:
        found[key(segment)].append(segment)
    for segments in (segments for segments in found.values() if len(segments) > 1):
        start_s = min(segment.film_start_s for segment in segments)
        firsts = {s: round((s.film_start_s - start_s) / samples.info.tr_s) for s in segments}
        yield {s: slice(first, first + s.volumes) for s, first in firsts.items()}


def summed(samples: Samples, placed: Mapping[Segment, slice]) -> np.ndarray:
    """(2, film, parcels): the sum of the segments' z-scores, and how many of them have data."""
    sums = np.zeros((2, max(span.stop for span in placed.values()), samples.info.parcels))
    for segment, span in placed.items():
        sums[:, span] += _z_scores(samples, segment)
    return sums


def _z_scores(samples: Samples, segment: Segment) -> np.ndarray:
    """(2, volumes, parcels): a segment's z-scores, zero where it has no data, and where it has."""
    bold, valid = samples.bold[segment.rows].astype(float), samples.valid[segment.rows, None]
    count = max(valid.sum(), 1)
    centred = (bold - (bold * valid).sum(0) / count) * valid
    spread = np.sqrt((centred**2).sum(0) / count)
    present = valid & (spread > FLAT**0.5) & (count >= MIN_OVERLAP)
    return np.stack([centred * present / np.maximum(spread, FLAT), present])
