"""Leave out the held-out volumes whose film or BOLD repeats that of a side nearer to training."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from neuroworld.artefacts.rows import PARTITIONS, Partition
from neuroworld.artefacts.samples import Samples, Segment
from neuroworld.errors import InputError, listing, raise_faults
from neuroworld.samples.matching import find_matches, runs_of

log = logging.getLogger("neuroworld")

RESPONSE_S = 15.0  # how long BOLD goes on responding to a stretch of film
SKETCH_WIDTH = 16  # random projections keep correlations, whatever the width of the data
# Re-encoded sound may correlate with its source at only 0.6. A copied scan is far closer, while
# breathing can make two stretches of one person's BOLD correlate at 0.8.
UNRELATED_FILM, UNRELATED_BOLD = 0.35, 0.7

Partitions = Mapping[Partition, Samples]


class Repeat(NamedTuple):
    """Film time that is left out. `scan` is empty when the repeat is in the stimulus."""

    side: Partition
    found_in: str
    stimulus: str
    scan: str
    start_s: float
    end_s: float
    source_stimulus: str
    source_scan: str
    source_start_s: float
    correlation: float


class Timeline(NamedTuple):
    """One stimulus, or one scan of it, across the sides of a split. It has a row for each TR."""

    stimulus: str
    scan: str
    times_s: np.ndarray
    values: np.ndarray
    side: np.ndarray
    parts: list[tuple[Partition, Segment, int]]  # with the row at which each segment starts

    def __str__(self) -> str:
        return f"'{self.stimulus}'" + (self.scan and f" ({self.scan})")


def leave_out_repeats(partitions: Partitions) -> tuple[dict[Partition, Samples], pd.DataFrame]:
    """The samples with repeats masked as censored volumes are, and a table of the repeats.

    `val` is compared with `train`, and `test` with both, since a model may be refitted on both.
    """
    info, found, faults = partitions["train"].info, list[Repeat](), []
    kept = {name: samples.valid.copy() for name, samples in partitions.items()}
    for modality in (*info.modalities, None):
        lines, sources = list(_timelines(partitions, modality)), defaultdict(list)
        copied, left_out = np.zeros((2, len(lines), max(len(x.side) for x in lines)), bool)
        responding = round(RESPONSE_S / info.tr_s) if modality else 0
        unrelated = UNRELATED_FILM if modality else UNRELATED_BOLD
        matches = find_matches([x.values for x in lines], [x.side for x in lines], unrelated)
        for index, rows, other, offset, correlation in matches:
            line, source = lines[index], lines[other]
            copied[index, rows] |= other != index
            for level in (1, 2):
                held = np.flatnonzero(line.side == level)
                for leak in runs_of(rows[source.side[rows + offset] < level]):
                    out = held[(held >= leak[0]) & (held <= leak[-1] + responding)]
                    if not left_out[index, out].all():
                        left_out[index, out] = True
                        sources[index].append(str(source))
                        start_s, last_s = line.times_s[out[[0, -1]]]
                        source_s = source.times_s[0] + (out[0] + offset) * info.tr_s
                        where = line.stimulus, line.scan, start_s, last_s + info.tr_s
                        origin = source.stimulus, source.scan, source_s, correlation
                        found.append(Repeat(PARTITIONS[level], modality or "BOLD", *where, *origin))
        for index, names in sources.items():
            for name, segment, first in lines[index].parts:
                kept[name][segment.rows] &= ~left_out[index, first : first + segment.volumes]
            if (share := copied[index].sum() / len(lines[index].side)) > 0.5:
                faults.append(
                    f"The split leaks: {listing(dict.fromkeys(names))} and {lines[index]} are the "
                    f"same {f'film, by their {modality}' if modality else 'BOLD'}, for {share:.0%} "
                    "of the latter. Remove the copy, or give both one `group` and one `split`."
                )
    raise_faults(faults)
    masked = dict(partitions)
    for name in sorted({repeat.side for repeat in found}):
        samples, valid = partitions[name], kept[name]
        pairs = {f"'{r.stimulus}' repeats '{r.source_stimulus}'" for r in found if r.side == name}
        if not valid.any():
            raise InputError(
                f"Nothing is left in `{name}` that is not a repeat: {listing(sorted(pairs))}. Cut "
                "the repeat off with `duration_s` or `stimulus_start_s`, or choose another split."
            )
        lost = samples.valid.sum() - valid.sum()
        log.warning("%d `%s` volumes are left out, since %s.", lost, name, listing(sorted(pairs)))
        masked[name] = replace(samples, bold=samples.bold * valid[:, None], valid=valid)
    return masked, pd.DataFrame(found, columns=Repeat._fields).round(3)


def _timelines(partitions: Partitions, modality: str | None) -> Iterator[Timeline]:
    """Each stimulus in one modality or, with none, each viewing's BOLD."""
    info, sketches, members = partitions["train"].info, {}, defaultdict(list)
    for name, samples in partitions.items():
        values = samples.stimulus[:, info.columns[modality]] if modality else samples.bold
        if (width := values.shape[1]) > SKETCH_WIDTH:
            axes = np.random.default_rng(0).standard_normal((width, SKETCH_WIDTH), np.float32)
            values = values @ axes / width**0.5
        sketches[name] = values if modality else np.where(samples.valid[:, None], values, np.nan)
        for s in samples.segments:
            scan = f"subject {info.subjects[s.subject]}, run {s.run}", s.first_volume - s.history
            members[s.stimulus, *(("", 0) if modality else scan)].append((name, s))
    for (stimulus, scan_name, _), segments in members.items():
        start_s = min(s.film_start_s - s.history * info.tr_s for _, s in segments)
        parts = [(n, s, int((s.film_start_s - start_s) / info.tr_s + 0.499)) for n, s in segments]
        side = np.full(max(first + s.volumes for _, s, first in parts), np.nan)
        values = np.full((len(side), sketches["train"].shape[1]), np.nan, np.float32)
        for name, s, first in parts:
            row, history = (s.bin_row, s.history) if modality else (s.row, 0)
            end = first + s.volumes
            values[first - history : end] = sketches[name][row - history : row + s.volumes]
            side[first:end] = PARTITIONS.index(name)
        times_s = start_s + info.tr_s * np.arange(len(side))
        yield Timeline(stimulus, scan_name, times_s, values, side, parts)
