"""The audit of a split: no group, film time or identical stimulus may lie on two of its sides."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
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


def _stimulus_signature(samples: Samples, segment: Segment) -> str | None:
    """An exact copy shows even in features too brief or too slow for `samples.repeats`."""
    rows = samples.stimulus[segment.bin_row :][: segment.volumes]
    return film_signature(rows) if samples.valid[segment.rows].any() else None


def _overlapping(partitions: Mapping[Partition, Samples]) -> Iterator[str]:
    spans = sorted(
        (s.film_start_s, s.film_start_s + s.volumes * samples.info.tr_s, s.stimulus, partition)
        for partition, samples in partitions.items()
        for s in samples.segments
    )
    reached_s: dict[tuple[str, str], float] = defaultdict(lambda: -np.inf)
    for start_s, end_s, film, side in spans:
        for other in partitions:
            if other != side and start_s < reached_s[film, other]:
                yield f"The split leaks: '{film}' at {start_s:.0f} s is in both {other} and {side}."
        reached_s[film, side] = max(reached_s[film, side], end_s)


def write_audit(inputs: dict[str, list[Path]], audit: Path) -> None:
    """Each side has a file for each fold. Every fold must pass."""
    for files in zip(*(inputs[side] for side in PARTITIONS), strict=True):
        passed = audit_split(dict(zip(PARTITIONS, map(read_samples, files), strict=True)))
    write_tsv(audit, passed)
