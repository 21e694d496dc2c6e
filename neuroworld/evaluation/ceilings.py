"""Noise ceilings. They bound only what the stimulus drives: a seeded model can exceed them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import combinations

import numpy as np
import pandas as pd

from neuroworld.artefacts.rows import Side
from neuroworld.artefacts.samples import Samples
from neuroworld.evaluation import metrics

MIN_OVERLAP = 20


def noise_ceilings(sides: Mapping[Side, Samples]) -> pd.DataFrame:
    """A row per parcel: from repeats (held-out ones first), or else from other subjects.

    If two viewings share a signal and correlate at ρ, that signal correlates with either at √ρ.
    """
    test = sides["test"]
    sources = {
        "repeats": lambda: list(_pairs(test, True)),
        "repeats in train and val": lambda: [
            *_pairs(sides["train"], True),
            *_pairs(sides["val"], True),
        ],
        "between subjects": lambda: list(_pairs(test, False)),
    }
    kind, reliability = "unavailable", np.full(test.shape.parcels, np.nan)
    for name, source in sources.items():
        if found := source():
            kind, reliability = name, metrics.mean_present(np.array(found), axis=0)
            break
    ceiling = np.sqrt(np.maximum(reliability, 0))
    columns = {"kind": kind, "reliability": reliability, "ceiling": ceiling}
    return pd.DataFrame(columns | {"bounds": "the stimulus-driven part only"})


def _pairs(samples: Samples, same_subject: bool) -> Iterator[np.ndarray]:
    """The correlation, parcel by parcel, of each two viewings over the film time they share."""
    viewings = defaultdict(list)
    for segment in samples.segments:
        viewings[segment.stimulus].append(segment)
    for segments in viewings.values():
        for a, b in combinations(segments, 2):
            if (a.subject == b.subject) != same_subject:
                continue
            shift = round((a.film_start_s - b.film_start_s) / samples.shape.tr_s)
            volumes = np.arange(max(0, -shift), min(a.volumes, b.volumes - shift))
            rows = np.stack([a.row + volumes, b.row + volumes + shift])
            rows = rows[:, samples.valid[rows].all(0)]
            if rows.shape[1] >= MIN_OVERLAP:
                first, second = samples.bold[rows]
                both = metrics.correlation(metrics.sums(first, second))
                yield np.where(first.any(0), both, np.nan)
