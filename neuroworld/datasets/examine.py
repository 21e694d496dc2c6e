"""Open a study's headers and small tables as the jobs will, and place each viewing in its scan."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path
from statistics import mode
from typing import Any

from tqdm import tqdm

from neuroworld.artefacts.features import table_row_count
from neuroworld.artefacts.rows import Scan, Stimulus, Viewing
from neuroworld.datasets.sources import copied_scans, copied_stimuli
from neuroworld.datasets.tables import Tables, collecting
from neuroworld.datasets.timing import require_one_length
from neuroworld.errors import InputError, listing
from neuroworld.fmri.arrays import as_parcel_array, open_array
from neuroworld.fmri.atlas import read_atlas, read_volume
from neuroworld.fmri.bold import open_bold
from neuroworld.fmri.confounds import nuisance_of
from neuroworld.fmri.matching import check_own_atlas, schaefer_space
from neuroworld.fmri.parcels import read_labels
from neuroworld.fmri.settings import SCHAEFER, Parcellation
from neuroworld.fmri.spaces import is_parcel_array
from neuroworld.samples.align import SLACK_S, Placement, place
from neuroworld.samples.streams import ready_made
from neuroworld.stimuli.events import Events, event_columns, event_features, read_events
from neuroworld.stimuli.probe import probe
from neuroworld.stimuli.settings import source_kind
from neuroworld.stimuli.transcripts import read_words

HEADER_TR_SLACK_S = 1e-3
CLIP_SLACK_S = 0.5


class Examination:
    """The faults in a study's files, and where each valid viewing lies in its scan."""

    def __init__(self, tables: Tables, settings: Parcellation):
        self.tables, self._probe = tables, cache(probe)
        self.faults: list[str] = []
        self.warnings: list[str] = []
        self.placements: dict[Viewing, Placement] = {}
        self.parcels = SCHAEFER.get(tables.atlas or "")  # or as parcel arrays show
        # Of each valid stimulus; None where only words or events describe it.
        self._lengths_s: dict[str, float | None] = {}
        self._scans: dict[Viewing, ScanInfo] = {}  # by the first viewing of each
        self._silent: set[Path] = set()
        self._widths: dict[str, dict[str, int]] = defaultdict(dict)  # by modality and stimulus
        self._events: dict[str, dict[str, Events]] = defaultdict(dict)
        if tables.generated:  # its files may not exist yet
            for viewing in tables.viewings:
                end_s = (viewing.onset_s or 0) + (viewing.duration_s or 0)
                self.placements[viewing] = place(viewing, math.ceil(end_s / viewing.tr_s), None)
            return
        for stimulus in tqdm(tables.stimuli.values(), "Checking stimuli", delay=2, leave=False):
            self._open_stimulus(stimulus)
        self._compare_stimuli()
        for rows in tqdm(tables.runs, "Checking runs", delay=2, leave=False):
            with collecting(self.faults, tables.origin(rows[0])):
                self._open_run(rows, settings)
        self._compare_scans()
        self._compare_viewings()
        self.faults += [*copied_stimuli(tables), *copied_scans(tables)]

    def _open_stimulus(self, stimulus: Stimulus) -> None:
        origin, last_word_s, known = self.tables.origin(stimulus), 0.0, len(self.faults)
        lengths_s: dict[Path, float] = {}
        data = self.tables.data
        for modality, files in self.tables.sources(stimulus).items():
            with collecting(self.faults, origin):
                if (kind := source_kind(stimulus, modality)) == "ready-made features":
                    features = ready_made(
                        self.tables.data(files[0]), files[0], stimulus.features_hz or 0
                    )
                    self._widths[modality][stimulus.name] = features.values.shape[-1]
                    lengths_s[files[0]] = len(features.values) / features.hz
                elif kind == "events":
                    self._events[modality][stimulus.name] = read_events(data(files[0]))
                elif modality == "text" and stimulus.transcript:
                    last_word_s = max((w.end_s for w in read_words(data(files[0]))), default=0.0)
                else:
                    lengths_s[files[0]] = sum(self._clip_s(stimulus, modality, f) for f in files)
        if len(self.faults) == known:  # a file that could not be read has no length
            with collecting(self.faults, origin):
                require_one_length(lengths_s)
                length_s = max(lengths_s.values(), default=None)
                if stimulus.transcript:
                    table_row_count(stimulus.transcript, last_word_s, length_s)
                self._lengths_s[stimulus.name] = length_s

    def _clip_s(self, stimulus: Stimulus, modality: str, path: Path) -> float:
        with collecting(self.faults, self.tables.origin(stimulus)):
            info = self._probe(path)
            if modality == "video" and not info.has_video:
                raise InputError(f"{path} has no pictures. Name it under `audio` instead.")
            if modality != "video" and not info.audio_tracks:
                if path not in stimulus.video:
                    raise InputError(f"{path} has no sound. Name another, or leave `audio` empty.")
                self._silent.add(path)
            elif modality != "video" and info.audio_tracks <= (stimulus.audio_track or 0):
                raise InputError(
                    f"{path} has {info.audio_tracks} sound tracks. Count audio_track from 0."
                )
            if stimulus.clip_s and abs(info.duration_s - stimulus.clip_s) > CLIP_SLACK_S:
                raise InputError(
                    f"{path} lasts {info.duration_s:.1f} s instead of {stimulus.clip_s:g} s. "
                    "Copy it again."
                )
            return stimulus.clip_s or info.duration_s
        return 0.0

    def _compare_stimuli(self) -> None:
        stimuli, origin = self.tables.stimuli, self.tables.origin
        if self._silent:
            self.warnings.append(f"These clips have no sound: {listing(sorted(self._silent))}.")
        for modality, widths in self._widths.items():
            usual = mode(widths.values())
            self.faults += [
                f"{origin(stimuli[name])}: {stimuli[name].features[modality]} is {width} columns "
                f"wide, but most are {usual}. Make it again."
                for name, width in widths.items()
                if width != usual
            ]
        for modality, tables in self._events.items():
            with collecting(self.faults, modality):
                columns = event_columns(tables.values())
                for name, events in tables.items():
                    with collecting(self.faults, origin(stimuli[name])):
                        event_features(events, columns, self._lengths_s.get(name))

    def _open_run(self, rows: list[Viewing], settings: Parcellation) -> None:
        self._scans[rows[0]] = info = inspect_scan(rows[0].scan, settings, self.tables.data)
        for viewing in (row for row in rows if row.stimulus in self._lengths_s):
            with collecting(self.faults, self.tables.origin(viewing)):
                length_s = self._lengths_s[viewing.stimulus]
                self.placements[viewing] = place(viewing, info.volumes, length_s)
        for earlier, later in pairwise(row for row in rows if row in self.placements):
            before = self.placements[earlier]
            if before.first + before.count > self.placements[later].first:
                self.faults.append(
                    f"{self.tables.origin(later)}: '{later.stimulus}' starts at "
                    f"{later.onset_s or 0:g} s, while '{earlier.stimulus}' is playing. Check the "
                    "onsets and durations."
                )

    def _compare_scans(self) -> None:
        tables, scans = self.tables, self._scans
        wrong_tr = [
            f"{viewing.scan.bold[0].name} ({info.header_tr_s:g} s)"
            for viewing, info in scans.items()
            if info.header_tr_s and abs(info.header_tr_s - viewing.tr_s) > HEADER_TR_SLACK_S
        ]
        if wrong_tr:
            self.warnings.append(
                f"The TR used is {tables.viewings[0].tr_s:g} s, but these headers give another: "
                f"{listing(wrong_tr, 5)}."
            )
        if tables.parcels:
            with collecting(self.faults, "parcels"):
                labels = read_labels(tables.data(tables.parcels))
                self.parcels = len(labels)
                self._compare_column_names(set(labels["name"].str.lower()))
        widths = {viewing: info.columns for viewing, info in scans.items() if info.columns}
        self.parcels = self.parcels or (mode(widths.values()) if widths else None)
        self.faults += [
            f"{tables.origin(viewing)}: {viewing.scan.bold[0]} has {width} columns, but the study "
            f"has {self.parcels} parcels. Save one row per volume and one column per parcel."
            for viewing, width in widths.items()
            if width != self.parcels
        ]

    def _compare_column_names(self, parcels: set[str]) -> None:
        """Columns whose names are no parcel's join by position, so their order must not vary."""
        headers = {v: info.column_names for v, info in self._scans.items() if info.column_names}
        named = [viewing for viewing, names in headers.items() if parcels.isdisjoint(names)]
        self.faults += [
            f"{self.tables.origin(viewing)}: the columns of {viewing.scan.bold[0]} are not named "
            f"like those of {named[0].scan.bold[0]}. Add their names to {self.tables.parcels}, or "
            "use one order."
            for viewing in named
            if headers[viewing] != headers[named[0]]
        ]

    def _compare_viewings(self) -> None:
        """A film spread over several runs with no offsets would be read as its opening repeated."""
        openings: Counter[tuple[str, str]] = Counter()
        for viewing, placement in self.placements.items():
            length_s = self._lengths_s[viewing.stimulus] or 0
            unseen_s = length_s - placement.shown_s[1]
            if viewing.stimulus_start_s is None and unseen_s > min(SLACK_S, length_s / 3) > 0:
                openings[viewing.subject, viewing.stimulus] += 1
        self.faults += [
            f"{self.tables.origin(self.tables.stimuli[name])}: '{subject}' sees part of '{name}' "
            f"{count} times. Say where each part starts in a stimulus_start_s column of the runs; "
            "0 is its opening."
            for (subject, name), count in openings.items()
            if count > 1
        ]


@dataclass(frozen=True)
class ScanInfo:
    volumes: int
    columns: int | None  # of a parcel array whose columns join by position
    header_tr_s: float | None  # often wrong, so never used in place of a sidecar's
    column_names: tuple[str, ...] = ()


_read_atlas_once = cache(read_atlas)


def inspect_scan(
    scan: Scan, settings: Parcellation, data: Callable[[Path | None], Any] = lambda path: path
) -> ScanInfo:
    """Raise `InputError` for a file that is missing, cut short, or of the wrong space or length."""
    held = not isinstance(values := data(scan.bold[0]), Path)
    if held or is_parcel_array(scan):
        array = as_parcel_array(values, scan.bold[0]) if held else open_array(scan, shape_only=True)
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
    nuisance_of(scan.bold[0], info.volumes, settings, data(scan.confounds), data(scan.censor))
    return info
