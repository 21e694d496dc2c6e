"""BIDS files by their entities, and the viewings that an events table describes."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from neuroworld.artefacts.user_table import numbers, read_user_table
from neuroworld.datasets.table import Columns, misspelt_columns, plain_name
from neuroworld.datasets.tables import grouped
from neuroworld.errors import InputError, raise_faults
from neuroworld.samples.align import SLACK_S

Entities = dict[str, Any]
GRID = ("space", "cohort", "res", "den")
# Echoes and parts are images of one run, and fMRIPrep's versions differ in which files name them.
WITHIN_RUN = (*GRID, "hemi", "desc", "echo", "part", "suffix", "extension")


def functional_files(root: Path, *endings: str) -> list[Path]:
    """Files at every level from which a run can inherit, including links with no content."""
    levels = ("", "sub-*/", "sub-*/ses-*/", "sub-*/func/", "sub-*/ses-*/func/")
    paths = (path for level in levels for path in root.glob(f"{level}[!.]*"))
    return sorted(path for path in paths if path.name.endswith(endings))


def parse_names(paths: Iterable[Path]) -> dict[Path, Entities]:
    """The entities of each file but those of phase images."""
    from bids.layout import Config, parse_file_entities

    known = [e for name in ("bids", "derivatives") for e in Config.load(name).entities.values()]
    parsed = {path: parse_file_entities(f"/{path.name}", known) for path in paths}
    return {path: found for path, found in parsed.items() if found.get("part", "mag") == "mag"}


def run_of(entities: Entities) -> frozenset[tuple[str, Any]]:
    """What all the files of one run share. `run-1` equals `run-01`."""
    return frozenset(item for item in entities.items() if item[0] not in WITHIN_RUN)


def inheritance(files: Iterable[Path]) -> Callable[[Entities], list[Path]]:
    """A function that gives the files which apply to a run, the most specific last."""
    by_subject = defaultdict(list)
    for path, entities in parse_names(files).items():
        by_subject[entities.get("subject")].append((run_of(entities), path))

    def applying(entities: Entities) -> list[Path]:
        run, near = run_of(entities), by_subject[None] + by_subject[entities.get("subject")]
        return [path for *_, path in sorted((len(e), p) for e, p in near if e <= run)]

    return applying


MOVIES = (".mp4", ".m4v", ".mkv", ".webm", ".mov", ".avi", ".mpg", ".mpeg", ".ts", ".wmv", ".ogv")
SOUNDS = (".wav", ".flac", ".mp3", ".ogg", ".m4a", ".aac", ".aif", ".aiff", ".opus", ".wma")
PLAYED = rf"(?i)(?:{'|'.join(map(re.escape, MOVIES + SOUNDS))})(?![.\w])"
EVENTS = Columns(("onset",), ("duration", "stimulus_start_s"), ("stim_file",))
ROUNDING_S = 1.0  # between a logged duration and its file's
JOIN_S = 5.0  # rows with no more than this between them describe one playback


class Clip(NamedTuple):
    """A movie or sound on one row of an events table, or on several."""

    origin: str
    stim_file: str
    onset_s: float
    duration_s: float | None
    stimulus_start_s: float | None

    @property
    def end_s(self) -> float:
        return self.onset_s + (self.duration_s or 0)


def read_clips(path: Path) -> list[Clip]:
    """The rows that name a movie or a sound, in the order of their onsets."""
    table = read_user_table(path, EVENTS.required)
    played = table.get("stim_file", table["onset"]).str.contains(PLAYED)
    faults = misspelt_columns(path, table, EVENTS if played.any() else EVENTS._replace(numeric=()))
    table = table.reindex(columns=[*EVENTS.required, *EVENTS.numeric, "stim_file"], fill_value="")
    times = [numbers(table[played], name, path, faults) for name in ("onset", *EVENTS.numeric)]
    clips = []
    for (line, file), *row in zip(table["stim_file"][played].items(), *times, strict=True):
        onset_s, duration_s, start_s = (None if math.isnan(x) else float(x) for x in row)
        if onset_s is None:
            faults.append(f"{path}, line {line}: {file} needs an onset. Give it in seconds.")
            continue
        file = file.replace("\\", "/")
        clips.append(Clip(f"{path}, line {line}", file, onset_s, duration_s or None, start_s))
    raise_faults(faults)
    return sorted(clips, key=lambda clip: clip.onset_s)


def join_parts(clips: Sequence[Clip], length_of: Callable[[str], float | None]) -> list[Clip]:
    """Rows that name one file are its consecutive parts, until it has been played through.

    `length_of` gives a file's length in seconds, if that is known.
    """
    joined = []
    for rows in grouped(clips, lambda clip: plain_name(clip.stim_file)):
        if len(rows) == 1 or any(row.stimulus_start_s is not None for row in rows):
            joined += rows
            continue
        length_s = length_of(rows[0].stim_file)
        while rows:
            playback, used = _first_playback(rows, length_s)
            joined, rows = joined + playback, rows[used:]
    return joined


def _first_playback(rows: list[Clip], length_s: float | None) -> tuple[list[Clip], int]:
    """The viewings of the playback that the first row starts, and how many rows it takes."""
    first, limit_s = rows[0], (length_s or math.inf) + ROUNDING_S
    durations_s = np.array([row.duration_s or 0 for row in rows])
    played_s = np.cumsum([0, *durations_s])
    # How many rows fit in the file if it was paused between them, and if it played on.
    paused = max(1, int((played_s[1:] <= limit_s).sum()))
    ends_s = [row.onset_s + (row.duration_s or 2 * ROUNDING_S) for row in rows]
    unbroken = max(1, sum(end_s - first.onset_s <= limit_s for end_s in ends_s))
    last, span_s = rows[unbroken - 1], rows[unbroken - 1].end_s - first.onset_s
    if length_s:
        complete = span_s >= length_s - min(SLACK_S, length_s / 10) or not last.duration_s
    else:  # rows of one length could be repeats
        complete = bool(np.ptp(durations_s) > ROUNDING_S and span_s - played_s[-1] <= JOIN_S)
    following_s = durations_s[unbroken : 2 * unbroken]
    repeated = len(following_s) == unbroken and np.allclose(
        following_s, durations_s[:unbroken], atol=ROUNDING_S
    )
    no_gaps = length_s and span_s - played_s[unbroken] <= JOIN_S
    if (complete and repeated) or (unbroken >= paused and (complete or no_gaps)):
        duration_s = span_s if last.duration_s else None
        return [first._replace(duration_s=duration_s)], unbroken
    if played_s[paused] >= limit_s - 2 * ROUNDING_S:
        parts = zip(rows[:paused], played_s.tolist(), strict=False)
        return [row._replace(stimulus_start_s=start_s) for row, start_s in parts], paused
    raise InputError(
        f"{rows[1].origin}: {first.stim_file} is on several rows, and their times do not show "
        "whether it started again, played on or was paused. Say where in the file each row "
        "starts, in a stimulus_start_s column."
    )
