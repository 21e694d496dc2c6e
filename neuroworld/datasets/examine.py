"""Open a study's headers and small tables, and place every viewing in its scan."""

import math
from itertools import pairwise

from tqdm import tqdm

from neuroworld.artefacts.rows import Viewing
from neuroworld.datasets.consistency import grouped
from neuroworld.datasets.copies import copied_scans, copied_stimuli
from neuroworld.datasets.examine_stimuli import examine_stimuli
from neuroworld.datasets.findings import Findings
from neuroworld.datasets.settings import Dataset
from neuroworld.datasets.tables import Tables, listing
from neuroworld.fmri.inspect import ScanInfo, inspect_scan
from neuroworld.fmri.parcels import read_labels
from neuroworld.fmri.settings import SCHAEFER
from neuroworld.samples.align import SLACK_S, Placement, place

HEADER_TR_SLACK_S = 1e-3


def examine(tables: Tables, settings: Dataset, findings: Findings) -> dict[Viewing, Placement]:
    """Where each sound viewing lies in its scan; everything else goes to `findings`."""
    if tables.generated:
        return {viewing: _planned(viewing, settings) for viewing in tables.viewings}
    lengths_s = examine_stimuli(tables, findings)
    runs = grouped(tables.viewings, lambda v: (v.subject, v.run))
    scans, placements = {}, {}
    for rows in tqdm(runs, "Checking runs", delay=2, leave=False):
        with findings.collecting(tables.origin(rows[0])):
            scans[rows[0]] = info = inspect_scan(rows[0].scan, settings.parcellation)
            for viewing in (row for row in rows if row.stimulus in lengths_s):
                with findings.collecting(tables.origin(viewing)):
                    placements[viewing] = place(viewing, info.volumes, lengths_s[viewing.stimulus])
    _compare_scans(tables, scans, findings)
    _compare_viewings(tables, placements, lengths_s, findings)
    findings.faults += [*copied_stimuli(tables), *copied_scans(tables)]
    return placements


def _planned(viewing: Viewing, settings: Dataset) -> Placement:
    """A generated study's files may not exist yet, but its design gives the lengths."""
    played_s = viewing.duration_s or settings.simulation.movie_s
    volumes = math.ceil(((viewing.onset_s or 0) + played_s) / viewing.tr_s)
    return place(viewing, volumes, None)


def _compare_scans(tables: Tables, scans: dict[Viewing, ScanInfo], findings: Findings) -> None:
    wrong_tr = [
        f"{viewing.scan.bold[0].name} ({info.header_tr_s:g} s)"
        for viewing, info in scans.items()
        if info.header_tr_s and abs(info.header_tr_s - viewing.tr_s) > HEADER_TR_SLACK_S
    ]
    if wrong_tr:
        findings.warnings.append(
            f"The TR used is {tables.viewings[0].tr_s:g} s, but these headers give another: "
            f"{listing(wrong_tr, 5)}."
        )
    widths = {viewing: info.columns for viewing, info in scans.items() if info.columns}
    expected = SCHAEFER.get(tables.atlas or "")
    if tables.parcels:
        with findings.collecting("parcels"):
            labels = read_labels(tables.parcels)
            expected = len(labels)
            findings.faults += _unjoinable(tables, scans, set(labels["name"].str.lower()))
    if widths and not expected:
        expected = widths[max(grouped(widths, widths.get), key=len)[0]]
    findings.parcels = expected
    findings.faults += [
        f"{tables.origin(viewing)}: {viewing.scan.bold[0]} has {width} columns, but the study has "
        f"{expected} parcels. Save one row per volume and one column per parcel."
        for viewing, width in widths.items()
        if width != expected
    ]


def _unjoinable(tables: Tables, scans: dict[Viewing, ScanInfo], known: set[str]) -> list[str]:
    """Columns whose names are no parcel's join by position, so their order must not vary."""
    named = [
        v for v, info in scans.items() if info.column_names and known.isdisjoint(info.column_names)
    ]
    return [
        f"{tables.origin(viewing)}: the columns of {viewing.scan.bold[0]} are not named like those "
        f"of {named[0].scan.bold[0]}. Add their names to {tables.parcels}, or use one order."
        for viewing in named
        if scans[viewing].column_names != scans[named[0]].column_names
    ]


def _compare_viewings(
    tables: Tables,
    placements: dict[Viewing, Placement],
    lengths_s: dict[str, float | None],
    findings: Findings,
) -> None:
    for rows in grouped(placements, lambda v: (v.subject, v.run)):
        for earlier, later in pairwise(rows):
            if placements[earlier].first + placements[earlier].count > placements[later].first:
                findings.faults.append(
                    f"{tables.origin(later)}: '{later.stimulus}' starts at {later.onset_s or 0:g} "
                    f"s, while '{earlier.stimulus}' is playing. Check the onsets and durations."
                )
    # A film spread over several runs, with no offsets, would be read as its opening repeated.
    openings = [
        viewing
        for viewing, placement in placements.items()
        if viewing.stimulus_start_s is None
        and (length_s := lengths_s[viewing.stimulus] or 0) - placement.shown_s[1]
        > min(SLACK_S, length_s / 3)
        > 0
    ]
    for first, *repeats in grouped(openings, lambda v: (v.subject, v.stimulus)):
        if repeats:
            findings.faults.append(
                f"{tables.origin(repeats[0])}: '{first.subject}' sees part of '{first.stimulus}' "
                f"{len(repeats) + 1} times. Say where each part starts in a stimulus_start_s "
                "column; 0 is its opening."
            )
