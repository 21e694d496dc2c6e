"""The files that a study's rows name: which are needed, which are absent, and which are copies."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd

from neuroworld.artefacts.rows import Stimulus, Viewing
from neuroworld.artefacts.store import file_digest
from neuroworld.datasets.tables import Item, Tables, grouped
from neuroworld.errors import listing
from neuroworld.stimuli.settings import source_kind

GLIMPSE_BYTES = 2**14


def extracted_stimuli(tables: Tables, modality: str) -> list[Stimulus]:
    """Those that go through the modality's backbone."""
    having = (row for row in tables.stimuli.values() if modality in tables.sources(row))
    return [stimulus for stimulus in having if source_kind(stimulus, modality) == "media"]


def needed_files(tables: Tables) -> Iterator[tuple[Viewing | Stimulus, Path]]:
    """Every file that the chosen modalities and runs need, with the row that names it."""
    for viewing in tables.viewings:
        yield from ((viewing, path) for path in viewing.scan.files)
    for stimulus in tables.stimuli.values():
        yield from ((stimulus, path) for path in chain(*tables.sources(stimulus).values()))


def drop_absent(tables: Tables, partial: bool, faults: list[str]) -> Tables:
    """Keep the viewings whose files are all there; the others are faults unless `partial`."""
    present = cache(lambda path: path in tables.held or path.is_file())
    absent = [(row, path) for row, path in needed_files(tables) if not present(path)]
    lost = {row if isinstance(row, Viewing) else row.name for row, _ in absent}
    kept = tuple(v for v in tables.viewings if v not in lost and v.stimulus not in lost)
    origins = dict.fromkeys(tables.unread, "root") | {p: tables.origin(r) for r, p in absent[::-1]}
    if partial and origins:
        names = listing(sorted(path.name for path in origins), 5)
        note = f"Kept {len(kept)} runs; those that need these absent files are left out: {names}."
        return replace(tables, viewings=kept).noting(note)
    links = [path for path in sorted(origins) if path.is_symlink() and not path.exists()]
    for paths in grouped(sorted(origins.keys() - set(links)), origins.get):
        faults.append(
            f"{origins[paths[0]]}: there is no file {listing(paths, 3)}. Add it or correct the "
            "path; `partial: true` uses what is there."
        )
    if links:
        faults.append(
            f"these links have no content yet: {listing(links)}. Fetch them with `datalad get`, "
            "or set `partial: true` to use what is there."
        )
    return replace(tables, viewings=kept)


def copied_stimuli(tables: Tables) -> Iterator[str]:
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


def copied_scans(tables: Tables) -> Iterator[str]:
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
