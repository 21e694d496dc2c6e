"""Catch a movie or a scan that was copied under a new name, and so could sit on both sides."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path

from neuroworld.artefacts.store import file_digest
from neuroworld.datasets.sources import stimulus_sources
from neuroworld.datasets.tables import Item, Tables, grouped
from neuroworld.errors import listing

GLIMPSE_BYTES = 2**14


def copied_stimuli(tables: Tables) -> Iterator[str]:
    """The same pictures under two groups; for a stimulus with none, the same files throughout."""

    def identity(name: str) -> Sequence[Path]:
        stimulus = tables.stimuli[name]
        sources = stimulus_sources(stimulus, transcribe=False)
        media = stimulus.video or stimulus.audio
        if media and all(path.is_file() for path in media):
            return media
        return [path for modality in tables.modalities for path in sources.get(modality, ())]

    for names in _same_content([name for name in tables.stimuli if identity(name)], identity):
        first, *others = (tables.stimuli[name] for name in names)
        for copy in others:
            if copy.group != first.group:
                yield (
                    f"{tables.origin(copy)}: {identity(copy.name)[0]} has the same content as "
                    f"'{first.name}', so it could be in both training and test. Use one stimulus "
                    "name for both, or give them one `group`."
                )


def copied_scans(tables: Tables) -> Iterator[str]:
    scans = [rows[0] for rows in grouped(tables.viewings, lambda v: (v.subject, v.run))]
    pairs = [
        (first, copy)
        for same in _same_content(scans, lambda viewing: viewing.scan.bold_files)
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
    items: Sequence[Item], files: Callable[[Item], Sequence[Path]]
) -> list[list[Item]]:
    """Groups of items with equal files. Only those that pass the cheaper tests are read whole."""

    def split(group: list[Item], test: Callable[[Path], object]) -> list[list[Item]]:
        if len({tuple(files(item)) for item in group}) == 1:  # such as the runs of one HDF5 file
            return [group]
        return grouped(group, lambda item: tuple(map(test, files(item))))

    groups = [list(items)]
    for test in (cache(lambda path: path.stat().st_size), cache(_glimpse), cache(file_digest)):
        groups = [part for group in groups for part in split(group, test) if len(part) > 1]
    return groups


def _glimpse(path: Path) -> str:
    """A hash of a piece from the middle, past any header."""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - GLIMPSE_BYTES) // 2)
        return hashlib.sha256(file.read(GLIMPSE_BYTES)).hexdigest()
