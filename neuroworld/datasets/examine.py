"""Open a study's headers and small tables as the jobs will, and place each viewing in its scan."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import chain, compress, pairwise
from pathlib import Path
from statistics import mode

import numpy as np
import pandas as pd
from tqdm import tqdm

from neuroworld.artefacts.features import table_row_count
from neuroworld.artefacts.rows import Stimulus, Viewing
from neuroworld.artefacts.store import file_digest
from neuroworld.datasets.settings import Dataset
from neuroworld.datasets.tables import Item, Tables, collecting, grouped
from neuroworld.datasets.timing import EARLY_SHARE, Lengths, Timeline, require_one_length
from neuroworld.errors import InputError, listing
from neuroworld.fmri.checks import ScanInfo, compare_scans, inspect_scan
from neuroworld.fmri.parcels import read_labels
from neuroworld.fmri.settings import SCHAEFER
from neuroworld.samples.align import SLACK_S, Placement, place
from neuroworld.samples.split import Span
from neuroworld.samples.streams import Stream, ready_made
from neuroworld.stimuli.events import (
    Events,
    event_columns,
    event_features,
    read_events,
    similar_labels,
)
from neuroworld.stimuli.probe import media_length_s, probe, stimulus_duration_s
from neuroworld.stimuli.settings import source_kind
from neuroworld.stimuli.transcripts import read_words

HEADER_TR_SLACK_S = 1e-3
CLIP_SLACK_S = 0.5
GLIMPSE_BYTES = 2**14


class Examination:
    """The faults in a study's files, and where each valid viewing lies in its scan."""

    def __init__(self, tables: Tables, settings: Dataset):
        self.tables, self._settings = tables, settings
        self.faults: list[str] = []
        self.warnings: list[str] = []
        self.placements: dict[Viewing, Placement] = {}
        self.parcels = SCHAEFER.get(tables.atlas or "")  # or as parcel arrays show
        self._lengths: dict[str, Lengths] = {}  # of each stimulus with no fault so far
        self._scans: dict[Viewing, ScanInfo] = {}
        self._silent: set[Path] = set()
        self._events: dict[str, dict[str, Events]] = defaultdict(dict)  # by modality and stimulus
        if tables.generated:  # its files may not exist yet
            for viewing in tables.viewings:
                end_s = (viewing.onset_s or 0) + (viewing.duration_s or 0)
                self.placements[viewing] = place(viewing, math.ceil(end_s / viewing.tr_s), None)
            return
        for stimulus in tqdm(tables.stimuli.values(), "Checking stimuli", delay=2, leave=False):
            with collecting(self.faults, tables.origin(stimulus)):
                self._open_stimulus(stimulus)
        for rows in tqdm(tables.runs, "Checking runs", delay=2, leave=False):
            with collecting(self.faults, tables.origin(rows[0])):
                self._open_run(rows)
        self._compare_scans()
        self._compare_stimuli()
        self.faults += [*_copied_stimuli(tables), *_copied_scans(tables)]

    def constant_features(self, sides: Sequence[Sequence[Span]]) -> list[list[str]]:
        """For each list of spans, the annotations and ready-made columns that never vary in it."""
        ends: list[dict[tuple[str, ...], np.ndarray]] = [{} for _ in sides]  # lowest and highest
        for stimulus, names, stream in self._given_streams():
            own = [(e, s) for e, side in zip(ends, sides, strict=True) for s in side]
            own = [(found, span) for found, span in own if span.stimulus == stimulus]
            features = stream.load(max((span.end_s for _, span in own), default=0))
            for found, span in own:
                first, end = (round(time_s * features.hz) for time_s in (span.start_s, span.end_s))
                if len(rows := features.values[first:end, 0]):
                    rows = np.vstack([found.get(names, rows[0]), rows.min(0), rows.max(0)])
                    found[names] = np.stack([rows.min(0), rows.max(0)])
        return [
            [name for names, (low, high) in found.items() for name in compress(names, low == high)]
            for found in ends
        ]

    def _given_streams(self) -> Iterator[tuple[str, tuple[str, ...], Stream]]:
        """The features that need no backbone, each with its stimulus and its columns' names."""
        for modality, by_stimulus in self._events.items():
            columns = event_columns(by_stimulus.values())
            names = tuple(" ".join(filter(None, [modality, *column])) for column in columns)
            for name, events in by_stimulus.items():
                held = event_features(events, columns, self._lengths[name].used_s)
                yield name, names, Stream(events.path, open_ended=True, held=held)
        for name, found in self._lengths.items():
            for modality, width in found.widths.items():
                path, hz = found.stimulus.features[modality], found.stimulus.features_hz or 1
                names = tuple(f"{modality} column {column}" for column in range(width))
                yield name, names, Stream(path, held=ready_made(self.tables.data(path), path, hz))

    def _open_stimulus(self, stimulus: Stimulus) -> None:
        slack_s = self._settings.end_slack_s or (SLACK_S if self.tables.released else 0)
        found, known = Lengths(stimulus, slack_s, known_s=stimulus.length_s), len(self.faults)
        lengths_s: dict[Path, float] = {}
        for modality, files in self.tables.sources(stimulus).items():
            with collecting(self.faults, self.tables.origin(stimulus)):
                if length_s := self._open_source(found, modality, files):
                    lengths_s[files[0]] = max(length_s, lengths_s.get(files[0], 0))
        if len(self.faults) > known:  # a file that could not be read has no length
            return
        found.used_s = max(lengths_s.values(), default=None)
        media = stimulus.video or stimulus.audio
        if media and not found.known_s and (lengths_s or found.timelines):
            with suppress(InputError):
                found.known_s = lengths_s.get(media[0]) or stimulus_duration_s(stimulus)
        if found.known_s:
            lengths_s[Path("its `length_s`") if stimulus.length_s else media[0]] = found.known_s
        require_one_length(lengths_s)
        for line in found.timelines:
            table_row_count(line.path, line.last_s, found.whole_s)
        self._lengths[stimulus.name] = found

    def _open_source(self, found: Lengths, modality: str, files: tuple[Path, ...]) -> float | None:
        """The length of one modality, if its files tell it."""
        stimulus, path, data = found.stimulus, files[0], self.tables.data(files[0])
        if (kind := source_kind(stimulus, modality)) == "ready-made features":
            hz = stimulus.features_hz or 1
            rows, _, found.widths[modality] = ready_made(data, path, hz).values.shape
            return rows / hz
        modality = self.tables.input_of(modality)
        if kind == "events":
            self._events[modality][stimulus.name] = events = read_events(data)
            ends_s = list(events.ends_s)
        elif modality == "text" and stimulus.transcript:
            ends_s = [word.end_s for word in read_words(data)]
        else:
            for file in files:
                with collecting(self.faults, self.tables.origin(stimulus)):
                    self._open_clip(stimulus, modality == "video", file)
            with suppress(InputError):  # just listed
                return media_length_s(stimulus, "video" if modality == "video" else "audio")
            return None
        found.timelines.append(Timeline(modality, path, len(ends_s), max(ends_s, default=0)))
        return None

    def _open_clip(self, stimulus: Stimulus, pictures: bool, path: Path) -> None:
        info = probe(path)
        if pictures and not info.has_video:
            raise InputError(f"{path} has no pictures. Name it under `audio` instead.")
        if not pictures and not info.audio_tracks:
            if path not in stimulus.video:
                raise InputError(f"{path} has no sound. Name another, or leave `audio` empty.")
            self._silent.add(path)
        elif not pictures and info.audio_tracks <= (stimulus.audio_track or 0):
            raise InputError(
                f"{path} has {info.audio_tracks} sound tracks. Count audio_track from 0."
            )
        if stimulus.clip_s and abs(info.duration_s - stimulus.clip_s) > CLIP_SLACK_S:
            raise InputError(
                f"{path} lasts {info.duration_s:.1f} s instead of {stimulus.clip_s:g} s. "
                "Copy it again."
            )

    def _open_run(self, rows: list[Viewing]) -> None:
        info = inspect_scan(rows[0].scan, self._settings.parcellation, self.tables.data)
        self._scans |= dict.fromkeys(rows, info)
        if (self.tables.parcels or self.tables.atlas) and not self.tables.held:
            info = replace(info, columns=None, looks_transposed=False)  # its width is checked
        rest_s = ended_s = 0.0  # the longest rest so far, and the end of the last clip
        for viewing in (row for row in rows if row.stimulus in self._lengths):
            found, onset_s = self._lengths[viewing.stimulus], viewing.onset_s or 0
            with collecting(self.faults, self.tables.origin(viewing)):
                start_s, end_s = place(viewing, info.volumes, found.whole_s).shown_s
                rest_s, ended_s = max(rest_s, onset_s - ended_s), onset_s + end_s - start_s
                allowed_s = rest_s if viewing is rows[-1] else math.inf
                found.require_end_fits(viewing, info, end_s - start_s, allowed_s)
                found.require_upright(viewing, info)
                self.placements[viewing] = place(viewing, info.volumes, found.used_s)
                found.shown[viewing] = self.placements[viewing].shown_s
        for earlier, later in pairwise(row for row in rows if row in self.placements):
            before = self.placements[earlier]
            if before.first + before.count > self.placements[later].first:
                self.faults.append(
                    f"{self.tables.origin(later)}: '{later.stimulus}' starts at "
                    f"{later.onset_s or 0:g} s, while '{earlier.stimulus}' is playing. Check the "
                    "onsets and durations."
                )

    def _compare_scans(self) -> None:
        tables = self.tables
        scans = {first: self._scans[first] for first, *_ in tables.runs if first in self._scans}
        self.faults += compare_scans(scans, self._settings.cleaning)
        self.warnings += [
            f"{v.scan.bold[0].name}: {info.restored} deleted volumes are put back as censored."
            for v, info in scans.items()
            if info.restored
        ]
        in_header_s = {v: info.header_tr_s for v, info in scans.items() if info.header_tr_s}
        if wrong := [
            v for v, tr_s in in_header_s.items() if abs(tr_s - v.tr_s) > HEADER_TR_SLACK_S
        ]:
            headers = (f"{v.scan.bold[0].name} ({in_header_s[v]:g} s)" for v in wrong)
            self.warnings.append(
                f"The TR used is {wrong[0].tr_s:g} s, but these headers give another: "
                f"{listing(headers, 5)}."
            )
        if tables.parcels:
            with collecting(self.faults, "parcels"):
                labels = read_labels(tables.data(tables.parcels))
                self.parcels, known = len(labels), set(labels["name"].str.lower())
                # Columns whose names are no parcel's join by position, so their order is fixed.
                names = {v: info.column_names for v, info in scans.items() if info.column_names}
                named = [viewing for viewing in names if known.isdisjoint(names[viewing])]
                self.faults += [
                    f"{tables.origin(v)}: the columns of {v.scan.bold[0]} are not named like those "
                    f"of {named[0].scan.bold[0]}. Add them to {tables.parcels}, or use one order."
                    for v in named
                    if names[v] != names[named[0]]
                ]
        widths = {viewing: info.columns for viewing, info in scans.items() if info.columns}
        self.parcels = self.parcels or (mode(widths.values()) if widths else None)
        self.faults += [
            f"{tables.origin(viewing)}: {viewing.scan.bold[0]} has {width} columns, but the study "
            f"has {self.parcels} parcels. Save one row per volume and one column per parcel."
            for viewing, width in widths.items()
            if width != self.parcels
        ]

    def _compare_stimuli(self) -> None:
        tables, lengths = self.tables, self._lengths
        viewed, fitting = [found for found in lengths.values() if found.shown], []
        trusted = {t.modality for f in viewed for t in f.timelines if f.share(t) >= EARLY_SHARE}
        for found in viewed:
            with collecting(self.faults, tables.origin(found.stimulus)):
                if not (found.stimulus.length_s or tables.released):
                    found.require_timelines_fit(trusted)
                found.require_parts_fit()
                found.require_parts_meet()
                found.require_features_fit()
                fitting.append(found)
        if self._silent:
            self.warnings.append(f"These clips have no sound: {listing(sorted(self._silent))}.")
        for modality in tables.modalities:
            having = [found for found in lengths.values() if modality in found.widths]
            usual = mode([found.widths[modality] for found in having] or [0])
            self.faults += [
                f"{tables.origin(found.stimulus)}: {found.stimulus.features[modality]} is "
                f"{found.widths[modality]} columns wide, but most are {usual}. Make it again."
                for found in having
                if found.widths[modality] != usual
            ]
        for modality, events in self._events.items():
            with collecting(self.faults, modality):
                columns = event_columns(events.values())
                self.warnings += similar_labels(events.values())
                for found in (found for found in fitting if found.stimulus.name in events):
                    with collecting(self.faults, tables.origin(found.stimulus)):
                        event_features(events[found.stimulus.name], columns, found.used_s)


