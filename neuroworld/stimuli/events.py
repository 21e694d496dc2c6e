"""Annotation tables as features: BIDS-like `onset` and `duration`, and any other columns."""

import logging
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from unicodedata import normalize

import numpy as np
import pandas as pd

from neuroworld.artefacts.features import (
    HZ,
    Features,
    require_within_limits,
    table_row_count,
    write_features,
)
from neuroworld.artefacts.manifest import write_manifest
from neuroworld.artefacts.rows import Stimulus
from neuroworld.artefacts.store import slug
from neuroworld.artefacts.user_table import BLANKS, numbers, read_user_table
from neuroworld.errors import InputError, listing
from neuroworld.settings import Job
from neuroworld.stimuli.probe import stimulus_duration_s

log = logging.getLogger("neuroworld")

TIMES = ("onset", "duration")
NUMBER = r"[+−-]?[.,]?\d[\d.,]*(?:[eE][+-]?\d+)?"
MOST_COLUMNS = 4096
MOST_COMPARED = 500  # a column with more labels holds words, among which near misses are normal
# Accents, apostrophes, a final full stop, and spaces or dashes that are not inside a number.
SPELLING = re.compile(
    r"[\u0300-\u036f'\u2019]|(?<=\w)\.$|(?<=[^\W\d])[\s_–-]+(?=\w)|(?<=\d)[\s_–-]+(?=[^\W\d])"
)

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
    require_within_limits(path, np.max(abs(onsets_s) + durations_s, initial=0.0))
    if table.shape[1] > MOST_COLUMNS:
        raise InputError(
            f"{path} has {table.shape[1]:,} columns, past the limit of {MOST_COLUMNS:,}. "
            "Give it as ready-made features."
        )
    return Events(path, onsets_s, onsets_s + durations_s, table.drop(columns=list(TIMES)))


def event_columns(tables: Iterable[Events]) -> list[Column]:
    """The sorted feature columns that serve all the tables of a modality."""
    tables = list(tables)
    columns: list[Column] = []
    for name, by_table in _cells(tables).items():
        cells = set().union(*by_table)
        # A column of numbers with a typo is still numeric, so that the typo is reported.
        if pd.Series(list(cells), dtype=str).str.fullmatch(NUMBER).mean() > 0.5:
            columns.append((name, None))
        else:
            columns += [(name, label) for label in _one_spelling(by_table)]
        if len(columns) > MOST_COLUMNS:
            raise InputError(
                f"{tables[0].path} and the other events tables hold {len(cells):,} labels in "
                f"'{name}', past the limit of {MOST_COLUMNS:,} features. Remove the column, or "
                "give it as a transcript."
            )
    return columns or [(None, None)]


def similar_labels(tables: Iterable[Events]) -> list[str]:
    """A warning for labels that differ by a letter or so, and that no table has both of."""
    warnings = []
    for name, by_table in _cells(list(tables)).items():
        if len(set().union(*by_table)) > MOST_COMPARED:
            continue
        plain_by_table = [set(map(_plain, cells)) for cells in by_table]
        words = sorted(filter(str.isalpha, set().union(*plain_by_table)))
        pairs = [
            f"'{word}' and '{other}'"
            for index, word in enumerate(words)
            for other in get_close_matches(word, words[index + 1 :], cutoff=0.8)
            if not any({word, other} <= cells for cells in plain_by_table)
        ]
        if pairs:
            warnings.append(
                f"In '{name}', {listing(pairs, 8)} are separate features. Is it a typo?"
            )
    return warnings


def _cells(tables: Sequence[Events]) -> dict[str, list[set[str]]]:
    """For each column that holds anything, the distinct cells of each table."""
    names = _one_spelling([set(events.table.columns) for events in tables])
    found: dict[str, list[set[str]]] = {name: [] for name in names}
    for events in tables:
        for header, name in matched_spellings(events.table.columns, names).items():
            cells = events.table[header].unique()
            found[name].append({normalize("NFKC", c) for c in cells if c.lower() not in BLANKS})
    return {name: by_table for name, by_table in found.items() if any(by_table)}


def _plain(label: str) -> str:
    """What all spellings of a label share."""
    return SPELLING.sub("", normalize("NFKD", label).casefold())


def _one_spelling(by_table: Sequence[set[str]]) -> list[str]:
    """One spelling of each. Short codes that one table tells apart, such as `a` and `A`, stay."""
    codes = set()
    for labels in by_table:
        counts = Counter(map(_plain, labels))
        codes |= {plain for plain, count in counts.items() if count > 1 and len(plain) <= 2}
    everything = sorted(set().union(*by_table), reverse=True)
    kept = {label if _plain(label) in codes else _plain(label): label for label in everything}
    return sorted(kept.values())


def matched_spellings(spellings: Iterable[str], known: Collection[str]) -> dict[str, str]:
    """The known name for each spelling that has one. An exact match comes first."""
    by_plain = {_plain(name): name for name in sorted(known, reverse=True)}
    exact = set(known)
    found = {s: s if s in exact else by_plain.get(_plain(s)) for s in spellings}
    return {spelling: name for spelling, name in found.items() if name is not None}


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
    for place, weight in _entries(events, places):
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
    means = np.round(values.cumsum(axis=0, out=values), 9, out=values)[:rows].astype(np.float32)
    return Features(means[:, None], HZ, past_only=False)  # annotators may use hindsight


def _entries(
    events: Events, places: Mapping[Column, int]
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each column of the table, each event's feature column and weight; NaN where none."""
    ones = np.ones(len(events.table))
    if (None, None) in places:
        yield ones * places[None, None], ones
    names = {name for name, _ in places if name}
    for header, name in matched_spellings(events.table.columns, names).items():
        if (name, None) in places:
            yield ones * places[name, None], numbers(events.table, header, events.path)
            continue
        cells = events.table[header].str.normalize("NFKC")
        given = {cell for cell in cells.unique() if cell.lower() not in BLANKS}
        known = {label: at for (column, label), at in places.items() if column == name and label}
        found = {cell: known[label] for cell, label in matched_spellings(given, known).items()}
        if unknown := sorted(given - found.keys()):
            fault = f"{events.path}: the model knows no such '{header}' as {listing(unknown)}"
            log.warning("%s. Those events count as nothing there.", fault)
        yield cells.map(found).to_numpy(float), ones


def write_modality(modality: str, stimuli: list[Stimulus], manifest: Path, job: Job) -> None:
    """Turn one modality's tables into features, with the same columns for all stimuli."""
    tables = [read_events(stimulus.events[modality]) for stimulus in stimuli]
    columns = event_columns(tables)
    for warning in similar_labels(tables):
        log.warning(warning)
    provenance = {"modality": modality, "code": job.code, "columns": columns}
    files = {}
    for stimulus, events in zip(stimuli, tables, strict=True):
        files[stimulus.name] = manifest.with_name(f"{slug(stimulus.name)}.safetensors")
        features = event_features(events, columns, stimulus_duration_s(stimulus))
        write_features(files[stimulus.name], features, provenance)
    write_manifest(manifest, files, job.provenance | {"columns": columns})
