"""Annotation tables as features: BIDS-like `onset` and `duration`, and any other columns."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from unicodedata import normalize

import numpy as np
import pandas as pd

from neuroworld.artefacts.features import HZ, Features, table_row_count, write_features
from neuroworld.artefacts.manifest import write_manifest
from neuroworld.artefacts.rows import Stimulus
from neuroworld.artefacts.store import slug
from neuroworld.artefacts.user_table import BLANKS, numbers, read_user_table
from neuroworld.errors import InputError
from neuroworld.settings import Job
from neuroworld.stimuli.probe import stimulus_duration_s

TIMES = ("onset", "duration")
NUMBER = r"[+−-]?[.,]?\d[\d.,]*(?:[eE][+-]?\d+)?"
MOST_COLUMNS = 4096

# A table's column and one of its labels. No label: a numeric column. Neither: the events as such.
Column = tuple[str | None, str | None]


@dataclass(frozen=True)
class Events:
    path: Path
    onsets_s: np.ndarray
    ends_s: np.ndarray
    table: pd.DataFrame  # the other columns, as text


def read_events(source: Path | pd.DataFrame) -> Events:
    path = source if isinstance(source, Path) else Path("the table of events")
    table = read_user_table(source, TIMES, str(path))
    onsets_s = numbers(table, "onset", path)
    durations_s = np.nan_to_num(numbers(table, "duration", path))
    if (wrong := np.isnan(onsets_s) | (durations_s < 0)).any():
        raise InputError(
            f"{path}, line {table.index[wrong][0]}: the onset is missing or the duration is "
            "negative. Give both in seconds."
        )
    return Events(path, onsets_s, onsets_s + durations_s, table.drop(columns=list(TIMES)))


def event_columns(tables: Iterable[Events]) -> list[Column]:
    """The sorted feature columns that serve all the tables of a modality."""
    seen: dict[str, set[str]] = {}
    for events in tables:
        for name, cells in events.table.items():
            filled = (normalize("NFKC", c) for c in cells.unique() if c.lower() not in BLANKS)
            seen.setdefault(str(name), set()).update(filled)
    columns: list[Column] = []
    for name, cells in sorted(seen.items()):
        if not cells:
            continue
        # A column of numbers with a typo is still numeric, so that the typo is reported.
        if pd.Series(list(cells), dtype=str).str.fullmatch(NUMBER).mean() > 0.5:
            columns.append((name, None))
        else:
            columns += [(name, label) for label in sorted(cells)]
        if len(columns) > MOST_COLUMNS:
            raise InputError(
                f"{events.path} and the other events tables hold {len(cells)} labels in '{name}', "
                "too many for a feature each. Remove the column, or give it as a transcript."
            )
    return columns or [(None, None)]


def event_features(events: Events, columns: Sequence[Column], duration_s: float | None) -> Features:
    """Each column's mean over time in each row, as (rows, 1, columns).

    A number counts for as long as its event lasts, and a label counts as 1. An event with no
    duration is an impulse, so it counts as a rate per second.
    """
    instant = events.ends_s == events.onsets_s
    # Like a frame, an instant on a boundary opens the later row.
    last_s = float(np.max(events.ends_s + 1e-4 * instant, initial=0.0))
    rows = table_row_count(events.path, last_s, duration_s)
    values = np.zeros((rows + 2, len(columns)))
    onset, end = (np.round(times_s * HZ, 6) for times_s in (events.onsets_s, events.ends_s))
    places = {column: index for index, column in enumerate(columns)}
    for name in dict.fromkeys(name for name, _ in columns):
        place, weight = _entries(events, name, places)
        used = ~np.isnan(place * weight) & (end >= 0)
        place, weight, point = place[used].astype(int), weight[used], instant[used]
        # Differences between rows: a step up at each onset and a step down at each end.
        for edge, sign in ((onset, 1), (end, -1)):
            row, part = np.divmod(np.maximum(edge[used], 0.0), 1.0)
            here = np.where(point, HZ / 2, sign * (1 - part))
            after = np.where(point, -HZ / 2, sign * part)
            np.add.at(values, (row.astype(int), place), weight * here)
            np.add.at(values, (row.astype(int) + 1, place), weight * after)
    # Rounding clears what a sum of opposite steps leaves behind.
    means = np.round(values.cumsum(axis=0)[:rows], 9).astype(np.float32)
    return Features(means[:, None], HZ, past_only=False)  # annotators may use hindsight


def _entries(
    events: Events, name: str | None, places: Mapping[Column, int]
) -> tuple[np.ndarray, np.ndarray]:
    """For one column of the table, each event's feature column and weight; NaN where none."""
    ones = np.ones(len(events.table))
    if name is None:
        return ones * places[None, None], ones
    if name not in events.table:
        return ones * np.nan, ones
    if (name, None) in places:
        return ones * places[name, None], numbers(events.table, name, events.path)
    labels = {label: index for (column, label), index in places.items() if column == name}
    return events.table[name].str.normalize("NFKC").map(labels).to_numpy(float), ones


def write_modality(modality: str, stimuli: list[Stimulus], manifest: Path, job: Job) -> None:
    """Turn one modality's tables into features, with the same columns for all stimuli."""
    tables = [read_events(stimulus.events[modality]) for stimulus in stimuli]
    columns = event_columns(tables)
    provenance = {"modality": modality, "code": job.code, "columns": columns}
    files = {}
    for stimulus, events in zip(stimuli, tables, strict=True):
        files[stimulus.name] = manifest.with_name(f"{slug(stimulus.name)}.safetensors")
        features = event_features(events, columns, stimulus_duration_s(stimulus))
        write_features(files[stimulus.name], features, provenance)
    write_manifest(manifest, files, job.provenance | {"columns": columns})
