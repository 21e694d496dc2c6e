"""Which files a row needs, and which of them are not there."""

from dataclasses import replace
from functools import cache
from pathlib import Path

from neuroworld.artefacts.rows import Stimulus, Viewing
from neuroworld.datasets.tables import Tables, grouped
from neuroworld.errors import listing


def stimulus_sources(stimulus: Stimulus, transcribe: bool) -> dict[str, tuple[Path, ...]]:
    """The files of each modality. Ready-made features and events take the place of media."""
    text = (stimulus.transcript,) if stimulus.transcript else stimulus.audio if transcribe else ()
    media = {"video": stimulus.video, "audio": stimulus.audio, "text": text}
    streams = {name: (path,) for name, path in (stimulus.events | stimulus.features).items()}
    return {name: files for name, files in media.items() if files} | streams


def source_kind(stimulus: Stimulus, modality: str) -> str:
    if modality in stimulus.features:
        return "ready-made features"
    return "events" if modality in stimulus.events else "media"


def extracted_stimuli(tables: Tables, modality: str) -> list[Stimulus]:
    """Those that go through the backbone of `video`, `audio` or `text`."""
    return [
        stimulus
        for stimulus in tables.stimuli.values()
        if modality in tables.modalities
        and modality in stimulus_sources(stimulus, tables.transcribe)
        and source_kind(stimulus, modality) == "media"
    ]


def stimulus_files(stimulus: Stimulus, tables: Tables) -> list[Path]:
    """The files of the modalities in use."""
    sources = stimulus_sources(stimulus, tables.transcribe)
    return list(dict.fromkeys(path for name in tables.modalities for path in sources.get(name, ())))


def needed_files(tables: Tables) -> list[tuple[Viewing | Stimulus, Path]]:
    """Every file that the chosen modalities and runs need, with the row that names it."""
    needed: list[tuple[Viewing | Stimulus, Path]] = []
    for viewing in tables.viewings:
        needed += [(viewing, path) for path in viewing.scan.files]
    for stimulus in tables.stimuli.values():
        needed += [(stimulus, path) for path in stimulus_files(stimulus, tables)]
    return needed


def drop_absent(tables: Tables, partial: bool, faults: list[str]) -> Tables:
    """Keep the viewings whose files are all there; the others are faults unless `partial`."""
    present = cache(Path.is_file)
    absent = [(row, path) for row, path in needed_files(tables) if not present(path)]
    lost = {row if isinstance(row, Viewing) else row.name for row, _ in absent}
    kept = tuple(v for v in tables.viewings if v not in lost and v.stimulus not in lost)
    origins = dict.fromkeys(tables.unread, "root") | {p: tables.origin(r) for r, p in absent[::-1]}
    if partial and origins:
        names = listing(sorted(path.name for path in origins), 5)
        note = f"Kept {len(kept)} runs; those that need these absent files are left out: {names}."
        return replace(tables, viewings=kept, notes=(*tables.notes, note))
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
