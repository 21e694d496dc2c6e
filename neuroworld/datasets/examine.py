"""Open a study's headers and small tables as the jobs will, and place each viewing in its scan."""

import math
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path

from tqdm import tqdm

from neuroworld.artefacts.features import table_row_count
from neuroworld.artefacts.rows import Scan, Stimulus, Viewing
from neuroworld.datasets.duplicate_files import copied_scans, copied_stimuli
from neuroworld.datasets.settings import Dataset
from neuroworld.datasets.sources import source_kind, stimulus_sources
from neuroworld.datasets.tables import Findings, Tables, grouped
from neuroworld.datasets.timing import require_one_length
from neuroworld.errors import InputError, listing
from neuroworld.fmri.arrays import open_array
from neuroworld.fmri.atlas import read_atlas, read_volume
from neuroworld.fmri.bold import open_bold
from neuroworld.fmri.confounds import read_nuisance
from neuroworld.fmri.matching import check_own_atlas, schaefer_space
from neuroworld.fmri.parcels import read_labels
from neuroworld.fmri.settings import SCHAEFER, Parcellation
from neuroworld.fmri.spaces import is_parcel_array
from neuroworld.samples.align import SLACK_S, Placement, place
from neuroworld.samples.streams import Stream
from neuroworld.stimuli.events import Events, event_columns, event_features, read_events
from neuroworld.stimuli.probe import MediaInfo, probe
from neuroworld.stimuli.transcripts import read_words

HEADER_TR_SLACK_S = 1e-3


@dataclass(frozen=True)
class ScanInfo:
    volumes: int
    columns: int | None  # of a parcel array whose columns join by position
    header_tr_s: float | None  # often wrong, so never used in place of a sidecar's
    column_names: tuple[str, ...] = ()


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


CLIP_SLACK_S = 0.5


def examine_stimuli(tables: Tables, findings: Findings) -> dict[str, float | None]:
    """The length of each sound stimulus; None where only words or events describe it."""
    examiner = _Examiner(tables, findings)
    lengths_s = {}
    for stimulus in tqdm(tables.stimuli.values(), "Checking stimuli", delay=2, leave=False):
        before = len(findings.faults)
        length_s = examiner.length_s(stimulus)
        if len(findings.faults) == before:
            lengths_s[stimulus.name] = length_s
    examiner.compare_stimuli(lengths_s)
    return lengths_s


class _Examiner:
    def __init__(self, tables: Tables, findings: Findings):
        self.tables, self.findings, self.probe = tables, findings, cache(probe)
        self.silent: list[Path] = []
        self.widths: dict[str, dict[str, int]] = {name: {} for name in tables.modalities}
        self.events: dict[str, dict[str, Events]] = {name: {} for name in tables.modalities}

    def length_s(self, stimulus: Stimulus) -> float | None:
        sources = stimulus_sources(stimulus, self.tables.transcribe)
        origin, last_word_s, faults = self.tables.origin(stimulus), 0.0, len(self.findings.faults)
        lengths_s: dict[Path, float] = {}
        for modality in (name for name in self.tables.modalities if name in sources):
            files, kind = sources[modality], source_kind(stimulus, modality)
            with self.findings.collecting(origin):
                if kind == "ready-made features":
                    features = Stream(files[0], stimulus.features_hz).load()
                    self.widths[modality][stimulus.name] = features.values.shape[-1]
                    lengths_s[files[0]] = len(features.values) / features.hz
                elif kind == "events":
                    self.events[modality][stimulus.name] = read_events(files[0])
                elif modality == "text" and stimulus.transcript:
                    words = read_words(stimulus.transcript)
                    last_word_s = max((word.end_s for word in words), default=0.0)
                else:
                    lengths_s[files[0]] = sum(self._clip_s(stimulus, modality, f) for f in files)
        if len(self.findings.faults) == faults:  # a file that could not be read has no length
            with self.findings.collecting(origin):
                require_one_length(lengths_s)
        length_s = max(lengths_s.values(), default=None)
        if stimulus.transcript:
            with self.findings.collecting(origin):
                table_row_count(stimulus.transcript, last_word_s, length_s)
        return length_s

    def _clip_s(self, stimulus: Stimulus, modality: str, path: Path) -> float:
        with self.findings.collecting(self.tables.origin(stimulus)):
            info = self.probe(path)
            _require_usable(stimulus, modality, path, info)
            if modality != "video" and not info.audio_tracks:
                self.silent.append(path)
            return stimulus.clip_s or info.duration_s
        return 0.0

    def compare_stimuli(self, lengths_s: dict[str, float | None]) -> None:
        """What shows only across the stimuli of a modality."""
        stimuli, findings = self.tables.stimuli, self.findings
        if silent := list(dict.fromkeys(self.silent)):
            findings.warnings.append(f"These clips have no sound: {listing(silent)}.")
        for modality, widths in self.widths.items():
            usual, *others = sorted(grouped(widths, widths.get), key=len, reverse=True) or [[]]
            findings.faults += [
                f"{self.tables.origin(stimuli[name])}: {stimuli[name].features[modality]} is "
                f"{widths[name]} columns wide, but most are {widths[usual[0]]}. Make it again."
                for names in others
                for name in names
            ]
        for modality, tables in self.events.items():
            with findings.collecting(modality):
                columns = event_columns(tables.values())
                for name, events in tables.items():
                    with findings.collecting(self.tables.origin(stimuli[name])):
                        event_features(events, columns, lengths_s.get(name))


def _require_usable(stimulus: Stimulus, modality: str, path: Path, info: MediaInfo) -> None:
    if modality == "video" and not info.has_video:
        raise InputError(f"{path} has no pictures. Name it under `audio` instead.")
    if modality != "video" and not info.audio_tracks and path not in stimulus.video:
        raise InputError(f"{path} has no sound. Name a file that has, or leave `audio` empty.")
    if modality != "video" and 0 < info.audio_tracks <= (stimulus.audio_track or 0):
        raise InputError(f"{path} has {info.audio_tracks} sound tracks. Count audio_track from 0.")
    if stimulus.clip_s and abs(info.duration_s - stimulus.clip_s) > CLIP_SLACK_S:
        raise InputError(
            f"{path} lasts {info.duration_s:.1f} s instead of {stimulus.clip_s:g} s. Copy it again."
        )


_read_atlas_once = cache(read_atlas)


def inspect_scan(scan: Scan, settings: Parcellation) -> ScanInfo:
    """Raise `InputError` for a file that is missing, cut short, or of the wrong space or length."""
    if is_parcel_array(scan):
        array = open_array(scan, shape_only=True)
        volumes, columns = array.values.shape
        names = () if array.header_ids else tuple(name.lower() for name in array.header)
        info = ScanInfo(volumes, None if array.header_ids else columns, None, names)
    else:
        bold = open_bold(scan)
        if files := settings.atlas_files:
            check_own_atlas(scan, bold, _read_atlas_once(files), files, settings.atlas_space)
        else:
            schaefer_space(scan, bold)
        if scan.mask and bold.grid:
            read_volume(scan.mask)
        info = ScanInfo(bold.volumes, None, bold.header_tr_s)
    read_nuisance(scan, info.volumes, settings)
    return info