def _copied_stimuli(tables: Tables) -> Iterator[str]:
    """The same pictures under two groups; for a stimulus with none, the same files throughout."""

    def identity(name: str) -> Sequence[Path]:
        stimulus = tables.stimuli[name]
        media = stimulus.video or stimulus.audio
        if media and all(path.is_file() for path in media):
            return media
        return list(chain(*tables.sources(stimulus).values()))

    for names in _same_content(
        [name for name in tables.stimuli if identity(name)], identity, tables
    ):
        first, *others = (tables.stimuli[name] for name in names)
        for copy in others:
            if copy.group != first.group:
                yield (
                    f"{tables.origin(copy)}: {identity(copy.name)[0]} has the same content as "
                    f"'{first.name}', so it could be in both training and test. Use one stimulus "
                    "name for both, or give them one `group`."
                )


def _copied_scans(tables: Tables) -> Iterator[str]:
    scans = [rows[0] for rows in tables.runs]
    pairs = [
        (first, copy)
        for same in _same_content(scans, lambda viewing: viewing.scan.bold_files, tables)
        for first, *copies in grouped(same, lambda viewing: viewing.scan.key)
        for copy in copies
        if copy.scan != first.scan  # one file on two rows is a fault of the table
    ]
    for alike in grouped(pairs, lambda pair: (pair[0].subject, pair[1].subject)):
        first, copy = alike[0]
        remedy = "Name the right file, or remove the run"
        if copy.subject != first.subject:
            remedy = f"Restore the right files, or leave '{copy.subject}' out with `subjects`"
        yield (
            f"{tables.origin(copy)}: the data of '{copy.subject}' in "
            f"{listing((c.run for _, c in alike), 5)} are a copy of those of '{first.subject}' "
            f"({copy.scan.bold[0]} equals {first.scan.bold[0]}). {remedy}."
        )


def _same_content(
    items: Sequence[Item], files: Callable[[Item], Sequence[Path]], tables: Tables
) -> list[list[Item]]:
    """Groups of items with equal files. Only those that pass the cheaper tests are read whole."""

    def split(group: list[Item], test: Callable[[Path], object]) -> list[list[Item]]:
        if len({tuple(files(item)) for item in group}) == 1:  # such as the runs of one HDF5 file
            return [group]
        return grouped(group, lambda item: tuple(map(test, files(item))))

    def held_digest(path: Path) -> str:
        return hashlib.sha256(pd.util.hash_array(np.ravel(tables.data(path))).data).hexdigest()

    groups = [list(items)]
    cheapest_first = (lambda path: path.stat().st_size, _glimpse, file_digest)
    for test in map(cache, [held_digest] if tables.held else cheapest_first):
        groups = [part for group in groups for part in split(group, test) if len(part) > 1]
    return groups


def _glimpse(path: Path) -> str:
    """A hash of a piece from the middle, past any header."""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - GLIMPSE_BYTES) // 2)
        return hashlib.sha256(file.read(GLIMPSE_BYTES)).hexdigest()
