"""Open every stimulus's files as the feature jobs will, without decoding a movie."""

from functools import cache
from pathlib import Path

from tqdm import tqdm

from neuroworld.artefacts.rows import Stimulus
from neuroworld.datasets.consistency import grouped
from neuroworld.datasets.findings import Findings
from neuroworld.datasets.sources import source_kind, stimulus_sources
from neuroworld.datasets.tables import Tables, listing
from neuroworld.datasets.timing import require_one_length
from neuroworld.errors import InputError
from neuroworld.samples.streams import Stream
from neuroworld.stimuli.events import Events, event_columns, event_features, read_events
from neuroworld.stimuli.grid import table_row_count
from neuroworld.stimuli.probe import MediaInfo, probe
from neuroworld.stimuli.transcripts import read_words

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
