"""The audit of a split: no group, film time or copied data may lie on two of its sides."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Mapping
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd

from neuroworld.artefacts.rows import PARTITIONS, Partition
from neuroworld.artefacts.samples import Samples, Segment, read_samples
from neuroworld.artefacts.tsv import write_tsv
from neuroworld.errors import raise_faults
from neuroworld.samples.streams import film_signature


def audit_split(partitions: Mapping[Partition, Samples]) -> pd.DataFrame:
    """Raise on any overlap; otherwise return the checks that passed."""
    faults = {
        "group on two sides": _shared(
            partitions, lambda _, segment: segment.group, "share a group"
        ),
        "film time on two sides": _overlapping(partitions),
        "copied BOLD on two sides": _shared(partitions, _bold_signature, "hold the same BOLD"),
        "copied stimulus on two sides": _shared(
            partitions, _stimulus_signature, "are the same film"
        ),
    }
    raise_faults([fault for found in faults.values() for fault in found])
    return pd.DataFrame({"check": list(faults), "largest_change": np.nan, "passed": True})


def _describe(partition: str, samples: Samples, segment: Segment) -> str:
    subject = samples.info.subjects[segment.subject]
    return f"'{segment.stimulus}' ({partition}; {subject}, {segment.run})"


def _shared(
    partitions: Mapping[Partition, Samples],
    signature: Callable[[Samples, Segment], str | None],
    what: str,
) -> list[str]:
    holders: dict[str, dict[str, str]] = defaultdict(dict)
    for partition, samples in partitions.items():
        for segment in samples.segments:
            if (key := signature(samples, segment)) is not None:
                holders[key].setdefault(partition, _describe(partition, samples, segment))
    return [
        f"The split leaks: {' and '.join(found.values())} {what}. Remove the copy, or give both "
        "one `group` and one `split`."
        for found in holders.values()
        if len(found) > 1
    ]


def _bold_signature(samples: Samples, segment: Segment) -> str | None:
    """Each parcel's peak volume, which survives the scaling that differs between subjects."""
    values = samples.bold[segment.rows][samples.valid[segment.rows]]
    if values.size < 1000:
        return None
    return hashlib.sha256(np.stack([values.argmax(0), values.argmin(0)]).tobytes()).hexdigest()


def _stimulus_signature(samples: Samples, segment: Segment) -> str | None:
    return film_signature(samples.stimulus[segment.bin_row :][: segment.volumes])


def _overlapping(partitions: Mapping[Partition, Samples]) -> list[str]:
    spans = defaultdict(set)
    for partition, samples in partitions.items():
        for s in samples.segments:
            spans[s.stimulus].add(
                (partition, s.film_start_s, s.film_start_s + s.volumes * samples.info.tr_s)
            )
    return [
        f"The split leaks: '{stimulus}' at {max(a[1], b[1]):.0f} s is in both {a[0]} and {b[0]}."
        for stimulus, stretches in spans.items()
        for a, b in combinations(sorted(stretches), 2)
        if a[0] != b[0] and max(a[1], b[1]) < min(a[2], b[2])
    ]


def write_audit(inputs: dict[str, Path], audit: Path) -> None:
    write_tsv(
        audit, audit_split({partition: read_samples(inputs[partition]) for partition in PARTITIONS})
    )
